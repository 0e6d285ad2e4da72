// What the `--tensorrt-...` flags ask for.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace ferrule::tensorrt {

struct Settings {
  /// The interpreter that has TensorRT; empty for the one beside this program.
  std::string python;
  /// "tensorrt" or "tensorrt_rtx"; empty for the first that it has.
  std::string library;
  /// A file that the builder reads if it is there, and writes; or empty.
  std::string timingCache;
  /// Absent for TensorRT's defaults.
  std::optional<int64_t> workspaceBytes, level;
  /// Whether networks are left in the program, in place of engines.
  bool roundTrip = false;

  llvm::Error setLibrary(StringRef name);
  llvm::Error setWorkspace(StringRef size);
  llvm::Error setLevel(StringRef number);
};

} // namespace ferrule::tensorrt

// The forms that a compiled model is written in. docs/deployment.md describes
// them.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace ferrule {

/// Where some of a model's bytes are stored.
enum class Placement : uint8_t { Embedded, Files, Nowhere };

struct HostOptions {
  std::string target = "executor";
  /// Only an executable can do without: its bytes are then returned.
  std::string output;
  /// What the exported names start with. Empty for the output's own name.
  std::string name;
  /// Absent for the target's default.
  std::optional<Placement> artifacts, weights;
  /// If present, a linked model has ONNX-MLIR's interface, with this tag, and
  /// no header of its own.
  std::optional<std::string> onnxMlirTag;
};

/// The values of the weights that have any, by name.
using WeightValues = std::map<std::string, std::string_view>;

SmallVector<StringRef> hostTargetNames();

/// Compiles what the host phase left, consuming it, and writes the files.
FailureOr<std::string> writeHostTarget(ModuleOp module,
                                       const HostOptions &options,
                                       const WeightValues &weights);

} // namespace ferrule

// ONNX-MLIR's compiler, as its command and its Python modules see it. This
// header needs no MLIR. docs/onnx-mlir.md lists the flags.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::onnx_mlir {

/// ONNX-MLIR's numbers.
enum class Code : uint8_t {
  Success = 0,
  InvalidCompilerOption = 1,
  InvalidInputFile = 2,
  InvalidInputFileAccess = 3,
  InvalidOutputFileAccess = 4,
  InvalidOnnxFormat = 6,
  CompilerFailure = 13,
};

/// What a command line says, before anything is compiled.
struct Reading {
  /// Empty if the flags are valid. LLVM's own are checked only by a compile.
  std::string problem;
  /// Each flag's name and value: {"O", "3"}, {"Emit", "Lib"}, {"v", ""}. A
  /// file has an empty name.
  std::vector<std::pair<std::string, std::string>> flags;
  std::string outputFile;
};

/// Flags in the environment count as if they came first.
Reading read(const std::vector<std::string> &words);

struct Outcome {
  Code code = Code::Success;
  /// Errors and warnings, and what -v prints.
  std::string messages, log;
};

/// Threads may call this at the same time, so it refuses LLVM's own flags.
/// `model`, if given, stands for the input file.
Outcome compile(const std::vector<std::string> &words,
                std::optional<std::string_view> model);

/// `onnx-mlir`.
int command(int argc, char **argv);

} // namespace ferrule::onnx_mlir

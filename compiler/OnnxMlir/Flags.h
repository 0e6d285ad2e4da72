// ONNX-MLIR's flags, and what they ask of Ferrule.

#pragma once

#include "compiler/Driver/Options.h"
#include "compiler/OnnxMlir/Toolkit.h"

namespace ferrule::onnx_mlir {

/// What an --Emit flag writes.
struct Emission {
  StringRef name, extension;
  /// The flag of `ferrule-compile` that asks for the same.
  StringRef flag;
};
/// Null if there is none of that name.
const Emission *findEmission(StringRef name);

struct Job {
  static llvm::Expected<Job> parse(ArrayRef<std::string> words);
  /// A line for each flag.
  static void describeFlags(raw_ostream &out);

  std::string outputFile() const { return base + emission->extension.str(); }
  /// Those of `ferrule-compile` that write `file`.
  std::vector<std::string> flagsFor(StringRef kind, StringRef file) const;

  decltype(Reading::flags) given;
  std::string input, base;
  const Emission *emission = findEmission("Lib");

  std::string triple, arch, cpu, features, accelerator;
  LlvmOptions llvmOptions;
  std::vector<std::string> llvmFlags;
  /// Empty for no tag.
  std::optional<std::string> tag;
  /// Ranges of inputs, with their sizes as Ferrule spells them: "?,3".
  struct Shape {
    int64_t first, last;
    std::string sizes;
  };
  std::vector<Shape> shapes;

  bool storesConstantsInFile = false;
  bool keepsMlir = false, keepsLlvmIr = false, keepsBitcode = false;
  bool verbose = false, help = false, version = false;
};

} // namespace ferrule::onnx_mlir

// What a user may ask of LLVM.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/CodeGen.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
class TargetOptions;
class Triple;
} // namespace llvm

namespace mlir {
class Operation;
} // namespace mlir

namespace ferrule {

/// How CPU kernels are optimised. These belong to one compile.
struct LlvmOptions {
  std::optional<unsigned> level;
  /// If not empty, replaces the level's passes.
  std::string passes;

  llvm::Error setLevel(StringRef text);

  /// Like the target, those that are set travel with the module.
  void attachTo(Operation *module) const;
  static LlvmOptions of(Operation *op);

  std::string pipeline() const;
  llvm::CodeGenOptLevel codegenLevel() const;
};

/// Sets flags of LLVM's own, those of llc among them. They are global, so only
/// a command may call this: once, before it compiles.
llvm::Error setLlvmFlags(ArrayRef<std::string> flags);
bool hasLlvmFlags();

/// LLVM's defaults, but for those flags.
llvm::TargetOptions targetOptions(const llvm::Triple &triple);
/// Runs a pipeline, as opt spells it, under those flags.
llvm::Error optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     StringRef pipeline);

} // namespace ferrule

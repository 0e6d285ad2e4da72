// The order of the phases, and what is made of the module that they leave.

#pragma once

#include "compiler/Driver/Options.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule {

struct Phase {
  StringRef name;
  /// Adds the phase to a pass manager for modules.
  void (*build)(OpPassManager &, const Options &);
  /// Takes what the result needs from the module that the phase leaves.
  LogicalResult (*report)(ModuleOp, const Options &, CompileResult &) = nullptr;
};

/// In the order that they run.
ArrayRef<Phase> phases();

/// Runs those that the options ask for, and gathers what they report.
LogicalResult runPhases(ModuleOp module, const Options &options,
                        CompileResult &result);

} // namespace ferrule

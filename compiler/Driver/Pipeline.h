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
  /// Checks a module that did not come straight from the phase before.
  LogicalResult (*accepts)(ModuleOp, const Options &) = nullptr;
  /// Takes what the result needs from the module that the phase leaves.
  LogicalResult (*report)(ModuleOp, const Options &, CompileResult &) = nullptr;
  /// Work around the passes that cannot be a pass, as it runs passes itself.
  LogicalResult (*before)(ModuleOp, const Options &, CompileResult &) = nullptr;
  LogicalResult (*after)(ModuleOp, const Options &) = nullptr;
};

/// In the order that they run.
ArrayRef<Phase> phases();
SmallVector<StringRef> phaseNames();
/// Null if there is none of that name.
const Phase *findPhase(StringRef name);

/// Writes the host target, from what the last stage left.
LogicalResult package(ModuleOp module, const Options &options,
                      CompileResult &result);

/// Runs just these stages.
LogicalResult runStages(const Stages &stages, ModuleOp module,
                        const Options &options);
/// Runs what the options ask for of their pipeline, and gathers the result.
LogicalResult runPhases(ModuleOp module, const Options &options,
                        CompileResult &result);

} // namespace ferrule

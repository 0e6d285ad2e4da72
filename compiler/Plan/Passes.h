// The plan phase, and the kernel phase that lowers what it planned.

#pragma once

#include "compiler/Plan/Backend.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule {

/// On an op, between the two first passes: the name of the backend that won it.
inline constexpr llvm::StringLiteral backendAttrName = "plan.backend";

/// On a `while`: how often its body runs, so the host need not read a condition
/// back from the device.
inline constexpr llvm::StringLiteral turnsAttrName = "plan.turns";

/// On a segment or its dispatch: the inputs whose memory the result may take,
/// since each element of theirs is read only to write the same element.
inline constexpr llvm::StringLiteral overwritesAttrName = "plan.overwrites";
ArrayRef<int64_t> overwritableInputs(Operation *launch);

/// Marks the loops whose number of turns is known.
void countLoops(ModuleOp module);
/// Rearranges the convolutions whose channels are too few for tensor cores.
void widenChannels(ModuleOp module);
/// Gives each op to a backend, which may rewrite it.
LogicalResult assignBackends(ModuleOp module, const Backends &backends);
/// Fuses producers into their consumers, and wraps each group in a segment.
LogicalResult formSegments(ModuleOp module, const Backends &backends);
/// Moves out of each loop the segments that give the same in every turn.
void hoistInvariants(ModuleOp module);
/// Moves the segments that read only weights and constants to the initializer.
void hoistWeights(ModuleOp module);
/// Turns each segment into a dispatch. Equal segments share their kernels.
LogicalResult lowerSegments(ModuleOp module, const Backends &backends);

void buildPlanPipeline(OpPassManager &manager, const Backends &backends);
void buildKernelPipeline(OpPassManager &manager, const Backends &backends);

/// What `--explain` prints for a module that the plan phase has just made.
std::string explainPlan(ModuleOp module);

/// The ops that the host program runs itself: those that name memory, custom
/// calls, and control flow that no backend has taken whole.
bool belongsToHost(Operation *op);
/// Null if there is none of that name.
const Backend *findBackend(const Backends &backends, StringRef name);

} // namespace ferrule

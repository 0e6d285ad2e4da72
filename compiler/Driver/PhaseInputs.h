// What each phase takes. A phase trusts the one before it, so these check only
// what reaches it in another way.

#pragma once

#include "compiler/Plan/Backend.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// Functions on tensors that have not been planned.
LogicalResult checkGraph(ModuleOp module);
/// Those, in which segments that their backends can lower do all the computing.
LogicalResult checkPlan(ModuleOp module, const Backends &backends);
/// Those, in which dispatches do.
LogicalResult checkKernels(ModuleOp module);
/// A host program and its manifest.
LogicalResult checkHostProgram(ModuleOp module);

} // namespace ferrule

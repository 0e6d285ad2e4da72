// Upstream linalg and TOSA as input. docs/ingress.md lists what is read.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule::raising {

/// Rewrites the entry points in StableHLO with symbolic sizes. A module with no
/// upstream op is left alone, and no upstream dialect is loaded for it.
std::unique_ptr<Pass> createRaisePass(std::string entrypoint);

/// Turns TOSA into linalg, by upstream's passes.
LogicalResult lowerTosa(ModuleOp module);

} // namespace ferrule::raising

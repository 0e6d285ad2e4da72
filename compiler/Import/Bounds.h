// MLIR-TensorRT's ways to bound the shape or the value of an argument.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule::importer {

/// `#plan.bounds` has the name of one of Ferrule's dialects, so the reader of
/// text gives it this other one, of the same length.
inline constexpr StringLiteral planBoundsSpelling = "#plan.bounds",
                               planBoundsStandIn = "#bounds.plan";

/// Adds the dialects that it takes to read bounds.
void registerBoundsDialect(DialectRegistry &registry);

/// Checks the bounds on the arguments, and restates them in Ferrule's names.
LogicalResult recordBounds(func::FuncOp entry);

} // namespace ferrule::importer

// The sizes that a function starts from.

#pragma once

#include "compiler/Dialect/Stablehlo/SizeBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ferrule {

/// Gives each dynamic dimension a symbol of its own, within the bounds that it
/// declares. `symbols` counts them.
SmallVector<Shape> argumentShapes(func::FuncOp function, unsigned &symbols);

} // namespace ferrule

// The elements of ops that combine many elements into each one.

#pragma once

#include "compiler/Backend/Generator/Core/Elemental.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::generator {

Vals elementsOf(Elemental &elements, stablehlo::ReduceOp op,
                ArrayRef<Expr> index);
Vals elementsOf(Elemental &elements, stablehlo::ReduceWindowOp op,
                ArrayRef<Expr> index);
Val elementOf(Elemental &elements, stablehlo::DotGeneralOp op,
              ArrayRef<Expr> index);
Val elementOf(Elemental &elements, stablehlo::ConvolutionOp op,
              ArrayRef<Expr> index);

/// Folds over every index of `shape`, in row-major order.
Vals foldIndices(CodeBuilder &code, ArrayRef<Expr> shape, ArrayRef<Val> initial,
                 function_ref<Vals(ArrayRef<Expr>, ArrayRef<Val>)> body);

/// The sizes of the window. A dynamic one is as long as its dimension.
Shape extentsOf(stablehlo::ReduceWindowOp op);

} // namespace ferrule::generator

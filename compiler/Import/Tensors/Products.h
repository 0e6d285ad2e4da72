// Dot products, as NumPy spells them.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::tensors {

/// The axes of one factor of a dot product.
struct Roles {
  Axes batch, depth;
};

/// The result has the batch axes, then the other axes of `a`, then those of
/// `b`. Its elements are of type `element`, or else of the factors' type.
Tensor contract(Tensor a, const Roles &inA, Tensor b, const Roles &inB,
                Type element = {});

/// NumPy's `matmul`: a vector is a row or a column, and batches broadcast.
Tensor matmul(Tensor a, Tensor b, Type element = {});

/// NumPy's `einsum`, with the operands multiplied from left to right.
Tensor einsum(StringRef equation, ArrayRef<Tensor> operands);

/// The determinant of each square matrix in the last two axes.
Tensor determinant(Tensor matrices);

} // namespace ferrule::tensors

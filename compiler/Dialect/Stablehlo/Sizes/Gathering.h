// Moves elements along one dimension, by positions that sizes determine.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

namespace ferrule {

/// The shape of `x` with another size at `axis`.
Shape resized(Value x, size_t axis, const Expr &size);
/// A vector of i64 whose element `i` is `start + i * step`.
Value progression(GraphBuilder &g, const Expr &count, const Expr &start,
                  const Expr &step);
/// Replaces dimension `axis` of `x` by the dimensions of `positions`, which are
/// clamped to it.
Value take(GraphBuilder &g, Value x, int64_t axis, Value positions);

} // namespace ferrule

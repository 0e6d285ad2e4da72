// Reading and writing at computed positions, and finding positions.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::tensors {

/// `x[indices[0], indices[1], ...]`: the indices broadcast together, and their
/// shape replaces the leading axes of `x`. They are clamped to fit.
Tensor takeAt(Tensor x, ArrayRef<Tensor> indices);
/// The same, with the components of each index along the last axis of
/// `indices`. The first `batchRank` axes of the two tensors go together.
Tensor takeAtVectors(Tensor x, Tensor indices, int64_t batchRank = 0);
/// NumPy's `take_along_axis`. Along the other axes, `indices` may be smaller.
Tensor takeAlong(Tensor x, Tensor indices, int64_t axis);

/// `x`, with `updates` combined into what `takeAtVectors` would read. No
/// `combine` replaces. Updates that fall outside are dropped.
Tensor putAtVectors(Tensor x, Tensor indices, Tensor updates,
                    Combiner combine = {});
/// The same, where `takeAt` would read.
Tensor putAt(Tensor x, ArrayRef<Tensor> indices, Tensor updates,
             Combiner combine = {});
/// The same, where `takeAlong` would read.
Tensor putAlong(Tensor x, Tensor indices, Tensor updates, int64_t axis,
                Combiner combine = {});

enum class Extremum : uint8_t { Least, Greatest };

/// The first or `last` position of a NaN, or else of the extremum, in i64. The
/// axis is kept, with size 1.
Tensor positionOfExtremum(Tensor x, int64_t axis, Extremum which,
                          bool last = false);

struct Ranked {
  Tensor values, positions;
};
/// The `count` most extreme elements, in order. NaN is the greatest, and of
/// equal elements the first comes first.
Ranked extremes(Tensor x, int64_t axis, const Expr &count, Extremum which);

/// The remainder that has the sign of the divisor.
Tensor flooredRemainder(Tensor x, const Operand &divisor);
/// Mirrors indices into [0, size), with each end repeated or not.
Tensor reflectIndices(Tensor indices, const Expr &size, bool repeatsEnds);

} // namespace ferrule::tensors

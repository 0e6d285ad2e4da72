// Random operands for the tuner's trials, and the check of their results.

#pragma once

#include "runtime/format/Tensor.h"

namespace ferrule {

/// Floats up to 1 in size, or small integers.
std::string drawElements(const format::ElementType &type, int64_t count,
                         uint64_t seed, bool positive);

/// The gap above 1 in a type of floats; 0 for integers.
double precisionOf(const format::ElementType &type);

/// Whether at least half are, so that a comparison with them means something.
bool isMostlyFinite(const format::TensorView &tensor);

/// Describes the first element of `got` that is more than `tolerance` away, as
/// a part of its own size plus a typical one. Empty if there is none. Integers,
/// infinities and NaNs must be the same.
std::string findDifference(const format::TensorView &got,
                           const format::TensorView &wanted, double tolerance);

} // namespace ferrule

#pragma once

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <complex>

#include "compiler/Dialect/Numeric/NumericDialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Numeric/NumericOps.h.inc"

namespace ferrule::numeric {

/// The most rows and columns of a matrix that is factored or solved with.
inline constexpr int64_t largestMatrix = 64;
/// The most bytes in one line of a transform.
inline constexpr int64_t longestLineBytes = 64 << 10;
inline constexpr int64_t largestRadix = 31;

/// e^(-2 pi i power / n), which is exact at quarter turns.
std::complex<double> rootOfUnity(int64_t power, int64_t n);

/// A pass of radix R joins transforms of length L. For its input r and its
/// frequency k, entry r L + k is rootOfUnity(r k, R L). For a real signal,
/// entry N + k is -i rootOfUnity(k, 2 N), up to k = N.
SmallVector<std::complex<double>> tableOfRoots(ArrayRef<int64_t> radices,
                                               bool real);

} // namespace ferrule::numeric

// Linear quantisation, and products that keep their factors narrow.

#pragma once

#include "compiler/Import/Tensors/Windows.h"

namespace ferrule::tensors {

/// The numbers `(values - zero) * scale`. The last two broadcast to the first,
/// and `zero` may be null.
struct Quantized {
  Tensor values, scale, zero;

  /// Computed in f32, and rounded to `element`.
  Tensor dequantize(Type element) const;
  /// The same for a weight, which then stays narrow between calls.
  Tensor dequantizeAtEachCall(Type element) const;
  /// What `x` is the dequantisation of, if it is that of narrow integers.
  static std::optional<Quantized> behind(Tensor x);
};

/// Converts, with what is too large becoming the largest finite value.
Tensor saturate(Tensor x, Type element);
/// `x + zero`, where `x` is already scaled and `zero` may be null.
Tensor roundToQuantized(Tensor x, Tensor zero, Type element);
/// To bytes, over the range of `x` and zero.
Quantized quantizeDynamically(Tensor x);

/// Gives each of `blockSize` neighbours along `axis`, up to `size` of them in
/// all, the element of their block.
Tensor repeatBlocks(Tensor x, int64_t axis, int64_t blockSize,
                    const Expr &size);
/// Splits each byte into fields of `bits`, the lowest first, along the last
/// axis.
Tensor unpackBits(Tensor bytes, int64_t bits);

/// The products of 8-bit integers less their zeros, in i32; scales are ignored.
/// A zero must be the same along the axes that are summed.
Tensor integerMatmul(const Quantized &a, const Quantized &b);
Tensor integerConvolve(const Quantized &x, const Quantized &filter,
                       const Window &window, int64_t groups);

/// `matmul` and `convolve`, which look through the dequantisation of their
/// operands: two are multiplied as integers, and a weight alone stays narrow.
Tensor multiplyMatrices(Tensor a, Tensor b, bool transposeA = false,
                        bool transposeB = false);
Tensor convolveAny(Tensor x, Tensor filter, const Window &window,
                   int64_t groups);
/// `take`, which dequantises only what it takes.
Tensor takeFromAny(Tensor x, Tensor indices, int64_t axis);

} // namespace ferrule::tensors

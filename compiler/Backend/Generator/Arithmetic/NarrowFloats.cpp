#include "compiler/Backend/Generator/Arithmetic/NarrowFloats.h"

#include "compiler/Backend/Generator/Arithmetic/Primitives.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace ferrule::generator {
namespace {

constexpr int f32MantissaBits = 23;
constexpr int f32Bias = 127;
constexpr int64_t f32Infinity = 0x7f800000;
constexpr int64_t f32NaN = 0x7fc00000;
/// 2^-127, the least f8E8M0FNU, which is subnormal in f32.
constexpr int64_t f32HalfLeastNormal = 0x00400000;

/// What the formats with a sign, subnormals and a zero differ in.
struct Format : FloatLayout {
  using FloatLayout::FloatLayout;

  static int64_t bitsOf(const APFloat &value) {
    return static_cast<int64_t>(value.bitcastToAPInt().getZExtValue());
  }

  bool hasInfinity() const { return APFloat::semanticsHasInf(semantics); }
  bool hasNaN() const { return APFloat::semanticsHasNaN(semantics); }
  /// The FNUZ formats use the bits of -0 for their only NaN.
  bool hasNegativeZero() const { return !hasNaN() || nan() != signBit(); }

  int64_t signBit() const { return int64_t{1} << (width - 1); }
  int64_t largest() const { return bitsOf(APFloat::getLargest(semantics)); }
  int64_t nan() const { return bitsOf(APFloat::getNaN(semantics)); }
  int64_t overflow() const {
    if (hasInfinity())
      return bitsOf(APFloat::getInf(semantics));
    return hasNaN() ? nan() : largest();
  }

  int droppedBits() const { return f32MantissaBits - mantissaBits; }
  /// What f32's exponent field exceeds this format's by.
  int64_t rebias() const { return int64_t{f32Bias - bias} << f32MantissaBits; }
  double leastNormal() const { return std::ldexp(1.0, 1 - bias); }
  double leastSubnormal() const {
    return std::ldexp(leastNormal(), -mantissaBits);
  }
};

/// Adds what makes cutting off the `dropped` low bits round to nearest even.
Val addRoundingBias(Val bits, int64_t dropped) {
  Val isOdd = shiftRightLogical(bits, dropped) & 1;
  return bits + isOdd + ((int64_t{1} << (dropped - 1)) - 1);
}

Val decodeAnyFormat(Val stored, const Format &format) {
  Val bits = resizeUnsigned(stored, 32);
  Val magnitude = bits & (format.signBit() - 1);
  Val aligned = magnitude << format.droppedBits();
  Val subnormal =
      magnitude.cast<arith::SIToFPOp>(stored.builder().getF32Type()) *
      format.leastSubnormal();
  Val result = select(magnitude > format.mantissaMask(),
                      aligned + format.rebias(), toBits(subnormal));
  if (!format.hasNegativeZero())
    result = select(equal(bits, format.nan()), f32NaN, result);
  else if (format.hasNaN())
    result =
        select(magnitude > format.largest(), aligned | f32Infinity, result);
  return fromBits(result | ((bits & format.signBit()) << (32 - format.width)));
}

Val encodeAnyFormat(Val value, const Format &format) {
  Val a = absolute(value);
  Val normal = shiftRightLogical(
      addRoundingBias(toBits(a), format.droppedBits()) - format.rebias(),
      format.droppedBits());
  // A sum whose ULP is the least subnormal counts those in its lowest bits.
  Val counter = a.literal(std::ldexp(format.leastSubnormal(), f32MantissaBits));
  Val subnormal = toBits(a + counter) - toBits(counter);
  Val magnitude = select(a < format.leastNormal(), subnormal, normal);
  magnitude =
      select(magnitude > format.largest(), format.overflow(), magnitude);
  Val sign = (toBits(value) >> 31) & format.signBit();
  if (!format.hasNaN())
    return select(isNaN(value), 0, magnitude | sign);
  magnitude = select(isNaN(value), format.nan(), magnitude);
  if (!format.hasNegativeZero())
    sign = select(equal(magnitude, 0), 0, sign);
  return magnitude | sign;
}

/// A bf16 is the upper half of an f32.
Val decodeBF16(Val stored, const Target &target) {
  if (!target.isCuda() || stored.lanes() % 2 != 0)
    return fromBits(resizeUnsigned(stored, 32) << 16);
  // A GPU register holds two, and one instruction extracts either.
  Val pairs = stored.bitcast(stored.builder().getI32Type());
  SmallVector<Val> values;
  for (int64_t index : llvm::seq(pairs.lanes())) {
    Val pair = pairs.lane(index);
    values.append({fromBits(pair << 16), fromBits(pair & ~0xffff)});
  }
  return concatenate(values);
}

Val encodeBF16(Val value) {
  Val bits = toBits(value);
  return shiftRightLogical(
      select(isNaN(value), bits | f32NaN, addRoundingBias(bits, 16)), 16);
}

/// An f8E8M0FNU is the exponent field of an f32.
Val decodePowerOfTwo(Val stored) {
  Val bits = resizeUnsigned(stored, 32) << f32MantissaBits;
  Val isEdge = equal(bits, 0) | equal(bits, f32Infinity);
  return fromBits(select(isEdge, bits | f32HalfLeastNormal, bits));
}

Val encodePowerOfTwo(Val value) {
  Val bits = toBits(value);
  Val exponent = (bits + f32HalfLeastNormal) >> f32MantissaBits;
  exponent = select(bits < f32HalfLeastNormal / 2 * 3, 0, exponent);
  return select((value > 0) & (value < infinity), exponent, 0xff);
}

bool convertsF16(const Target &target) {
  return target.isCuda() || target.has("f16c") || target.has("neon");
}

} // namespace

Val decodeFloat(Val stored, FloatType type, const Target &target) {
  if (type.isBF16())
    return decodeBF16(stored, target);
  if (type.isF16() && convertsF16(target))
    return stored.bitcast(type).resize(stored.builder().getF32Type());
  if (isa<Float8E8M0FNUType>(type))
    return decodePowerOfTwo(stored);
  return decodeAnyFormat(stored, Format(type));
}

Val encodeFloat(Val value, FloatType type, const Target &target) {
  bool hasInstruction = target.isCuda() ? type.getWidth() == 16
                                        : type.isF16() && convertsF16(target);
  if (hasInstruction)
    return toBits(value.resize(type));
  if (type.isBF16())
    return resizeUnsigned(encodeBF16(value), 16);
  if (isa<Float8E8M0FNUType>(type))
    return resizeUnsigned(encodePowerOfTwo(value), 8);
  return resizeUnsigned(encodeAnyFormat(value, Format(type)),
                        type.isF16() ? 16 : 8);
}

Val roundToOdd(Val value) {
  Val nearest = value.resize(value.builder().getF32Type());
  Val rounded = absolute(nearest.resize(value.elementType()));
  Val exact = absolute(value);
  Val towardZero = toBits(nearest) + resizeSigned(rounded > exact, 32);
  return fromBits(towardZero | resizeUnsigned(notEqual(rounded, exact), 32));
}

Val reducePrecision(Val bits, FloatType type, int64_t exponentBits,
                    int64_t mantissaBits) {
  FloatLayout layout(type);
  Val sign = bits & layout.signMask();
  Val original = bits ^ sign;
  Val magnitude = original;
  if (int64_t dropped = layout.mantissaBits - mantissaBits; dropped > 0)
    magnitude = addRoundingBias(magnitude, dropped) & -(int64_t{1} << dropped);
  if (exponentBits < layout.width - 1 - layout.mantissaBits) {
    // The reduced format has no subnormals.
    int64_t reducedBias = (int64_t{1} << (exponentBits - 1)) - 1;
    Val exponent = (magnitude >> layout.mantissaBits) - layout.bias;
    magnitude = select(exponent > reducedBias, layout.exponentMask(),
                       select(exponent <= -reducedBias, 0, magnitude));
  }
  // A NaN needs a mantissa bit to be told from infinity.
  Val nan = mantissaBits > 0 ? bits : bits.literal(layout.exponentMask());
  return select(original > layout.exponentMask(), nan, magnitude | sign);
}

} // namespace ferrule::generator

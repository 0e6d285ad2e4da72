#include "compiler/Backend/Generator/Arithmetic/IntegerMath.h"

#include "compiler/Backend/Generator/Arithmetic/Primitives.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace ferrule::generator {
namespace {

/// `amount` if it is less than the width, and the width less one if not.
Val validShift(Val amount) {
  Val largest = amount.literal(int64_t{widthOf(amount) - 1});
  return amount.apply<arith::MinUIOp>(largest.value());
}

} // namespace

Val IntegerMath::add(Val a, Val b) const {
  return widthOf(a) == 1 ? a | b : a + b;
}

/// `b`, or 1 where the division would trap.
Val IntegerMath::safeDivisor(Val a, Val b) const {
  Val traps = equal(b, 0);
  if (isSigned)
    traps = traps | (equal(a, llvm::minIntN(widthOf(a))) & equal(b, -1));
  return select(traps, 1, b);
}

Val IntegerMath::divide(Val a, Val b) const {
  Value divisor = safeDivisor(a, b);
  return select(equal(b, 0), -1,
                isSigned ? a.apply<arith::DivSIOp>(divisor)
                         : a.apply<arith::DivUIOp>(divisor));
}

Val IntegerMath::remainder(Val a, Val b) const {
  Value divisor = safeDivisor(a, b);
  return select(equal(b, 0), a,
                isSigned ? a.apply<arith::RemSIOp>(divisor)
                         : a.apply<arith::RemUIOp>(divisor));
}

Val IntegerMath::power(Val base, Val exponent) const {
  // 1 and -1 are their own reciprocals, so only the exponent's parity counts.
  Val bits = isSigned ? select(exponent < 0, exponent & 1, exponent) : exponent;
  enum : uint8_t { Product, Square, Bits };
  Val product = repeat(
      {base.literal(int64_t{1}), base, bits},
      [](const Vals &state) -> Vals {
        return {state[Product] *
                    select(equal(state[Bits] & 1, 0), 1, state[Square]),
                state[Square] * state[Square],
                generator::shiftRightLogical(state[Bits], 1)};
      },
      [](const Vals &state) {
        return anyLane(notEqual(state[Bits], 0));
      })[Product];
  if (!isSigned)
    return product;
  return select((exponent < 0) & notEqual(absolute(base), 1), 0, product);
}

Val IntegerMath::maximum(Val a, Val b) const {
  return isSigned ? a.apply<arith::MaxSIOp>(b.value())
                  : a.apply<arith::MaxUIOp>(b.value());
}

Val IntegerMath::minimum(Val a, Val b) const {
  return isSigned ? a.apply<arith::MinSIOp>(b.value())
                  : a.apply<arith::MinUIOp>(b.value());
}

Val IntegerMath::absolute(Val x) const {
  return isSigned ? select(x < 0, -x, x) : x;
}

Val IntegerMath::sign(Val x) const {
  Val atMostOne = minimum(x, x.literal(int64_t{1}));
  return isSigned ? maximum(atMostOne, x.literal(int64_t{-1})) : atMostOne;
}

Val IntegerMath::shiftLeft(Val x, Val amount) const {
  Val valid = validShift(amount);
  return select(equal(valid, amount), x << valid, 0);
}

Val IntegerMath::shiftRightArithmetic(Val x, Val amount) const {
  return x >> validShift(amount);
}

Val IntegerMath::shiftRightLogical(Val x, Val amount) const {
  Val valid = validShift(amount);
  return select(equal(valid, amount), generator::shiftRightLogical(x, valid),
                0);
}

Val IntegerMath::resize(Val x, int width) const {
  return isSigned ? resizeSigned(x, width) : resizeUnsigned(x, width);
}

Val IntegerMath::toFloat(Val x, Type element) const {
  if (widthOf(x) < 32)
    return resize(x, 32).cast<arith::SIToFPOp>(element);
  return isSigned ? x.cast<arith::SIToFPOp>(element)
                  : x.cast<arith::UIToFPOp>(element);
}

Val IntegerMath::toOddFloat(Val x) const {
  Builder &builder = x.builder();
  Type element = widthOf(x) == 64 ? builder.getF64Type() : builder.getF32Type();
  int precision = FloatLayout(element).mantissaBits + 1;
  Val nearest = toFloat(x, element);
  if (widthOf(x) <= precision)
    return nearest;
  // The low bits that a large integer may lose collapse into the next one up.
  int64_t low = (int64_t{1} << (widthOf(x) - precision)) - 1;
  Val odd = (x | ((x & low) + low)) & ~low;
  return select(generator::absolute(nearest) < std::ldexp(1.0, precision),
                nearest, toFloat(odd, element));
}

Val IntegerMath::fromFloat(Val x, int width) const {
  int magnitudeBits = isSigned ? width - 1 : width;
  double limit = std::ldexp(1.0, magnitudeBits);
  double belowLimit =
      limit - std::ldexp(limit, -FloatLayout(x).mantissaBits - 1);
  Val inRange = lesser(greater(x, isSigned ? -limit : 0.0), belowLimit);
  Type wide = x.builder().getIntegerType(std::max(width, 32));
  Val result = isSigned || width < 32 ? inRange.cast<arith::FPToSIOp>(wide)
                                      : inRange.cast<arith::FPToUIOp>(wide);
  result = select(x >= limit, llvm::maxUIntN(magnitudeBits), result);
  // The clamp cannot be trusted to remove a NaN: on AArch64 LLVM makes it an
  // fmaxnm, which passes a signalling one on.
  return resize(select(isNaN(x), 0, result), width);
}

} // namespace ferrule::generator

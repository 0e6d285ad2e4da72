// The operations whose results IEEE 754 defines, and double-word arithmetic.

#include "compiler/Backend/Generator/Arithmetic/FloatMath.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace ferrule::generator {
namespace {

/// The value of a constant that is not a NaN.
std::optional<APFloat> numberIn(Val x) {
  APFloat number(0.0);
  if (matchPattern(x.value(), m_ConstantFloat(&number)) && !number.isNaN())
    return number;
  return std::nullopt;
}

} // namespace

bool FloatMath::hasSpecialUnit(Val x) const {
  return target.isCuda() && widthOf(x) == 32;
}

bool FloatMath::mayApproximate(Val x) const {
  return hasSpecialUnit(x) && resultLayout.width < 32;
}

bool FloatMath::hasFusedMultiplyAdd() const {
  return target.isCuda() || target.has("fma") || target.has("neon");
}

bool FloatMath::hasRoundingInstructions() const {
  return target.isCuda() || target.has("sse4.2") || target.has("neon");
}

Val FloatMath::special(StringRef intrinsic, ArrayRef<Val> arguments) {
  ImplicitLocOpBuilder &builder = arguments.front().builder();
  auto approximate =
      builder.getAttr<LLVM::FastmathFlagsAttr>(LLVM::FastmathFlags::afn);
  SmallVector<Val> results;
  for (int64_t lane : llvm::seq(arguments.front().lanes())) {
    auto scalars = llvm::map_to_vector(
        arguments, [&](Val argument) { return argument.lane(lane).value(); });
    auto call = LLVM::CallIntrinsicOp::create(
        builder, builder.getF32Type(),
        builder.getStringAttr("llvm." + intrinsic), scalars, approximate);
    results.emplace_back(builder, call.getResult(0));
  }
  return concatenate(results);
}

// x86 has no instruction that keeps a NaN and orders the zeros, but against a
// constant one comparison does both.
Val FloatMath::maximum(Val a, Val b) const {
  if (numberIn(a))
    std::swap(a, b);
  std::optional<APFloat> bound = numberIn(b);
  if (target.isCuda() || !bound)
    return a.apply<arith::MaximumFOp>(b.value());
  return bound->isPosZero() ? select(a <= b, b, a) : greater(b, a);
}

Val FloatMath::minimum(Val a, Val b) const {
  if (numberIn(a))
    std::swap(a, b);
  std::optional<APFloat> bound = numberIn(b);
  if (target.isCuda() || !bound)
    return a.apply<arith::MinimumFOp>(b.value());
  return bound->isNegZero() ? select(a >= b, b, a) : lesser(b, a);
}

Val FloatMath::clamp(Val x, double low, double high) const {
  return minimum(maximum(x, x.literal(low)), x.literal(high));
}

Val FloatMath::divide(Val a, Val b) const {
  if (!mayApproximate(a))
    return a / b;
  // With the exponents of f32, a reciprocal can leave the normal range.
  if (resultLayout.bias >= FloatLayout(a).bias)
    return special("nvvm.div.full", {a, b});
  return quotient(a, b);
}

Val FloatMath::quotient(Val a, Val b) const {
  if (!hasSpecialUnit(a))
    return a / b;
  Val reciprocal = special("nvvm.rcp.approx.ftz.f", {b});
  Val estimate = a * reciprocal;
  if (mayApproximate(a))
    return estimate;
  return multiplyAdd(multiplyAdd(-estimate, b, a), reciprocal, estimate);
}

// With |a| = m 2^i and |b| = n 2^j, the result is (m 2^(i - j) mod n) 2^j. Each
// turn brings in as many of those powers of two as 64 bits can hold.
Val FloatMath::remainder(Val a, Val b) const {
  FloatLayout layout(a);
  auto decompose = [&](Val x) {
    Val bits = resizeUnsigned(toBits(absolute(x)), 64);
    Val exponent = greater(bits >> layout.mantissaBits, 1);
    return std::pair(bits - ((exponent - 1) << layout.mantissaBits), exponent);
  };
  auto [m, i] = decompose(a);
  auto [n, j] = decompose(b);
  Value divisor = greater(n, 1);
  Val rest = repeat(
      {m, greater(i - j, 0)},
      [&](const Vals &state) -> Vals {
        Val shift = lesser(state[1], 63 - layout.mantissaBits);
        return {(state[0] << shift).apply<arith::RemUIOp>(divisor),
                state[1] - shift};
      },
      [](const Vals &state) { return anyLane(state[1] > 0); })[0];
  Val magnitude =
      resizeSigned(rest, layout.width).cast<arith::SIToFPOp>(a.elementType()) *
      std::ldexp(1.0, -layout.mantissaBits) *
      fromBits(resizeSigned(j, layout.width) << layout.mantissaBits);
  Val result = select(absolute(a) < absolute(b), a, copySign(magnitude, a));
  return select(isFinite(a) & (absolute(b) > 0), result, notANumber);
}

Val FloatMath::sqrt(Val x) const {
  return mayApproximate(x) ? special("nvvm.sqrt.approx.f", x)
                           : x.apply<math::SqrtOp>();
}

Val FloatMath::rsqrt(Val x) const {
  return hasSpecialUnit(x) ? special("nvvm.rsqrt.approx.f", x) : 1 / sqrt(x);
}

Val FloatMath::sign(Val x) const {
  return select(absolute(x) > 0, copySign(x.literal(1.0), x), x);
}

Val FloatMath::roundToEven(Val x) const {
  if (hasRoundingInstructions())
    return x.apply<math::RoundEvenOp>();
  // From here up every float is whole, so the sum is rounded to an integer.
  double whole = std::ldexp(1.0, FloatLayout(x).mantissaBits);
  Val a = absolute(x);
  return select(a < whole, copySign((a + whole) - whole, x), x);
}

Val FloatMath::floor(Val x) const {
  if (hasRoundingInstructions())
    return x.apply<math::FloorOp>();
  Val nearest = roundToEven(x);
  return select(nearest > x, nearest - 1, nearest);
}

Val FloatMath::ceil(Val x) const {
  return hasRoundingInstructions() ? x.apply<math::CeilOp>() : -floor(-x);
}

Val FloatMath::roundAwayFromZero(Val x) const {
  // Adding a full half would carry the float just below it up to 1.
  double almostHalf = 0.5 - std::ldexp(0.25, -FloatLayout(x).mantissaBits);
  return copySign(floor(absolute(x) + almostHalf), x);
}

// Knuth's two-sum.
DoubleWord FloatMath::exactSum(Val a, Val b) {
  Val sum = a + b;
  Val partOfB = sum - a;
  return {sum, (a - (sum - partOfB)) + (b - partOfB)};
}

DoubleWord FloatMath::exactProduct(Val a, Val b) const {
  Val product = a * b;
  if (hasFusedMultiplyAdd())
    return {product, a.apply<math::FmaOp>(b.value(), (-product).value())};
  // Dekker's product: halves of significands multiply without rounding.
  int64_t unit = int64_t{1} << (FloatLayout(a).mantissaBits / 2 + 1);
  auto halve = [&](Val x) -> DoubleWord {
    Val high = fromBits((toBits(x) + unit / 2) & -unit);
    return {high, x - high};
  };
  DoubleWord x = halve(a);
  DoubleWord y = halve(b);
  return {product, x.high * y.high - product + x.high * y.low + x.low * y.high +
                       x.low * y.low};
}

DoubleWord FloatMath::add(DoubleWord a, DoubleWord b) {
  DoubleWord sum = exactSum(a.high, b.high);
  return {sum.high, sum.low + a.low + b.low};
}

DoubleWord FloatMath::multiply(DoubleWord a, DoubleWord b) const {
  auto [high, low] = exactProduct(a.high, b.high);
  return {high, multiplyAdd(a.high, b.low, multiplyAdd(a.low, b.high, low))};
}

} // namespace ferrule::generator

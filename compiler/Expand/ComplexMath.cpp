// No formula overflows before its result does, and on a branch cut the sign of
// a zero picks the side.

#include "compiler/Expand/ComplexMath.h"

#include "compiler/Import/Chlo/Functions.h"

namespace ferrule::expand {
namespace {

using namespace stablehlo;
using importer::infinity;
using importer::Term;

/// e^x is finite in f64 up to here.
constexpr double largestExponent = 709;

Term larger(const Term &a, const Term &b) { return Term::combine<MaxOp>(a, b); }
Term smaller(const Term &a, const Term &b) {
  return Term::combine<MinOp>(a, b);
}
Term largerPart(const Complex &z) { return larger(abs(z.re), abs(z.im)); }
Term smallerPart(const Complex &z) { return smaller(abs(z.re), abs(z.im)); }
Term isZero(const Complex &z) { return (z.re == 0) & (z.im == 0); }

/// The smaller part over the larger, which is 1 for two zeros or infinities.
Term aspect(const Complex &z) {
  Term big = largerPart(z), small = smallerPart(z);
  return select(big == small, 1, small / big);
}

/// A product in which an exact zero beats a factor that overflowed.
Term times(const Term &exact, const Term &large) {
  return exact * select(exact == 0, sign(large), large);
}

Complex choose(const Term &condition, const Complex &a, const Complex &b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}
Complex scale(const Complex &z, const Term &factor) {
  return {z.re * factor, z.im * factor};
}
Complex mirror(const Complex &z) { return {z.im, z.re}; }
Complex one(const Complex &like) { return {like.re.like(1), like.re.like(0)}; }

Complex negate(const Complex &z) { return {-z.re, -z.im}; }
Complex add(const Complex &a, const Complex &b) {
  return {a.re + b.re, a.im + b.im};
}
Complex subtract(const Complex &a, const Complex &b) {
  return {a.re - b.re, a.im - b.im};
}
Complex multiply(const Complex &a, const Complex &b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/// Smith's method: the divisor's larger part is cancelled first. Operands near
/// the end of the range are halved, so that no sum overflows.
Complex divide(const Complex &dividend, const Complex &divisor) {
  Term isHuge = larger(largerPart(dividend), largerPart(divisor)) > 0x1p1022;
  Term factor = select(isHuge, divisor.re.like(0.5), 1);
  Complex a = scale(dividend, factor), b = scale(divisor, factor);
  // Multiplying both by -i makes the divisor's real part the larger.
  Term isSteep = abs(b.re) < abs(b.im);
  a = choose(isSteep, {a.im, -a.re}, a);
  b = choose(isSteep, {b.im, -b.re}, b);
  Term ratio =
      select(abs(b.re) == abs(b.im), sign(b.re) * sign(b.im), b.im / b.re);
  Term norm = b.re + b.im * ratio;
  return {(a.re + times(ratio, a.im)) / norm,
          (a.im - times(ratio, a.re)) / norm};
}

Complex direction(const Complex &z) {
  Term big = largerPart(z);
  Complex unit = {z.re / big, z.im / big};
  return choose(isZero(z), z, scale(unit, 1 / magnitude(unit)));
}

Complex exponential(const Complex &z) {
  Term isLarge = z.re > largestExponent;
  Term first = exp(select(isLarge, z.re * 0.5, z.re));
  Term second = select(isLarge, first, 1);
  Complex result = {cos(z.im) * first * second,
                    select(z.im == 0, z.im, sin(z.im) * first * second)};
  return choose((z.re == -infinity) & isNaN(result.re), {0, 0}, result);
}

/// cos y - 1 is -2 sin^2(y / 2), which does not cancel.
Complex exponentialMinusOne(const Complex &z) {
  Complex whole = exponential(z);
  Term half = sin(z.im * 0.5);
  return {select(abs(z.re) > 1, whole.re - 1,
                 expm1(z.re) * cos(z.im) - 2 * half * half),
          whole.im};
}

Complex logarithm(const Complex &z) {
  Term big = largerPart(z), small = smallerPart(z), ratio = aspect(z);
  Term isNearOne = (big > 0.5) & (big < 2);
  Term excess =
      select(isNearOne, (big - 1) * (big + 1) + small * small, ratio * ratio);
  Term size = select(isNearOne, 0, log(big)) + 0.5 * log1p(excess);
  return {select(magnitude(scale(z, 0.5)) == infinity, infinity, size),
          atan2(z.im, z.re)};
}

Complex logarithmOfOnePlus(const Complex &z) {
  Complex plain = logarithm({1 + z.re, z.im});
  return {select(largerPart(z) < 0.5,
                 0.5 * log1p(z.re * (2 + z.re) + z.im * z.im), plain.re),
          plain.im};
}

/// The operand is scaled by an even power of two, away from the range's ends.
Complex squareRoot(const Complex &z) {
  Term isLarge = largerPart(z) > 1;
  Complex w = scale(z, select(isLarge, z.re.like(0.25), 0x1p54));
  Term greater = sqrt(0.5 * (abs(w.re) + magnitude(w))) *
                 select(isLarge, z.re.like(2), 0x1p-27);
  Term lesser = select(greater == 0, 0, abs(z.im) / (2 * greater));
  lesser = select(abs(z.im) == infinity, infinity, lesser);
  Term side = sign(select(z.im == 0, 1 / z.im, z.im)), isLeft = z.re < 0;
  return {select(isLeft, lesser, greater),
          side * select(isLeft, greater, lesser)};
}

Complex inverseSquareRoot(const Complex &z) {
  return divide(one(z), squareRoot(z));
}

Complex cubeRoot(const Complex &z) {
  Term radius = magnitude(z).apply<CbrtOp>(), angle = atan2(z.im, z.re) / 3;
  return {radius * cos(angle), times(sin(angle), radius)};
}

Complex power(const Complex &base, const Complex &exponent) {
  Complex general = exponential(multiply(exponent, logarithm(base)));
  return choose(isZero(exponent), {1, 0},
                choose(isZero(base) & (exponent.re > 0), {0, 0}, general));
}

Complex logistic(const Complex &z) {
  return divide(one(z), add(one(z), exponential(negate(z))));
}

Complex sine(const Complex &z) {
  return {times(sin(z.re), cosh(z.im)), cos(z.re) * sinh(z.im)};
}

Complex cosine(const Complex &z) {
  return {cos(z.re) * cosh(z.im), -times(sin(z.re), sinh(z.im))};
}

/// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), whose denominator is
/// a sum of squares.
Complex hyperbolicTangent(const Complex &z) {
  Term s = sinh(z.re), c = cos(z.im), turn = sin(z.im) * c;
  Term norm = s * s + c * c;
  return choose(abs(z.re) > 22, {sign(z.re), 4 * turn * exp(-2 * abs(z.re))},
                {s * cosh(z.re) / norm, turn / norm});
}

Complex tangent(const Complex &z) {
  return mirror(hyperbolicTangent(mirror(z)));
}

/// -i log((x + iy) / sqrt(x^2 + y^2))
Complex angle(const Complex &y, const Complex &x) {
  Complex radius = squareRoot(add(multiply(x, x), multiply(y, y)));
  Complex turned = logarithm(divide({x.re - y.im, x.im + y.re}, radius));
  return {turned.im, -turned.re};
}

/// As for real numbers, the quotient is rounded towards zero: each part of it.
Complex remainder(const Complex &a, const Complex &b) {
  auto truncate = [](const Term &x) {
    return select(x < 0, -floor(-x), floor(x));
  };
  Complex quotient = divide(a, b);
  return subtract(a,
                  multiply({truncate(quotient.re), truncate(quotient.im)}, b));
}

// clang-format off
const ComplexFunction functions[] = {
    {"stablehlo.add",                   nullptr, add,      false},
    {"stablehlo.atan2",                 nullptr, angle},
    {"stablehlo.cbrt",                  cubeRoot},
    {"stablehlo.cosine",                cosine},
    {"stablehlo.divide",                nullptr, divide},
    {"stablehlo.exponential",           exponential},
    {"stablehlo.exponential_minus_one", exponentialMinusOne},
    {"stablehlo.log",                   logarithm},
    {"stablehlo.log_plus_one",          logarithmOfOnePlus},
    {"stablehlo.logistic",              logistic},
    {"stablehlo.maximum",               nullptr, maximum,  false},
    {"stablehlo.minimum",               nullptr, minimum,  false},
    {"stablehlo.multiply",              nullptr, multiply, false},
    {"stablehlo.negate",                negate,  nullptr,  false},
    {"stablehlo.power",                 nullptr, power},
    {"stablehlo.remainder",             nullptr, remainder},
    {"stablehlo.rsqrt",                 inverseSquareRoot},
    {"stablehlo.sign",                  direction},
    {"stablehlo.sine",                  sine},
    {"stablehlo.sqrt",                  squareRoot},
    {"stablehlo.subtract",              nullptr, subtract, false},
    {"stablehlo.tan",                   tangent},
    {"stablehlo.tanh",                  hyperbolicTangent},
};
// clang-format on

} // namespace

const ComplexFunction *findComplexFunction(StringRef name) {
  const ComplexFunction *found = llvm::find_if(
      functions, [&](const ComplexFunction &f) { return f.name == name; });
  return found == std::end(functions) ? nullptr : found;
}

Term magnitude(const Complex &z) {
  Term ratio = aspect(z);
  return select((abs(z.re) == infinity) | (abs(z.im) == infinity), infinity,
                largerPart(z) * sqrt(1 + ratio * ratio));
}

Term compare(ComparisonDirection direction, const Complex &a,
             const Complex &b) {
  return select(a.re == b.re, Term::combine<CompareOp>(a.im, b.im, direction),
                Term::combine<CompareOp>(a.re, b.re, direction));
}

Complex maximum(const Complex &a, const Complex &b) {
  return choose(compare(ComparisonDirection::GT, a, b), a, b);
}

Complex minimum(const Complex &a, const Complex &b) {
  return choose(compare(ComparisonDirection::LT, a, b), a, b);
}

} // namespace ferrule::expand

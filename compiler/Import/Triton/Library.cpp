// The functions of NVIDIA's libdevice, in `math` and `arith`.

#include "compiler/Import/Triton/Translator.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace ferrule::triton {
namespace {

/// Floats, with the operators that the formulas need.
struct Real {
  Pointers &b;
  Value value;

  Real of(Value other) const { return {b, other}; }
  Real of(double number) const { return of(b.number(value.getType(), number)); }
  template <typename Op, typename... Rest> Real apply(Rest... rest) const {
    return of(b.make<Op>(value, rest.value...));
  }
  Real compare(arith::CmpFPredicate how, Real other) const {
    return of(b.make<arith::CmpFOp>(how, value, other.value));
  }
  Real abs() const { return apply<math::AbsFOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }
  Real log1p() const { return apply<math::Log1pOp>(); }
  Real withSignOf(Real other) const { return apply<math::CopySignOp>(other); }
  /// `ifSo` where this is greater than `limit`.
  Real beyond(double limit, Real ifSo, Real otherwise) const {
    return compare(arith::CmpFPredicate::OGT, of(limit))
        .apply<arith::SelectOp>(ifSo, otherwise);
  }

  Real operator+(Real other) const { return apply<arith::AddFOp>(other); }
  Real operator-(Real other) const { return apply<arith::SubFOp>(other); }
  Real operator*(Real other) const { return apply<arith::MulFOp>(other); }
  Real operator/(Real other) const { return apply<arith::DivFOp>(other); }
  Real operator+(double other) const { return *this + of(other); }
  Real operator*(double other) const { return *this * of(other); }
};

using Formula = Real (*)(ArrayRef<Real>);

template <typename Op> Real unary(ArrayRef<Real> x) { return x[0].apply<Op>(); }
template <typename Op> Real binary(ArrayRef<Real> x) {
  return x[0].apply<Op>(x[1]);
}
Real fused(ArrayRef<Real> x) { return x[0].apply<math::FmaOp>(x[1], x[2]); }

/// sqrt(1 - x^2), which stays accurate near 1.
Real cosineOf(Real x) { return ((x.of(1) - x) * (x + 1)).sqrt(); }
Real arcSine(ArrayRef<Real> x) {
  return x[0].apply<math::Atan2Op>(cosineOf(x[0]));
}
Real arcCosine(ArrayRef<Real> x) {
  return cosineOf(x[0]).apply<math::Atan2Op>(x[0]);
}
Real arcTangent(ArrayRef<Real> x) {
  return x[0].apply<math::Atan2Op>(x[0].of(1));
}

/// e^|x| / 2, which is finite for as long as it can be.
Real halfGrowth(Real x) {
  Real root = (x.abs() * 0.5).apply<math::ExpOp>();
  return root * 0.5 * root;
}
Real hyperbolicCosine(ArrayRef<Real> x) {
  Real half = halfGrowth(x[0]);
  return half + half.of(0.25) / half;
}
Real hyperbolicSine(ArrayRef<Real> x) {
  Real e = x[0].abs().apply<math::ExpM1Op>();
  return x[0]
      .abs()
      .beyond(20, halfGrowth(x[0]), (e + e / (e + 1)) * 0.5)
      .withSignOf(x[0]);
}

/// From here on, x^2 + 1 is x^2.
constexpr double huge = 1e9;
Real logOfTwice(Real x) { return x.apply<math::LogOp>() + std::numbers::ln2; }
Real areaSine(ArrayRef<Real> x) {
  Real a = x[0].abs();
  return a
      .beyond(huge, logOfTwice(a),
              (a + a * a / ((a * a + 1).sqrt() + 1)).log1p())
      .withSignOf(x[0]);
}
Real areaCosine(ArrayRef<Real> x) {
  Real t = x[0] + -1;
  return t.beyond(huge, logOfTwice(x[0]),
                  (t + t.sqrt() * (t + 2).sqrt()).log1p());
}
Real areaTangent(ArrayRef<Real> x) {
  return (x[0].log1p() - (x[0] * -1).log1p()) * 0.5;
}

Real hypotenuse(ArrayRef<Real> x) {
  Real large = x[0].abs().apply<arith::MaximumFOp>(x[1].abs());
  Real raw = x[0].abs().apply<arith::MinimumFOp>(x[1].abs()) / large;
  // The ratio of two zeros or two infinities is a NaN, which this drops.
  Real ratio = raw.apply<arith::MinNumFOp>(raw.of(1));
  return large * (ratio * ratio + 1).sqrt();
}
Real powerOfTen(ArrayRef<Real> x) {
  return x[0].of(10).apply<math::PowFOp>(x[0]);
}
Real reciprocal(ArrayRef<Real> x) { return x[0].of(1) / x[0]; }
Real saturate(ArrayRef<Real> x) {
  return x[0]
      .apply<arith::MaxNumFOp>(x[0].of(0))
      .apply<arith::MinNumFOp>(x[0].of(1));
}

Real isNan(ArrayRef<Real> x) {
  return x[0].compare(arith::CmpFPredicate::UNE, x[0]);
}
Real isInfinite(ArrayRef<Real> x) {
  return x[0].abs().compare(arith::CmpFPredicate::OEQ, x[0].of(INFINITY));
}
Real isFinite(ArrayRef<Real> x) {
  return x[0].abs().compare(arith::CmpFPredicate::OLT, x[0].of(INFINITY));
}
Real hasSign(ArrayRef<Real> x) {
  return x[0].of(1).withSignOf(x[0]).compare(arith::CmpFPredicate::OLT,
                                             x[0].of(0));
}

struct Function {
  /// Without `__nv_`, and without the letters that tell f32 from f64.
  StringLiteral name;
  size_t arity;
  Formula formula;
  bool takesIntegers = false;
};

// clang-format off
constexpr Function functions[] = {
  {"acos", 1, arcCosine},            {"acosh", 1, areaCosine},
  {"asin", 1, arcSine},              {"asinh", 1, areaSine},
  {"atan", 1, arcTangent},           {"atanh", 1, areaTangent},
  {"atan2", 2, binary<math::Atan2Op>},
  {"cbrt", 1, unary<math::CbrtOp>},  {"sqrt", 1, unary<math::SqrtOp>},
  {"rsqrt", 1, unary<math::RsqrtOp>}, {"hypot", 2, hypotenuse},
  {"cos", 1, unary<math::CosOp>},    {"cosh", 1, hyperbolicCosine},
  {"sin", 1, unary<math::SinOp>},    {"sinh", 1, hyperbolicSine},
  {"tan", 1, unary<math::TanOp>},    {"tanh", 1, unary<math::TanhOp>},
  {"erf", 1, unary<math::ErfOp>},    {"erfc", 1, unary<math::ErfcOp>},
  {"exp", 1, unary<math::ExpOp>},    {"exp2", 1, unary<math::Exp2Op>},
  {"exp10", 1, powerOfTen},          {"expm1", 1, unary<math::ExpM1Op>},
  {"log", 1, unary<math::LogOp>},    {"log2", 1, unary<math::Log2Op>},
  {"log10", 1, unary<math::Log10Op>}, {"log1p", 1, unary<math::Log1pOp>},
  {"pow", 2, binary<math::PowFOp>},  {"fmod", 2, binary<arith::RemFOp>},
  {"ceil", 1, unary<math::CeilOp>},  {"floor", 1, unary<math::FloorOp>},
  {"trunc", 1, unary<math::TruncOp>}, {"round", 1, unary<math::RoundOp>},
  {"rint", 1, unary<math::RoundEvenOp>}, {"nearbyint", 1, unary<math::RoundEvenOp>},
  {"llrint", 1, unary<math::RoundEvenOp>}, {"llround", 1, unary<math::RoundOp>},
  {"fabs", 1, unary<math::AbsFOp>},  {"copysign", 2, binary<math::CopySignOp>},
  {"fma", 3, fused},                 {"saturate", 1, saturate},
  {"add", 2, binary<arith::AddFOp>}, {"sub", 2, binary<arith::SubFOp>},
  {"mul", 2, binary<arith::MulFOp>}, {"div", 2, binary<arith::DivFOp>},
  {"fdivide", 2, binary<arith::DivFOp>}, {"rcp", 1, reciprocal},
  {"isnan", 1, isNan},               {"isinf", 1, isInfinite},
  {"finite", 1, isFinite},           {"isfinite", 1, isFinite},
  {"signbit", 1, hasSign},
  {"abs", 1, unary<math::AbsIOp>, true}, {"llabs", 1, unary<math::AbsIOp>, true},
  {"clz", 1, unary<math::CountLeadingZerosOp>, true},
  {"popc", 1, unary<math::CtPopOp>, true},
};
// clang-format on

/// `fast_expf`, `isnand`, `clzll` and `fdiv_rn` are `exp`, `isnan`, `clz` and
/// `div`.
const Function *findFunction(StringRef name) {
  if (!name.consume_front("__nv_"))
    return nullptr;
  name.consume_front("fast_");
  bool hasPrefix = name.consume_back("_rn") && !name.starts_with("fma");
  name = name.drop_front(hasPrefix && !name.empty() ? 1 : 0);
  for (StringRef suffix : {"", "f", "d", "ll"})
    for (const Function &function : functions)
      if (name == (function.name + suffix).str())
        return &function;
  return nullptr;
}

} // namespace

Value callLibrary(Pointers &b, StringRef name, ArrayRef<Value> arguments,
                  Type result) {
  const Function *function = findFunction(name);
  if (!function || function->arity != arguments.size())
    return {};
  Type type = arguments.front().getType();
  SmallVector<Real, 3> x;
  for (Value argument : arguments) {
    if (argument.getType() != type ||
        tile::sizesOf(type) != tile::sizesOf(result) ||
        getElementTypeOrSelf(type).isInteger() != function->takesIntegers)
      return {};
    x.push_back({b, argument});
  }
  Value value = function->formula(x).value;
  Type from = getElementTypeOrSelf(value), to = getElementTypeOrSelf(result);
  if (from == to || !to.isInteger())
    return from == to ? value : Value();
  return from.isInteger(1)  ? b.make<arith::ExtUIOp>(result, value)
         : from.isInteger() ? b.resize(value, to)
                            : b.make<arith::FPToSIOp>(result, value);
}

Value multiplyHigh(Pointers &b, Value x, Value y) {
  unsigned width = getElementTypeOrSelf(x).getIntOrFloatBitWidth();
  Type wide = tile::tileOf(tile::sizesOf(x), b.getIntegerType(2 * width));
  Value product = b.make<arith::MulIOp>(b.make<arith::ExtUIOp>(wide, x),
                                        b.make<arith::ExtUIOp>(wide, y));
  return b.make<arith::TruncIOp>(
      x.getType(), b.make<arith::ShRUIOp>(product, b.number(wide, width)));
}

} // namespace ferrule::triton

// Elementwise StableHLO, written as formulas.

#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::importer {

/// A tensor, or a number that takes the type of the tensor that it meets.
class Term {
public:
  Term(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), tensor(value) {}
  Term(double number) : number(number) {}

  Value value() const { return tensor; }
  Type element() const { return getElementTypeOrSelf(tensor); }
  bool isComplex() const { return isa<ComplexType>(element()); }

  /// `other`, as a tensor of this one's type if it is a number.
  Term like(const Term &other) const;
  /// `x`, broadcast to this one's shape, where its dimensions become `axes`.
  Term spread(Value x, ArrayRef<int64_t> axes) const;
  Term convert(Type element) const;
  Term bitcast(Type element) const;

  /// Builds an op that infers its result, on this tensor and `rest`.
  template <typename Op, typename... Rest> Term apply(Rest... rest) const {
    return {*builder, Op::create(*builder, tensor, rest...)};
  }

  /// The same, on two terms of which one may be a number.
  template <typename Op, typename... Rest>
  static Term combine(const Term &a, const Term &b, Rest... rest) {
    const Term &model = a.tensor ? a : b;
    return model.like(a).apply<Op>(model.like(b).tensor, rest...);
  }

private:
  ImplicitLocOpBuilder *builder = nullptr;
  Value tensor;
  double number = 0;
};

#define FERRULE_UNARY(name, Op)                                                \
  inline Term name(const Term &x) { return x.apply<stablehlo::Op>(); }
FERRULE_UNARY(operator-, NegOp)
FERRULE_UNARY(abs, AbsOp)
FERRULE_UNARY(cos, CosineOp)
FERRULE_UNARY(exp, ExpOp)
FERRULE_UNARY(expm1, Expm1Op)
FERRULE_UNARY(floor, FloorOp)
FERRULE_UNARY(imag, ImagOp)
FERRULE_UNARY(log, LogOp)
FERRULE_UNARY(log1p, Log1pOp)
FERRULE_UNARY(real, RealOp)
FERRULE_UNARY(round, RoundNearestEvenOp)
FERRULE_UNARY(sign, SignOp)
FERRULE_UNARY(sin, SineOp)
FERRULE_UNARY(sqrt, SqrtOp)
FERRULE_UNARY(tan, TanOp)
#undef FERRULE_UNARY

#define FERRULE_BINARY(name, Op, ...)                                          \
  inline Term name(const Term &a, const Term &b) {                             \
    return Term::combine<stablehlo::Op>(                                       \
        a, b __VA_OPT__(, stablehlo::ComparisonDirection::) __VA_ARGS__);      \
  }
FERRULE_BINARY(operator+, AddOp)
FERRULE_BINARY(operator-, SubtractOp)
FERRULE_BINARY(operator*, MulOp)
FERRULE_BINARY(operator/, DivOp)
FERRULE_BINARY(operator&, AndOp)
FERRULE_BINARY(operator|, OrOp)
FERRULE_BINARY(operator>>, ShiftRightLogicalOp)
FERRULE_BINARY(atan2, Atan2Op)
FERRULE_BINARY(complex, ComplexOp)
FERRULE_BINARY(pow, PowOp)
FERRULE_BINARY(operator==, CompareOp, EQ)
FERRULE_BINARY(operator!=, CompareOp, NE)
FERRULE_BINARY(operator<, CompareOp, LT)
FERRULE_BINARY(operator<=, CompareOp, LE)
FERRULE_BINARY(operator>, CompareOp, GT)
#undef FERRULE_BINARY

// NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
inline Term isNaN(const Term &x) { return x != x; }
/// One of the choices may be a number.
Term select(const Term &condition, const Term &ifTrue, const Term &ifFalse);
/// The coefficients start with that of the constant term.
Term polynomial(const Term &x, ArrayRef<double> coefficients);

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

} // namespace ferrule::importer

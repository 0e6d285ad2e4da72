// StableHLO written as NumPy: for front ends whose ops broadcast, and whose
// sizes are values. Every tensor has a type with all its sizes in it.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/TypeUtilities.h"

#include <concepts>

namespace ferrule::tensors {

class TensorBuilder;

/// A value, with the builder that operations on it use. It may be null.
class Tensor {
public:
  Tensor() = default;
  Tensor(TensorBuilder &builder, Value value) : owner(&builder), ssa(value) {}

  explicit operator bool() const { return static_cast<bool>(ssa); }
  operator Value() const { return ssa; }
  Value value() const { return ssa; }
  TensorBuilder &builder() const { return *owner; }
  /// Another value of the same builder.
  Tensor with(Value other) const { return {*owner, other}; }

  Shape shape() const { return shapeOf(ssa); }
  int64_t rank() const { return rankOf(ssa); }
  /// A negative `axis` counts from the end. An axis that is not there has size
  /// 1, as it has in broadcasting.
  Expr size(int64_t axis) const;
  Expr count() const { return elementCount(ssa); }
  Type element() const { return getElementTypeOrSelf(ssa); }
  bool isFloat() const { return isa<FloatType>(element()); }

  /// Converts the elements as StableHLO does.
  Tensor to(Type element) const;
  /// In f32 if it holds narrower floats.
  Tensor widened() const;
  /// A tensor of this type that is `number` everywhere.
  Tensor filled(double number) const;

private:
  TensorBuilder *owner = nullptr;
  Value ssa;
};

/// A tensor, or a number or size that takes the element type of the tensor that
/// it meets.
struct Operand {
  Operand(Tensor tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}
  Operand(std::integral auto whole) : size(static_cast<int64_t>(whole)) {}
  Operand(Expr size) : size(std::move(size)) {}

  Tensor tensor;
  double number = 0;
  std::optional<Expr> size;
};

//===--- Elementwise ------------------------------------------------------===//

/// Tensors of one shape, by NumPy's rule. At least one operand is a tensor.
SmallVector<Tensor, 3> broadcastTogether(ArrayRef<Operand> operands);
/// The elementwise op of this name, on operands of one element type.
Tensor applyElementwise(StringRef name, ArrayRef<Operand> operands);
template <typename Op, typename... Operands>
Tensor apply(const Operands &...operands) {
  return applyElementwise(Op::getOperationName(), {Operand(operands)...});
}
Tensor compare(stablehlo::ComparisonDirection direction, const Operand &a,
               const Operand &b);
/// One of the choices may be a number.
Tensor where(Tensor condition, const Operand &ifTrue, const Operand &ifFalse);

#define FERRULE_UNARY(name, Op)                                                \
  inline Tensor name(Tensor x) { return apply<stablehlo::Op>(x); }
FERRULE_UNARY(operator-, NegOp)
FERRULE_UNARY(operator~, NotOp)
FERRULE_UNARY(abs, AbsOp)
FERRULE_UNARY(ceil, CeilOp)
FERRULE_UNARY(cos, CosineOp)
FERRULE_UNARY(exp, ExpOp)
FERRULE_UNARY(expm1, Expm1Op)
FERRULE_UNARY(floor, FloorOp)
FERRULE_UNARY(log, LogOp)
FERRULE_UNARY(log1p, Log1pOp)
FERRULE_UNARY(logistic, LogisticOp)
FERRULE_UNARY(round, RoundNearestEvenOp)
FERRULE_UNARY(rsqrt, RsqrtOp)
FERRULE_UNARY(sign, SignOp)
FERRULE_UNARY(sin, SineOp)
FERRULE_UNARY(sqrt, SqrtOp)
FERRULE_UNARY(tanh, TanhOp)
#undef FERRULE_UNARY

/// At least one is a tensor, so that sizes and numbers keep their operators.
template <typename A, typename B>
concept Operands =
    (std::same_as<A, Tensor> || std::same_as<B, Tensor>) &&
    std::convertible_to<A, Operand> && std::convertible_to<B, Operand>;

#define FERRULE_BINARY(name, result)                                           \
  template <typename A, typename B>                                            \
    requires Operands<A, B>                                                    \
  Tensor name(const A &a, const B &b) {                                        \
    using namespace stablehlo;                                                 \
    return result;                                                             \
  }
FERRULE_BINARY(operator+, apply<AddOp>(a, b))
FERRULE_BINARY(operator-, apply<SubtractOp>(a, b))
FERRULE_BINARY(operator*, apply<MulOp>(a, b))
/// On integers, `/` and `%` round towards zero.
FERRULE_BINARY(operator/, apply<DivOp>(a, b))
FERRULE_BINARY(operator%, apply<RemOp>(a, b))
FERRULE_BINARY(operator&, apply<AndOp>(a, b))
FERRULE_BINARY(operator|, apply<OrOp>(a, b))
FERRULE_BINARY(operator^, apply<XorOp>(a, b))
FERRULE_BINARY(maximum, apply<MaxOp>(a, b))
FERRULE_BINARY(minimum, apply<MinOp>(a, b))
FERRULE_BINARY(pow, apply<PowOp>(a, b))
FERRULE_BINARY(equal, compare(ComparisonDirection::EQ, a, b))
FERRULE_BINARY(unequal, compare(ComparisonDirection::NE, a, b))
FERRULE_BINARY(operator<, compare(ComparisonDirection::LT, a, b))
FERRULE_BINARY(operator<=, compare(ComparisonDirection::LE, a, b))
FERRULE_BINARY(operator>, compare(ComparisonDirection::GT, a, b))
FERRULE_BINARY(operator>=, compare(ComparisonDirection::GE, a, b))
#undef FERRULE_BINARY

inline Tensor isNaN(Tensor x) { return unequal(x, x); }
inline Tensor clamp(Tensor x, const Operand &low, const Operand &high) {
  return minimum(maximum(x, low), high);
}

//===--- Movement ---------------------------------------------------------===//
// Axes are valid and not negative. Sizes that must fit are required to.

Tensor reshape(Tensor x, const Shape &shape);
Tensor transpose(Tensor x, ArrayRef<int64_t> order);
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
/// Aligns the last axes, and repeats those of size 1.
Tensor broadcastTo(Tensor x, const Shape &shape);
/// Axis `d` of `x` becomes axis `axes[d]` of the result.
Tensor broadcastTo(Tensor x, const Shape &shape, ArrayRef<int64_t> axes);
/// Inserts axes of size 1, at these positions of the result.
Tensor unsqueeze(Tensor x, ArrayRef<int64_t> axes);
Tensor squeeze(Tensor x, ArrayRef<int64_t> axes);
Tensor reverse(Tensor x, ArrayRef<int64_t> axes);
/// `count` elements along `axis`, from `start`, a positive `step` apart. The
/// caller knows that they are there.
Tensor slice(Tensor x, int64_t axis, const Expr &start, const Expr &count,
             int64_t step = 1);
/// `count` elements along `axis`, from a scalar `start` that is clamped to fit.
Tensor sliceAt(Tensor x, int64_t axis, Tensor start, const Expr &count);
/// `x` with `part` written along `axis`, from a scalar `start`, clamped too.
Tensor updateAt(Tensor x, int64_t axis, Tensor start, Tensor part);
Tensor concatenate(ArrayRef<Tensor> parts, int64_t axis);
/// Joins along a new axis.
Tensor stack(ArrayRef<Tensor> parts, int64_t axis);
/// `low` and `high` have a size for each axis; a negative one removes elements.
Tensor pad(Tensor x, const Operand &padding, const Shape &low,
           const Shape &high);
/// Counts negative indices from `size`.
Tensor wrapIndices(Tensor indices, const Expr &size);
/// NumPy's `take`: the axes of `indices` replace `axis`. Indices are clamped.
Tensor take(Tensor x, Tensor indices, int64_t axis);

//===--- Reduction --------------------------------------------------------===//

using Combiner = function_ref<Tensor(Tensor, Tensor)>;
/// `keep` leaves each reduced axis with size 1.
Tensor reduce(Tensor x, const Operand &initial, ArrayRef<int64_t> axes,
              bool keep, Combiner combine);
Tensor sum(Tensor x, ArrayRef<int64_t> axes, bool keep = false);
Tensor mean(Tensor x, ArrayRef<int64_t> axes, bool keep = false);
/// Of no elements, these are the least and the greatest value of the type.
Tensor largest(Tensor x, ArrayRef<int64_t> axes, bool keep = false);
Tensor smallest(Tensor x, ArrayRef<int64_t> axes, bool keep = false);
/// The positions at which a boolean vector is true, as i64.
Tensor positionsOfTrue(Tensor mask);
/// Running totals that include their own element.
Tensor cumulativeSum(Tensor x, int64_t axis);

/// Sorts all of `tensors`, stably, by whether `precedes(a, b)`, which is given
/// one scalar of each.
SmallVector<Tensor>
sort(ArrayRef<Tensor> tensors, int64_t axis,
     function_ref<Tensor(ArrayRef<Tensor>, ArrayRef<Tensor>)> precedes);

} // namespace ferrule::tensors

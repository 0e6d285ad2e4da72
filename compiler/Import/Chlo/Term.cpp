#include "compiler/Import/Chlo/Term.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"

namespace ferrule::importer {

using namespace stablehlo;

/// The sizes of `x`, as a vector that is computed at run time.
static Value sizesAtRunTime(ImplicitLocOpBuilder &builder, Value x) {
  auto scalar = RankedTensorType::get({}, builder.getI32Type());
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(cast<ShapedType>(x.getType()).getRank()))
    sizes.push_back(
        ReshapeOp::create(builder, scalar.clone(ArrayRef<int64_t>(1)),
                          GetDimensionSizeOp::create(builder, scalar, x, dim)));
  return ConcatenateOp::create(builder, sizes, 0);
}

Term Term::like(const Term &other) const {
  if (other.tensor)
    return other;
  Attribute scalar;
  if (isa<FloatType>(element()))
    scalar = builder->getFloatAttr(element(), other.number);
  else
    scalar = builder->getIntegerAttr(element(), std::llround(other.number));
  return spread(ConstantOp::create(*builder, scalar), {});
}

Term Term::spread(Value x, ArrayRef<int64_t> axes) const {
  Type type = tensor.getType();
  DenseI64ArrayAttr targets = builder->getDenseI64ArrayAttr(axes);
  if (hasKnownShape(type))
    return {*builder, BroadcastInDimOp::create(*builder, type, x, targets)};
  return {*builder, DynamicBroadcastInDimOp::create(
                        *builder, type, x, sizesAtRunTime(*builder, tensor),
                        targets, {}, {})};
}

Term Term::convert(Type to) const {
  return element() == to ? *this : apply<ConvertOp>(to);
}

Term Term::bitcast(Type to) const {
  return {*builder, BitcastConvertOp::create(
                        *builder, withElement(tensor.getType(), to), tensor)};
}

Term select(const Term &condition, const Term &ifTrue, const Term &ifFalse) {
  const Term &model = ifTrue.value() ? ifTrue : ifFalse;
  return condition.apply<SelectOp>(model.like(ifTrue).value(),
                                   model.like(ifFalse).value());
}

Term polynomial(const Term &x, ArrayRef<double> coefficients) {
  Term sum = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum * x + coefficient;
  return sum;
}

} // namespace ferrule::importer

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

#include "compiler/Support/Types.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

namespace ferrule {
namespace {

using namespace stablehlo;

RankedTensorType reshaped(Value x, const Shape &shape) {
  return tensorOf(shape, getElementTypeOrSelf(x));
}

/// An attribute holds only a static size; the result's type holds the others.
int64_t staticOrDynamic(const Expr &size) {
  return size.constant().value_or(ShapedType::kDynamic);
}

APFloat roundTo(Type type, double value) {
  APFloat result(value);
  bool inexact = false;
  result.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &inexact);
  return result;
}

DenseElementsAttr scalarOf(Type element, double value) {
  auto type = RankedTensorType::get({}, element);
  if (auto complex = dyn_cast<ComplexType>(element)) {
    Type part = complex.getElementType();
    return DenseElementsAttr::get(
        type, std::complex<APFloat>(roundTo(part, value), roundTo(part, 0)));
  }
  if (isa<FloatType>(element))
    return DenseElementsAttr::get(type, roundTo(element, value));
  unsigned width = element.getIntOrFloatBitWidth();
  if (std::abs(value) < 0x1p63) {
    APInt integer(64, static_cast<int64_t>(value), /*isSigned=*/true);
    return DenseElementsAttr::get(type, integer.sextOrTrunc(width));
  }
  // A larger one stands for the end of the type's range.
  APSInt end(width, isNatural(element));
  bool isExact = false;
  APFloat(value).convertToInteger(end, APFloat::rmTowardZero, &isExact);
  return DenseElementsAttr::get(type, APInt(end));
}

} // namespace

Axes axesUpTo(size_t rank) { return axesExcept(rank, {}); }

Axes axesExcept(size_t rank, ArrayRef<int64_t> excluded) {
  Axes axes;
  for (int64_t axis : llvm::seq<int64_t>(static_cast<int64_t>(rank)))
    if (!llvm::is_contained(excluded, axis))
      axes.push_back(axis);
  return axes;
}

Axes inverse(ArrayRef<int64_t> order) {
  Axes result(order.size());
  for (int64_t position : axesUpTo(order.size()))
    result[order[position]] = position;
  return result;
}

Operation *GraphBuilder::cloneOn(Operation *op, ValueRange operands,
                                 const Shape &shape) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(reshaped(op->getResult(0), shape));
  return copy;
}

Value GraphBuilder::constant(DenseElementsAttr value) {
  return create<ConstantOp>(value.getType(), {}, {{"value", value}});
}

Value GraphBuilder::splat(const Shape &shape, Type element, double value) {
  return splat(shape, scalarOf(element, value));
}

Value GraphBuilder::splat(const Shape &shape, DenseElementsAttr scalar) {
  RankedTensorType type = tensorOf(shape, scalar.getElementType());
  if (type.hasStaticShape() && type.getNumElements() != 0)
    return constant(scalar.resizeSplat(type));
  return broadcast(splat({}, scalar), shape, {});
}

Value GraphBuilder::splatLike(Value x, double value) {
  return splat(shapeOf(x), getElementTypeOrSelf(x), value);
}

Value GraphBuilder::iota(const Shape &shape, Type element, int64_t axis) {
  return create<IotaOp>(tensorOf(shape, element), {},
                        {{"iota_dimension", builder.getI64IntegerAttr(axis)}});
}

Value GraphBuilder::size(const Expr &value, Type element) {
  auto type =
      tensorOf({}, isa<IntegerType>(element) ? element : builder.getI64Type());
  if (!value.isConstant())
    return convert(SizeOp::create(builder, loc, type,
                                  SizesAttr::get(loc.getContext(), value)),
                   element);
  if (!isa<IntegerType>(element))
    return splat({}, element, static_cast<double>(value.constantTerm()));
  APInt integer(64, value.constantTerm(), /*isSigned=*/true);
  return constant(DenseElementsAttr::get(
      type, integer.sextOrTrunc(element.getIntOrFloatBitWidth())));
}

Value GraphBuilder::reshape(Value x, const Shape &shape) {
  if (auto earlier = x.getDefiningOp<ReshapeOp>())
    x = earlier.getOperand();
  Type type = reshaped(x, shape);
  return type == x.getType() ? x : create<ReshapeOp>(type, x);
}

Value GraphBuilder::transpose(Value x, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return x;
  if (auto earlier = x.getDefiningOp<TransposeOp>())
    return transpose(earlier.getOperand(),
                     permute(earlier.getPermutation(), order));
  return create<TransposeOp>(reshaped(x, permute(shapeOf(x), order)), x,
                             {{"permutation", array(order)}});
}

Value GraphBuilder::broadcast(Value x, const Shape &shape,
                              ArrayRef<int64_t> axes) {
  Type type = reshaped(x, shape);
  if (type == x.getType() && llvm::is_sorted(axes))
    return x;
  return create<BroadcastInDimOp>(type, x,
                                  {{"broadcast_dimensions", array(axes)}});
}

Value GraphBuilder::reverse(Value x, ArrayRef<int64_t> axes) {
  if (axes.empty())
    return x;
  return create<ReverseOp>(x.getType(), x, {{"dimensions", array(axes)}});
}

Value GraphBuilder::slice(Value x, ArrayRef<int64_t> starts, const Shape &sizes,
                          ArrayRef<int64_t> strides) {
  if (sizes == shapeOf(x))
    return x;
  Axes steps = strides.empty() ? Axes(sizes.size(), 1) : Axes(strides), limits;
  for (auto [start, size, step] : zip_equal(starts, sizes, steps))
    limits.push_back(
        size == 0 ? start : staticOrDynamic((size - 1) * step + start + 1));
  return create<SliceOp>(reshaped(x, sizes), x,
                         {{"start_indices", array(starts)},
                          {"limit_indices", array(limits)},
                          {"strides", array(steps)}});
}

Value GraphBuilder::pad(Value x, Value padding, ArrayRef<int64_t> low,
                        ArrayRef<int64_t> interior, const Shape &shape) {
  Axes high;
  for (auto [size, before, between, total] :
       zip_equal(shapeOf(x), low, interior, shape)) {
    Expr gaps = size == 0 ? 0 : size - 1;
    high.push_back(staticOrDynamic(total - size - gaps * between - before));
  }
  Axes zeros(shape.size(), 0);
  if (high == zeros && low == ArrayRef(zeros) && shape == shapeOf(x))
    return x;
  return create<PadOp>(reshaped(x, shape), {x, padding},
                       {{"edge_padding_low", array(low)},
                        {"edge_padding_high", array(high)},
                        {"interior_padding", array(interior)}});
}

Value GraphBuilder::padHigh(Value x, const Shape &shape) {
  if (shape == shapeOf(x))
    return x;
  Axes zeros(shape.size(), 0);
  return pad(x, splat({}, getElementTypeOrSelf(x), 0), zeros, zeros, shape);
}

Value GraphBuilder::concatenate(ValueRange parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  Shape shape = shapeOf(parts.front());
  for (Value part : parts.drop_front())
    shape[axis] = shape[axis] + shapeOf(part)[axis];
  return create<ConcatenateOp>(
      reshaped(parts.front(), shape), parts,
      {{"dimension", builder.getI64IntegerAttr(axis)}});
}

Value GraphBuilder::scale(Value x, double factor) {
  return factor == 1 ? x : multiply(x, splatLike(x, factor));
}

Value GraphBuilder::convert(Value x, Type element) {
  if (getElementTypeOrSelf(x) == element)
    return x;
  return create<ConvertOp>(tensorOf(shapeOf(x), element), x);
}

Value GraphBuilder::compare(ComparisonDirection direction, Value a, Value b) {
  auto attribute = ComparisonDirectionAttr::get(loc.getContext(), direction);
  return create<CompareOp>(tensorOf(shapeOf(a), builder.getI1Type()), {a, b},
                           {{"comparison_direction", attribute}});
}

Value GraphBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  return create<SelectOp>(ifTrue.getType(), {condition, ifTrue, ifFalse});
}

Value GraphBuilder::reduce(Value x, Value initial, ArrayRef<int64_t> axes,
                           Combiner combine) {
  Shape shape = permute(shapeOf(x), axesExcept(rankOf(x), axes));
  Value result = create<ReduceOp>(reshaped(initial, shape), {x, initial},
                                  {{"dimensions", array(axes)}});
  OpBuilder::InsertionGuard guard(builder);
  Type scalar = initial.getType();
  Block *body = builder.createBlock(&result.getDefiningOp()->getRegion(0), {},
                                    {scalar, scalar}, {loc, loc});
  Value combined = combine(*this, body->getArgument(0), body->getArgument(1));
  ReturnOp::create(builder, loc, TypeRange(), ValueRange(combined));
  return result;
}

Value GraphBuilder::sum(Value x, ArrayRef<int64_t> axes) {
  return reduce(x, splat({}, getElementTypeOrSelf(x), 0), axes,
                [](GraphBuilder &g, Value a, Value b) { return g.add(a, b); });
}

Value GraphBuilder::largest(Value x, ArrayRef<int64_t> axes) {
  return reduce(
      x, splat({}, getElementTypeOrSelf(x), -HUGE_VAL), axes,
      [](GraphBuilder &g, Value a, Value b) { return g.maximum(a, b); });
}

} // namespace ferrule

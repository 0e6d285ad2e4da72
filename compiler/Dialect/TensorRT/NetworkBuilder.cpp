#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace ferrule::tensorrt {
namespace {

using enum ElementWiseOperation;

RankedTensorType like(Value x, const Shape &shape) {
  return tensorOf(shape, getElementTypeOrSelf(x));
}

/// The type that has these axes of `x`, and one of size 1 for each -1.
RankedTensorType withAxes(Value x, ArrayRef<int64_t> axes) {
  auto type = cast<RankedTensorType>(x.getType());
  auto pick = [&]<typename List>(const List &sizes) {
    List picked;
    for (int64_t axis : axes)
      picked.push_back(axis < 0 ? 1 : sizes[axis]);
    return picked;
  };
  return hasKnownShape(type)
             ? like(x, pick(shapeOf(x)))
             : RankedTensorType::get(pick(Axes(type.getShape())),
                                     type.getElementType());
}

/// The sizes as an attribute; null if one is symbolic, or does not fit.
Attribute asInt32s(Builder &builder, ArrayRef<Expr> sizes) {
  SmallVector<int32_t> numbers;
  for (const Expr &size : sizes) {
    if (!size.isConstant() || !llvm::isInt<32>(size.constantTerm()))
      return {};
    numbers.push_back(static_cast<int32_t>(size.constantTerm()));
  }
  return builder.getDenseI32ArrayAttr(numbers);
}

struct RulePattern : RewritePattern {
  using Body = std::function<LogicalResult(Operation *, PatternRewriter &)>;

  RulePattern(MLIRContext *context, StringRef name, Body body)
      : RewritePattern(name, 1, context), body(std::move(body)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    return body(op, rewriter);
  }

  Body body;
};

} // namespace

bool isInputElement(Type element) {
  return element.isF32() || element.isF16() || element.isBF16() ||
         element.isUnsignedInteger(8) ||
         (element.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 32U, 64U},
                             element.getIntOrFloatBitWidth()));
}

Shape commonShape(ValueRange operands) {
  Shape shape = shapeOf(operands.front());
  for (Value operand : operands.drop_front())
    for (auto [size, other] : llvm::zip(shape, shapeOf(operand)))
      size = size == 1 ? other : size;
  return shape;
}

Value NetworkBuilder::add(StringRef name, TypeRange types,
                          ArrayRef<Value> operands,
                          ArrayRef<std::pair<StringRef, Attribute>> attributes,
                          bool hasSegments) {
  OperationState state(loc, name);
  state.addTypes(types);
  SmallVector<int32_t> segments;
  for (Value operand : operands) {
    segments.push_back(operand ? 1 : 0);
    if (operand)
      state.addOperands(operand);
  }
  for (auto [key, value] : attributes)
    if (value)
      state.addAttribute(key, value);
  if (hasSegments)
    state.addAttribute("operandSegmentSizes",
                       builder.getDenseI32ArrayAttr(segments));
  return builder.create(state)->getResult(0);
}

Value NetworkBuilder::fail(const Twine &reason) {
  if (failure.empty())
    failure = reason.str();
  return {};
}

//===--- Constants and sizes ----------------------------------------------===//

Value NetworkBuilder::constant(ElementsAttr value) {
  return add<ConstantOp>(value.getType(), {}, {{"weights", value}});
}

Value NetworkBuilder::splat(const Shape &shape, Type element, double value) {
  Attribute scalar =
      isa<FloatType>(element)
          ? Attribute(builder.getFloatAttr(element, value))
          : builder.getIntegerAttr(element, static_cast<int64_t>(value));
  return constant(DenseElementsAttr::get(tensorOf(shape, element), scalar));
}

Value NetworkBuilder::scalarFor(Value x, double value) {
  return splat(Shape(rankOf(x), 1), getElementTypeOrSelf(x), value);
}

Value NetworkBuilder::sizes(ArrayRef<Expr> list) {
  if (llvm::all_of(list, std::mem_fn(&Expr::isConstant)))
    return constant(builder.getI64TensorAttr(
        llvm::map_to_vector(list, std::mem_fn(&Expr::constantTerm))));
  return concatenate(
      llvm::map_to_vector(list, [&](const Expr &item) { return size(item); }),
      0);
}

Value NetworkBuilder::sizeFor(Value x, const Expr &size) {
  Shape ones(rankOf(x), 1);
  Type element = getElementTypeOrSelf(x);
  return size.isConstant()
             ? splat(ones, element, static_cast<double>(size.constantTerm()))
             : reshape(cast(sizes(size), element), ones);
}

Value NetworkBuilder::dimension(Value x, int64_t axis) {
  Value shape = add<ShapeOp>(tensorOf({rankOf(x)}, builder.getI64Type()), x);
  return slice(shape, {axis}, {1});
}

Value NetworkBuilder::size(const Expr &expr) {
  Value total = expr.constantTerm() != 0 || expr.isConstant()
                    ? sizes(Expr(expr.constantTerm()))
                    : Value();
  for (const Expr::Term &term : expr.terms()) {
    Value product =
        term.coefficient == 1 ? Value() : sizes(Expr(term.coefficient));
    for (const auto &factor : term.factors)
      product = product ? binary(kPROD, product, size(*factor)) : size(*factor);
    total = total ? binary(kSUM, total, product) : product;
  }
  return total;
}

Value NetworkBuilder::size(const Expr::Atom &atom) {
  if (atom.kind != Expr::Atom::Kind::Symbol) {
    Value dividend = size(atom.dividend), divisor = size(atom.divisor);
    Value quotient = binary(kFLOOR_DIV, dividend, divisor);
    return atom.kind == Expr::Atom::Kind::Quotient
               ? quotient
               : binary(kSUB, dividend, binary(kPROD, quotient, divisor));
  }
  Expr symbol = Expr::symbol(atom.symbol, atom.bounds);
  for (Value input : inputs) {
    if (!hasKnownShape(input.getType()) ||
        !isInputElement(getElementTypeOrSelf(input)))
      continue;
    Shape shape = shapeOf(input);
    for (int64_t axis : axesUpTo(shape.size())) {
      int64_t times = shape[axis].divisor();
      if (shape[axis] != symbol * times || times == 0)
        continue;
      Value whole = dimension(input, axis);
      return times == 1 ? whole : binary(kFLOOR_DIV, whole, sizes(Expr(times)));
    }
  }
  fail("a size follows from no argument that TensorRT can read");
  return sizes(Expr(1));
}

Value NetworkBuilder::positions(const Expr &count, Type element, int64_t axis,
                                int64_t rank) {
  Value ramp = add<LinspaceOp>(
      tensorOf(count, element.isInteger(64) ? element : builder.getI32Type()),
      {count.isConstant() ? Value() : sizes(count), Value(), Value()},
      {{"static_start", builder.getF64FloatAttr(0)},
       {"static_step", builder.getF64FloatAttr(1)}});
  return align(cast(ramp, element), axis, rank);
}

//===--- Elementwise ------------------------------------------------------===//

Value NetworkBuilder::unary(UnaryOperation kind, Value x) {
  return add<UnaryOp>(x.getType(), x,
                      {{"unaryOperation", choice<UnaryOperationAttr>(kind)}});
}

Value NetworkBuilder::activate(ActivationType kind, Value x,
                               std::optional<double> alpha,
                               std::optional<double> beta) {
  auto real = [&](std::optional<double> value) {
    return value ? builder.getF32FloatAttr(static_cast<float>(*value))
                 : FloatAttr();
  };
  return add<ActivationOp>(
      x.getType(), x,
      {{"activationType", choice<ActivationTypeAttr>(kind)},
       {"alpha", real(alpha)},
       {"beta", real(beta)}});
}

Value NetworkBuilder::binary(ElementWiseOperation kind, Value a, Value b) {
  bool compares = llvm::is_contained({kEQUAL, kGREATER, kLESS}, kind);
  return add<ElementWiseOp>(
      tensorOf(commonShape({a, b}),
               compares ? builder.getI1Type() : getElementTypeOrSelf(a)),
      {a, b},
      {{"elementwiseOperation", choice<ElementWiseOperationAttr>(kind)}});
}

Value NetworkBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  return add<SelectOp>(like(ifTrue, commonShape({condition, ifTrue, ifFalse})),
                       {condition, ifTrue, ifFalse});
}

Value NetworkBuilder::cast(Value x, Type element) {
  if (getElementTypeOrSelf(x) == element)
    return x;
  return add<CastOp>(stablehlo::withElement(x.getType(), element), x);
}

//===--- Movement ---------------------------------------------------------===//

Value NetworkBuilder::reshape(Value x, const Shape &shape) {
  if (auto earlier = x.getDefiningOp<ReshapeOp>())
    x = earlier.getInput();
  RankedTensorType type = like(x, shape);
  if (type == x.getType())
    return x;
  if (auto source = x.getDefiningOp<ConstantOp>();
      source && type.hasStaticShape()) {
    if (auto dense = dyn_cast<DenseElementsAttr>(source.getWeights()))
      return constant(dense.reshape(type));
    if (auto blob = dyn_cast<DenseResourceElementsAttr>(source.getWeights()))
      return constant(
          DenseResourceElementsAttr::get(type, blob.getRawHandle()));
  }
  return add<ReshapeOp>(type, x);
}

Value NetworkBuilder::transpose(Value x, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return x;
  if (auto earlier = x.getDefiningOp<TransposeOp>())
    return transpose(earlier.getInput(), permute(orderOf(earlier), order));
  AffineMap map = AffineMap::getPermutationMap(order, loc.getContext());
  return add<TransposeOp>(withAxes(x, order), x,
                          {{"permutation", AffineMapAttr::get(map)}});
}

Value NetworkBuilder::align(Value x, ArrayRef<int64_t> axes, int64_t rank) {
  Axes order = axesUpTo(axes.size()), sources(rank, -1);
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  for (int64_t d : axesUpTo(order.size()))
    sources[axes[order[d]]] = d;
  x = transpose(x, order);
  return rank == rankOf(x) ? x : add<ExpandRankOp>(withAxes(x, sources), x);
}

Value NetworkBuilder::broadcast(Value x, const Shape &shape,
                                ArrayRef<int64_t> axes) {
  if (like(x, shape) == x.getType() && llvm::is_sorted(axes))
    return x;
  return add<BroadcastOp>(like(x, shape), x, {{"broadcast_dims", list(axes)}});
}

Value NetworkBuilder::concatenate(ArrayRef<Value> parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  Shape shape = shapeOf(parts.front());
  for (Value part : parts.drop_front())
    shape[axis] = shape[axis] + shapeOf(part)[axis];
  return add<ConcatenationOp>(
      like(parts.front(), shape), parts,
      {{"axis", builder.getI32IntegerAttr(static_cast<int32_t>(axis))}});
}

Value NetworkBuilder::slice(Value x, const Shape &starts, const Shape &shape,
                            ArrayRef<int64_t> strides, Value fill) {
  Shape steps = strides.empty() ? Shape(shape.size(), 1)
                                : Shape(strides.begin(), strides.end());
  if (shape == shapeOf(x) && starts == Shape(shape.size(), 0) &&
      steps == Shape(shape.size(), 1))
    return x;
  Attribute start = asInt32s(builder, starts), size = asInt32s(builder, shape),
            stride = asInt32s(builder, steps);
  return add<SliceOp>(
      like(x, shape),
      {x, fill, start ? Value() : sizes(starts), size ? Value() : sizes(shape),
       stride ? Value() : sizes(steps)},
      {{"static_start", start},
       {"static_size", size},
       {"static_stride", stride},
       {"mode",
        choice<SliceModeAttr>(fill ? SliceMode::kFILL : SliceMode::kDEFAULT)}});
}

Value NetworkBuilder::gather(Value x, Value indices, int64_t axis) {
  Shape shape = shapeOf(x), batch = shapeOf(indices);
  shape.insert(shape.erase(shape.begin() + axis), batch.begin(), batch.end());
  return add<GatherOp>(like(x, shape), {x, indices}, {{"axis", number(axis)}});
}

Value NetworkBuilder::reduce(ReduceOperation kind, Value x,
                             ArrayRef<int64_t> axes, bool keep) {
  if (axes.empty())
    return x;
  Axes kept = axesUpTo(rankOf(x));
  for (int64_t axis : axes)
    kept[axis] = -1;
  if (!keep)
    llvm::erase(kept, -1);
  return add<ReduceOp>(
      withAxes(x, kept), x,
      {{"reduceAxes", list(axes)},
       {"keepDimensions", builder.getBoolAttr(keep)},
       {"reduceOperation", choice<ReduceOperationAttr>(kind)}});
}

//===--- Rules ------------------------------------------------------------===//

void LayerRules::add(StringRef name,
                     std::function<Value(NetworkBuilder &, Operation *)> rule) {
  auto body = [this, rule = std::move(rule)](Operation *op,
                                             PatternRewriter &rewriter) {
    auto function = op->getParentOfType<func::FuncOp>();
    if (!function || (shapes == Shapes::Known &&
                      !(llvm::all_of(op->getOperandTypes(), hasKnownShape) &&
                        llvm::all_of(op->getResultTypes(), hasKnownShape))))
      return failure();
    NetworkBuilder n(rewriter, op->getLoc(), function.getArguments());
    Value replacement = rule(n, op);
    if (!n.failure.empty() && !std::exchange(hasFailed, true))
      op->emitOpError() << "cannot be rewritten: " << n.failure;
    if (replacement)
      rewriter.replaceOp(op, replacement);
    return success(replacement != nullptr);
  };
  patterns.add<RulePattern>(root->getContext(), name, body);
}

LogicalResult LayerRules::apply() {
  // Running out of rounds leaves a network that is right, if not the simplest.
  (void)applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .enableFolding(false)
          .enableConstantCSE(false)
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
  return failure(hasFailed);
}

} // namespace ferrule::tensorrt

// Views sink through elementwise layers until they meet and cancel, or reach a
// layer that reads through them. No rule changes a value.

#include "compiler/Backend/TensorRT/Passes.h"
#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

namespace ferrule::tensorrt {
namespace {

/// The elementwise `op`, on other operands.
Value repeatOn(NetworkBuilder &n, Operation *op, ArrayRef<Value> operands) {
  Operation *copy = n.builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(tensorOf(commonShape(operands), getElementTypeOrSelf(result)));
  return result;
}

/// Whether transposing `x` like this moves only axes of size 1.
bool keepsOrder(Value x, ArrayRef<int64_t> order) {
  Shape shape = shapeOf(x);
  return llvm::is_sorted(
      llvm::filter_to_vector(order, [&](int64_t d) { return shape[d] != 1; }));
}

template <typename Op> Op knownProducer(Value x) {
  auto op = x.getDefiningOp<Op>();
  return op && hasKnownShape(op.getInput().getType()) ? op : Op();
}

/// f(broadcast(a), b)  =>  broadcast(f(a, b)), since a layer repeats axes of
/// size 1 itself. Mostly `b` has the whole shape, and no broadcast is left.
Value sinkBroadcasts(NetworkBuilder &n, Operation *op) {
  if (llvm::none_of(op->getOperands(), knownProducer<BroadcastOp>))
    return {};
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
    auto view = knownProducer<BroadcastOp>(x);
    return view ? n.align(view.getInput(), view.getBroadcastDims(), rankOf(x))
                : x;
  });
  Value result = op->getResult(0);
  return n.broadcast(repeatOn(n, op, operands), shapeOf(result),
                     axesUpTo(rankOf(result)));
}

/// f(transpose(a), b)  =>  transpose(f(a, inverse(b))), if undoing it on `b` is
/// free: `b` is transposed alike, or is a constant or a vector.
Value sinkTransposes(NetworkBuilder &n, Operation *op) {
  auto isCostly = [](Value x) {
    auto view = knownProducer<TransposeOp>(x);
    return view && !view.getInput().getDefiningOp<ConstantOp>() &&
           !keepsOrder(view.getInput(), orderOf(view));
  };
  auto pivot = llvm::find_if(op->getOperands(), isCostly);
  if (pivot == op->operand_end())
    return {};
  Axes order = orderOf((*pivot).getDefiningOp<TransposeOp>());
  Axes back = inverse(order);
  for (Value x : op->getOperands())
    if (isCostly(x) ? orderOf(x.getDefiningOp<TransposeOp>()) != order
                    : !x.getDefiningOp<ConstantOp>() && !keepsOrder(x, back))
      return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return n.transpose(x, back); });
  return n.transpose(repeatOn(n, op, operands), order);
}

/// f(reshape(a), reshape(b), scalar)  =>  reshape(f(a, b, scalar)), if `a` and
/// `b` have one shape before, and one after.
Value sinkReshapes(NetworkBuilder &n, Operation *op) {
  Shape after = shapeOf(op->getResult(0));
  std::optional<Shape> before;
  for (Value x : op->getOperands()) {
    if (elementCount(x) == 1)
      continue;
    auto view = knownProducer<ReshapeOp>(x);
    if (!view || shapeOf(x) != after ||
        (before && *before != shapeOf(view.getInput())))
      return {};
    before = shapeOf(view.getInput());
  }
  if (!before)
    return {};
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
    return n.reshape(x,
                     elementCount(x) == 1 ? Shape(before->size(), 1) : *before);
  });
  return n.reshape(repeatOn(n, op, operands), after);
}

template <typename Op> Value toReshape(NetworkBuilder &n, Op op) {
  return n.reshape(op.getInput(), shapeOf(op.getType()));
}

/// reshape(reshape(x)), reshape(constant) and reshape(broadcast(scalar)) are
/// each one op.
Value simplifyReshape(NetworkBuilder &n, ReshapeOp op) {
  Value x = op.getInput();
  if (auto view = knownProducer<BroadcastOp>(x);
      view && elementCount(view.getInput()) == 1)
    return n.broadcast(n.reshape(view.getInput(), {}), shapeOf(op.getType()),
                       {});
  auto constant = x.getDefiningOp<ConstantOp>();
  bool folds =
      constant && op.getType().hasStaticShape() &&
      isa<DenseElementsAttr, DenseResourceElementsAttr>(constant.getWeights());
  return folds || x.getType() == op.getType() || x.getDefiningOp<ReshapeOp>()
             ? toReshape(n, op)
             : Value();
}

/// A transpose joins a transpose or a broadcast before it, and one that moves
/// only axes of size 1 is a reshape.
Value simplifyTranspose(NetworkBuilder &n, TransposeOp op) {
  Value x = op.getInput();
  Axes order = orderOf(op);
  if (keepsOrder(x, order))
    return toReshape(n, op);
  if (auto view = knownProducer<BroadcastOp>(x))
    return n.broadcast(view.getInput(), shapeOf(op.getType()),
                       permute(inverse(order), view.getBroadcastDims()));
  return x.getDefiningOp<TransposeOp>() ? n.transpose(x, order) : Value();
}

/// Two broadcasts are one, and one that repeats nothing only aligns.
Value simplifyBroadcast(NetworkBuilder &n, BroadcastOp op) {
  Value x = op.getInput();
  if (auto view = knownProducer<BroadcastOp>(x))
    return n.broadcast(view.getInput(), shapeOf(op.getType()),
                       permute(op.getBroadcastDims(), view.getBroadcastDims()));
  return elementCount(x) == elementCount(op)
             ? n.align(x, op.getBroadcastDims(), rankOf(op))
             : Value();
}

/// A matrix multiply transposes the last two axes of a factor itself.
Value absorbIntoProduct(NetworkBuilder &n, MatrixMultiplyOp op) {
  using enum MatrixOperation;
  Value factors[] = {op.getInput0(), op.getInput1()};
  MatrixOperation hows[] = {op.getOp0(), op.getOp1()};
  bool changed = false;
  for (auto [x, how] : llvm::zip(factors, hows)) {
    auto view = x.getDefiningOp<TransposeOp>();
    if (!view || how == kVECTOR)
      continue;
    Axes order = orderOf(view);
    std::swap(order.back(), order[order.size() - 2]);
    if (!llvm::is_sorted(order))
      continue;
    x = view.getInput();
    how = how == kNONE ? kTRANSPOSE : kNONE;
    changed = true;
  }
  return changed ? MatrixMultiplyOp::create(n.builder, n.loc, op.getType(),
                                            factors[0], factors[1], hows[0],
                                            hows[1])
                 : Value();
}

/// reduce(transpose(x))  =>  transpose(reduce(x)), which moves fewer elements.
Value sinkThroughReduce(NetworkBuilder &n, ReduceOp op) {
  auto view = knownProducer<TransposeOp>(op.getInput());
  if (!view)
    return {};
  Axes order = orderOf(view), axes = permute(order, op.getReduceAxes());
  llvm::sort(axes);
  Value kept = n.reduce(op.getReduceOperation(), view.getInput(), axes, true);
  return n.reshape(n.transpose(kept, order), shapeOf(op.getType()));
}

} // namespace

LogicalResult eliminateMovement(Operation *root) {
  LayerRules rules(root, LayerRules::Shapes::Known);
  for (StringRef name :
       {ActivationOp::getOperationName(), CastOp::getOperationName(),
        ElementWiseOp::getOperationName(), SelectOp::getOperationName(),
        UnaryOp::getOperationName()})
    for (auto sink : {sinkBroadcasts, sinkTransposes, sinkReshapes})
      rules.add(name, sink);
  rules.add(toReshape<ExpandRankOp>);
  rules.add(toReshape<CollapseRankOp>);
  rules.add(simplifyReshape);
  rules.add(simplifyTranspose);
  rules.add(simplifyBroadcast);
  rules.add(absorbIntoProduct);
  rules.add(sinkThroughReduce);
  return rules.apply();
}

} // namespace ferrule::tensorrt

// The ops that are no layers of TensorRT, as the layers that they stand for.

#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

namespace ferrule::tensorrt {
namespace {

/// A shuffle into `type`. It takes one size from the number of elements, and
/// for more than that it needs `shape`.
Value shuffle(NetworkBuilder &n, Value x, RankedTensorType type,
              function_ref<Value()> shape) {
  Axes sizes(type.getShape());
  llvm::replace(sizes, ShapedType::kDynamic, int64_t{-1});
  bool isStatic = type.getNumDynamicDims() <= 1;
  return n.add<ShuffleOp>(
      type, {x, isStatic ? Value() : shape()},
      {{"first_transpose", n.list(axesUpTo(rankOf(x)))},
       {"reshape", isStatic ? n.list(sizes) : Attribute()},
       {"second_transpose", n.list(axesUpTo(sizes.size()))},
       {"zero_is_placeholder", n.builder.getBoolAttr(false)}});
}

Value expandTranspose(NetworkBuilder &n, TransposeOp op) {
  return n.add<ShuffleOp>(op.getType(), op.getInput(),
                          {{"first_transpose", n.list(orderOf(op))},
                           {"second_transpose", n.list(axesUpTo(rankOf(op)))}});
}

Value expandReshape(NetworkBuilder &n, ReshapeOp op) {
  return shuffle(n, op.getInput(), op.getType(), [&] {
    return op.getShape() ? Value(op.getShape())
                         : n.sizes(shapeOf(op.getType()));
  });
}

/// Only axes of size 1 come and go, so the dynamic ones keep their order.
template <typename Op> Value expandRankChange(NetworkBuilder &n, Op op) {
  return shuffle(n, op.getInput(), op.getType(), [&] {
    SmallVector<Value> parts;
    int64_t axis = 0;
    for (int64_t size : op.getType().getShape()) {
      bool isDynamic = ShapedType::isDynamic(size);
      while (isDynamic && !op.getInput().getType().isDynamicDim(axis))
        ++axis;
      parts.push_back(isDynamic ? n.dimension(op.getInput(), axis++)
                                : n.sizes(Expr(size)));
    }
    return n.concatenate(parts, 0);
  });
}

/// A slice with a stride of 0 repeats an axis. One that wraps round does so
/// too, where only a call knows whether the axis has size 1.
Value expandBroadcast(NetworkBuilder &n, BroadcastOp op) {
  int64_t rank = rankOf(op);
  Value x = n.align(op.getInput(), op.getBroadcastDims(), rank);
  auto from = cast<RankedTensorType>(x.getType());
  if (from == op.getType() && hasKnownShape(from))
    return x;
  Axes strides;
  for (int64_t size : from.getShape())
    strides.push_back(size == 1 ? 0 : 1);
  if (!op.getShape() && hasKnownShape(from))
    return n.slice(x, Shape(rank, 0), shapeOf(op.getType()), strides);
  Value shape =
      op.getShape() ? Value(op.getShape()) : n.sizes(shapeOf(op.getType()));
  return n.add<SliceOp>(
      op.getType(), {x, Value(), Value(), shape, Value()},
      {{"static_start",
        n.builder.getDenseI32ArrayAttr(SmallVector<int32_t>(rank, 0))},
       {"static_stride",
        n.builder.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(strides))},
       {"mode",
        n.choice<SliceModeAttr>(from.hasStaticShape() ? SliceMode::kDEFAULT
                                                      : SliceMode::kWRAP)}});
}

template <typename Op, TopKOperation Kind>
LogicalResult expandArgExtremum(Op op, PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<TopKOp>(op, op.getResultTypes(), op.getInput(),
                                      op.getAxis(), 1, Kind);
  return success();
}

/// A `while` whose state starts with the count.
LogicalResult expandFor(ForOp op, PatternRewriter &rewriter) {
  NetworkBuilder n(rewriter, op.getLoc(), {});
  SmallVector<Value> state{op.getLb()};
  llvm::append_range(state, op.getInit());
  Block &body = op.getBodyRegion().front();
  auto loop = WhileOp::create(rewriter, n.loc, body.getArgumentTypes(), state);
  rewriter.inlineRegionBefore(op.getBodyRegion(), loop.getBodyRegion(),
                              loop.getBodyRegion().end());
  rewriter.setInsertionPoint(body.getTerminator());
  Value next =
      n.binary(ElementWiseOperation::kSUM, body.getArgument(0), op.getStep());
  body.getTerminator()->insertOperands(0, next);

  Block *test =
      rewriter.createBlock(&loop.getCondRegion(), {}, body.getArgumentTypes(),
                           SmallVector<Location>(state.size(), n.loc));
  ConditionOp::create(
      rewriter, n.loc,
      n.binary(ElementWiseOperation::kLESS, test->getArgument(0), op.getUb()),
      test->getArguments());
  rewriter.replaceOp(op, loop.getResults().drop_front());
  return success();
}

} // namespace

LogicalResult expandShorthands(Operation *root) {
  LayerRules rules(root, LayerRules::Shapes::Any);
  rules.add(expandTranspose);
  rules.add(expandReshape);
  rules.add(expandRankChange<ExpandRankOp>);
  rules.add(expandRankChange<CollapseRankOp>);
  rules.add(expandBroadcast);
  rules.patterns.add(expandArgExtremum<ArgMaxOp, TopKOperation::kMAX>);
  rules.patterns.add(expandArgExtremum<ArgMinOp, TopKOperation::kMIN>);
  rules.patterns.add(expandFor);
  return rules.apply();
}

} // namespace ferrule::tensorrt

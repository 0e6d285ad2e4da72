// Everything that is done only because of how TensorRT behaves. Each rule says
// what it works around.

#include "compiler/Backend/TensorRT/Passes.h"
#include "compiler/Dialect/TensorRT/NetworkBuilder.h"

namespace ferrule::tensorrt {
namespace {

/// The layer in f32, between casts.
Value computeInF32(NetworkBuilder &n, Operation *op) {
  Type wide = n.builder.getF32Type();
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value x) { return n.cast(x, wide); });
  Operation *copy = n.builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  Type narrow = getElementTypeOrSelf(result);
  result.setType(stablehlo::withElement(result.getType(), wide));
  return n.cast(result, narrow);
}

/// A product of f16 may be summed in f16. Casts round it are the documented way
/// to ask for f32 sums, and the builder fuses them.
Value widenProduct(NetworkBuilder &n, MatrixMultiplyOp op) {
  return op.getType().getElementType().isF16() ? computeInF32(n, op) : Value();
}

/// Nothing says in which type other sums of narrow floats are kept.
template <typename Op> Value widenSum(NetworkBuilder &n, Op op) {
  if constexpr (std::is_same_v<Op, ReduceOp>)
    if (llvm::is_contained({ReduceOperation::kMAX, ReduceOperation::kMIN},
                           op.getReduceOperation()))
      return {};
  Type element = op.getType().getElementType();
  return element.isF16() || element.isBF16() ? computeInF32(n, op) : Value();
}

/// In a strongly typed network an identity cannot change the type.
Value castInsteadOfIdentity(NetworkBuilder &n, IdentityOp op) {
  Value x = op.getInput();
  return getElementTypeOrSelf(x) == op.getType().getElementType()
             ? Value()
             : n.add<CastOp>(op.getType(), x);
}

/// Since TensorRT 10 a shape is of i64.
Value widenShape(NetworkBuilder &n, ShapeOp op) {
  Type wide = stablehlo::withElement(op.getType(), n.builder.getI64Type());
  return wide == op.getType() ? Value()
                              : n.cast(n.add<ShapeOp>(wide, op.getInput()),
                                       op.getType().getElementType());
}

/// A TopK layer refuses a vector.
LogicalResult rankRowOfVector(TopKOp op, PatternRewriter &rewriter) {
  if (rankOf(op.getInput()) != 1)
    return failure();
  NetworkBuilder n(rewriter, op.getLoc(), {});
  Shape shape = {1, op.getKAttr().getInt()};
  auto row = TopKOp::create(
      rewriter, n.loc, tensorOf(shape, getElementTypeOrSelf(op.getValues())),
      tensorOf(shape, rewriter.getI32Type()), n.align(op.getInput(), 1, 2), 1,
      op.getK(), op.getTopkOperation());
  rewriter.replaceOp(
      op, {n.add<ReshapeOp>(op.getValues().getType(), row.getValues()),
           n.add<ReshapeOp>(op.getIndices().getType(), row.getIndices())});
  return success();
}

/// An input cannot be an output, nor one tensor two outputs.
LogicalResult separateOutputs(func::ReturnOp op, PatternRewriter &rewriter) {
  DenseSet<Value> seen;
  for (OpOperand &output : op->getOpOperands()) {
    Value x = output.get();
    if (!isInputElement(getElementTypeOrSelf(x)) ||
        (seen.insert(x).second && !isa<BlockArgument>(x)))
      continue;
    Value copy = IdentityOp::create(rewriter, op.getLoc(), x.getType(), x);
    rewriter.modifyOpInPlace(op, [&] { output.set(copy); });
    return success();
  }
  return failure();
}

} // namespace

LogicalResult applyWorkarounds(Operation *root) {
  LayerRules rules(root, LayerRules::Shapes::Any);
  rules.add(widenProduct);
  rules.add(widenSum<ReduceOp>);
  rules.add(widenSum<CumulativeOp>);
  rules.add(castInsteadOfIdentity);
  rules.add(widenShape);
  rules.patterns.add(rankRowOfVector);
  rules.patterns.add(separateOutputs);
  return rules.apply();
}

} // namespace ferrule::tensorrt

#include "compiler/Dialect/Stablehlo/Sizes/Gathering.h"

#include "mlir/IR/TypeUtilities.h"

namespace ferrule {

Shape resized(Value x, size_t axis, const Expr &size) {
  Shape shape = shapeOf(x);
  shape[axis] = size;
  return shape;
}

Value progression(GraphBuilder &g, const Expr &count, const Expr &start,
                  const Expr &step) {
  Type integer = g.getBuilder().getI64Type();
  auto repeat = [&](const Expr &value) {
    return g.broadcast(g.size(value, integer), {count}, {});
  };
  if (step == 0)
    return repeat(start);
  return g.add(g.multiply(g.iota({count}, integer, 0), repeat(step)),
               repeat(start));
}

Value take(GraphBuilder &g, Value x, int64_t axis, Value positions) {
  Shape shape = shapeOf(x), batch = shapeOf(positions);
  shape.insert(shape.erase(shape.begin() + axis), batch.begin(), batch.end());
  Axes sliceSizes(cast<ShapedType>(x.getType()).getShape());
  sliceSizes[axis] = 1;
  Axes taken = llvm::to_vector<4>(llvm::seq(axis, axis + rankOf(positions)));
  auto dims = stablehlo::GatherDimensionNumbersAttr::get(
      x.getContext(), axesExcept(shape.size(), taken), axis, {}, {}, axis,
      rankOf(positions));
  return stablehlo::GatherOp::create(
      g.getBuilder(), g.getLoc(), tensorOf(shape, getElementTypeOrSelf(x)), x,
      positions, dims, sliceSizes, /*indices_are_sorted=*/false);
}

} // namespace ferrule

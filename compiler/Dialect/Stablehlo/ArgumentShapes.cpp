#include "compiler/Dialect/Stablehlo/ArgumentShapes.h"

#include "compiler/Dialect/Ferrule/ArgumentBounds.h"

namespace ferrule {

SmallVector<Shape> argumentShapes(func::FuncOp function, unsigned &symbols) {
  SmallVector<Shape> shapes;
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    Shape &shape = shapes.emplace_back();
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      continue;
    auto given = decodeBounds(function.getArgAttr(i, shapeBoundsAttrName))
                     .value_or(SmallVector<Bounds>());
    given.resize(tensor.getRank());
    for (auto [axis, size, bounds] :
         llvm::enumerate(tensor.getShape(), given)) {
      bounds.max = std::min(bounds.max, declaredBound(tensor, axis));
      shape.push_back(ShapedType::isDynamic(size)
                          ? Expr::symbol(symbols++, bounds)
                          : Expr(size));
    }
  }
  return shapes;
}

} // namespace ferrule

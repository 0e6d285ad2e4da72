#include "compiler/Dialect/Stablehlo/CountedLoop.h"

namespace ferrule {
namespace {

using namespace stablehlo;

SmallVector<Value> cornerAt(GraphBuilder &g, Value x, int64_t axis,
                            Value start) {
  SmallVector<Value> corner(rankOf(x), g.splatLike(start, 0));
  corner[axis] = start;
  return corner;
}

} // namespace

SmallVector<Value>
countedLoop(GraphBuilder &g, const Expr &count, ValueRange initial,
            function_ref<SmallVector<Value>(Value, ValueRange)> step) {
  OpBuilder &builder = g.getBuilder();
  auto number = [&](const Expr &n) { return g.size(n, builder.getI64Type()); };
  SmallVector<Value> state = {number(0)};
  llvm::append_range(state, initial);
  auto types = llvm::to_vector(ValueRange(state).getTypes());
  SmallVector<Location> locations(state.size(), g.getLoc());
  auto loop = WhileOp::create(builder, g.getLoc(), types, state);

  Block *test = builder.createBlock(&loop.getCond(), {}, types, locations);
  ReturnOp::create(
      builder, g.getLoc(),
      g.compare(ComparisonDirection::LT, test->getArgument(0), number(count)));

  ValueRange now = builder.createBlock(&loop.getBody(), {}, types, locations)
                       ->getArguments();
  SmallVector<Value> next = step(now.front(), now.drop_front());
  next.insert(next.begin(), g.add(now.front(), number(1)));
  ReturnOp::create(builder, g.getLoc(), next);
  builder.setInsertionPointAfter(loop);
  return loop.getResults().drop_front();
}

Value readPart(GraphBuilder &g, Value x, int64_t axis, Value start,
               int64_t count) {
  Axes sizes(cast<ShapedType>(x.getType()).getShape());
  sizes[axis] = count;
  return DynamicSliceOp::create(g.getBuilder(), g.getLoc(), x,
                                cornerAt(g, x, axis, start), sizes);
}

Value writePart(GraphBuilder &g, Value x, int64_t axis, Value start,
                Value part) {
  return DynamicUpdateSliceOp::create(g.getBuilder(), g.getLoc(), x, part,
                                      cornerAt(g, x, axis, start));
}

} // namespace ferrule

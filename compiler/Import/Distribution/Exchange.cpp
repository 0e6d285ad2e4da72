#include "compiler/Import/Distribution/Exchange.h"

#include "compiler/Calls/Calls.h"

namespace ferrule::importer {

using namespace stablehlo;

namespace {

Shape withoutFirst(Value stack) {
  return Shape(ArrayRef<Expr>(shapeOf(stack)).drop_front());
}

/// The order of dimensions that brings `axis` to the front.
Axes frontFrom(size_t rank, int64_t axis) {
  Axes order = axesExcept(rank, axis);
  order.insert(order.begin(), axis);
  return order;
}

} // namespace

Exchange::Exchange(GraphBuilder &g, int64_t processes, Groups groups)
    : g(g), processes(processes), groups(std::move(groups)) {}

Value Exchange::own(ArrayRef<int32_t> table) {
  OpBuilder &builder = g.getBuilder();
  Type integer = builder.getI32Type();
  if (llvm::all_equal(table))
    return g.splat({}, integer, table.front());
  CustomCallOp id =
      BuiltinCall{"collective.process",
                  {{"processes", builder.getI64IntegerAttr(processes)}}}
          .create(builder, g.getLoc(), tensorOf({}, integer), {});
  id->setAttr(invariantAttrName, builder.getUnitAttr());
  return pick(g.constant(builder.getI32TensorAttr(table)), id.getResult(0));
}

Value Exchange::position() {
  SmallVector<int32_t> table(processes, -1);
  for (ArrayRef<int64_t> group : groups)
    for (auto [place, process] : llvm::enumerate(group))
      table[process] = static_cast<int32_t>(place);
  return own(table);
}

Value Exchange::keepIf(Value keeps, Value x) {
  Value zeros = g.convert(g.splat(shapeOf(x), g.getBuilder().getI32Type(), 0),
                          getElementTypeOrSelf(x));
  return g.select(g.broadcast(keeps, shapeOf(x), {}), x, zeros);
}

Value Exchange::callInGroup(StringRef name, Value x, const Shape &shape) {
  if (groups.size() == static_cast<size_t>(processes))
    return g.reshape(x, shape);
  // A process that is left out makes a group by itself.
  SmallVector<int64_t> leaders = llvm::to_vector(llvm::seq(processes)),
                       places(processes);
  for (ArrayRef<int64_t> group : groups) {
    for (auto [place, process] : llvm::enumerate(group)) {
      leaders[process] = group.front();
      places[process] = static_cast<int64_t>(place);
    }
  }
  OpBuilder &builder = g.getBuilder();
  return BuiltinCall{
      .name = name,
      .attributes = {{"leaders", builder.getDenseI64ArrayAttr(leaders)},
                     {"places", builder.getDenseI64ArrayAttr(places)}},
      .hasSideEffect = true}
      .create(builder, g.getLoc(), tensorOf(shape, getElementTypeOrSelf(x)), x)
      .getResult(0);
}

Value Exchange::gather(Value x) {
  Shape shape = shapeOf(x);
  shape.insert(shape.begin(), groupSize());
  return callInGroup("collective.all_gather", x, shape);
}

Value Exchange::scatter(Value stack) {
  return callInGroup("collective.all_to_all", stack, shapeOf(stack));
}

Value Exchange::sum(Value x) {
  return callInGroup("collective.all_reduce", x, shapeOf(x));
}

Value Exchange::sumOwnPart(Value stack) {
  return callInGroup("collective.reduce_scatter", stack, withoutFirst(stack));
}

Value Exchange::broadcast(Value x) {
  return callInGroup("collective.broadcast", x, shapeOf(x));
}

ValueRange Exchange::callInPairs(StringRef name, TypeRange results,
                                 ValueRange operands, int64_t channel) {
  SmallVector<int64_t> targets(processes, -1);
  for (ArrayRef<int64_t> pair : groups)
    targets[pair.front()] = pair.back();
  OpBuilder &builder = g.getBuilder();
  return BuiltinCall{
      .name = name,
      .attributes = {{"targets", builder.getDenseI64ArrayAttr(targets)},
                     {"channel", builder.getI64IntegerAttr(channel)}},
      .hasSideEffect = true}
      .create(builder, g.getLoc(), results, operands)
      .getResults();
}

Value Exchange::keepIfTarget(Value x) {
  SmallVector<int32_t> isTarget(processes);
  for (ArrayRef<int64_t> pair : groups)
    isTarget[pair.back()] = 1;
  if (!llvm::is_contained(isTarget, 0))
    return x;
  return keepIf(g.convert(own(isTarget), g.getBuilder().getI1Type()), x);
}

Value Exchange::permute(Value x) {
  return keepIfTarget(
      processes == 1 ? x
                     : callInPairs("collective.permute", x.getType(), x, 0)[0]);
}

void Exchange::send(Value x, int64_t channel) {
  callInPairs("collective.send", {}, x, channel);
}

Value Exchange::receive(Type type, int64_t channel) {
  return keepIfTarget(callInPairs("collective.recv", type, {}, channel)[0]);
}

Value Exchange::split(Value x, int64_t axis) {
  Shape shape = shapeOf(x);
  shape[axis] = shape[axis].constantTerm() / groupSize();
  shape.insert(shape.begin() + axis, groupSize());
  return g.transpose(g.reshape(x, shape), frontFrom(shape.size(), axis));
}

Value Exchange::join(Value stack, int64_t axis) {
  Shape shape = withoutFirst(stack);
  shape[axis] = shape[axis] * groupSize();
  return g.reshape(g.transpose(stack, inverse(frontFrom(rankOf(stack), axis))),
                   shape);
}

Value Exchange::pick(Value stack, Value index) {
  Shape shape = shapeOf(stack);
  shape.front() = 1;
  auto type = tensorOf(shape, getElementTypeOrSelf(stack));
  SmallVector<Value> operands = {stack, index};
  operands.resize(1 + shape.size(), g.splatLike(index, 0));
  Value part = g.create<DynamicSliceOp>(
      type, operands,
      {{"slice_sizes", g.getBuilder().getDenseI64ArrayAttr(type.getShape())}});
  return g.reshape(part, withoutFirst(stack));
}

} // namespace ferrule::importer

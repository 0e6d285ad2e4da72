// Brings together the updates of a scatter that go to the same place.

#include "compiler/Backend/Generator/Rewrites.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

using namespace stablehlo;

Type integerFor(GraphBuilder &graph, const Expr &count) {
  return graph.getBuilder().getIntegerType(
      count.bounds().max <= INT32_MAX ? 32 : 64);
}

/// The same slots in as few digits as a sort must look at. An index that is out
/// of range stays so.
Value narrowIndices(GraphBuilder &graph, Value indices, const Expr &slots) {
  OpBuilder &builder = graph.getBuilder();
  int64_t most = slots.bounds().max;
  unsigned bits =
      std::max<unsigned>(llvm::PowerOf2Ceil(llvm::Log2_64(most) + 1), 8);
  if (bits >= getElementTypeOrSelf(indices).getIntOrFloatBitWidth())
    return indices;
  Value wide =
      graph.convert(indices, builder.getIntegerType(64, /*isSigned=*/false));
  return graph.convert(
      graph.minimum(wide, graph.splatLike(wide, static_cast<double>(most))),
      builder.getIntegerType(bits, /*isSigned=*/false));
}

/// A list of integers in ascending order, and where each was before.
std::pair<Value, Value> sortStably(GraphBuilder &graph, Value keys) {
  OpBuilder &builder = graph.getBuilder();
  Shape shape = shapeOf(keys);
  SmallVector<Value> inputs = {
      keys, graph.iota(shape, integerFor(graph, shape[0]), 0)};
  auto sort =
      SortOp::create(builder, graph.getLoc(), ValueRange(inputs).getTypes(),
                     inputs, 0, /*is_stable=*/true);
  OpBuilder::InsertionGuard guard(builder);
  Block *comparator = builder.createBlock(&sort.getComparator());
  for (Value input : {inputs[0], inputs[0], inputs[1], inputs[1]})
    comparator->addArgument(tensorOf({}, getElementTypeOrSelf(input)),
                            graph.getLoc());
  ReturnOp::create(builder, graph.getLoc(),
                   graph.compare(ComparisonDirection::LT,
                                 comparator->getArgument(0),
                                 comparator->getArgument(1)));
  return {sort.getResult(0), sort.getResult(1)};
}

/// `x[order]`, where all dimensions of `x` but the first are static.
Value takeRows(GraphBuilder &graph, Value x, Value order) {
  OpBuilder &builder = graph.getBuilder();
  Axes sizes(cast<ShapedType>(x.getType()).getShape());
  sizes[0] = 1;
  auto numbers = GatherDimensionNumbersAttr::get(
      builder.getContext(), axesExcept(sizes.size(), 0), {0}, {}, {}, {0}, 1);
  return GatherOp::create(builder, graph.getLoc(), x.getType(), x, order,
                          numbers, sizes, /*indices_are_sorted=*/false);
}

/// The row-major position that each index vector names among `sizes`, or -1 if
/// it lies outside. `components` says which component goes with each size.
Value linearIndices(GraphBuilder &graph, ScatterOp op, ArrayRef<Expr> sizes,
                    ArrayRef<int64_t> components) {
  Type wide = graph.getBuilder().getI64Type();
  Value indices = graph.convert(op.getScatterIndices(), wide);
  int64_t vectorAxis = op.getScatterDimensionNumbers().getIndexVectorDim();
  Shape shape = shapeOf(indices);
  shape[vectorAxis] = 1;
  Value zero = graph.splat(shape, wide, 0), position = zero;
  Value fits = graph.splat(shape, graph.getBuilder().getI1Type(), 1);
  for (auto [size, component] : llvm::zip_equal(sizes, components)) {
    Axes starts(shape.size(), 0);
    starts[vectorAxis] = component;
    Value index = graph.slice(indices, starts, shape);
    Value limit = graph.broadcast(graph.size(size, wide), shape, {});
    fits = graph.elementwise<AndOp>(
        fits, graph.elementwise<AndOp>(
                  graph.compare(ComparisonDirection::GE, index, zero),
                  graph.compare(ComparisonDirection::LT, index, limit)));
    position = graph.add(graph.multiply(position, limit), index);
  }
  position = graph.select(fits, position, graph.splatLike(position, -1));
  return graph.convert(position, integerFor(graph, product(sizes)));
}

/// A scatter to single places in several neighbouring dimensions  =>  one to a
/// single dimension that is all of them.
bool mergeIndexedDimensions(ScatterOp op, RewriterBase &rewriter) {
  ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  ArrayRef<int64_t> indexed = numbers.getScatterDimsToOperandDims();
  int64_t merged = std::ssize(indexed);
  if (merged < 2 || op.getUniqueIndices() ||
      !llvm::equal(op.getInputs().getTypes(), op.getResultTypes()) ||
      !numbers.getInputBatchingDims().empty())
    return false;
  int64_t first = *llvm::min_element(indexed);
  Axes components(merged), inserted;
  for (auto [component, d] : llvm::enumerate(indexed)) {
    if (d >= first + merged ||
        !llvm::is_contained(numbers.getInsertedWindowDims(), d))
      return false;
    components[d - first] = static_cast<int64_t>(component);
  }
  for (int64_t d : numbers.getInsertedWindowDims())
    if (d <= first || d >= first + merged)
      inserted.push_back(d <= first ? d : d - merged + 1);

  Shape shape = shapeOf(op.getResult(0)), flat = shape;
  ArrayRef<Expr> sizes = ArrayRef(shape).slice(first, merged);
  flat.erase(flat.begin() + first + 1, flat.begin() + first + merged);
  flat[first] = product(sizes);
  GraphBuilder graph(rewriter, op.getLoc());
  auto inputs = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return graph.reshape(input, flat); });
  auto scatter = ScatterOp::create(
      rewriter, op.getLoc(), ValueRange(inputs).getTypes(), inputs,
      linearIndices(graph, op, sizes, components), op.getUpdates(),
      ScatterDimensionNumbersAttr::get(
          op.getContext(), numbers.getUpdateWindowDims(), inserted, {}, {},
          {first}, numbers.getIndexVectorDim()),
      /*indices_are_sorted=*/false, /*unique_indices=*/false);
  IRMapping mapping;
  op.getUpdateComputation().cloneInto(&scatter.getUpdateComputation(), mapping);
  rewriter.replaceOp(
      op, llvm::map_to_vector(scatter.getResults(), [&](Value result) {
        return graph.reshape(result, shape);
      }));
  return true;
}

} // namespace

bool scattersToSlots(ScatterOp op) {
  ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  ArrayRef<int64_t> indexed = numbers.getScatterDimsToOperandDims();
  return !op.getUniqueIndices() && numbers.getInputBatchingDims().empty() &&
         indexed.size() == 1 &&
         llvm::is_contained(numbers.getInsertedWindowDims(), indexed.front());
}

bool sortUpdates(ScatterOp op, RewriterBase &rewriter) {
  constexpr int64_t fewestUpdates = 64;
  ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  Shape shape = shapeOf(op.getUpdates().front());
  Shape listed = permute(shape, numbers.getUpdateWindowDims());
  Axes order = axesExcept(shape.size(), numbers.getUpdateWindowDims());
  Expr count = product(permute(shape, order));
  if (count.bounds().max < fewestUpdates || !product(listed).isConstant() ||
      product(listed) == 0)
    return false;
  if (!scattersToSlots(op))
    return mergeIndexedDimensions(op, rewriter);
  if (op.getIndicesAreSorted() && order.size() == 1)
    return false;
  llvm::append_range(order, numbers.getUpdateWindowDims());
  listed.insert(listed.begin(), count);

  GraphBuilder graph(rewriter, op.getLoc());
  Expr slots =
      shapeOf(op.getResult(0))[numbers.getScatterDimsToOperandDims().front()];
  auto [indices, origins] = sortStably(
      graph, narrowIndices(
                 graph, graph.reshape(op.getScatterIndices(), {count}), slots));
  SmallVector<Value> updates;
  for (Value given : op.getUpdates())
    updates.push_back(takeRows(
        graph, graph.reshape(graph.transpose(given, order), listed), origins));
  rewriter.startOpModification(op);
  op.getScatterIndicesMutable().assign(indices);
  op->setOperands(op.getNumResults() + 1, updates.size(), updates);
  op.setIndicesAreSorted(true);
  op.setScatterDimensionNumbersAttr(ScatterDimensionNumbersAttr::get(
      op.getContext(), axesExcept(listed.size(), 0),
      numbers.getInsertedWindowDims(), {}, {},
      numbers.getScatterDimsToOperandDims(), 1));
  rewriter.finalizeOpModification(op);
  return true;
}

} // namespace ferrule::generator

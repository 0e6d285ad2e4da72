// Gathers, scatters and sorts, in terms of whole rows.

#include "compiler/Export/Expansions.h"

namespace ferrule::exporter {
namespace {

using namespace stablehlo;
using namespace tensors;

/// The dimension numbers that a gather and a scatter share. The "block" is the
/// gather's result, or the scatter's updates.
struct Numbers {
  ArrayRef<int64_t> windowAxes, droppedAxes, batchAxes, batchAxesOfIndices,
      indexedAxes;
  int64_t vectorAxis;
};

/// Sees the operand as rows, each of the axes that every window takes whole.
struct Rows {
  Rows(const Shape &operand, Tensor indices, const Shape &block,
       const Numbers &numbers, bool clamps);

  /// [rows, whole axes...].
  Tensor arrange(Tensor x) const {
    Shape shape = {product(permute(x.shape(), outer))};
    shape.append(permute(x.shape(), whole));
    return reshape(transpose(x, order()), shape);
  }
  Axes order() const {
    return llvm::to_vector<4>(llvm::concat<const int64_t>(outer, whole));
  }

  /// Axes of the operand.
  Axes outer, whole;
  /// The block's axes: those of `positions`, then those that are whole.
  Axes blockOrder;
  /// For each place in the block: its row, and whether the operand has that.
  Tensor positions, inRange;
};

Rows::Rows(const Shape &operand, Tensor indices, const Shape &block,
           const Numbers &numbers, bool clamps) {
  TensorBuilder &g = indices.builder();
  Axes dropped(numbers.droppedAxes), wholeInBlock;
  llvm::append_range(dropped, numbers.batchAxes);
  // For each axis of the operand, the axis of the block that runs along it.
  SmallVector<std::optional<int64_t>> along(operand.size());
  for (auto [axis, inBlock] :
       llvm::zip(axesExcept(operand.size(), dropped), numbers.windowAxes)) {
    along[axis] = inBlock;
    if (block[inBlock] == operand[axis] &&
        (clamps || !llvm::is_contained(numbers.indexedAxes, axis))) {
      whole.push_back(axis);
      wholeInBlock.push_back(inBlock);
    }
  }
  Axes batch = axesExcept(block.size(), numbers.windowAxes);
  for (auto [axis, ofIndices] :
       llvm::zip(numbers.batchAxes, numbers.batchAxesOfIndices))
    along[axis] = batch[ofIndices - (ofIndices > numbers.vectorAxis ? 1 : 0)];
  outer = axesExcept(operand.size(), whole);
  blockOrder = axesExcept(block.size(), wholeInBlock);
  Shape places = permute(block, blockOrder);
  auto placeOf = [&](int64_t inBlock) -> int64_t {
    return llvm::find(blockOrder, inBlock) - blockOrder.begin();
  };

  if (numbers.vectorAxis == indices.rank())
    indices = unsqueeze(indices, indices.rank());
  indices = moveAxis(indices.to(g.i64()), numbers.vectorAxis, 0);
  auto component = [&](int64_t number) {
    Shape shape = indices.shape();
    Axes starts(shape.size(), 0);
    shape[0] = 1, starts[0] = number;
    return broadcastTo(squeeze(g.wrap(g.slice(indices, starts, shape)), 0),
                       places, llvm::map_to_vector(batch, placeOf));
  };
  inRange = g.full(places, g.boolean(), 1);
  for (int64_t axis : outer) {
    Tensor index = along[axis]
                       ? g.positions(places, g.i64(), placeOf(*along[axis]))
                       : Tensor();
    const auto *number = llvm::find(numbers.indexedAxes, axis);
    if (number != numbers.indexedAxes.end()) {
      Tensor start = component(number - numbers.indexedAxes.begin());
      // Taking rows clamps their positions.
      if (clamps && (outer.size() > 1 || index))
        start =
            clamp(start, 0, operand[axis] - (index ? block[*along[axis]] : 1));
      index = index ? start + index : start;
      inRange = inRange & (index >= 0) & (index < operand[axis]);
    }
    index = index ? index : g.full(places, g.i64(), 0);
    positions = positions ? positions * operand[axis] + index : index;
  }
  positions = positions ? positions : g.full(places, g.i64(), 0);
  blockOrder.append(wholeInBlock);
}

} // namespace

bool takesRows(GatherOp op) {
  GatherDimensionNumbersAttr numbers = op.getDimensionNumbers();
  int64_t rank = rankOf(op.getStartIndices());
  Shape shape = shapeOf(op.getStartIndices()),
        operand = shapeOf(op.getOperand());
  if (operand.empty())
    return false;
  shape.append(operand.begin() + 1, operand.end());
  return numbers.getIndexVectorDim() == rank && shape == shapeOf(op) &&
         llvm::equal(numbers.getStartIndexMap(), Axes{0}) &&
         llvm::equal(numbers.getCollapsedSliceDims(), Axes{0}) &&
         numbers.getOperandBatchingDims().empty() &&
         llvm::equal(numbers.getOffsetDims(), llvm::seq(rank, rankOf(op)));
}

Tensors expand(TensorBuilder &g, GatherOp op) {
  if (takesRows(op))
    return {};
  GatherDimensionNumbersAttr given = op.getDimensionNumbers();
  Tensor x = g.wrap(op.getOperand());
  Rows rows(x.shape(), g.wrap(op.getStartIndices()), shapeOf(op),
            {given.getOffsetDims(), given.getCollapsedSliceDims(),
             given.getOperandBatchingDims(),
             given.getStartIndicesBatchingDims(), given.getStartIndexMap(),
             given.getIndexVectorDim()},
            /*clamps=*/true);
  return {transpose(take(rows.arrange(x), rows.positions, 0),
                    inverse(rows.blockOrder))};
}

/// A loop that updates one row in each turn.
Tensors expand(TensorBuilder &g, ScatterOp op) {
  ScatterDimensionNumbersAttr given = op.getScatterDimensionNumbers();
  Tensors state = g.wrapAll(op.getInputs()),
          updates = g.wrapAll(op.getUpdates());
  if (updates.front().count() == 0)
    return state;
  Shape shape = state.front().shape();
  Rows rows(shape, g.wrap(op.getScatterIndices()), updates.front().shape(),
            {given.getUpdateWindowDims(), given.getInsertedWindowDims(),
             given.getInputBatchingDims(),
             given.getScatterIndicesBatchingDims(),
             given.getScatterDimsToOperandDims(), given.getIndexVectorDim()},
            /*clamps=*/false);
  Expr count = rows.positions.count();
  Shape list = {count};
  list.append(permute(shape, rows.whole));
  for (auto [x, update] : llvm::zip_equal(state, updates)) {
    x = rows.arrange(x);
    update = reshape(transpose(update, rows.blockOrder), list);
  }
  Tensor positions = reshape(rows.positions, {count});
  Tensor inRange = reshape(rows.inRange, {count});
  state = g.forLoop(count, state, [&](Tensor turn, ArrayRef<Tensor> now) {
    auto entry = [&](Tensor all) {
      return reshape(sliceAt(all, 0, turn, 1), {});
    };
    Tensor row = entry(positions);
    Tensors arguments, next;
    for (Tensor x : now)
      arguments.push_back(sliceAt(x, 0, row, 1));
    for (Tensor update : updates)
      arguments.push_back(sliceAt(update, 0, turn, 1));
    for (auto [x, old, combined] : llvm::zip(
             now, arguments, applyBody(op.getUpdateComputation(), arguments)))
      next.push_back(updateAt(x, 0, row, where(entry(inRange), combined, old)));
    return next;
  });
  for (Tensor &x : state)
    x = transpose(reshape(x, permute(shape, rows.order())),
                  inverse(rows.order()));
  return state;
}

/// A bitonic network whose comparators all ascend, so that the length need not
/// be a power of two. The original positions break ties, which makes it stable.
Tensors expand(TensorBuilder &g, SortOp op) {
  Tensors state = g.wrapAll(op.getInputs());
  size_t count = state.size();
  Shape shape = state.front().shape();
  int64_t axis = (static_cast<int64_t>(op.getDimension()) + std::ssize(shape)) %
                 std::ssize(shape);
  auto precedes = [&](ArrayRef<Tensor> a, ArrayRef<Tensor> b) {
    Tensors pairs;
    for (size_t i : llvm::seq(count))
      pairs.append({a[i], b[i]});
    return applyBody(op.getComparator(), pairs).front();
  };
  // Runs of `half` elements are sorted, and are being merged at `distance`.
  state.append({g.positions(shape, g.i64(), axis), g.scalar(1, g.i64()),
                g.scalar(1, g.i64())});
  auto exchange = [&](ArrayRef<Tensor> now) {
    Tensor half = now[count + 1], distance = now[count + 2];
    Tensor own = g.arange(shape[axis], g.i64());
    Tensor partner = own ^ where(equal(distance, half), half * 2 - 1, distance);
    partner = where(partner < shape[axis], partner, own);
    Tensor isFirst = broadcastTo(own < partner, shape, axis);
    Tensors next, first, second;
    for (Tensor x : now.drop_back(2)) {
      next.push_back(take(x, partner, axis));
      first.push_back(where(isFirst, x, next.back()));
      second.push_back(where(isFirst, next.back(), x));
    }
    Tensor swaps = precedes(second, first) |
                   (~precedes(first, second) & (second.back() < first.back()));
    for (auto [x, old] : llvm::zip(next, now))
      x = where(swaps, x, old);
    Tensor isMerged = equal(distance, 1);
    next.append({where(isMerged, half * 2, half),
                 where(isMerged, half * 2, distance / 2)});
    return next;
  };
  state = g.whileLoop(
      state, [&](ArrayRef<Tensor> now) { return now[count + 1] < shape[axis]; },
      exchange);
  state.truncate(count);
  return state;
}

} // namespace ferrule::exporter

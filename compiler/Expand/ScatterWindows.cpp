// The specification drops each element of a scatter that is out of range. XLA
// drops its whole window, and so JAX promises that.

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {

using namespace stablehlo;

/// In a module written for XLA: scatter(x, i, u)  =>  scatter(x, fits ? i :
/// size, u). No element of a window that starts at `size` is in range.
void dropWholeWindows(ScatterOp op) {
  auto module = op->getParentOfType<ModuleOp>();
  if (!module->hasAttr("mhlo.num_replicas") ||
      !llvm::all_of(op.getOperandTypes(), hasKnownShape))
    return;
  ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  Shape shape = shapeOf(op.getInputs().front()), window(shape.size(), 1);
  Axes collapsed(numbers.getInsertedWindowDims());
  llvm::append_range(collapsed, numbers.getInputBatchingDims());
  for (auto [from, to] : llvm::zip_equal(numbers.getUpdateWindowDims(),
                                         axesExcept(shape.size(), collapsed)))
    window[to] = shapeOf(op.getUpdates().front())[from];
  ArrayRef<int64_t> indexed = numbers.getScatterDimsToOperandDims();
  if (llvm::all_of(indexed, [&](int64_t d) { return window[d] == 1; }))
    return;

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Graph g(builder);
  Type wide = builder.getI64Type();
  Value starts = g.convert(op.getScatterIndices(), wide);
  // The value that `of` gives for the dimension that each start indexes.
  auto limits = [&](auto of) {
    auto each = llvm::map_to_vector(
        indexed, [&](int64_t d) { return g.size(of(d), wide); });
    return each.size() == 1 ? g.broadcast(each.front(), shapeOf(starts), {})
                            : g.broadcast(g.stack(each, 0), shapeOf(starts),
                                          numbers.getIndexVectorDim());
  };
  Value last = limits([&](int64_t d) { return shape[d] - window[d]; }),
        outside = limits([&](int64_t d) { return shape[d]; });
  Value fits = g.elementwise<AndOp>(
      g.compare(ComparisonDirection::GE, starts, g.splatLike(starts, 0)),
      g.compare(ComparisonDirection::LE, starts, last));
  op.getScatterIndicesMutable().assign(g.select(fits, starts, outside));
  op.setIndicesAreSorted(false);
}

} // namespace ferrule::expand

#include "compiler/Backend/Generator/Gpu/ProductTiles.h"

#include "compiler/Backend/Generator/Gpu/TensorCore.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

namespace ferrule::generator {
namespace {

/// The index that the anchor's element at `index` has in each of the tensors
/// that the epilogue makes from it.
llvm::MapVector<Value, Index> followEpilogue(plan::SegmentOp segment,
                                             Value anchor, const Index &index) {
  llvm::MapVector<Value, Index> reached;
  reached[anchor] = index;
  auto isReached = [&](Value value) { return reached.contains(value); };
  for (Operation &op : segment.getBlock().without_terminator()) {
    auto source = llvm::find_if(op.getOperands(), isReached);
    if (source == op.operand_end())
      continue;
    Index here = reached[*source];
    auto transpose = dyn_cast<stablehlo::TransposeOp>(op);
    reached[op.getResult(0)] =
        transpose
            ? permute(here, transpose.getPermutation())
            : reshapeIndex(here, shapeOf(*source), shapeOf(op.getResult(0)));
  }
  return reached;
}

/// Computes what the epilogue needs at `index` besides the anchor's element,
/// such as a bias or a residual, so that it is in scope later.
void requestOtherOperands(GpuKernel &k, Value anchor, const Index &index) {
  auto reached = followEpilogue(k.job.segment, anchor, index);
  for (auto &[tensor, here] : llvm::drop_begin(reached))
    if (Operation *op = tensor.getDefiningOp(); Arithmetic::supports(op))
      for (Value operand : op->getOperands())
        if (!reached.contains(operand))
          k.elements.at(operand, ArrayRef(here).take_front(rankOf(operand)));
}

/// The rows and the columns of a vector; one of them is 1. It runs down a
/// column if the epilogue transposes, so that those are neighbours in memory.
std::pair<int64_t, int64_t> vectorShape(plan::SegmentOp segment,
                                        const Contraction &product,
                                        bool areRowsAligned) {
  int64_t bytes = elementSizes(segment).first;
  Value result = segment.getYielded().front();
  for (int64_t down = gpuVectorWidth(product.rows, bytes);
       areRowsAligned && down > 1; down /= 2) {
    Index index =
        product.resultIndex(probe(0, product.batch),
                            probe(1, product.rows / down) * down + lanes(down),
                            probe(2, product.columns));
    Index stored = followEpilogue(segment, product.result, index)[result];
    if (laneStride(linearize(stored, shapeOf(result))) == 1)
      return {down, 1};
  }
  return {1, gpuVectorWidth(product.columns, bytes)};
}

/// How many of `rounds` to unroll, at most `limit`. Starting a batch costs
/// about a round, and so does each round that the last batch has to spare.
int64_t chooseBatch(int64_t rounds, int64_t limit) {
  auto cost = [&](int64_t batch) {
    return llvm::divideCeilSigned(rounds, batch) * (batch + 1);
  };
  int64_t best = 1;
  for (int64_t batch = 2; batch <= limit; ++batch)
    best = cost(batch) < cost(best) ? batch : best;
  return best;
}

/// Keeps LLVM from sinking the work behind `bits` into a later branch, where it
/// could not overlap that of its neighbours.
void computeHere(GpuKernel &k, Val bits) {
  if (bits.lanes() * bits.elementType().getIntOrFloatBitWidth() < 32)
    return;
  Val words = bits.bitcast(k.builder.getI32Type());
  for (int64_t lane : llvm::seq(words.lanes()))
    k.assembly("", "r", {}, {words.lane(lane)});
}

} // namespace

bool isWorthTiling(const Contraction &product) {
  int64_t rows = typicalSize(product.rows), depth = typicalSize(product.depth);
  int64_t columns = typicalSize(product.columns);
  if (rows == 0 || columns == 0 || depth < 4 || product.batch == 0)
    return false;
  return std::min(rows, columns) >= 8 || depth >= 128;
}

TileGrid::TileGrid(const Contraction &product, int64_t rows, int64_t columns,
                   bool isStacked)
    : rows(rows), columns(columns), batch(product.batch),
      rowTiles(ceilDiv(product.rows, rows)),
      columnTiles(ceilDiv(product.columns, columns)), isStacked(isStacked) {}

TileOrigin TileGrid::origin(GpuKernel &kernel, const Expr &number) const {
  // The tiles go down and then across bands of rows, so that those that run
  // together cover about a square.
  constexpr int64_t bandRows = 2048;
  int64_t band = typicalSize(columnTiles * columns) <= bandRows
                     ? 1
                     : std::min<int64_t>(bandRows / rows, 16);
  Expr tall = isStacked ? batch * rowTiles : rowTiles;
  Index place =
      delinearize(number, {isStacked ? 1 : batch, tall * columnTiles});
  Expr top = place[1] / (columnTiles * band) * band;
  Expr inBand = place[1] % (columnTiles * band);
  Expr height = band == 1 ? 1 : kernel.minimum(tall - top, band);
  // Plain symbols keep the algebra of all later indices small.
  auto name = [&](const Expr &value, const Expr &size) {
    return kernel.bind(kernel.emit(value), {0, size.bounds().max - 1});
  };
  Expr down = name(top + inBand % height, tall);
  return {name(isStacked ? down / rowTiles : place[0], batch),
          (isStacked ? down % rowTiles : down) * rows,
          name(inBand / height, columnTiles) * columns};
}

Type StagedSums::elementFor(const Contraction &product) {
  Type result = getElementTypeOrSelf(product.result);
  return isTensorCoreType(result) ? result : product.accumulator;
}

void StagedSums::storePair(const Expr &row, const Expr &column, Val first,
                           Val second, bool isVertical) const {
  Val bits = buffer.element.isF32()
                 ? concatenate({first, second})
                 : roundPair(kernel, buffer.element, first, second)
                       .bitcast(kernel.builder.getI16Type());
  if (!isVertical)
    return kernel.storeBits(buffer, position(row, column) + lanes(2), bits);
  for (int64_t lane : {0, 1})
    kernel.storeBits(buffer, position(row + lane, column), bits.lane(lane));
}

void TileFinisher::run(const TileOrigin &origin,
                       function_ref<Val(const Expr &, const Expr &)> sums,
                       function_ref<void()> waitForSums) const {
  GpuKernel &k = kernel;
  auto [down, across] = vectorShape(k.job.segment, product, !origin.endRow);
  int64_t &width = down > 1 ? down : across;
  while (width > 2 && rows * columns / width < threads)
    width /= 2;
  // Where it can, a thread keeps to one column, and so to one piece of a bias.
  int64_t perRow = columns / across;
  int64_t workers = threads < perRow ? threads : threads / perRow * perRow;
  int64_t rounds = llvm::divideCeilSigned(rows / down * perRow, workers);
  bool isLong = instructionsPerElement(k.job.segment, 1).bounds().max > 16;
  // Few threads need more loads in flight each, and have the registers for it.
  int64_t inFlight = isLong ? 16 : threads < 128 ? 64 : 40;
  int64_t batch = chooseBatch(rounds, inFlight / std::max<int64_t>(width, 4));

  k.forEach(ceilDiv(rounds, batch), [&](const Expr &number) {
    struct Item {
      Expr row, column;
      Index index;
      Val exists;
      Kernel::Output output;
    };
    SmallVector<Item> items;
    for (int64_t i : llvm::seq(batch)) {
      Expr item = (number * batch + i) * workers + thread;
      Expr row = item / perRow * down, column = item % perRow * across;
      Expr m = origin.row + row, n = origin.column + column;
      Val exists = k.less(thread, workers) & k.less(row, rows) &
                   k.less(m, origin.endRow.value_or(product.rows)) &
                   k.less(n, product.columns) & ~k.less(m, origin.firstOwnRow) &
                   ~k.less(n, origin.firstOwnColumn);
      // What overhangs repeats the edge, so that only the store is conditional.
      m = k.within(k.minimum(m, product.rows - down), product.rows);
      n = k.within(k.minimum(n, product.columns - across), product.columns);
      items.push_back({k.minimum(row, rows - down) + lanes(down),
                       column + lanes(across),
                       product.resultIndex(origin.batch, m + lanes(down),
                                           n + lanes(across)),
                       exists,
                       {}});
      requestOtherOperands(k, product.result, items.back().index);
    }
    if (waitForSums)
      waitForSums();
    const Buffer &result = k.outputs.front();
    for (Item &item : items) {
      item.output = k.runEpilogue(product.result, item.index,
                                  sums(item.row, item.column), element);
      item.output.value =
          k.arithmetic.toMemory(item.output.value, result.element);
    }
    for (Item &item : items)
      computeHere(k, item.output.value);
    for (Item &item : items)
      k.when(item.exists, [&] {
        k.storeBits(result, item.output.position, item.output.value);
      });
  });
}

} // namespace ferrule::generator

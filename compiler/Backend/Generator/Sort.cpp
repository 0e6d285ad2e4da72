// A stable sort, on both devices.
//
// One kernel sorts tiles in fast memory. Each further kernel merges pairs of
// sorted runs, back and forth between the results and spare memory.
//
// Where the comparator orders by a number, a CPU sorts each tile by its digits,
// and a GPU so sorts the whole of a long row.

#include "compiler/Backend/Generator/Core/SortKey.h"
#include "compiler/Backend/Generator/Cpu/CpuKernel.h"
#include "compiler/Backend/Generator/Gpu/GpuKernel.h"
#include "compiler/Backend/Generator/Gpu/RadixSort.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>

namespace ferrule::generator {
namespace {

using stablehlo::SortOp;

/// Marks a sort whose second half of operands means nothing. Their results are
/// the spare memory, which unlike a workspace can have a symbolic size.
constexpr StringLiteral hasSparesAttrName = "ferrule.has_spares";
/// No memory holds a longer row.
constexpr int64_t longestRow = int64_t{1} << 40;

/// The length of the runs that the first kernel leaves: a power of two.
int64_t tileLength(ValueRange operands, const Expr &length,
                   const Target &target) {
  int64_t bytes = 0;
  for (Value operand : operands)
    bytes += bytesOf(getElementTypeOrSelf(operand));
  int64_t budget = target.isCuda() ? 16 << 10 : 128 << 10;
  return std::bit_floor<uint64_t>(
      std::clamp<int64_t>(2 * std::min(length.bounds().max, longestRow) - 1, 1,
                          std::max<int64_t>(budget / bytes, 1)));
}

class Sort {
public:
  Sort(Job &job, SortOp op)
      : job(job), op(op), key(SortKey::of(op)),
        operands(op.getInputs().drop_back(
            op->hasAttr(hasSparesAttrName) ? op.getNumResults() / 2 : 0)),
        shape(shapeOf(op.getResult(0))), length(shape.back()),
        rows(product(ArrayRef(shape).drop_back())),
        tile(tileLength(operands, length, job.target)),
        tilesPerRow(ceilDiv(length, tile)),
        passes(llvm::Log2_64_Ceil(llvm::divideCeil(
            std::min(length.bounds().max, longestRow), tile))) {}

  void emit() {
    if (job.target.isCuda() && key && passes >= key->digits() &&
        emitRadixSort(job, operands, *key))
      return;
    if (job.target.isCuda())
      sortTilesOnGpu();
    else
      sortTilesOnCpu();
    for (int64_t pass : llvm::seq(passes))
      mergeRuns(pass);
  }

private:
  /// Where the data is before a pass. After the last it is in the results.
  Arrays arraysBefore(Kernel &k, int64_t pass) const {
    return Arrays(ArrayRef(k.outputs).slice(
        (passes - pass) % 2 * operands.size(), operands.size()));
  }

  void sortTilesOnCpu() {
    CpuKernel k(job, "sort");
    auto share = [&](const Expr &count, function_ref<void(Expr)> body) {
      k.forEach(count, body);
    };
    Team team{k, tile, {}, tile, share};
    for (Value operand : operands)
      team.memory.push_back(k.scratch(getElementTypeOrSelf(operand), 2 * tile));
    int64_t steps = llvm::Log2_64(tile) + 1;
    // Each digit costs a pass over its counters, however few the records.
    if (key && tile >= 16 * key->digits()) {
      digitCounts =
          k.scratch(k.builder.getI32Type(), key->digits() * SortKey::radix);
      steps = key->digits();
    }
    k.forEachTask(rows * tilesPerRow,
                  rows * length * cyclesPerMergeStep * steps,
                  [&](const Expr &task) { sortTile(team, task, 0); });
  }

  void sortTilesOnGpu() {
    constexpr int64_t chunk = 4, leastThreads = 64, mostThreads = 512;
    // Short rows share a block, as far as their memory allows.
    int64_t group = std::clamp<int64_t>(tile / chunk, 1, mostThreads);
    int64_t tilesPerBlock = std::clamp<int64_t>(
        leastThreads / group, 1,
        tileLength(operands, longestRow, job.target) / tile);
    GpuKernel k(job, "sort", group * tilesPerBlock);
    auto share = [&](const Expr &count, function_ref<void(Expr)> body) {
      Expr member = k.thread % group;
      k.forEach(ceilDiv(count - member, group),
                [&](const Expr &step) { body(step * group + member); });
      k.barrier();
    };
    Team team{k, tile, {}, chunk, share};
    for (Value operand : operands)
      team.memory.push_back(k.offset(
          k.shared(getElementTypeOrSelf(operand), 2 * tile * tilesPerBlock),
          k.thread / group * 2 * tile));
    Expr tiles = rows * tilesPerRow;
    Expr own = k.launch(ceilDiv(tiles, tilesPerBlock)) * tilesPerBlock +
               k.thread / group;
    k.waitForInputs();
    // All must reach the barriers, so those past the end sort an empty tile.
    Expr number = k.minimum(own, tiles - 1);
    sortTile(team, number, k.minimum(own - number, 1));
  }

  /// `isIdle` is 0 or 1.
  void sortTile(Team &team, const Expr &number, const Expr &isIdle) {
    Kernel &k = team.k;
    Index place = delinearize(number, {rows, tilesPerRow});
    Expr start = place[1] * tile;
    Expr count = k.minimum(length - start, tile) * (Expr(1) - isIdle);
    team.share(count, [&](const Expr &i) {
      Index index = delinearize(place[0], ArrayRef(shape).drop_back());
      index.push_back(k.within(start + i, length));
      for (auto [operand, array] : llvm::zip_equal(operands, team.memory))
        k.store(array, i, k.elements.at(operand, index));
    });
    Arrays sorted =
        digitCounts ? key->sort(k, team.memory, offset(k, team.memory, tile),
                                *digitCounts, count)
                    : team.sort(op.getComparator(), count);
    team.share(count, [&](const Expr &i) {
      copyRecord(k, sorted, i, arraysBefore(k, 0),
                 place[0] * length + start + i);
    });
  }

  /// 1 if the pass must run, else 0. A row that turns out short skips the last
  /// passes, in pairs, so that it still ends in the results.
  Expr isNeeded(int64_t pass) const {
    int64_t pair = pass - (passes - pass) % 2;
    if (pair < 0 || length.isConstant())
      return 1;
    Expr laterRuns = (length + (tile << pair) - 1) / (tile << pair) / 2;
    return ceilDiv(laterRuns, laterRuns + 1);
  }

  void mergeRuns(int64_t pass) {
    int64_t chunk = job.target.isCuda() ? std::min<int64_t>(tile, 4) : tile;
    Expr chunks = ceilDiv(length, chunk);
    Expr tasks = rows * chunks * isNeeded(pass);
    auto mergeChunk = [&](Kernel &k, const Expr &task) {
      Index place = delinearize(task, {rows, chunks});
      Merge merge{k,
                  op.getComparator(),
                  offset(k, arraysBefore(k, pass), place[0] * length),
                  offset(k, arraysBefore(k, pass + 1), place[0] * length),
                  length,
                  llvm::Log2_64(tile) + pass};
      Expr start = place[1] * chunk;
      merge.emitChunk(start, k.minimum(length - start, chunk));
    };
    if (!job.target.isCuda()) {
      CpuKernel k(job, "merge");
      return k.forEachTask(tasks, tasks * chunk * cyclesPerMergeStep,
                           [&](const Expr &task) { mergeChunk(k, task); });
    }
    GpuKernel k(job, "merge", 128);
    Expr task = k.launch(ceilDiv(tasks, k.threads)) * k.threads + k.thread;
    k.waitForInputs();
    k.when(k.less(task, rows * chunks),
           [&] { mergeChunk(k, k.within(task, rows * chunks)); });
  }

  Job &job;
  SortOp op;
  std::optional<SortKey> key;
  ValueRange operands;
  Shape shape;
  Expr length, rows;
  int64_t tile;
  Expr tilesPerRow;
  int64_t passes;
  std::optional<Buffer> digitCounts;
};

/// Moves the sorted dimension last, and gives a long row its spare memory.
void prepareSort(Operation *any, RewriterBase &rewriter, const Target &target) {
  auto op = cast<SortOp>(any);
  Shape shape = shapeOf(op.getResult(0));
  int64_t rank = std::ssize(shape);
  int64_t axis = (static_cast<int64_t>(op.getDimension()) + rank) % rank;
  bool needsSpares = shape[axis].bounds().max >
                     tileLength(op.getInputs(), shape[axis], target);
  if (op->hasAttr(hasSparesAttrName) || (axis == rank - 1 && !needsSpares))
    return;

  GraphBuilder graph(rewriter, op.getLoc());
  Axes order = axesExcept(rank, axis);
  order.push_back(axis);
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return graph.transpose(input, order);
  });
  for (size_t i : llvm::seq(needsSpares ? inputs.size() : 0))
    inputs.push_back(graph.splatLike(inputs[i], 0));
  auto sort =
      SortOp::create(rewriter, op.getLoc(), ValueRange(inputs).getTypes(),
                     inputs, rank - 1, op.getIsStable());
  IRMapping mapping;
  op.getComparator().cloneInto(&sort.getComparator(), mapping);
  if (needsSpares) {
    sort->setAttr(hasSparesAttrName, rewriter.getUnitAttr());
    for (Type type : op.getComparator().getArgumentTypes())
      sort.getComparator().addArgument(type, op.getLoc());
  }
  rewriter.replaceOp(
      op, llvm::map_to_vector(sort.getResults().take_front(op.getNumResults()),
                              [&](Value sorted) {
                                return graph.transpose(sorted, inverse(order));
                              }));
}

} // namespace

const Template mergeSort = {
    .accepts =
        [](Operation *op, const Target &) {
          return isa<SortOp>(op) && Elemental::canApply(op->getRegion(0));
        },
    .rule = {FusionRule::Role::Sealed},
    .emit = [](Job &job, Operation *op) { Sort(job, cast<SortOp>(op)).emit(); },
    .prepare = prepareSort,
};

} // namespace ferrule::generator

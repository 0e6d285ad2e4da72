// A sort of which only the first few elements of each row are read, on a CPU.
//
// One pass collects the elements that come before the last of the best so far.
// Whenever they fill half a tile, it is sorted and cut back to the best. Most
// elements cost one comparison, and none more than O(log k).

#include "compiler/Backend/Generator/Core/Merge.h"
#include "compiler/Backend/Generator/Cpu/CpuKernel.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

/// How many elements of each row are written. The slices that say so are in
/// other segments by the time that the kernel is.
constexpr StringLiteral keptAttrName = "ferrule.kept";
constexpr int64_t mostKept = 2048;

int64_t halfTile(int64_t kept) {
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(std::max<int64_t>(2 * kept, 8)));
}

/// The length of the start of each row that is read; 0 if that is not short.
int64_t keptLength(Operation *any) {
  auto op = dyn_cast<stablehlo::SortOp>(any);
  if (!op || !Elemental::canApply(op.getComparator()))
    return 0;
  if (auto kept = op->getAttrOfType<IntegerAttr>(keptAttrName))
    return kept.getInt();
  Shape shape = shapeOf(op.getResult(0));
  if ((static_cast<int64_t>(op.getDimension()) + 1) % std::ssize(shape) != 0)
    return 0;
  int64_t kept = 0;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<stablehlo::SliceOp>(user);
    if (!slice)
      return 0;
    Expr end =
        (shapeOf(slice.getResult()).back() - 1) * slice.getStrides().back() +
        slice.getStartIndices().back() + 1;
    kept = std::max(kept, end.bounds().max);
  }
  return kept <= mostKept && shape.back().bounds().max > 2 * halfTile(kept)
             ? kept
             : 0;
}

void emitTopK(Job &job, Operation *anchor) {
  auto op = cast<stablehlo::SortOp>(anchor);
  int64_t kept = keptLength(op), half = halfTile(kept);
  Shape outer = shapeOf(op.getResult(0));
  Expr length = outer.pop_back_val(), steps = ceilDiv(length, half);

  CpuKernel k(job, "top_k");
  auto share = [&](const Expr &count, function_ref<void(Expr)> body) {
    k.forEach(count, body);
  };
  Team team{k, 2 * half, {}, 2 * half, share};
  for (Value operand : op.getInputs())
    team.memory.push_back(
        k.scratch(getElementTypeOrSelf(operand), 2 * team.tile));
  auto asCount = [&](Val count) { return k.bind(count, {0, team.tile}); };

  // The first two steps fill the tile; only then is there a last of the best.
  auto collect = [&](const Expr &row, const Expr &step, Val held) {
    Val takesAll = k.less(step, 2);
    Vals bar = loadRecord(k, team.memory, kept - 1);
    auto offer = [&](const Expr &i, ArrayRef<Val> count) {
      Index index = delinearize(row, outer);
      index.push_back(k.within(step * half + i, length));
      Vals record = llvm::map_to_vector<4>(op.getInputs(), [&](Value operand) {
        return k.elements.at(operand, index);
      });
      auto append = [&] {
        for (auto [array, value] : llvm::zip_equal(team.memory, record))
          k.store(array, asCount(count[0]), value);
        return Vals{count[0] + 1};
      };
      return k.choose(takesAll |
                          applyToPair(k, op.getComparator(), record, bar),
                      append, [&] { return Vals(count); });
    };
    return k.fold(k.minimum(length - step * half, half), held, offer)[0];
  };
  auto keepBest = [&](Val held) {
    Arrays sorted = team.sort(op.getComparator(), asCount(held));
    Val best = lesser(held, kept);
    k.forEach(asCount(best),
              [&](const Expr &i) { copyRecord(k, sorted, i, team.memory, i); });
    return Vals{best};
  };

  Expr rows = product(outer);
  Expr cycles = rows * (length * 4 + team.tile * llvm::Log2_64(team.tile) *
                                         cyclesPerMergeStep);
  k.forEachTask(rows, cycles, [&](const Expr &row) {
    k.fold(steps, k.emit(0), [&](const Expr &step, ArrayRef<Val> before) {
      Val held = collect(row, step, before[0]);
      return k.choose((held > half) | k.less(steps, step + 2),
                      [&] { return keepBest(held); },
                      [&] { return Vals{held}; });
    });
    k.forEach(k.minimum(length, kept), [&](const Expr &i) {
      copyRecord(k, team.memory, i, k.outputs, row * length + i);
    });
  });
}

} // namespace

const Template cpuTopK = {
    .accepts = [](Operation *op, const Target &) { return keptLength(op) > 0; },
    .rule = {FusionRule::Role::Sealed},
    .emit = emitTopK,
    .prepare =
        [](Operation *op, RewriterBase &rewriter, const Target &) {
          op->setAttr(keptAttrName, rewriter.getI64IntegerAttr(keptLength(op)));
        },
};

} // namespace ferrule::generator

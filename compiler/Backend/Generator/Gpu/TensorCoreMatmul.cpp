// Matmul and convolution in bf16 or f16, on the tensor cores of sm_80 and
// later. It takes operands of any layout, and sizes that are known only at run
// time.

#include "compiler/Backend/Generator/Gpu/AlignFactors.h"
#include "compiler/Backend/Generator/Gpu/PartialSums.h"
#include "compiler/Backend/Generator/Gpu/TensorCore.h"
#include "compiler/Backend/Generator/Templates.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"tile_rows", "The rows of a block's tile"},
    {"tile_columns", "Its columns"},
    {"splits", "The blocks that share one tile's sum"},
    {"depth", "The steps of the sum in a stage"},
    {"stages", "The stages of the pipeline in shared memory"},
};

/// A block sums a tile of `rows` by `columns`, `depth` steps of k at a time.
struct Schedule {
  int64_t rows, columns, warpsDown, warpsAcross;
  int64_t depth = 64, stages = 3;
  /// This many blocks share the sum, and a second kernel adds up their parts.
  int64_t splits = 1;
};

/// A rough count of cycles. A block is limited by its tensor cores or its
/// loads, and a multiprocessor takes its blocks in turn.
int64_t estimateCycles(const Contraction &product, const Schedule &s,
                       const Target &target) {
  auto tiles = [](const Expr &size, int64_t tile) {
    return llvm::divideCeilSigned(typicalSize(size), tile);
  };
  int64_t blocks = tiles(product.batch, 1) * tiles(product.rows, s.rows) *
                   tiles(product.columns, s.columns) * s.splits;
  int64_t waves = llvm::divideCeilSigned(blocks, multiprocessors(target));
  int64_t depth = tiles(product.depth, s.depth * s.splits) * s.depth;
  int64_t perStep = std::max(s.rows * s.columns / 64, s.rows + s.columns) + 32;
  int64_t block = depth * perStep / 16 + s.rows * s.columns / 16;
  return waves * block + (s.splits > 1 ? 3000 + 100 * s.splits : 0);
}

Schedule chooseSchedule(const Contraction &product, const Target &target,
                        Choices choices) {
  // The most shared memory that every GPU from sm_80 on gives a block.
  constexpr int64_t sharedBytes = 96 << 10;
  constexpr Schedule shapes[] = {
      {128, 128, 2, 4}, {128, 64, 4, 2}, {64, 128, 2, 4},
      {64, 64, 2, 2},   {64, 32, 4, 1},  {32, 64, 1, 4},
      {32, 32, 2, 2},   {64, 16, 4, 1},  {16, 64, 1, 4}};
  bool isStatic = (product.batch * product.rows * product.columns).isConstant();
  int64_t depth = typicalSize(product.depth);
  SmallVector<Schedule> candidates;
  for (Schedule s : shapes) {
    while (s.depth > 16 && (s.depth - depth % s.depth) % s.depth * 6 > depth)
      s.depth /= 2;
    int64_t area = typicalSize(TileGrid(product, s.rows, s.columns).count()) *
                   s.rows * s.columns;
    for (; s.splits == 1 ||
           (isStatic && s.splits * 256 <= depth && s.splits <= 128 &&
            area <= largestSmallTensor / s.splits);
         s.splits *= 2)
      candidates.push_back(s);
  }
  // Of equals, the larger tile and the fewer splits come first.
  std::ranges::sort(candidates, {}, [&](const Schedule &s) {
    return std::tuple(estimateCycles(product, s, target), -s.rows * s.columns,
                      -s.rows, s.splits);
  });
  Schedule s =
      choices.pickFrom(candidates, {{"tile_rows", &Schedule::rows},
                                    {"tile_columns", &Schedule::columns},
                                    {"splits", &Schedule::splits}});
  s.depth = choices.pick("depth", s.depth, powersOfTwo(16, 64));
  int64_t room = sharedBytes / (2 * (s.rows + s.columns) * s.depth);
  s.stages = choices.pick("stages", std::min<int64_t>(room, 4),
                          between(2, std::min<int64_t>(room, 6)));
  return s;
}

class Matmul {
public:
  Matmul(Job &job, const Contraction &product, const Schedule &schedule)
      : product(product), s(schedule), grid(product, s.rows, s.columns),
        k(job, product.convolution ? "convolution" : "matmul",
          s.warpsDown * s.warpsAcross * warpSize),
        warpRows(s.rows / s.warpsDown), warpColumns(s.columns / s.warpsAcross),
        top(k.thread / warpSize / s.warpsAcross * warpRows),
        left(k.thread / warpSize % s.warpsAcross * warpColumns) {}

  void emit() {
    Index place = delinearize(k.launch(grid.count() * s.splits),
                              {s.splits, grid.count()});
    TileOrigin origin = grid.origin(k, place[1]);
    Vals sums = sumTile(origin, place[0]);
    if (s.splits == 1)
      finish(origin, sums);
    else
      storePart(origin, place[0], sums);
    k.keepLoopsRolled();
  }

private:
  /// Gives this warp's 16x8 blocks, row by row.
  Vals sumTile(const TileOrigin &origin, const Expr &split) {
    MatrixView lhs{product.lhs, product.rows, product.depth,
                   [&](const Expr &row, const Expr &column) {
                     return product.lhsIndex(origin.batch, row, column);
                   }};
    MatrixView rhs{product.rhs, product.depth, product.columns,
                   [&](const Expr &row, const Expr &column) {
                     return product.rhsIndex(origin.batch, row, column);
                   }};
    SharedTile a(k, product.element, s.rows, s.depth, lhs.bestOrder(k.elements),
                 s.stages);
    SharedTile b(k, product.element, s.depth, s.columns,
                 rhs.bestOrder(k.elements), s.stages);
    Expr steps = ceilDiv(product.depth, s.depth * s.splits);
    auto fill = [&](const Expr &step, bool fillLeft, bool fillRight) {
      k.when(k.less(step, steps), [&] {
        Expr now = k.within(step, steps),
             start = (split * steps + now) * s.depth;
        if (fillLeft)
          a.stage(now % s.stages).fill(lhs, origin.row, start);
        if (fillRight)
          b.stage(now % s.stages).fill(rhs, start, origin.column);
      });
      commitCopies(k);
    };

    bool isEarly = rhs.isStable(k.elements);
    if (isEarly)
      k.forEach(s.stages - 1,
                [&](const Expr &step) { fill(step, false, true); });
    k.waitForInputs();
    k.forEach(s.stages - 1,
              [&](const Expr &step) { fill(step, true, !isEarly); });
    Vals zeros(warpRows / 16 * warpColumns / 8,
               k.splat(product.accumulator, 0, 4));
    return k.fold(steps, zeros, [&](const Expr &step, ArrayRef<Val> sums) {
      waitForCopies(k, s.stages - 2);
      k.barrier();
      fill(step + s.stages - 1, true, true);
      return multiply(a.stage(step % s.stages), b.stage(step % s.stages), sums);
    });
  }

  Vals multiply(const SharedTile &a, const SharedTile &b,
                ArrayRef<Val> before) {
    Vals sums(before);
    for (int64_t depth = 0; depth < s.depth; depth += 16) {
      SmallVector<Vals> rights;
      for (int64_t column = 0; column < warpColumns; column += 16)
        llvm::append_range(rights, b.loadRight(depth, left + column));
      Val *block = sums.begin();
      for (int64_t row = 0; row < warpRows; row += 16) {
        Vals lefts = a.loadLeft(top + row, depth);
        for (const Vals &right : rights) {
          *block = multiplyFragments(k, product.element, lefts, right, *block);
          ++block;
        }
      }
    }
    return sums;
  }

  void forEachPair(ArrayRef<Val> sums,
                   function_ref<void(const Expr &, const Expr &, Val)> visit) {
    for (int64_t i : llvm::seq(std::ssize(sums)))
      for (int64_t half : {0, 1})
        visit(top + i / (warpColumns / 8) * 16 + fragmentRow(k, half),
              left + i % (warpColumns / 8) * 8 + fragmentColumn(k),
              sums[i].slice(2 * half, 2));
  }

  void storePart(const TileOrigin &origin, const Expr &split,
                 ArrayRef<Val> sums) {
    PartialSums parts(product, grid, s.splits);
    forEachPair(sums, [&](const Expr &row, const Expr &column, Val pair) {
      parts.store(k, split, origin, row, column, pair);
    });
  }

  void finish(const TileOrigin &origin, ArrayRef<Val> sums) {
    k.barrier();
    k.reuseShared();
    Type element = StagedSums::elementFor(product);
    StagedSums staged(k, element, s.rows, s.columns);
    forEachPair(sums, [&](const Expr &row, const Expr &column, Val pair) {
      staged.storePair(row, column, pair.lane(0), pair.lane(1));
    });
    k.barrier();
    TileFinisher{k, product, s.rows, s.columns, element, k.thread, k.threads}
        .run(origin, [&](const Expr &row, const Expr &column) {
          return staged.load(row, column);
        });
  }

  const Contraction &product;
  const Schedule s;
  const TileGrid grid;
  GpuKernel k;
  /// This warp's part of the tile.
  const int64_t warpRows, warpColumns;
  const Expr top, left;
};

bool accepts(Operation *op, const Target &target) {
  if (!target.isCuda() || !Contraction::matches(op))
    return false;
  Contraction product(op);
  return isTensorCoreType(product.element) && product.accumulator.isF32() &&
         isWorthTiling(product);
}

void emit(Job &job, Operation *anchor) {
  Contraction product(anchor);
  Schedule schedule =
      chooseSchedule(product, job.target, {anchor, tensorCoreMatmul});
  PartialSums parts(product, {product, schedule.rows, schedule.columns},
                    schedule.splits);
  if (schedule.splits > 1)
    parts.reserveWorkspace(job);
  Matmul(job, product, schedule).emit();
  if (schedule.splits > 1)
    parts.emitTotal(job);
}

} // namespace

const Template tensorCoreMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Memory},
    .emit = emit,
    .prepare = alignFactors,
    .name = "tensor_core_matmul",
    .parameters = parameters,
};

} // namespace ferrule::generator

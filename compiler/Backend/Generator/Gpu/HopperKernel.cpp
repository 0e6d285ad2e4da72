// The kernel is an assembly line:
//
//   loader ──stages──► multipliers ──slots──► finishers
//   one thread, TMA    warpgroups, wgmma      warps, the epilogue
//
// Barriers hand each buffer forward and back, so the epilogue of one tile, and
// the loads of the next, run while the tensor cores stay busy.

#include "compiler/Backend/Generator/Gpu/HopperKernel.h"

#include "compiler/Backend/Generator/Gpu/PartialSums.h"
#include "compiler/Backend/Generator/Gpu/Pieces.h"
#include "compiler/Backend/Generator/Gpu/RowGroups.h"
#include "compiler/Backend/Generator/Gpu/Variants.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ferrule::generator {
namespace {

TileGrid gridOf(const Contraction &product, const HopperFactors &factors,
                const HopperSchedule &s) {
  return {product, s.rows * s.sharers, s.columns, factors.picked.has_value()};
}

Contraction withSidesSwapped(Contraction product) {
  std::swap(product.rows, product.columns);
  return product;
}

class Matmul {
public:
  Matmul(Job &job, const Contraction &given, const HopperFactors &sources,
         const HopperSchedule &schedule)
      : s(schedule), given(given),
        product(s.transposed ? withSidesSwapped(given) : given),
        factors(s.transposed ? sources.transposed() : sources),
        k(job, product.convolution ? "hopper_convolution" : "hopper_matmul",
          s.threads()),
        a(k, tileElement(), s.rows, s.leftWidth(), factors.lhs.order, s.stages),
        b(k, tileElement(), s.depth, s.columns, factors.rhs.order,
          s.stages * s.pieces),
        staged(k,
               s.splits > 1 ? product.accumulator
                            : StagedSums::elementFor(product),
               s.transposed ? s.columns : s.slots * warpgroupRows,
               s.transposed ? s.slots * warpgroupRows : s.columns),
        stageFull(k, s.stages), stageFree(k, s.stages), slabFull(k, s.slabs()),
        slabFree(k, s.slabs()), lhs(k, factors.lhs, a),
        rhs(k, factors.rhs, b, s.sharers), groups(findGroups()),
        grid(gridOf(paddedProduct(), factors, s)) {
    k.setCluster(s.cluster());
    k.setResidentBlocks(1);
    Expr count = grid.count();
    int64_t shares = s.splits * s.parts;
    Expr clusters =
        shares > 1 ? count * s.parts
                   : atMost(groups ? count.bounds().max : count, s.clusters);
    Expr block = k.launch(clusters * s.cluster());
    cluster = block / s.cluster();
    sharer = block % s.sharers;
    split = block % s.splits;
    if (s.parts > 1) {
      split = cluster / count;
      cluster = cluster % count;
    }
    turns = shares > 1 || (!groups && count.bounds().max <= s.clusters) ? 1
            : count.isMultipleOf(s.clusters)
                ? count / s.clusters
                : ceilDiv(count - cluster, s.clusters);
    Expr total = factors.steps();
    firstStep = split * total / shares;
    steps = (split + 1) * total / shares - firstStep;
    if (!steps.isConstant())
      steps = k.bind(k.emit(steps),
                     {std::max<int64_t>(total.bounds().min / shares, 1),
                      total.bounds().max / shares + 1});
  }

  void emit() {
    Expr warp = uniformWarp(k);
    int64_t firstFinisher = s.multipliers() * warpgroupSize / warpSize;
    int64_t loader = firstFinisher + s.finishers;
    k.when(k.less(loader - 1, warp),
           [&] { k.when(electThread(k), [&] { setUp(); }); });
    publishBarriers(k, s.cluster() > 1);

    either(
        k.less(warp, firstFinisher),
        [&] {
          if (s.reallocates())
            reallocateRegisters(k, 128, 160);
          multiply(k.within(warp, firstFinisher));
        },
        [&] {
          if (s.reallocates())
            reallocateRegisters(k, 128, 96);
          either(
              k.less(warp, loader),
              [&] {
                if (s.parts == 1)
                  finish(k.within(k.thread - firstFinisher * warpSize,
                                  s.finishers * warpSize));
              },
              [&] { k.when(electThread(k), [&] { load(); }); });
        });
    k.keepLoopsRolled();
  }

private:
  Type tileElement() {
    return factors.inPieces ? k.builder.getBF16Type() : product.element;
  }

  std::optional<RowGroups> findGroups() {
    if (!factors.groupSizes)
      return std::nullopt;
    return RowGroups(k, factors.groupSizes, product.rows.constantTerm(),
                     s.rows);
  }

  Contraction paddedProduct() const {
    Contraction padded = product;
    padded.rows = groups ? groups->paddedRows : product.rows;
    return padded;
  }

  void either(Val condition, function_ref<void()> first,
              function_ref<void()> second) {
    k.choose(
        condition, [&] { return first(), Vals(); },
        [&] { return second(), Vals(); });
  }

  TileOrigin originOf(const Expr &turn) {
    TileOrigin origin =
        grid.origin(k, k.within(turn * s.clusters + cluster, grid.count()));
    if (groups)
      origin = groups->place(origin);
    else if (Expr row = moveInside(origin.row, grid.rows, product.rows);
             row != origin.row)
      origin.firstOwnRow = std::exchange(origin.row, row);
    if (Expr column = moveInside(origin.column, grid.columns, product.columns);
        column != origin.column)
      origin.firstOwnColumn = std::exchange(origin.column, column);
    return origin.below(sharer * s.rows);
  }

  /// The copy engine is several times slower beyond a tensor's edge, so the
  /// last tile overlaps the one before it instead.
  Expr moveInside(const Expr &start, int64_t tile, const Expr &size) {
    Expr last = roundUp(size, chunkSize) - tile;
    return last.isMultipleOf(tile) || last.bounds().max < 0
               ? start
               : k.maximum(k.minimum(start, last), 0);
  }

  void setUp() {
    lhs.prefetchDescription();
    rhs.prefetchDescription();
    stageFull.initialize(1);
    stageFree.initialize(s.multipliers() * s.sharers);
    slabFull.initialize(s.splits > 1 ? 1 : warpgroupSize);
    slabFree.initialize(s.finishers * warpSize);
    for (int64_t slab = 0; s.splits > 1 && slab < s.slabs(); ++slab)
      slabFull.expect(slab,
                      warpgroupRows * s.columns * bytesOf(product.accumulator));
  }

  /// The tiles of the two factors at a step.
  std::pair<TensorMap::Corner, TensorMap::Corner>
  cornersOf(const TileOrigin &origin, const Expr &matrix, const Expr &step) {
    Index taps = delinearize(firstStep + step, factors.stepShape);
    Expr depth = taps.pop_back_val() * s.depth;
    Index left(groups ? 0 : 1, origin.batch), right{matrix};
    if (fused::ConvolutionOp op = product.convolution) {
      right = taps;
      left.clear();
      for (size_t d : llvm::seq(factors.lhs.windows.size()))
        left.push_back(taps[d] * op.getDilations()[d]);
    }
    return {{left, origin.row, depth * (s.leftWidth() / s.depth)},
            {right, depth, origin.column}};
  }

  /// Steps are numbered on through all of a block's tiles. Step `n` uses stage
  /// `n % stages`, in that stage's phase `n / stages`.
  void load() {
    using Corners = std::pair<TensorMap::Corner, TensorMap::Corner>;
    auto loadLeft = [&](const Expr &stage, const Corners &corners) {
      lhs.load(a.stage(stage), corners.first, stageFull.address(stage));
    };
    auto loadRight = [&](const Expr &stage, const Corners &corners) {
      for (int64_t piece : llvm::seq(s.pieces)) {
        TensorMap::Corner own = corners.second;
        if (factors.inPieces)
          own.matrix.insert(own.matrix.begin(), piece);
        rhs.load(b.stage(stage * s.pieces + piece), own,
                 stageFull.address(stage), sharer);
      }
    };
    // The factor that was given second, and so may be a weight, opens a stage.
    auto open = [&](const Expr &stage, const Corners &corners) {
      stageFull.expect(stage, s.stageBytes());
      s.transposed ? loadLeft(stage, corners) : loadRight(stage, corners);
    };
    auto waitUntilFree = [&](const Expr &n) {
      stageFree.wait(n % s.stages, n / s.stages - 1);
    };

    // Weights do not wait for the kernel before this one.
    bool isDirect = !factors.picked && !groups;
    Expr early = isDirect && (s.transposed ? lhs : rhs).isStable()
                     ? k.minimum(steps, s.stages)
                     : 0;
    TileOrigin first = originOf(0);
    k.forEach(early, [&](const Expr &step) {
      open(step, cornersOf(first, first.batch, step));
    });
    k.waitForInputs();

    k.forEach(turns, [&](const Expr &turn) {
      TileOrigin origin = originOf(turn);
      Expr matrix = factors.picked ? factors.picked->place(k, origin.batch)
                    : groups       ? k.minimum(origin.batch, groups->count - 1)
                                   : origin.batch;
      k.forEach(steps, [&](const Expr &step) {
        Expr n = turn * steps + step, stage = n % s.stages;
        Corners corners = cornersOf(origin, matrix, step);
        k.when(~k.less(n, early), [&] {
          waitUntilFree(n);
          open(stage, corners);
        });
        s.transposed ? loadRight(stage, corners) : loadLeft(stage, corners);
      });
    });
    // The block must outlive the other sharers' arrivals at its barriers.
    if (s.sharers > 1)
      k.forEach(s.stages,
                [&](const Expr &i) { waitUntilFree(turns * steps + i); });
  }

  /// Where `condition` holds, one thread of the warpgroup tells each sharer
  /// that step `n` is done.
  void release(Val condition, const Expr &n) {
    std::optional<Expr> block;
    if (s.sharers > 1)
      block = k.thread % s.sharers;
    stageFree.arriveIf(condition & k.less(k.thread % warpgroupSize, s.sharers),
                       n % s.stages, block);
  }

  /// Which of a warp's 16 rows half of a thread's sums belong to. A warp that
  /// reads f32 takes the even rows first, which lie in different banks.
  Expr rowInWarp(int64_t half) const {
    Expr row = fragmentRow(k, 0);
    return (factors.inPieces ? row % 4 * 2 + row / 4 : row) + 8 * half;
  }

  int64_t ownSlabs() const { return s.slabs() / s.multipliers(); }
  Expr slabOf(const Expr &warp, int64_t i) const {
    return i * s.multipliers() + warp / 4;
  }

  Vals sumTile(const Expr &warp, const Expr &turn) {
    int64_t perSlab = s.columns / 2;
    Vals unset(s.sumsPerThread(),
               k.wrap(LLVM::UndefOp::create(k.builder, product.accumulator)));
    Vals sums =
        k.fold(steps, unset, [&](const Expr &step, ArrayRef<Val> before) {
          Expr n = turn * steps + step, stage = n % s.stages;
          stageFull.wait(stage, n / s.stages);
          beginProducts(k);
          Vals after;
          for (int64_t i : llvm::seq(ownSlabs()))
            after.append(
                startProduct(k, a.stage(stage), slabOf(warp, i) * warpgroupRows,
                             b.stage(stage), before.slice(i * perSlab, perSlab),
                             k.less(0, step)));
          commitProducts(k);
          awaitProducts(k, 1);
          release(k.less(0, step), n + s.stages - 1);
          return after;
        });
    sums = awaitProducts(k, 0, sums);
    release(k.less(0, 1), (turn + 1) * steps - 1);
    return sums;
  }

  /// The left factor is cut into pieces in registers, while the other
  /// warpgroups have the tensor cores.
  Vals sumTileInPieces(const Expr &warp, const Expr &turn) {
    Vals zeros(s.sumsPerThread(), k.splat(product.accumulator, 0));
    return k.fold(steps, zeros, [&](const Expr &step, ArrayRef<Val> before) {
      Expr n = turn * steps + step, stage = n % s.stages;
      stageFull.wait(stage, n / s.stages);
      Vals pairs;
      for (int64_t column = 0; column < s.depth; column += 8)
        for (int64_t half : {0, 1})
          pairs.push_back(
              k.loadBits(a.stage(stage).buffer,
                         a.position(warp * 16 + rowInWarp(half),
                                    2 * (column + fragmentColumn(k))) +
                             lanes(4)));
      PieceRegisters left;
      for (Val pair : pairs)
        left.append(k, pair.bitcast(product.element));
      beginProducts(k);
      Vals sums = startProductOfPieces(k, left, b.stage(stage * s.pieces));
      commitProducts(k);
      sums = awaitProducts(k, 0, sums);
      release(k.less(0, 1), n);
      for (auto [sum, earlier] : llvm::zip_equal(sums, before))
        sum = earlier + sum;
      return sums;
    });
  }

  void multiplyTile(const Expr &warp, const Expr &turn) {
    Vals sums =
        factors.inPieces ? sumTileInPieces(warp, turn) : sumTile(warp, turn);
    int64_t perSlab = s.columns / 2;
    for (int64_t i : llvm::seq(ownSlabs())) {
      ArrayRef<Val> slab = ArrayRef(sums).slice(i * perSlab, perSlab);
      Expr number = slabOf(warp, i), top = warp % 4 * 16;
      if (s.parts > 1)
        storePart(number * warpgroupRows + top, slab);
      else if (s.splits > 1)
        scatterSlab(number, top, slab);
      else
        stageSlab(turn, number, top, slab);
    }
  }

  /// Keeps the barriers in step, for a slab of which nothing will be stored.
  void skipTile(const Expr &warp, const Expr &turn) {
    k.forEach(steps, [&](const Expr &step) {
      Expr n = turn * steps + step;
      stageFull.wait(n % s.stages, n / s.stages);
      // No warp may still be waiting for this phase when the next one ends.
      synchronizeWarpgroup(k, warp / 4);
      release(k.less(0, 1), n);
    });
    stageSlab(turn, slabOf(warp, 0), 0, {});
  }

  void multiply(const Expr &warp) {
    // Products draw most of the power, which is what limits a long kernel.
    Expr spare = grid.rowTiles * grid.rows - product.rows;
    bool maySkip =
        ownSlabs() == 1 && s.splits * s.parts == 1 &&
        (groups ? s.slabs() > 1
                : spare.isConstant() && spare.constantTerm() >= warpgroupRows);
    k.forEach(turns, [&](const Expr &turn) {
      if (!maySkip)
        return multiplyTile(warp, turn);
      TileOrigin slab = originOf(turn).below(slabOf(warp, 0) * warpgroupRows);
      either(
          k.less(slab.firstOwnRow, slab.row + warpgroupRows) &
              k.less(slab.row, slab.endRow.value_or(product.rows)),
          [&] { multiplyTile(warp, turn); }, [&] { skipTile(warp, turn); });
    });
  }

  void storePart(const Expr &top, ArrayRef<Val> sums) {
    PartialSums parts(product, grid, s.parts);
    TileOrigin origin = originOf(0);
    k.waitForInputs();
    for (int64_t i = 0; i < std::ssize(sums); i += 2)
      parts.store(k, split, origin, top + rowInWarp(i / 2 % 2),
                  i / 4 * 8 + fragmentColumn(k), concatenate(sums.slice(i, 2)));
  }

  /// Slabs take the slots in turn, so this one follows the one `slots` back.
  void stageSlab(const Expr &turn, const Expr &slab, const Expr &top,
                 ArrayRef<Val> sums) {
    Expr earlier = slab + s.slabs() - s.slots;
    slabFree.wait(earlier % s.slabs(), turn + earlier / s.slabs() - 1);
    for (int64_t i = 0; i < std::ssize(sums); i += 2) {
      Expr row = slab % s.slots * warpgroupRows + top + rowInWarp(i / 2 % 2);
      Expr column = i / 4 * 8 + fragmentColumn(k);
      if (s.transposed)
        staged.storePair(column, row, sums[i], sums[i + 1],
                         /*isVertical=*/true);
      else
        staged.storePair(row, column, sums[i], sums[i + 1]);
    }
    slabFull.arrive(slab);
  }

  /// Each block of a split finishes a share of a slab's rows. Its slot receives
  /// every block's part of those rows, one part below the other.
  void scatterSlab(const Expr &slab, const Expr &top, ArrayRef<Val> sums) {
    int64_t share = warpgroupRows / s.splits;
    for (int64_t half : {0, 1}) {
      Expr row = top + rowInWarp(half), owner = row / share;
      Expr position =
          staged.position(slab * warpgroupRows + split * share + row % share,
                          fragmentColumn(k));
      Val start =
          addressInBlock(k, sharedAddress(k, staged.buffer, position), owner);
      Val barrier = addressInBlock(k, slabFull.address(slab), owner);
      for (int64_t i = 2 * half; i < std::ssize(sums); i += 4)
        sendPair(k, start + i / 4 * 8 * bytesOf(product.accumulator), barrier,
                 sums[i], sums[i + 1]);
    }
  }

  void finish(const Expr &thread) {
    int64_t share = warpgroupRows / s.splits;
    TileFinisher finisher{k,
                          given,
                          s.transposed ? s.columns : share,
                          s.transposed ? share : s.columns,
                          staged.buffer.element,
                          thread,
                          s.finishers * warpSize};
    k.waitForInputs();
    k.forEach(turns, [&](const Expr &turn) {
      TileOrigin origin = originOf(turn);
      k.forEach(s.slabs(), [&](const Expr &slab) {
        auto sums = [&](const Expr &row, const Expr &column) {
          if (s.transposed)
            return staged.load(row, slab % s.slots * warpgroupRows + column);
          Expr first = slab % s.slots * warpgroupRows + row;
          Val sum = staged.load(first, column);
          for (int64_t part : llvm::seq<int64_t>(1, s.splits))
            sum = sum + staged.load(first + part * share, column);
          // The rows of no group are zero.
          return groups ? select(k.less(origin.batch, groups->count), sum, 0)
                        : sum;
        };
        TileOrigin own = origin.below(slab * warpgroupRows + split * share);
        finisher.run(s.transposed ? own.transposed() : own, sums,
                     [&] { slabFull.wait(slab, turn); });
        slabFree.arrive(slab);
      });
    });
  }

  const HopperSchedule s;
  /// Only the finishers see the product as it was given.
  const Contraction &given;
  const Contraction product;
  const HopperFactors factors;
  GpuKernel k;
  const SharedTile a, b;
  const StagedSums staged;
  const Barriers stageFull, stageFree, slabFull, slabFree;
  const TensorMap lhs, rhs;
  const std::optional<RowGroups> groups;
  const TileGrid grid;
  /// This block's cluster, and its place in it.
  Expr cluster, sharer;
  /// Its share of the sum.
  Expr split;
  /// Its number of tiles, and its steps in each.
  Expr turns, firstStep, steps;
};

} // namespace

void emitHopperKernel(Job &job, const Contraction &product,
                      const HopperFactors &factors,
                      const HopperSchedule &schedule) {
  PartialSums parts(product, gridOf(product, factors, schedule),
                    schedule.parts);
  if (schedule.parts > 1)
    parts.reserveWorkspace(job);
  Matmul(job, product, factors, schedule).emit();
  if (schedule.parts > 1)
    parts.emitTotal(job);
}

} // namespace ferrule::generator

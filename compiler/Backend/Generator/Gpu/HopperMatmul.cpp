// Matmul and convolution in bf16, f16 or FP8 on sm_90, as an assembly line:
//
//   loader ──stages──► multipliers ──slots──► finishers
//   one thread, TMA    warpgroups, wgmma      warps, the epilogue
//
// Barriers hand each buffer forward and back, so the epilogue of one tile, and
// the loads of the next, run while the tensor cores stay busy.

#include "compiler/Backend/Generator/Gpu/AlignFactors.h"
#include "compiler/Backend/Generator/Gpu/ByteFloats.h"
#include "compiler/Backend/Generator/Gpu/HopperSchedule.h"
#include "compiler/Backend/Generator/Gpu/InKernel.h"
#include "compiler/Backend/Generator/Gpu/PickedMatrices.h"
#include "compiler/Backend/Generator/Gpu/ProductTiles.h"
#include "compiler/Backend/Generator/Gpu/TensorMap.h"
#include "compiler/Backend/Generator/Gpu/Variants.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"tile_rows", "The rows of a block's tile"},
    {"tile_columns", "Its columns"},
    {"splits", "The blocks of a cluster that share one tile's sum"},
    {"sharers", "The blocks of a cluster that share the right factor's loads"},
    {"stages", "The stages of the pipeline in shared memory"},
};

/// The factors, as the copy engine sees them.
struct Factors {
  static std::optional<Factors> of(const Contraction &product);

  Expr steps() const { return ferrule::product(stepShape); }

  BulkSource lhs, rhs;
  /// A convolution's taps, and then the tiles along one run of the depth.
  Shape stepShape;
  int64_t stepDepth;
  /// If set, `rhs` is its stack.
  std::optional<PickedMatrices> picked;
};

std::optional<Factors> Factors::of(const Contraction &product) {
  // A run is padded to whole steps, so a short one may do better with halves.
  // The depth counts FP8 in pairs, which makes its tiles those of bf16.
  Expr depthRun = product.depthRun * bytesOf(product.element) / 2;
  int64_t run = typicalSize(depthRun);
  int64_t depth = run < 256 && roundUp(run, 32) != roundUp(run, 64) ? 32 : 64;
  Shape steps{ceilDiv(depthRun, depth)};
  std::optional<BulkSource> lhs, rhs;
  std::optional<PickedMatrices> picked;
  if (fused::ConvolutionOp op = product.convolution) {
    Shape filter = shapeOf(product.rhs);
    if (product.batch != 1 || run < 24 || !(filter[0] * filter[1]).isConstant())
      return std::nullopt;
    steps.insert(steps.begin(), {filter[0], filter[1]});
    auto window = [&](int d) {
      return BulkSource::Window{
          op.getStrides()[d], op.getPaddingLow()[d], op.getPaddingHigh()[d],
          (filter[d].constantTerm() - 1) * op.getDilations()[d]};
    };
    auto isPointwise = [](BulkSource::Window w) {
      return w.stride == 1 && w.reach == 0 && w.paddingLow == 0 &&
             w.paddingHigh == 0;
    };
    if (isPointwise(window(0)) && isPointwise(window(1)))
      lhs = BulkSource::ofMatrices(product.lhs, 0, 3);
    if (!lhs)
      lhs = BulkSource::ofWindows(product.lhs, window(0), window(1));
    rhs = BulkSource::ofMatrices(product.rhs, 2);
  } else {
    lhs = BulkSource::ofMatrices(product.lhs, 1);
    picked = PickedMatrices::of(product.rhs);
    rhs = picked ? picked->stack : BulkSource::ofMatrices(product.rhs, 1);
  }
  if (lhs && rhs && isByteFloat(product.element)) {
    lhs = lhs->inPairs(Order::RowMajor);
    rhs = rhs->inPairs(Order::ColumnMajor);
  }
  if (!lhs || !rhs)
    return std::nullopt;
  return Factors{*lhs, *rhs, steps, depth, picked};
}

class Matmul {
public:
  Matmul(Job &job, const Contraction &product, const Factors &factors,
         const HopperSchedule &schedule)
      : product(product), factors(factors), s(schedule),
        grid(product, s.rows * s.sharers, s.columns,
             factors.picked.has_value()),
        k(job, product.convolution ? "hopper_convolution" : "hopper_matmul",
          s.threads()),

        a(k, product.element, s.rows, s.depth, factors.lhs.order, s.stages),
        b(k, product.element, s.depth, s.columns, factors.rhs.order, s.stages),
        staged(k,
               s.splits > 1 ? product.accumulator
                            : StagedSums::elementFor(product),
               s.slots * warpgroupRows, s.columns),
        stageFull(k, s.stages), stageFree(k, s.stages), slabFull(k, s.slabs()),
        slabFree(k, s.slabs()), lhs(k, factors.lhs, a),
        rhs(k, factors.rhs, b, s.sharers) {
    k.setCluster(s.cluster());
    k.setResidentBlocks(1);
    Expr count = grid.count();
    Expr clusters = s.splits > 1 ? count : atMost(count, s.clusters);
    Expr block = k.launch(clusters * s.cluster());
    cluster = block / s.cluster();
    sharer = block % s.sharers;
    split = block % s.splits;
    turns = s.splits > 1 || count.bounds().max <= s.clusters ? 1
            : count.isMultipleOf(s.clusters)
                ? count / s.clusters
                : ceilDiv(count - cluster, s.clusters);
    Expr total = factors.steps();
    firstStep = split * total / s.splits;
    steps = (split + 1) * total / s.splits - firstStep;
    if (!steps.isConstant())
      steps = k.bind(k.emit(steps),
                     {std::max<int64_t>(total.bounds().min / s.splits, 1),
                      total.bounds().max / s.splits + 1});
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
                finish(k.within(k.thread - firstFinisher * warpSize,
                                s.finishers * warpSize));
              },
              [&] { k.when(electThread(k), [&] { load(); }); });
        });
    k.keepLoopsRolled();
  }

private:
  void either(Val condition, function_ref<void()> first,
              function_ref<void()> second) {
    k.choose(
        condition, [&] { return first(), Vals(); },
        [&] { return second(), Vals(); });
  }

  TileOrigin originOf(const Expr &turn) {
    TileOrigin origin =
        grid.origin(k, k.within(turn * s.clusters + cluster, grid.count()));
    if (Expr row = moveInside(origin.row, grid.rows, product.rows);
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
    Index left{origin.batch}, right{matrix};
    if (fused::ConvolutionOp op = product.convolution) {
      right = taps;
      left.clear();
      for (size_t d : llvm::seq(factors.lhs.windows.size()))
        left.push_back(taps[d] * op.getDilations()[d]);
    }
    return {{left, origin.row, depth}, {right, depth, origin.column}};
  }

  /// Steps are numbered on through all of a block's tiles. Step `n` uses stage
  /// `n % stages`, in that stage's phase `n / stages`.
  void load() {
    auto loadRight = [&](const Expr &stage, const TensorMap::Corner &corner) {
      stageFull.expect(stage, s.stageBytes());
      rhs.load(b.stage(stage), corner, stageFull.address(stage), sharer);
    };
    auto waitUntilFree = [&](const Expr &n) {
      stageFree.wait(n % s.stages, n / s.stages - 1);
    };

    // Weights do not wait for the kernel before this one.
    Expr early =
        rhs.isStable() && !factors.picked ? k.minimum(steps, s.stages) : 0;
    TileOrigin first = originOf(0);
    k.forEach(early, [&](const Expr &step) {
      loadRight(step, cornersOf(first, first.batch, step).second);
    });
    k.waitForInputs();

    k.forEach(turns, [&](const Expr &turn) {
      TileOrigin origin = originOf(turn);
      Expr matrix = factors.picked ? factors.picked->place(k, origin.batch)
                                   : origin.batch;
      k.forEach(steps, [&](const Expr &step) {
        Expr n = turn * steps + step, stage = n % s.stages;
        auto [left, right] = cornersOf(origin, matrix, step);
        k.when(~k.less(n, early), [&] {
          waitUntilFree(n);
          loadRight(stage, right);
        });
        lhs.load(a.stage(stage), left, stageFull.address(stage));
      });
    });
    // The block must outlive the other sharers' arrivals at its barriers.
    if (s.sharers > 1)
      k.forEach(s.stages,
                [&](const Expr &i) { waitUntilFree(turns * steps + i); });
  }

  void multiply(const Expr &warp) {
    Expr group = warp / (warpgroupSize / warpSize);
    int64_t perSlab = s.columns / 2, ownSlabs = s.slabs() / s.multipliers();
    auto slabOf = [&](int64_t i) { return i * s.multipliers() + group; };
    // One thread of the warpgroup tells each sharer.
    auto release = [&](Val condition, const Expr &n) {
      std::optional<Expr> block;
      if (s.sharers > 1)
        block = k.thread % s.sharers;
      stageFree.arriveIf(condition &
                             k.less(k.thread % warpgroupSize, s.sharers),
                         n % s.stages, block);
    };

    k.forEach(turns, [&](const Expr &turn) {
      Vals unset(s.sumsPerThread(),
                 k.wrap(LLVM::UndefOp::create(k.builder, product.accumulator)));
      Vals sums =
          k.fold(steps, unset, [&](const Expr &step, ArrayRef<Val> before) {
            Expr n = turn * steps + step, stage = n % s.stages;
            stageFull.wait(stage, n / s.stages);
            beginProducts(k);
            Vals after;
            for (int64_t i : llvm::seq(ownSlabs))
              after.append(startProduct(
                  k, a.stage(stage), slabOf(i) * warpgroupRows, b.stage(stage),
                  before.slice(i * perSlab, perSlab), k.less(0, step)));
            commitProducts(k);
            awaitProducts(k, 1);
            release(k.less(0, step), n + s.stages - 1);
            return after;
          });
      sums = awaitProducts(k, 0, sums);
      release(k.less(0, 1), (turn + 1) * steps - 1);
      for (int64_t i : llvm::seq(ownSlabs)) {
        ArrayRef<Val> slab = ArrayRef(sums).slice(i * perSlab, perSlab);
        if (s.splits > 1)
          scatterSlab(slabOf(i), warp % 4 * 16, slab);
        else
          stageSlab(turn, slabOf(i), warp % 4 * 16, slab);
      }
    });
  }

  /// Slabs take the slots in turn, so this one follows the one `slots` back.
  void stageSlab(const Expr &turn, const Expr &slab, const Expr &top,
                 ArrayRef<Val> sums) {
    Expr earlier = slab + s.slabs() - s.slots;
    slabFree.wait(earlier % s.slabs(), turn + earlier / s.slabs() - 1);
    for (int64_t i = 0; i < std::ssize(sums); i += 2)
      staged.storePair(slab % s.slots * warpgroupRows + top +
                           fragmentRow(k, i / 2 % 2),
                       i / 4 * 8 + fragmentColumn(k), sums[i], sums[i + 1]);
    slabFull.arrive(slab);
  }

  /// Each block of a split finishes a share of a slab's rows. Its slot receives
  /// every block's part of those rows, one part below the other.
  void scatterSlab(const Expr &slab, const Expr &top, ArrayRef<Val> sums) {
    int64_t share = warpgroupRows / s.splits;
    for (int64_t half : {0, 1}) {
      Expr row = top + fragmentRow(k, half), owner = row / share;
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
                          product,
                          share,
                          s.columns,
                          staged.buffer.element,
                          thread,
                          s.finishers * warpSize};
    k.waitForInputs();
    k.forEach(turns, [&](const Expr &turn) {
      TileOrigin origin = originOf(turn);
      k.forEach(s.slabs(), [&](const Expr &slab) {
        auto sums = [&](const Expr &row, const Expr &column) {
          Expr first = slab % s.slots * warpgroupRows + row;
          Val sum = staged.load(first, column);
          for (int64_t part : llvm::seq<int64_t>(1, s.splits))
            sum = sum + staged.load(first + part * share, column);
          return sum;
        };
        finisher.run(origin.below(slab * warpgroupRows + split * share), sums,
                     [&] { slabFull.wait(slab, turn); });
        slabFree.arrive(slab);
      });
    });
  }

  const Contraction &product;
  const Factors &factors;
  const HopperSchedule s;
  const TileGrid grid;
  GpuKernel k;
  const SharedTile a, b;
  const StagedSums staged;
  const Barriers stageFull, stageFree, slabFull, slabFree;
  const TensorMap lhs, rhs;
  /// This block's cluster, and its place in it.
  Expr cluster, sharer, split;
  /// Its number of tiles, and its steps in each.
  Expr turns, firstStep, steps;
};

/// The bytes that the epilogue moves for each element of the result.
int64_t epilogueBytes(plan::SegmentOp segment, const Contraction &product,
                      const Factors &factors) {
  int64_t bytes = bytesOf(getElementTypeOrSelf(segment.getYielded().front()));
  for (BlockArgument input : segment.getBlock().getArguments())
    if (input != factors.lhs.base && input != factors.rhs.base &&
        elementCount(input) == elementCount(product.result))
      bytes += bytesOf(getElementTypeOrSelf(input));
  return bytes;
}

bool accepts(Operation *op, const Target &target) {
  if (target.computeCapability() != 90 || !plainGpuMatmul.accepts(op, target))
    return false;
  return tensorCoreMatmul.accepts(op, target) ||
         (suitsFp8Cores(op, target) && Contraction(op).accumulator.isF32());
}

/// A large product with an epilogue  =>  the product in the result's type, then
/// the epilogue. The source program rounded there too, and sums of half the
/// size leave a slot for every slab, which gains up to a tenth.
template <typename Op> bool roundBeforeEpilogue(Op op, RewriterBase &rewriter) {
  constexpr int64_t large = 1 << 20;
  if (!op.hasEpilogue() ||
      !isTensorCoreType(getElementTypeOrSelf(op.getResult())) ||
      elementCount(op.getResult()).bounds().max < large)
    return false;
  Value result = op.decompose(rewriter);
  Operation *wide = op->getPrevNode();
  while (!isa<Op>(wide))
    wide = wide->getPrevNode();
  rewriter.setInsertionPoint(wide);
  Value narrow = rewriter.clone(*wide)->getResult(0);
  narrow.setType(result.getType());
  rewriter.replaceOp(wide, GraphBuilder(rewriter, op.getLoc())
                               .convert(narrow, rewriter.getF32Type()));
  rewriter.replaceOp(op, result);
  return true;
}

/// Whether its lines start on the cache's 32-byte sectors.
bool fillsSectors(const BulkSource &source) {
  return source.axes[1].stride.isMultipleOf(2 * chunkSize);
}

/// It measures level with the libraries on the largest products, and ahead on
/// smaller ones and where there is an epilogue. The exceptions go to them.
int benefit(Operation *op, const Target &target) {
  Contraction product(op);
  // A cluster cannot spread a very long sum of a few tiles over the whole GPU.
  int64_t tiles = typicalSize(TileGrid(product, 128, 128).count());
  int64_t enough =
      typicalSize(product.rows) > 64 ? multiprocessors(target) / 2 : 8;
  if (tiles < enough && typicalSize(product.depth) > 8192)
    return Benefit::plain;
  std::optional<Factors> factors = Factors::of(product);
  if (!factors)
    return !product.convolution && canAlignFactors(op) ? Benefit::tuned
                                                       : Benefit::plain;
  bool isLarge =
      tiles > multiprocessors(target) && typicalSize(factors->steps()) >= 8;
  return isLarge && !(fillsSectors(factors->lhs) && fillsSectors(factors->rhs))
             ? Benefit::plain
             : Benefit::tuned;
}

void prepare(Operation *op, RewriterBase &rewriter, const Target &target) {
  if (auto factors = Factors::of(Contraction(op));
      factors && factors->picked && !isKnownAtLoad(op->getOperand(1)))
    computeInKernel(factors->picked->gather);
  if (isByteFloat(Contraction(op).element))
    return storeFactorsByDepth(op, rewriter);
  auto convolution = dyn_cast<fused::ConvolutionOp>(op);
  if (!(convolution ? roundBeforeEpilogue(convolution, rewriter)
                    : roundBeforeEpilogue(cast<fused::MatmulOp>(op), rewriter)))
    alignFactors(op, rewriter, target);
}

/// The problems that stand for all the sizes of a product, from small to large.
/// Sizes that are known only at run time grow together.
SmallVector<HopperProblem> sampleProblems(plan::SegmentOp segment,
                                          const Contraction &product,
                                          const Factors &factors) {
  constexpr int64_t largestSize = 1 << 15;
  SmallVector<HopperProblem> problems;
  for (int64_t size = 16; size <= largestSize;
       size += std::max<int64_t>(std::min<int64_t>(size, 64),
                                 llvm::bit_floor<uint64_t>(size) / 4)) {
    auto sample = [](const Expr &range, int64_t wanted) {
      return std::clamp(wanted, range.bounds().min, range.bounds().max);
    };
    HopperProblem problem{sample(product.batch, size / 16),
                          sample(product.rows, size),
                          sample(product.columns, size),
                          sample(factors.steps(), llvm::divideCeilSigned(
                                                      size, factors.stepDepth)),
                          factors.stepDepth,
                          factors.steps().bounds().min,
                          factors.rhs.order == Order::RowMajor,
                          bytesOf(StagedSums::elementFor(product)),
                          typicalSize(instructionsPerElement(segment, 1)),
                          epilogueBytes(segment, product, factors)};
    if (problems.empty() || problems.back().work() < problem.work())
      problems.push_back(problem);
  }
  return problems;
}

void emit(Job &job, Operation *anchor) {
  Contraction product(anchor);
  std::optional<Factors> factors = Factors::of(product);
  auto emitGeneral = [&](Job &job) {
    (isByteFloat(product.element) ? plainGpuMatmul : tensorCoreMatmul)
        .emit(job, anchor);
  };
  if (!factors || !factors->lhs.input() || !factors->rhs.input())
    return emitGeneral(job);
  Variants variants(job);
  variants.addRare(isZero(factors->lhs.fits() * factors->rhs.fits()),
                   emitGeneral);

  SmallVector<HopperProblem> problems =
      sampleProblems(job.segment, product, *factors);
  std::vector<HopperSchedule> schedules =
      HopperSchedule::choose(problems, job.target);
  Choices choices(anchor, hopperMatmul);
  if (HopperSchedule given =
          schedules.back().orScheduled(choices, problems, job.target);
      choices.anyGiven())
    llvm::fill(schedules, given);
  variants.addForHugeTensors([&](Job &job) {
    Matmul(job, product, *factors, schedules.back()).emit();
  });
  // A schedule takes the work that is above the sample before each of its own.
  Expr work = product.batch * product.rows * product.columns * factors->steps();
  auto isUpTo = [&](size_t count) {
    return count == 0 ? 0
           : count == problems.size()
               ? 1
               : isBelow(work, problems[count - 1].work() + 1);
  };
  for (const HopperSchedule &s : schedules) {
    if (&s != &*llvm::find(schedules, s))
      continue;
    Expr suits = 0;
    for (size_t i : llvm::seq(schedules.size()))
      if (schedules[i] == s)
        suits = suits + isUpTo(i + 1) - isUpTo(i);
    variants.addExclusive(
        suits, [&](Job &job) { Matmul(job, product, *factors, s).emit(); });
  }
}

} // namespace

const Template hopperMatmul = {
    .accepts = accepts,
    .rule = {FusionRule::Role::Anchor, FusionRule::Reads::Memory},
    .emit = emit,
    .prepare = prepare,
    .benefit = benefit,
    .name = "hopper_matmul",
    .parameters = parameters,
};

} // namespace ferrule::generator

// Matmul and convolution in f32, bf16, f16 or FP8 on sm_90: which products the
// kernel of HopperKernel.cpp takes, in what layouts, and with which schedules.

#include "compiler/Backend/Generator/Gpu/AlignFactors.h"
#include "compiler/Backend/Generator/Gpu/ByteFloats.h"
#include "compiler/Backend/Generator/Gpu/HopperKernel.h"
#include "compiler/Backend/Generator/Gpu/InKernel.h"
#include "compiler/Backend/Generator/Gpu/Pieces.h"
#include "compiler/Backend/Generator/Gpu/ProductTiles.h"
#include "compiler/Backend/Generator/Gpu/Variants.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

constexpr Parameter parameters[] = {
    {"tile_rows", "The rows of a block's tile"},
    {"tile_columns", "Its columns"},
    {"splits", "The blocks of a cluster that share one tile's sum"},
    {"sharers", "The blocks of a cluster that share the right factor's loads"},
    {"parts", "The blocks that share one tile's sum by way of memory"},
    {"transposed", "Whether a tile's rows are columns of the result"},
    {"stages", "The stages of the pipeline in shared memory"},
};

/// The bytes that the epilogue moves for each element of the result.
int64_t epilogueBytes(plan::SegmentOp segment, const Contraction &product,
                      const HopperFactors &factors) {
  int64_t bytes = bytesOf(getElementTypeOrSelf(segment.getYielded().front()));
  for (BlockArgument input : segment.getBlock().getArguments())
    if (input != factors.lhs.base && input != factors.rhs.base &&
        elementCount(input) == elementCount(product.result))
      bytes += bytesOf(getElementTypeOrSelf(input));
  return bytes;
}

/// A short sum gains nothing from the tensor cores, and leaves less room in its
/// bound on the error.
bool suitsPieces(const Contraction &product) {
  return product.element.isF32() && product.accumulator.isF32() &&
         typicalSize(product.depth) >= 32 && HopperFactors::suitShape(product);
}

/// A right factor that is not a weight takes a kernel of its own to cut.
bool isWorthCutting(const Contraction &product) {
  constexpr int64_t manyUses = 256, manyProducts = int64_t{1} << 29;
  int64_t rows = product.rows.bounds().min,
          count = elementCount(product.rhs).bounds().min;
  return isKnownAtLoad(product.rhs) ||
         (rows >= manyUses && count >= manyProducts / rows);
}

/// An f32 product  =>  one whose right factor is stored as pieces, and whose
/// left one has aligned rows.
void cutIntoPieces(Operation *op, RewriterBase &rewriter) {
  Contraction product(op);
  Axes order = axesUpTo(rankOf(product.rhs));
  if (!HopperFactors::left(product))
    op->setOperand(0, storeInChunks(rewriter, product.lhs, order));
  // The engine is fastest with lines along the columns, but only a weight is
  // worth transposing for that.
  std::optional<StridedView> view = asStridedView(product.rhs);
  if (!isKnownAtLoad(product.rhs) && view && view->strides.end()[-2] == 1)
    std::swap(order.end()[-2], order.back());
  op->setOperand(1, storeAsPieces(rewriter, product.rhs, order));
}

/// A ragged product has no other template, so the engine must be able to read
/// it.
void alignRaggedFactors(Operation *op, RewriterBase &rewriter) {
  for (OpOperand &factor : op->getOpOperands().take_front(2))
    if (size_t rank = rankOf(factor.get());
        !BulkSource::ofMatrices(factor.get(), rank - 2))
      factor.set(storeInChunks(rewriter, factor.get(), axesUpTo(rank)));
}

bool accepts(Operation *op, const Target &target) {
  // The expansion has left only the form that the kernel takes.
  if (isa<chlo::RaggedDotOp>(op))
    return target.computeCapability() == 90;

  if (target.computeCapability() != 90 || !plainGpuMatmul.accepts(op, target))
    return false;
  return tensorCoreMatmul.accepts(op, target) || suitsPieces(Contraction(op)) ||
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
  if (isa<chlo::RaggedDotOp>(op))
    return Benefit::tuned;
  Contraction product(op);
  if (product.element.isF32())
    return isWorthCutting(product) ? Benefit::tuned : Benefit::plain;
  int64_t tiles = typicalSize(TileGrid(product, 128, 128).count());
  std::optional<HopperFactors> factors = HopperFactors::of(product);
  if (!factors) {
    // Of a convolution, only the filter is worth a copy.
    bool mayCopy = !product.convolution || (HopperFactors::suitShape(product) &&
                                            HopperFactors::left(product));
    return mayCopy && canAlignFactors(op) ? Benefit::tuned : Benefit::plain;
  }
  bool isLarge =
      tiles > multiprocessors(target) && typicalSize(factors->steps()) >= 8;
  return isLarge && !(fillsSectors(factors->lhs) && fillsSectors(factors->rhs))
             ? Benefit::plain
             : Benefit::tuned;
}

void prepare(Operation *op, RewriterBase &rewriter, const Target &target) {
  if (isa<chlo::RaggedDotOp>(op))
    return alignRaggedFactors(op, rewriter);
  if (Contraction product(op); product.element.isF32()) {
    if (isWorthCutting(product))
      cutIntoPieces(op, rewriter);
    return;
  }
  if (auto factors = HopperFactors::of(Contraction(op));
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
                                          const HopperFactors &factors) {
  constexpr int64_t largestSize = 1 << 15;
  SmallVector<HopperProblem> problems;
  for (int64_t size = 16; size <= largestSize;
       size += std::max<int64_t>(std::min<int64_t>(size, 64),
                                 llvm::bit_floor<uint64_t>(size) / 4)) {
    auto sample = [](const Expr &range, int64_t wanted) {
      return std::clamp(wanted, range.bounds().min, range.bounds().max);
    };
    HopperProblem problem{
        sample(product.batch, size / 16),
        sample(product.rows, size),
        sample(product.columns, size),
        sample(factors.steps(),
               llvm::divideCeilSigned(size, factors.stepDepth)),
        factors.stepDepth,
        factors.steps().bounds().min,
        factors.rhs.order == Order::RowMajor,
        bytesOf(StagedSums::elementFor(product)),
        typicalSize(instructionsPerElement(segment, 1)),
        epilogueBytes(segment, product, factors),
        factors.inPieces,
        (elementCount(product.result) * factors.steps()).isConstant()};
    if (factors.canTranspose(product))
      problem.transposeHasLinesAcross =
          factors.transposed().rhs.order == Order::RowMajor;
    if (factors.groupSizes) {

      problem.groups = elementCount(factors.groupSizes).constantTerm();
      problem.batch = std::min(problem.groups, problem.rows);
      problem.rows /= problem.batch;
    }
    if (problems.empty() || problems.back().work() < problem.work())
      problems.push_back(problem);
  }
  return problems;
}

void emit(Job &job, Operation *anchor) {
  Contraction product(anchor);
  std::optional<HopperFactors> factors = HopperFactors::of(product);
  auto emitGeneral = [&](Job &job) {
    (isTensorCoreType(product.element) ? tensorCoreMatmul : plainGpuMatmul)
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
    emitHopperKernel(job, product, *factors, schedules.back());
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
        suits, [&](Job &job) { emitHopperKernel(job, product, *factors, s); });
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

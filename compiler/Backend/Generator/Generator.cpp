#include "compiler/Backend/Generator/Generator.h"

#include "compiler/Backend/Generator/Cpu/CpuKernel.h"
#include "compiler/Backend/Generator/Gpu/GpuKernel.h"
#include "compiler/Backend/Generator/Gpu/InKernel.h"
#include "compiler/Backend/Generator/Rewrites.h"
#include "compiler/Backend/Generator/Scheduled.h"
#include "compiler/Backend/Generator/Templates.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

using Role = FusionRule::Role;
using Reads = FusionRule::Reads;

const Template *const cpuTemplates[] = {
    &cpuAttention,
    &cpuInterleavedMatmul,
    &cpuNarrowWeights,
    &cpuWinograd,
    &cpuMatmul,
    &depthwise,
    &cpuRows,
    &cpuTopK,
    &dynamicUpdateSlice,
    &mergeSort,
    &scan,
    &scatter,
    &smallLoop,
    &fourierTransform,
    &smallSolver,
    &tileProgram,
};

const Template *const gpuTemplates[] = {
    &gpuSplitAttention, &gpuDecodingAttention,
    &hopperAttention,   &hopperF32Attention,
    &gpuFlashAttention, &gpuMatrixVector,
    &hopperMatmul,      &tensorCoreMatmul,
    &plainGpuMatmul,    &depthwise,
    &gpuRows,           &dynamicUpdateSlice,
    &mergeSort,         &scan,
    &scatter,           &smallLoop,
    &fourierTransform,  &smallSolver,
    &tileProgram,
};

/// One element after another, each from its index alone.
void emitLoop(Job &job) {
  Shape shape = shapeOf(job.segment.getResult(0));
  std::unique_ptr<Kernel> kernel = createKernel(job, "loop");
  kernel->forEachElement(
      shape, contiguousRun(job.segment, product(shape)),
      [&](ArrayRef<Expr> index) { kernel->storeResults(index); });
}

void prepareOp(Operation *op, RewriterBase &rewriter, const Target &target) {
  // A product that is scheduled for a template must remain a product.
  bool isPinned = isa<fused::MatmulOp>(op) && OpSchedule(op).needsTemplate();
  if (!isPinned && rewriteForGenerator(op, rewriter, target))
    return;
  if (const Template *chosen = findTemplate(op, target)) {
    if (chosen->prepare)
      chosen->prepare(op, rewriter, target);
  } else if (!Elemental::supports(op)) {
    // Neighbouring results read neighbouring features of a filter.
    if (isa<fused::ConvolutionOp>(op) &&
        isView(op->getOperand(1).getDefiningOp()))
      op->setOperand(1, plan::MaterializeOp::create(rewriter, op->getLoc(),
                                                    op->getOperand(1)));
    rewriter.replaceOp(op, cast<fused::DecomposableOp>(op).decompose(rewriter));
  }
}

class GeneratorBackend : public Backend {
public:
  StringRef name() const override { return "generator"; }

  int benefit(Operation *op, const Target &target) const override {
    auto isReal = [](Value value) {
      return Arithmetic::supports(getElementTypeOrSelf(value));
    };
    if (!llvm::all_of(op->getOperands(), isReal) ||
        !llvm::all_of(op->getResults(), isReal))
      return 0;
    if (const Template *chosen = findTemplate(op, target))
      return chosen->benefit ? chosen->benefit(op, target) : Benefit::plain;
    return Elemental::supports(op) || isa<fused::DecomposableOp>(op)
               ? Benefit::plain
               : 0;
  }

  void prepare(Operation *op, RewriterBase &rewriter,
               const Target &target) const override {
    keepingSchedule(op, rewriter, [&] { prepareOp(op, rewriter, target); });
  }

  FusionRule fusionRule(Operation *op, const Target &target) const override {
    if (const Template *chosen = findTemplate(op, target))
      return chosen->rule;
    if (op->hasAttr(withStorageAttrName))
      return {Role::Free, Reads::Memory};
    if (op->hasAttr(inKernelAttrName))
      return {Role::Free,
              isa<stablehlo::GatherOp>(op) ? Reads::Memory : Reads::Once};
    return elementalFusionRule(op);
  }

  LogicalResult lower(plan::SegmentOp segment, SymbolTable &symbols,
                      const Target &target, Lowering &lowering) const override {
    if (elementCount(segment.getResult(0)) == 0)
      return success();
    Job job{segment, target, symbols, lowering};
    for (Operation &op : segment.getBlock().without_terminator())
      if (const Template *chosen = findTemplate(&op, target))
        return emitScheduled(job, &op, *chosen);
    // A library's fallback may hold an op that no template takes.
    if (failed(decomposeToElemental(segment)))
      return failure();
    if (!emitInterleavingLoop(job) && !emitTransposingLoop(job))
      emitLoop(job);
    return success();
  }
};

/// Fuses nothing, and computes each element from its index wherever it can.
class UnoptimizedBackend : public GeneratorBackend {
public:
  int benefit(Operation *op, const Target &target) const override {
    return isa<stablehlo::WhileOp>(op) ? 0
                                       : GeneratorBackend::benefit(op, target);
  }

  void prepare(Operation *op, RewriterBase &rewriter,
               const Target &target) const override {
    const Template *needed = findNeededTemplate(op, target);
    // One running sum in f32 stops growing, where a tree of sums does not.
    if (auto reduce = dyn_cast<stablehlo::ReduceOp>(op))
      widenSum(reduce, rewriter, rewriter.getF64Type());
    else if (isa<stablehlo::ConcatenateOp>(op))
      rewriteForGenerator(op, rewriter, target);
    else if (needed && needed->prepare)
      needed->prepare(op, rewriter, target);
    else if (!needed && !Elemental::supports(op))
      rewriter.replaceOp(op,
                         cast<fused::DecomposableOp>(op).decompose(rewriter));
  }

  FusionRule fusionRule(Operation *op, const Target &target) const override {
    if (const Template *needed = findNeededTemplate(op, target))
      return {std::max(needed->rule.role, Role::Sealed), needed->rule.reads};
    bool isFree =
        isa<stablehlo::ConstantOp, SizeOp>(op) || isSlicedRepetition(op);
    return {isFree ? Role::Free : Role::Sealed};
  }

  LogicalResult lower(plan::SegmentOp segment, SymbolTable &symbols,
                      const Target &target, Lowering &lowering) const override {
    if (elementCount(segment.getResult(0)) == 0)
      return success();
    Job job{segment, target, symbols, lowering};
    for (Operation &op : segment.getBlock().without_terminator())
      if (const Template *needed = findNeededTemplate(&op, target))
        return emitScheduled(job, &op, *needed);
    emitLoop(job);
    return success();
  }

private:
  /// A dimension that may or may not be 1 is broadcast by repeating it whole,
  /// and slicing that. Stored, the repetition would have the square of its
  /// size.
  static bool isSlicedRepetition(Operation *op) {
    if (isa<stablehlo::BroadcastInDimOp>(op) && op->hasOneUse())
      op = *op->user_begin();
    return isa<stablehlo::ReshapeOp>(op) && op->hasOneUse() &&
           op->getOperand(0).getDefiningOp<stablehlo::BroadcastInDimOp>() &&
           isa<stablehlo::SliceOp>(*op->user_begin());
  }

  /// For the ops that have no elemental form, or one that takes quadratic time.
  static const Template *findNeededTemplate(Operation *op,
                                            const Target &target) {
    for (const Template *needed :
         {&dynamicUpdateSlice, &mergeSort, &scan, &scatter, &fourierTransform,
          &smallSolver, &tileProgram})
      if (needed->accepts(op, target))
        return needed;
    return nullptr;
  }
};

} // namespace

ArrayRef<const Template *> templatesOf(Target::Device device) {
  return device == Target::Device::Cuda ? ArrayRef(gpuTemplates)
                                        : ArrayRef(cpuTemplates);
}

FusionRule elementalFusionRule(Operation *op) {
  if (isView(op) || op->getNumOperands() == 0)
    return {Role::Free};
  if (isa<stablehlo::ConvertOp>(op) &&
      bytesOf(getElementTypeOrSelf(op->getOperand(0))) <
          bytesOf(getElementTypeOrSelf(op->getResult(0))))
    return {Role::Free};
  if (Arithmetic::supports(op))
    return {Role::Computation};
  if (Elemental::loops(op))
    return {Role::Anchor,
            isa<stablehlo::ReduceOp>(op) ? Reads::Once : Reads::Repeatedly};
  return {Role::Selection,
          isa<stablehlo::GatherOp, stablehlo::BitcastConvertOp>(op)
              ? Reads::Repeatedly
              : Reads::Once};
}

std::unique_ptr<Kernel> createKernel(Job &job, StringRef name) {
  if (job.target.isCuda())
    return std::make_unique<GpuKernel>(job, name, 128);
  return std::make_unique<CpuKernel>(job, name);
}

} // namespace ferrule::generator

std::shared_ptr<const ferrule::Backend> ferrule::createGeneratorBackend() {
  return std::make_shared<generator::GeneratorBackend>();
}

std::shared_ptr<const ferrule::Backend> ferrule::createUnoptimizedBackend() {
  return std::make_shared<generator::UnoptimizedBackend>();
}

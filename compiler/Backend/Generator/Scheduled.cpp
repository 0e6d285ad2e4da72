#include "compiler/Backend/Generator/Scheduled.h"

#include "compiler/Backend/Generator/Core/Reduction.h"
#include "compiler/Backend/Generator/Rewrites.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace ferrule::generator {
namespace {

struct NewOps : RewriterBase::ForwardingListener {
  using ForwardingListener::ForwardingListener;

  void notifyOperationInserted(Operation *op,
                               OpBuilder::InsertPoint previous) override {
    ops.insert(op);
    ForwardingListener::notifyOperationInserted(op, previous);
  }
  void notifyOperationErased(Operation *op) override {
    ops.erase(op);
    ForwardingListener::notifyOperationErased(op);
  }

  DenseSet<Operation *> ops;
};

/// Reductions that share a kernel share its schedule, which the anchor holds.
LogicalResult gatherSchedule(plan::SegmentOp segment, Operation *anchor) {
  for (Operation &op : segment.getBlock()) {
    OpSchedule own(&op), shared(anchor);
    if (own.parameterNames().empty())
      continue;
    if (shared.parameterNames().empty())
      own.copyTo(anchor);
    else if (!own.agreesWith(shared))
      return own.refuse() << "this op shares a kernel with one that has other "
                             "parameters, from "
                          << shared.step();
  }
  return success();
}

LogicalResult checkFollowed(const OpSchedule &schedule,
                            const Decisions &decisions) {
  // An illegal value changes what is legal later, so the first is reported.
  for (const Decision &decision : decisions.parameters)
    if (std::optional<int64_t> wanted = schedule.parameter(decision.name);
        wanted && wanted != decision.value)
      return schedule.refuse()
             << "'" << decision.name << "' of the template '"
             << decisions.chosen->name << "' must be "
             << spellValues(decision.legal) << " here; got " << *wanted;
  auto names = llvm::map_to_vector(decisions.parameters, [](const Decision &d) {
    return StringRef(d.name);
  });
  for (StringRef name : schedule.parameterNames())
    if (!llvm::is_contained(names, name))
      return schedule.refuse()
             << "the template '" << decisions.chosen->name
             << "' has no parameter '" << name << "' for this op; it has "
             << (names.empty() ? "none" : llvm::join(names, ", "));
  return success();
}

size_t fingerprintOf(const Lowering &lowering) {
  llvm::hash_code hash = 0;
  for (plan::KernelOp kernel : lowering.kernels)
    kernel.walk([&](Operation *op) {
      hash = llvm::hash_combine(hash, op->getName(), op->getAttrDictionary(),
                                TypeRange(op->getResultTypes()));
    });
  return hash;
}

} // namespace

const Template *findTemplate(Operation *op, const Target &target) {
  StringRef named = OpSchedule(op).templateName();
  for (const Template *candidate : templatesOf(target.device))
    if ((named.empty() || candidate->name == named) &&
        candidate->accepts(op, target))
      return candidate;
  return nullptr;
}

void keepingSchedule(Operation *op, RewriterBase &rewriter,
                     function_ref<void()> rewrite) {
  OpSchedule schedule(op);
  if (!schedule)
    return rewrite();
  OperationName name = op->getName();
  bool isProduct =
      isa<fused::MatmulOp, fused::ConvolutionOp, fused::AttentionOp>(op);
  OpBuilder::Listener *planner = rewriter.getListener();
  NewOps added(planner);
  rewriter.setListener(&added);
  rewrite();
  rewriter.setListener(planner);
  for (Operation *heir : added.ops)
    if (isProduct ? heir->getName() == name : reducesRows(heir))
      schedule.copyTo(heir);
}

FailureOr<Decisions> emitScheduled(Job &job, Operation *anchor,
                                   const Template &chosen) {
  anchor = separateEpilogue(anchor);
  if (failed(gatherSchedule(job.segment, anchor)))
    return failure();
  if (chosen.name.empty()) {
    if (!chosen.emitOrRefuse)
      chosen.emit(job, anchor);
    else if (failed(chosen.emitOrRefuse(job, anchor)))
      return failure();
    return Decisions{&chosen};
  }
  OpSchedule schedule(anchor);
  schedule.set(OpSchedule::templateKey, chosen.name);
  chosen.emit(job, anchor);
  Decisions decisions{&chosen, Choices::take(job.segment)};
  if (failed(checkFollowed(schedule, decisions)))
    return failure();
  return decisions;
}

FailureOr<Decisions> decisionsFor(plan::SegmentOp segment) {
  segment.getContext()
      ->loadDialect<arith::ArithDialect, func::FuncDialect, math::MathDialect,
                    scf::SCFDialect, vector::VectorDialect, LLVM::LLVMDialect,
                    NVVM::NVVMDialect>();
  if (elementCount(segment.getResult(0)) == 0)
    return Decisions();
  Target target = Target::of(segment);
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(segment.getLoc());
  target.attachTo(*scratch);
  auto copy = cast<plan::SegmentOp>(
      OpBuilder::atBlockEnd(scratch->getBody()).clone(*segment));
  for (Operation &op : copy.getBlock().without_terminator()) {
    if (const Template *chosen = findTemplate(&op, target)) {
      if (chosen->name.empty())
        break;
      SymbolTable symbols(*scratch);
      Lowering lowering;
      Job job{copy, target, symbols, lowering};
      FailureOr<Decisions> decisions = emitScheduled(job, &op, *chosen);
      if (succeeded(decisions))
        decisions->fingerprint = fingerprintOf(lowering);
      return decisions;
    }
  }
  return Decisions();
}

} // namespace ferrule::generator

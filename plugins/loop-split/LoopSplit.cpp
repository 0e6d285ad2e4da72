// for i in [a, b): body(i < n)  =>  for i in [a, m): body(true)
//                                   for i in [m, b): body(false)
//
// The same iterations run in the same order, so it is safe for any body.

#include "Pieces.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace loop_split {

#define GEN_PASS_DECL_LOOPSPLIT
#define GEN_PASS_DEF_LOOPSPLIT
#include "Passes.h.inc"

namespace {

using Predicate = arith::CmpIPredicate;

/// `iv predicate bound`, however `op` has its operands.
struct Test {
  arith::CmpIOp op;
  Predicate predicate;
  Value bound;
};

Predicate swapped(Predicate predicate) {
  using enum Predicate;
  for (auto [one, other] :
       {std::pair(slt, sgt), {sle, sge}, {ult, ugt}, {ule, uge}})
    if (predicate == one || predicate == other)
      return predicate == one ? other : one;
  return predicate;
}

/// Whether the value can be computed before the loop. `steps` gets the ops of
/// the body that do so, in order.
bool isInvariant(Value value, scf::ForOp loop, SetVector<Operation *> &steps) {
  Operation *op = value.getDefiningOp();
  if (loop.isDefinedOutsideOfLoop(value) || steps.contains(op))
    return true;
  return op && isPure(op) && op->getNumRegions() == 0 &&
         llvm::all_of(op->getOperands(),
                      [&](Value x) { return isInvariant(x, loop, steps); }) &&
         steps.insert(op);
}

SmallVector<Test> testsIn(scf::ForOp loop) {
  SmallVector<Test> tests;
  loop.getBody()->walk([&](arith::CmpIOp op) {
    Test test{op, op.getPredicate(), op.getRhs()};
    if (op.getRhs() == loop.getInductionVar())
      test = {op, swapped(op.getPredicate()), op.getLhs()};
    else if (op.getLhs() != loop.getInductionVar())
      return;
    if (SetVector<Operation *> steps; isInvariant(test.bound, loop, steps))
      tests.push_back(test);
  });
  return tests;
}

/// A rough measure, in which an op on a tensor or a vector counts as several.
int64_t workIn(scf::ForOp loop) {
  constexpr int64_t wide = 4;
  int64_t work = 0;
  loop.getBody()->walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::ConstantLike>())
      work += llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)
                  ? wide
                  : 1;
  });
  return work;
}

/// tt.splat(constant)  =>  a constant, so that a mask that it is part of folds.
struct FoldSplat : RewritePattern {
  explicit FoldSplat(MLIRContext *context)
      : RewritePattern("tt.splat", /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    BoolAttr truth;
    if (!matchPattern(op->getOperand(0), m_Constant(&truth)))
      return failure();
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(
        op, DenseElementsAttr::get(cast<ShapedType>(op->getResult(0).getType()),
                                   truth.getValue()));
    return success();
  }
};

class LoopSplit : public impl::LoopSplitBase<LoopSplit> {
public:
  using LoopSplitBase::LoopSplitBase;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet patterns(context);
    for (RegisteredOperationName name : context->getRegisteredOperations())
      if (llvm::is_contained({"arith", "scf"}, name.getDialectNamespace()))
        name.getCanonicalizationPatterns(patterns, context);
    patterns.add<FoldSplat>(context);
    simplifications = std::move(patterns);
    return success();
  }

  void runOnOperation() override {
    // Inner loops come first: splitting a loop replaces only those within it.
    SmallVector<scf::ForOp> loops;
    getOperation()->walk([&](scf::ForOp loop) {
      // An i1 has no number 1 to step by.
      if (loop != getOperation() && !loop.getStep().getType().isInteger(1))
        loops.push_back(loop);
    });
    for (scf::ForOp loop : loops) {
      int64_t budget = maxOps;
      SmallVector<scf::ForOp> pending = {loop};
      while (!pending.empty())
        llvm::append_range(pending, splitOnce(pending.pop_back_val(), budget));
    }
  }

private:
  /// A simplified copy of the loop, before it. In the copy `test`, if it is
  /// given, is the constant `holds`.
  scf::ForOp specialize(scf::ForOp loop, arith::CmpIOp test, bool holds) {
    OpBuilder builder(loop);
    IRMapping copies;
    auto copy = cast<scf::ForOp>(builder.clone(*loop, copies));
    if (test) {
      builder.setInsertionPointToStart(copy.getBody());
      copies.lookup(test.getResult())
          .replaceAllUsesWith(arith::ConstantOp::create(
              builder, test.getLoc(), builder.getBoolAttr(holds)));
    }
    SmallVector<Operation *> ops;
    copy.getBody()->walk([&](Operation *op) { ops.push_back(op); });
    std::ignore = applyOpPatternsGreedily(
        ops, simplifications,
        GreedyRewriteConfig()
            .setScope(&copy.getRegion())
            .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
    return copy;
  }

  int64_t workLeft(scf::ForOp loop, arith::CmpIOp test, bool holds) {
    OwningOpRef<scf::ForOp> trial = specialize(loop, test, holds);
    return workIn(*trial);
  }

  /// More must go than the test and one scalar op that reads it.
  bool removesWork(scf::ForOp loop, arith::CmpIOp test) {
    int64_t left =
        std::min(workLeft(loop, test, true), workLeft(loop, test, false));
    return workLeft(loop, nullptr, false) - left > 2;
  }

  /// Gives the loops that replace `loop`; none if it stays.
  SmallVector<scf::ForOp> splitOnce(scf::ForOp loop, int64_t &budget) {
    int64_t size = 0;
    loop.walk([&](Operation *) { ++size; });
    if (size * (mostPieces - 1) > budget)
      return {};
    SmallVector<Test> tests = testsIn(loop);
    const Test *test = llvm::find_if(
        tests, [&](const Test &each) { return removesWork(loop, each.op); });
    if (test == tests.end())
      return {};

    SetVector<Operation *> steps;
    isInvariant(test->bound, loop, steps);
    for (Operation *step : steps)
      step->moveBefore(loop);

    SmallVector<scf::ForOp> parts;
    Value start = loop.getLowerBound();
    ValueRange carried = loop.getInitArgs();
    for (auto [end, holds] :
         cutIntoPieces(loop, test->predicate, test->bound)) {
      if (end == start)
        continue;
      scf::ForOp part = specialize(loop, test->op, holds);
      part.setLowerBound(std::exchange(start, end));
      part.setUpperBound(end);
      part.getInitArgsMutable().assign(carried);
      carried = part.getResults();
      parts.push_back(part);
      budget -= size;
    }
    loop.replaceAllUsesWith(carried);
    loop.erase();
    return parts;
  }

  FrozenRewritePatternSet simplifications;
};

} // namespace
} // namespace loop_split

#define PLUGIN_NAME "loop-split"
#define PLUGIN_ALIAS "triton-loop-split"
#define PLUGIN_PASS_CLASS loop_split::createLoopSplit
#include "PassPlugin.h"

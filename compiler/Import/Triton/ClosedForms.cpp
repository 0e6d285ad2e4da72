#include "compiler/Import/Triton/Translator.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

namespace ferrule::triton {
namespace {

void hoistScalars(scf::ForOp loop) {
  moveLoopInvariantCode(
      {&loop.getRegion()},
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      [](Operation *op, Region *) {
        return isPure(op) && op->getNumRegions() == 0 &&
               llvm::none_of(op->getResults(), tile::isTile);
      },
      [&](Operation *op, Region *) { op->moveBefore(loop); });
}

/// Whether `next` is `state` plus values from outside the loop.
bool findSteps(scf::ForOp loop, Value state, Value next,
               SmallVectorImpl<Value> &steps) {
  while (auto sum = next.getDefiningOp<arith::AddIOp>()) {
    unsigned step = loop.isDefinedOutsideOfLoop(sum.getRhs()) ? 1 : 0;
    if (!loop.isDefinedOutsideOfLoop(sum.getOperand(step)))
      return false;
    steps.push_back(sum.getOperand(step));
    next = sum.getOperand(1 - step);
  }
  return next == state && !steps.empty();
}

/// x = x0; for (i = low; i < high; i += k) { use(x); x += step; }  =>
/// for (...) use(x0 + (i - low) / k * step), and likewise after the loop.
/// Sums and products wrap around alike, so this is exact.
void closeForms(scf::ForOp loop, Block &program) {
  Pointers b(loop.getLoc(), program);
  auto turnsBefore = [&](Value counter, Value roundUp) {
    Value done =
        b.make<arith::SubIOp>(b.widen(counter), b.widen(loop.getLowerBound()));
    return b.make<arith::DivUIOp>(b.plus(done, roundUp),
                                  b.widen(loop.getStep()));
  };
  for (BlockArgument state : loop.getRegionIterArgs()) {
    OpOperand *next = loop.getTiedLoopYieldedValue(state);
    SmallVector<Value> steps;
    if (!state.getType().isInteger() ||
        !findSteps(loop, state, next->get(), steps))
      continue;
    Value initial = loop.getTiedLoopInit(state)->get(), step;
    b.setInsertionPoint(loop);
    for (Value part : steps)
      step = b.plus(step, part);
    auto after = [&](Value turns) {
      return b.plus(initial, b.times(b.resize(turns, state.getType()), step));
    };
    loop.getTiedLoopResult(state).replaceAllUsesWith(after(turnsBefore(
        b.make<arith::MaxSIOp>(loop.getUpperBound(), loop.getLowerBound()),
        b.plus(b.widen(loop.getStep()), b.word(-1)))));
    b.setInsertionPointToStart(loop.getBody());
    state.replaceAllUsesWith(after(turnsBefore(loop.getInductionVar(), {})));
    next->set(state);
  }
}

} // namespace

void tidy(tile::LaunchOp launch) {
  launch.walk([&](scf::ForOp loop) {
    hoistScalars(loop);
    closeForms(loop, *launch.getBody());
  });
  MLIRContext *context = launch.getContext();
  RewritePatternSet patterns(context);
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  std::ignore = applyPatternsGreedily(launch.getProgram(), std::move(patterns));
  IRRewriter rewriter(context);
  DominanceInfo dominance(launch);
  eliminateCommonSubExpressions(rewriter, dominance, launch);
}

} // namespace ferrule::triton

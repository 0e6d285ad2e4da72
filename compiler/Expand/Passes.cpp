#include "compiler/Expand/Passes.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Numeric/NumericOps.h"
#include "compiler/Expand/Expansions.h"
#include "compiler/Support/ModulePass.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

using namespace stablehlo;

LogicalResult expandOp(Operation *op) {
  if (!llvm::all_of(op->getOperandTypes(), hasKnownShape) ||
      !llvm::all_of(op->getResultTypes(), hasKnownShape))
    return success();
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  expand::Graph g(builder);
  if (auto call = dyn_cast<CustomCallOp>(op))
    return expand::expandCall(g, call);
  expand::Values values =
      TypeSwitch<Operation *, expand::Values>(op)
          .Case<CholeskyOp, FftOp, chlo::RaggedDotOp, RngOp, RngBitGeneratorOp,
                SelectAndScatterOp, TriangularSolveOp>(
              [&](auto typed) { return expand::expand(g, typed); })
          .Case<CaseOp, IfOp>(
              [&](auto) { return expand::expandScalarBranch(g, op); })
          .Default([](Operation *) { return expand::Values(); });
  // A ragged product that stays has said why. The planner refuses the others.
  if (values.empty())
    return failure(isa<chlo::RaggedDotOp>(op));
  op->replaceAllUsesWith(values);
  op->erase();
  return success();
}

LogicalResult expandModule(ModuleOp module) {
  if (module.walk([](Operation *op) -> WalkResult { return expandOp(op); })
          .wasInterrupted())
    return failure();
  module.walk(expand::dropWholeWindows);
  module.walk(expand::unrollShortProduct);
  module.walk(makeRowMajor);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal() && failed(expand::splitComplex(function)))
      return failure();
  return success();
}

} // namespace

std::unique_ptr<Pass> createExpandPass() {
  return makeModulePass<FerruleDialect, numeric::NumericDialect,
                        StablehloDialect>("ferrule-expand", expandModule);
}

} // namespace ferrule

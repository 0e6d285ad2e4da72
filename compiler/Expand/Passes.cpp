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
  auto withGraph = [op](function_ref<LogicalResult(expand::Graph &)> expand) {
    if (!llvm::all_of(op->getOperandTypes(), hasKnownShape) ||
        !llvm::all_of(op->getResultTypes(), hasKnownShape))
      return success();
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    expand::Graph g(builder);
    return expand(g);
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](CustomCallOp call) {
        return withGraph(
            [&](expand::Graph &g) { return expand::expandCall(g, call); });
      })
      .Case<CholeskyOp, FftOp, RngOp, RngBitGeneratorOp, SelectAndScatterOp,
            TriangularSolveOp>([&](auto typed) {
        return withGraph([&](expand::Graph &g) {
          if (expand::Values values = expand::expand(g, typed);
              !values.empty()) {
            op->replaceAllUsesWith(values);
            op->erase();
          }
          return success();
        });
      })
      .Default([](Operation *) { return success(); });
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

#include "compiler/Expand/Passes.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Expand/Expansions.h"
#include "compiler/Support/ModulePass.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {
namespace {

using namespace stablehlo;

void expandOp(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<CholeskyOp, CustomCallOp, FftOp, RngBitGeneratorOp,
            SelectAndScatterOp, TriangularSolveOp>([&](auto typed) {
        if (!llvm::all_of(op->getOperandTypes(), hasKnownShape) ||
            !llvm::all_of(op->getResultTypes(), hasKnownShape))
          return;
        ImplicitLocOpBuilder builder(op->getLoc(), op);
        expand::Graph g(builder);
        if (expand::Values values = expand::expand(g, typed); !values.empty()) {
          op->replaceAllUsesWith(values);
          op->erase();
        }
      });
}

LogicalResult expandModule(ModuleOp module) {
  module.walk(expandOp);
  module.walk(makeRowMajor);
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal() && failed(expand::splitComplex(function)))
      return failure();
  return success();
}

} // namespace

std::unique_ptr<Pass> createExpandPass() {
  return makeModulePass<FerruleDialect, StablehloDialect>("ferrule-expand",
                                                          expandModule);
}

} // namespace ferrule

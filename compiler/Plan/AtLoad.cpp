#include "compiler/Plan/AtLoad.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Ferrule/AtEachCall.h"
#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule {

bool belongsToCall(Operation *op) {
  auto isDynamic = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  if (llvm::any_of(op->getResultTypes(), isDynamic))
    return true;
  if (isa<stablehlo::CustomCallOp>(op))
    return !op->hasAttr(invariantAttrName);
  // Control flow may read more than its operands.
  return isa<SizeOp, stablehlo::WhileOp, stablehlo::CaseOp, stablehlo::IfOp>(
             op) ||
         runsAtEachCall(op) || !isMemoryEffectFree(op);
}

} // namespace ferrule

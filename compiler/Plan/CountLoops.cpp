#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

/// The value of a signed scalar constant that no sum of two could overflow.
std::optional<int64_t> smallNumber(Value value) {
  APInt number;
  if (!getElementTypeOrSelf(value).isSignlessInteger() ||
      !matchPattern(value, m_ConstantInt(&number)) ||
      number.getSignificantBits() >= number.getBitWidth())
    return std::nullopt;
  return number.getSExtValue();
}

/// The turns of `for (i = first; i < limit; i += step)` with constant terms.
std::optional<int64_t> turnsOf(stablehlo::WhileOp loop) {
  Block &condition = loop->getRegion(0).front(),
        &body = loop->getRegion(1).front();
  auto test = condition.getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<stablehlo::CompareOp>();
  auto counter = test ? dyn_cast<BlockArgument>(test.getLhs()) : nullptr;
  if (!counter || counter.getOwner() != &condition ||
      !llvm::all_of(llvm::make_pointer_range(condition), isMemoryEffectFree) ||
      test.getComparisonDirection() != stablehlo::ComparisonDirection::LT)
    return std::nullopt;
  unsigned i = counter.getArgNumber();
  auto next =
      body.getTerminator()->getOperand(i).getDefiningOp<stablehlo::AddOp>();
  if (!next || next.getLhs() != body.getArgument(i))
    return std::nullopt;
  std::optional<int64_t> first = smallNumber(loop->getOperand(i)),
                         limit = smallNumber(test.getRhs()),
                         step = smallNumber(next.getRhs());
  if (!first || !limit || !step || *step <= 0)
    return std::nullopt;
  return llvm::divideCeilSigned(std::max<int64_t>(*limit - *first, 0), *step);
}

} // namespace

void countLoops(ModuleOp module) {
  module.walk([](stablehlo::WhileOp loop) {
    if (std::optional<int64_t> turns = turnsOf(loop))
      loop->setAttr(turnsAttrName, Builder(loop).getI64IntegerAttr(*turns));
  });
}

} // namespace ferrule

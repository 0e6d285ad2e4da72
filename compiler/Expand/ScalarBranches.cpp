// A branch inside a reducer or a comparator becomes a choice between the
// results of all its arms. That is safe because no elementwise op fails or has
// an effect.

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {

using namespace stablehlo;

Values expandScalarBranch(Graph &g, Operation *op) {
  Operation *owner = op->getParentOp();
  while (isa<CaseOp, IfOp>(owner))
    owner = owner->getParentOp();
  auto isStraight = [](Region &arm) {
    return llvm::all_of(arm.front().without_terminator(), [](Operation &step) {
      return isPure(&step) && step.getNumRegions() == 0;
    });
  };
  if (isa<func::FuncOp, WhileOp>(owner) ||
      !llvm::all_of(op->getRegions(), isStraight) ||
      llvm::any_of(op->getResults(), [](Value x) { return rankOf(x) != 0; }))
    return {};

  // The last arm is the one that runs if no other does.
  Values chosen;
  for (Region &arm : llvm::reverse(op->getRegions())) {
    Operation *end = arm.front().getTerminator();
    while (&arm.front().front() != end)
      arm.front().front().moveBefore(op);
    if (chosen.empty()) {
      chosen = end->getOperands();
      continue;
    }
    Term selector = g.term(op->getOperand(0));
    Term runs = isa<IfOp>(op) ? selector : selector == arm.getRegionNumber();
    for (auto [result, own] : llvm::zip_equal(chosen, end->getOperands()))
      result = g.select(runs.value(), own, result);
  }
  return chosen;
}

} // namespace ferrule::expand

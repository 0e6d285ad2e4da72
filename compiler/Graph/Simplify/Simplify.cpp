#include "compiler/Graph/Simplify/Simplify.h"

#include "compiler/Graph/Passes.h"

namespace ferrule::graph {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "compiler/Graph/Passes.h.inc"

namespace {

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  using SimplifyPassBase::SimplifyPassBase;

  void runOnOperation() override {
    simplifyLoops(getOperation());
    Rules rules;
    addMovementRules(rules);
    if (fold)
      addFoldingRules(rules);
    addArithmeticRules(rules);
    rules.apply(getOperation());
  }
};

} // namespace
} // namespace ferrule::graph

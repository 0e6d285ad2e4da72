// A front end hands attention whatever mask the model built, often as a bias.
// Kernels are quickest with none, and skip the keys that a causal one hides.

#include "compiler/Graph/Recognize/Scores.h"

namespace ferrule::graph {
namespace {

using namespace stablehlo;

/// iota >= 0  =>  true, if the type holds every position.
Value foldSignOfPosition(GraphBuilder &g, CompareOp op) {
  auto iota = inputOf(View(op.getLhs())).source().getDefiningOp<IotaOp>();
  if (!iota || op.getComparisonDirection() != ComparisonDirection::GE ||
      !getElementTypeOrSelf(iota.getResult()).isSignlessInteger(64) ||
      numberOf(op.getRhs()) != 0)
    return {};
  return g.splatLike(op.getResult(), 1);
}

/// A bias of `mask ? 0 : overwhelming`  =>  that mask. Then a mask that hides
/// nothing  =>  none, and one that hides each query's future  =>  `causal`.
/// The first key is in no query's future, so it outweighs those that are.
Value simplifyMask(GraphBuilder &g, fused::AttentionOp op) {
  Value bias = op.getBias(), mask = op.getMask();
  double maskedScore = op.getMaskedScore().convertToDouble();
  bool causal = op.getCausal();
  if (bias && numberOf(bias) == 0)
    bias = nullptr;
  if (bias && !mask) {
    Step<SelectOp> select{View(bias)};
    if (select &&
        rankOf(select.op.getPred()) == rankOf(select.op.getResult()) &&
        numberOf(select[1]) == 0 &&
        numberOf(select[2]).value_or(0) <= overwhelmingScore) {
      mask = select[0].materialize(g, shapeOf(bias));
      maskedScore = *numberOf(select[2]);
      bias = nullptr;
    }
  }
  bool excludes =
      maskedScore == -HUGE_VAL || (maskedScore <= overwhelmingScore && !bias);
  if (mask && numberOf(mask) == 1) {
    mask = nullptr;
  } else if (mask && excludes &&
             isCausal({inputOf(View(mask)), true}, shapeOf(mask), 2)) {
    mask = nullptr;
    causal = true;
  }
  if (bias == op.getBias() && mask == op.getMask())
    return {};
  return fused::AttentionOp::create(
      g.getBuilder(), g.getLoc(), op.getType(), op.getQuery(), op.getKey(),
      op.getValue(), bias, mask, op.getScale(),
      APFloat(mask ? maskedScore : -HUGE_VAL), causal);
}

} // namespace

void addMaskRules(Rules &rules) {
  rules.add(foldSignOfPosition);
  rules.add(simplifyMask);
}

} // namespace ferrule::graph

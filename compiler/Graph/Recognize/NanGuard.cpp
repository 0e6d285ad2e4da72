// PyTorch exports attention with the NaNs of a wholly masked row replaced by
// zeros, between the softmax and the second product.

#include "compiler/Graph/Recognize/Matching.h"

namespace ferrule::graph {
namespace {

using namespace stablehlo;

/// The `x` of `x != x ? 0 : x`; null for anything else.
Value guardedBy(Value value) {
  auto select = value.getDefiningOp<SelectOp>();
  auto test = select ? select.getPred().getDefiningOp<CompareOp>() : nullptr;
  bool guards =
      test && test.getComparisonDirection() == ComparisonDirection::NE &&
      test.getCompareType() != ComparisonType::TOTALORDER &&
      test.getLhs() == select.getOnFalse() &&
      test.getRhs() == select.getOnFalse() && numberOf(select.getOnTrue()) == 0;
  return guards ? select.getOnFalse() : nullptr;
}

/// guard(softmax) . v  =>  y is NaN ? 0 . v : y, where y = softmax . v.
///
/// A row of a softmax is all NaNs or has none. If it has none, y is NaN only
/// where v has a NaN or an infinity, and then so is 0 . v.
template <bool weightsOnLeft>
Value moveGuardPastProduct(GraphBuilder &g, fused::MatmulOp op) {
  constexpr int weightsOperand = weightsOnLeft ? 0 : 1;
  constexpr int64_t depthInWeights = weightsOnLeft ? 2 : 1,
                    depthInValues = 3 - depthInWeights;
  Value weights = op->getOperand(weightsOperand),
        values = op->getOperand(1 - weightsOperand);
  if (op.hasEpilogue() || isEmpty(weights))
    return {};
  View view = View(weights).traced();
  Value unguarded = view.isShared() ? nullptr : guardedBy(view.source());
  if (!unguarded)
    return {};
  Shape shape = shapeOf(weights);
  Step<fused::SoftmaxOp> softmax(view.on(unguarded));
  auto dimensions =
      softmax ? regroup(softmax.view.digits(), shape) : std::nullopt;
  const Expr &keys = shape[depthInWeights];
  if (!dimensions || (*dimensions)[depthInWeights] != Digits{{keys, 1}} ||
      shapeOf(softmax.op.getInput()).back() != keys)
    return {};

  SmallVector<Value, 2> factors = {op.getLhs(), op.getRhs()};
  factors[weightsOperand] = view.on(unguarded).materialize(g, shape);
  Value y = g.cloneOn(op, factors, shapeOf(op.getResult()))->getResult(0);
  Value zeros = g.sum(g.scale(values, 0), depthInValues);
  zeros = g.broadcast(g.convert(zeros, getElementTypeOrSelf(y)), shapeOf(y),
                      {0, depthInWeights});
  return g.select(g.compare(ComparisonDirection::NE, y, y), zeros, y);
}

} // namespace

void addNanGuardRules(Rules &rules) {
  rules.add(moveGuardPastProduct<true>);
  rules.add(moveGuardPastProduct<false>);
}

} // namespace ferrule::graph

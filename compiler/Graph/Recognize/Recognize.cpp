#include "compiler/Graph/Passes.h"
#include "compiler/Graph/Recognize/Matching.h"

namespace ferrule::graph {

#define GEN_PASS_DEF_RECOGNIZEPASS
#include "compiler/Graph/Passes.h.inc"

namespace {

/// convert(op(widened x))  =>  op(x), when that rounds f32 back to the narrow
/// type of x: a fused op computes in f32 and rounds once anyway.
Value narrowFusedOp(GraphBuilder &g, stablehlo::ConvertOp convert) {
  Type narrow = getElementTypeOrSelf(convert.getType());
  View result = View(convert.getOperand()).traced();
  Operation *op = result.source().getDefiningOp();
  if (!op || result.isShared() || op->getBlock() != convert->getBlock() ||
      !(narrow.isBF16() || narrow.isF16()) ||
      !getElementTypeOrSelf(result.source()).isF32())
    return {};

  SmallVector<Value> operands = op->getOperands();
  if (isa<fused::SoftmaxOp, fused::LayerNormOp, fused::RmsNormOp,
          fused::GeluOp>(op)) {
    if (auto widen = operands.front().getDefiningOp<stablehlo::ConvertOp>())
      operands.front() = widen.getOperand();
  } else if (!isa<fused::MatmulOp, fused::ConvolutionOp>(op)) {
    return {};
  }
  if (llvm::any_of(operands,
                   [&](Value x) { return getElementTypeOrSelf(x) != narrow; }))
    return {};
  Shape shape = shapeOf(result.source());
  Value narrowed = g.cloneOn(op, operands, shape)->getResult(0);
  narrowed.setType(tensorOf(shape, narrow));
  return result.on(narrowed).materialize(g, shapeOf(convert.getResult()));
}

/// convert(view(x))  =>  view(convert(x)), where it narrows an x that has other
/// readers or was just widened. Readers that all narrow x then share one
/// result, and x itself is never stored.
Value narrowBeforeView(GraphBuilder &g, stablehlo::ConvertOp convert) {
  Type narrow = getElementTypeOrSelf(convert.getType());
  View view = View(convert.getOperand()).traced();
  Value source = view.source();
  Type wide = getElementTypeOrSelf(source);
  if (source == convert.getOperand() || view.repeats() ||
      !isStandardFloat(wide) || !isStandardFloat(narrow) ||
      bytesOf(narrow) >= bytesOf(wide) ||
      !(view.isShared() || source.getDefiningOp<stablehlo::ConvertOp>()))
    return {};
  return view.on(g.convert(source, narrow))
      .materialize(g, shapeOf(convert.getResult()));
}

struct RecognizePass : impl::RecognizePassBase<RecognizePass> {
  // Attention is found among the fused ops of the first sweep, once the ops
  // that they replaced no longer count as uses.
  void runOnOperation() override {
    Rules formulas;
    addSoftmaxRules(formulas);
    addNormRules(formulas);
    addGeluRules(formulas);
    addNanGuardRules(formulas);
    addMaskRules(formulas);
    formulas.add(narrowFusedOp);
    formulas.apply(getOperation());

    Rules attention;
    addAttentionRules(attention);
    attention.apply(getOperation());

    Rules narrowing;
    narrowing.add(narrowBeforeView);
    narrowing.apply(getOperation());
  }
};

} // namespace
} // namespace ferrule::graph

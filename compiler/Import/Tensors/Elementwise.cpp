#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::tensors {
namespace {

using namespace stablehlo;

/// The first tensor among `operands`.
Tensor modelOf(ArrayRef<Operand> operands) {
  return llvm::find_if(operands, [](const Operand &x) { return !!x.tensor; })
      ->tensor;
}

SmallVector<Tensor, 3> ofOneType(ArrayRef<Operand> operands) {
  SmallVector<Tensor, 3> tensors = broadcastTogether(operands);
  Type element = tensors.front().element();
  for (Tensor &x : tensors) {
    if (x.element() != element)
      x.builder().fail("the operands must have one element type, but have " +
                       spell(element) + " and " + spell(x.element()));
    x = x.to(element);
  }
  return tensors;
}

} // namespace

Expr Tensor::size(int64_t axis) const {
  axis += axis < 0 ? rank() : 0;
  return axis >= 0 && axis < rank() ? shape()[axis] : 1;
}

Tensor Tensor::to(Type type) const { return with(owner->convert(ssa, type)); }

Tensor Tensor::widened() const {
  bool isNarrow = isFloat() && element().getIntOrFloatBitWidth() < 32;
  return isNarrow ? to(owner->f32()) : *this;
}

Tensor Tensor::filled(double number) const {
  return with(owner->splatLike(ssa, number));
}

SmallVector<Tensor, 3> broadcastTogether(ArrayRef<Operand> operands) {
  Tensor model = modelOf(operands);
  TensorBuilder &g = model.builder();
  Shape shape = model.shape();
  for (const Operand &x : operands)
    if (x.tensor && x.tensor.value().getType() != model.value().getType())
      shape = g.broadcastShapes(shape, x.tensor.shape());
  return llvm::map_to_vector<3>(operands, [&](const Operand &x) {
    return g.full(shape, model.element(), x);
  });
}

Tensor applyElementwise(StringRef name, ArrayRef<Operand> operands) {
  SmallVector<Tensor, 3> tensors = ofOneType(operands);
  Tensor first = tensors.front();
  TensorBuilder &g = first.builder();
  OperationState state(g.getLoc(), name, valuesOf(tensors),
                       first.value().getType());
  return first.with(g.getBuilder().create(state)->getResult(0));
}

Tensor compare(ComparisonDirection direction, const Operand &a,
               const Operand &b) {
  SmallVector<Tensor, 3> both = ofOneType({a, b});
  return both[0].with(both[0].builder().compare(direction, both[0], both[1]));
}

Tensor where(Tensor condition, const Operand &ifTrue, const Operand &ifFalse) {
  TensorBuilder &g = condition.builder();
  if (!condition.element().isInteger(1))
    g.fail("a condition must be boolean, but is " + spell(condition.element()));
  SmallVector<Tensor, 3> all = broadcastTogether(
      {ifTrue.tensor ? ifTrue : g.scalar(ifTrue, ifFalse.tensor.element()),
       ifFalse, condition});
  SmallVector<Tensor, 3> choices = ofOneType({all[0], all[1]});
  return g.wrap(g.select(all[2].to(g.boolean()), choices[0], choices[1]));
}

} // namespace ferrule::tensors

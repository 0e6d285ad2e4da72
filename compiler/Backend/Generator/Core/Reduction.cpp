#include "compiler/Backend/Generator/Core/Reduction.h"

#include "compiler/Backend/Generator/Core/Lanes.h"
#include "compiler/Plan/Indexing.h"
#include "compiler/Support/Extremes.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {

using namespace stablehlo;

TypedAttr splatConstant(Value tensor) {
  while (isView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto constant = tensor.getDefiningOp<ConstantOp>();
  auto splat =
      constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  return splat ? splat.getSplatValue<TypedAttr>() : nullptr;
}

Operation *soleCombiner(Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation *combiner = body.getTerminator()->getOperand(0).getDefiningOp();
  if (op->getNumResults() != 1 ||
      !isa_and_present<AddOp, MulOp, MaxOp, MinOp, AndOp, OrOp, XorOp>(
          combiner))
    return nullptr;
  return std::is_permutation(body.args_begin(), body.args_end(),
                             combiner->operand_begin())
             ? combiner
             : nullptr;
}

TypedAttr identityOf(ReduceOp op) {
  Operation *combiner = soleCombiner(op);
  Type element = getElementTypeOrSelf(op.getResult(0));
  if (!combiner)
    return {};
  if (isa<MaxOp, MinOp>(combiner))
    return extremeOf(element, /*isLeast=*/isa<MaxOp>(combiner));
  if (isa<FloatType>(element))
    return FloatAttr::get(element, isa<MulOp>(combiner) ? 1.0 : -0.0);
  unsigned bits = element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element,
                          isa<AndOp>(combiner)
                              ? APInt::getAllOnes(bits)
                              : APInt(bits, isa<MulOp>(combiner) ? 1 : 0));
}

bool reducesRows(Operation *any) {
  auto op = dyn_cast<ReduceOp>(any);
  if (!op || !Elemental::supports(op) || !soleCombiner(op))
    return false;
  Shape shape = shapeOf(op.getInputs().front());
  int64_t kept = std::ssize(shapeOf(op.getResult(0)));
  int64_t length = product(ArrayRef(shape).drop_front(kept)).bounds().max;
  // A short row leaves a CPU's vector idle, but a GPU gives each to one thread.
  return llvm::all_of(op.getDimensions(),
                      [&](int64_t d) { return d >= kept; }) &&
         (length >= shortestRow || (length > 1 && Target::of(op).isCuda()));
}

RowProgram::RowProgram(plan::SegmentOp segment)
    : reductions(segment.getBlock().getOps<ReduceOp>()),
      result(segment.getYielded().front()) {
  Shape input = shapeOf(reductions.front().getInputs().front());
  rows = elementCount(reductions.front().getResult(0));
  columns = product(
      ArrayRef(input).take_back(reductions.front().getDimensions().size()));
  resultHasColumns = elementCount(result) != rows;
}

Index RowProgram::indexIn(Value tensor, const Expr &row,
                          const Expr &column) const {
  return reshapeIndex({row, column}, {rows, columns}, shapeOf(tensor));
}

Index RowProgram::indexIn(Value tensor, const Expr &row) const {
  return delinearize(row, shapeOf(tensor));
}

Type Reducer::element() const { return getElementTypeOrSelf(op.getResult(0)); }

Val Reducer::identity(int64_t width) const {
  return kernel.arithmetic.constant(identityOf(op)).broadcast(width);
}

Val Reducer::input(const Expr &row, const Expr &column, int64_t width) const {
  Value tensor = op.getInputs().front();
  Val value = kernel.elements
                  .at(tensor, program.indexIn(tensor, row, column), element())
                  .broadcast(widthOf(column));
  return value.lanes() == width
             ? value
             : concatenate({value, identity(width - value.lanes())});
}

Val Reducer::combine(Val a, Val b) const {
  return kernel.arithmetic.apply(soleCombiner(op), {a, b});
}

Val Reducer::combineLanes(Val value) const {
  return reduceLanes(value, [&](Val a, Val b) { return combine(a, b); });
}

void Reducer::finish(Val total) const {
  kernel.elements.fix(
      op.getResult(0),
      combine(kernel.elements.at(op.getInitValues().front(), {}, element()),
              total));
}

} // namespace ferrule::generator

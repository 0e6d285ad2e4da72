// Ops that apply a computation on scalars.

#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

namespace ferrule::stablehlo {

static Type scalarOf(Value value) {
  return RankedTensorType::get({}, elementOf(value));
}

static Type predicateType(MLIRContext *context) {
  return RankedTensorType::get({}, IntegerType::get(context, 1));
}

static bool checkInputs(const Checker &check, ValueRange inputs,
                        ValueRange inits) {
  return check.oneShape("inputs", inputs) &&
         llvm::all_of_zip(inputs, inits, [&](Value input, Value init) {
           return check.tensor("an initial value", init, {}, elementOf(input));
         });
}

LogicalResult ReduceOp::verifyRegions() {
  Checker check(*this);
  SmallVector<Type> elements;
  return success(
      check.count("operands", getNumOperands(),
                  2 * getInputs().size()) &&              // (C3)
      checkInputs(check, getInputs(), getInitValues()) && // (C1, C2)
      check.dims("dimensions", getDimensions(),
                 rankOf(getOperand(0))) &&                         // (C4, C5)
      check.reducer("body", getBody(), getInputs(), elements) &&   // (C6)
      check.results(omit(sizesOf(getOperand(0)), getDimensions()), // (C7, C8)
                    elements));
}

LogicalResult ReduceWindowOp::verifyRegions() {
  Checker check(*this);
  SmallVector<Type> elements;
  // An unknown window is as long as its dimension, and an unknown padding is
  // one less: a cumulative sum of dynamic length.
  DimList sizes, window(getWindowDimensions());
  llvm::erase(window, unknown);
  return success(
      check.count("operands", getNumOperands(),
                  2 * getInputs().size()) &&                   // (C1)
      checkInputs(check, getInputs(), getInitValues()) &&      // (C2, C3)
      check.atLeast("window dimensions", window, 1) &&         // (C5)
      check.window({getWindowDimensions(), getWindowStrides(), // (C4, C6-C12)
                    getBaseDilations(), getWindowDilations(), getPadding()},
                   sizesOf(getOperand(0)), sizes) &&
      check.reducer("body", getBody(), getInputs(), elements) && // (C13)
      check.results(sizes, elements));                           // (C14-C16)
}

LogicalResult SelectAndScatterOp::verifyRegions() {
  Checker check(*this);
  Value operand = getOperand();
  DimList ones(rankOf(operand), 1), positions;
  Dims window = getWindowDimensions().value_or(ones);
  Type scalar = scalarOf(operand);
  SmallVector<Type> elements;
  return success(
      checkInputs(check, operand, getInitValue()) &&   // (C3)
      check.atLeast("window dimensions", window, 1) && // (C5)
      check.window(
          {window, getWindowStrides(), {}, {}, getPadding()}, // (C4, C6-C8)
          sizesOf(operand), positions) &&
      check.tensor("a source", getSource(), positions,
                   elementOf(operand)) &&                      // (C1, C2)
      check.signature("select", getSelect(), {scalar, scalar}, // (C9)
                      predicateType(getContext())) &&
      check.reducer("scatter", getScatter(), operand, elements) && // (C10)
      check.results(sizesOf(operand), elements));                  // (C11, C12)
}

LogicalResult MapOp::verifyRegions() {
  Checker check(*this);
  Dims dims = getDimensions();
  return success(
      check.oneShape("inputs", getInputs()) && // (C1, C2)
      check.shape("a result", getResult(), sizesOf(getOperand(0))) &&
      check.that(llvm::equal(dims, llvm::seq(rankOf(getResult()))), // (C3)
                 "needs every dimension, in order; got ", dims) &&
      check.signature("computation", getComputation(), // (C4)
                      llvm::map_to_vector(getInputs(), scalarOf),
                      scalarOf(getResult())));
}

LogicalResult SortOp::verifyRegions() {
  Checker check(*this);
  if (!check.oneShape("inputs", getInputs())) // (C1, C3)
    return failure();
  int64_t rank = rankOf(getOperand(0)), dim = getDimension();
  SmallVector<Type> pairs;
  for (Value input : getInputs())
    pairs.append(2, scalarOf(input));
  return success(
      check.types("results", getResultTypes(), getOperandTypes()) && // (C2)
      check.that(-rank <= dim && dim < rank, "cannot sort dimension ",
                 dim, // (C4)
                 " of a tensor of rank ", rank) &&
      check.signature("comparator", getComparator(), pairs, // (C5)
                      predicateType(getContext())));
}

} // namespace ferrule::stablehlo

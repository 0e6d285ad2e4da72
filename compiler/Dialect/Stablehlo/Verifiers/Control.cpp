#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ferrule::stablehlo {

/// Any other parent checks what its regions return.
LogicalResult ReturnOp::verify() {
  auto function =
      dyn_cast_if_present<FunctionOpInterface>((*this)->getParentOp());
  return success(!function ||
                 Checker(*this).types("operands", getOperandTypes(),
                                      function.getResultTypes()));
}

static LogicalResult verifyBranches(Operation *op) {
  Checker check(op);
  return success(
      check.rank("a selector", op->getOperand(0), 0) &&
      check.that(op->getNumRegions() != 0, "needs one or more branches") &&
      llvm::all_of(op->getRegions(), [&](Region &branch) {
        return check.signature("branches", branch, {}, op->getResultTypes());
      }));
}

LogicalResult CaseOp::verifyRegions() { return verifyBranches(*this); }
LogicalResult IfOp::verifyRegions() { return verifyBranches(*this); }

LogicalResult WhileOp::verifyRegions() {
  Checker check(*this);
  // Where a size changes, only the results are sure to say so.
  TypeRange state = getResultTypes();
  Type predicate = RankedTensorType::get({}, IntegerType::get(getContext(), 1));
  return success(
      check.signature("condition", getCond(), state, predicate) && // (C1)
      check.signature("body", getBody(), state, state) &&          // (C2)
      check.types("results", state, (*this)->getOperandTypes()));  // (C3)
}

LogicalResult OptimizationBarrierOp::verify() {
  return success( // (C1)
      Checker(*this).types("results", getResultTypes(), getOperandTypes()));
}

LogicalResult CompositeOp::verify() {
  StringRef name = getName();
  return success(Checker(*this).that( // (C1)
      name.contains('.') && name.front() != '.' && name.back() != '.',
      "needs a name of the form namespace.op; got '", name, "'"));
}

LogicalResult CompositeOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Checker check(*this);
  auto function = dyn_cast_if_present<FunctionOpInterface>(
      symbols.lookupNearestSymbolFrom(*this, getDecompositionAttr()));
  return success(check.that(!!function, "needs a function named '",
                            getDecomposition(), // (C2)
                            "' as its decomposition") &&
                 check.types("operands", getOperandTypes(),
                             function.getArgumentTypes()) && // (C3)
                 check.types("results", getResultTypes(),
                             function.getResultTypes())); // (C4)
}

/// The part of `type` that a path of tuple indices leads to, or null.
static Type follow(Type type, Dims path) {
  for (uint64_t index : path) {
    auto tuple = dyn_cast_if_present<TupleType>(type);
    type = tuple && index < tuple.size() ? tuple.getType(index) : nullptr;
  }
  return type;
}

static bool checkLayouts(const Checker &check, StringRef what,
                         ArrayAttr layouts, TypeRange types) {
  auto isPermutation = [&](Attribute layout, Type type) {
    auto order = dyn_cast<DenseIntElementsAttr>(layout);
    auto tensor = dyn_cast<RankedTensorType>(type);
    int64_t rank = tensor ? tensor.getRank() : 0;
    return check.that(order && order.getElementType().isIndex() &&
                          order.size() == rank,
                      "needs a layout of ", rank, " indices for ", type,
                      "; got ", layout) &&
           check.dims(what, llvm::to_vector(order.getValues<int64_t>()), rank);
  };
  return !layouts || (check.count(what, layouts.size(), types.size()) &&
                      llvm::all_of_zip(layouts, types, isPermutation));
}

LogicalResult CustomCallOp::verify() {
  Checker check(*this);
  // Several results are addressed as the elements of a tuple.
  Type output = getNumResults() == 1
                    ? getType(0)
                    : TupleType::get(getContext(), getResultTypes());
  Type input = TupleType::get(getContext(), getOperandTypes());
  auto isValid = [&](Attribute entry) {
    auto alias = cast<OutputOperandAliasAttr>(entry);
    Type from = follow(input, join(Dims{alias.getOperandIndex()},
                                   alias.getOperandTupleIndices()));
    Type to = follow(output, alias.getOutputTupleIndices());
    return check.that(from && to && mayEqual(from, to),
                      "needs an alias to join an operand and a result of one "
                      "type; got ",
                      entry);
  };
  auto tuple = dyn_cast<TupleType>(output);
  ArrayAttr aliases = getOutputOperandAliasesAttr();
  return success(checkLayouts(check, "operand layouts", getOperandLayoutsAttr(),
                              getOperandTypes()) &&
                 checkLayouts(check, "result layouts", getResultLayoutsAttr(),
                              tuple ? TypeRange(tuple.getTypes())
                                    : TypeRange(getResults())) &&
                 (!aliases || llvm::all_of(aliases, isValid)));
}

LogicalResult TupleOp::verify() {
  return success( // (C1)
      Checker(*this).types("operands", getOperandTypes(),
                           getType().getTypes()));
}

LogicalResult GetTupleElementOp::verify() {
  Checker check(*this);
  TupleType tuple = getOperand().getType();
  return success(
      check.that(getIndex() < tuple.size(), "cannot take element ", // (C1)
                 getIndexAttr().getInt(), " of ", tuple) &&
      check.types("a result", getType(), tuple.getType(getIndex()))); // (C2)
}

} // namespace ferrule::stablehlo

#include "compiler/Export/TensorIr/Expressions.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Tvm/TvmOps.h"
#include "compiler/Support/Extremes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace ferrule::tvm {
namespace {

/// The value of `op`, if its operands are constants. TVM's own folder stops at
/// a result that wraps.
TypedAttr folded(Operation *op, ArrayRef<Term> operands) {
  SmallVector<Attribute> constants;
  for (auto [term, type] : llvm::zip(operands, op->getOperandTypes())) {
    if (!term->constant)
      return {};
    auto integer = dyn_cast<IntegerAttr>(term->constant);
    if (auto real = dyn_cast<FloatType>(type); real && integer)
      constants.push_back(FloatAttr::get(
          type, APFloat(real.getFloatSemantics(), integer.getValue())));
    else
      constants.push_back(integer ? IntegerAttr::get(type, integer.getValue())
                                  : term->constant);
  }
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(constants, results)) || results.size() != 1)
    return {};
  auto value = dyn_cast<Attribute>(results.front());
  return isa_and_present<IntegerAttr, FloatAttr>(value) ? cast<TypedAttr>(value)
                                                        : TypedAttr();
}

} // namespace

Type heldAs(Type type) {
  Builder builder(type.getContext());
  if (type.isBF16() || type.isFloat(8))
    return builder.getIntegerType(type.getIntOrFloatBitWidth(),
                                  /*isSigned=*/false);
  return type.isIndex() ? builder.getI64Type() : type;
}

Term Expressions::of(Value value) {
  if (Term term = known.lookup(value))
    return term;
  Operation *op = value.getDefiningOp();
  Type type = value.getType();
  Term term;
  if (op && op->getNumResults() == 1 && op->getNumRegions() == 0 &&
      !dtypeAt(op->getLoc(), type).empty()) {
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return of(x); });
    term = failed ? Term() : translate(op, operands);
  }
  if (!term) {
    refuse(value.getLoc(),
           op ? "'" + op->getName().getStringRef() + "' on " +
                    spell(op->getNumOperands() ? op->getOperand(0).getType()
                                               : type)
              : Twine("a value that a region takes or carries"));
    term = integer(getI64Type(), 0);
  }
  return known[value] = term;
}

Term Expressions::translate(Operation *op, ArrayRef<Term> x) {
  Type type = op->getResult(0).getType();
  if (auto ref = dyn_cast<RefOp>(op)) {
    Term element = placeOf(ref);
    return reinterpret(element, heldAs(element.type()));
  }
  if (isa<MinValueOp, MaxValueOp>(op)) {
    bool isLeast = isa<MinValueOp>(op);
    Term limit = constantOf(finiteExtremeOf(type, isLeast));
    if (heldAs(type).isUnsignedInteger())
      return limit;
    return make({.form = (Twine(isLeast ? "T.min_value(\"" : "T.max_value(\"") +
                          dtypeOf(type) + "\")")
                             .str(),
                 .type = limit.type(),
                 .constant = limit->constant});
  }
  if (isa<IfThenElseOp, arith::SelectOp>(op)) {
    auto [a, b] = alike(x[1], x[2]);
    return (isa<IfThenElseOp>(op) ? ifThenElse : select)(x[0], a, b);
  }
  if (TypedAttr value = folded(op, x))
    return constantOf(value);
  if (x.empty())
    return {};
  if (isa<arith::BitcastOp>(op))
    return reinterpret(x[0], heldAs(type));
  if (isa<FloatType>(type) || isa<FloatType>(op->getOperand(0).getType()))
    return floatOp(op, x);
  Term result = integerOp(op, x);
  return result ? resize(result, heldAs(type).getIntOrFloatBitWidth()) : result;
}

Term Expressions::constantOf(TypedAttr value) {
  Type type = heldAs(value.getType());
  if (auto real = dyn_cast<FloatAttr>(value))
    return isa<FloatType>(type) ? constant(value)
                                : constant(getIntegerAttr(
                                      type, real.getValue().bitcastToAPInt()));
  return constant(getIntegerAttr(type, cast<IntegerAttr>(value).getValue()));
}

Term Expressions::indexOf(Value value) {
  Term x = asSigned(of(value));
  return x.width() < 32 ? resize(x, 32) : x;
}

void Expressions::define(Value value, StringRef name, bool isCoordinate) {
  Type type = value.getType();
  known[value] = make(
      {.form = name.str(), .type = heldAs(type), .isCoordinate = isCoordinate});
}

Term Expressions::placeOf(Value place) {
  auto ref = place.getDefiningOp<RefOp>();
  SmallVector<StringRef> holes(ref.getIndices().size(), "$");
  return make({of(ref.getBuffer())->form + "[" +
                   (holes.empty() ? "()" : llvm::join(holes, ", ")) + "]",
               llvm::map_to_vector<2>(ref.getIndices(),
                                      [&](Value i) { return indexOf(i); }),
               of(ref.getBuffer()).type()});
}

StringRef Expressions::dtypeAt(Location location, Type type) {
  StringRef dtype = dtypeOf(type);
  if (dtype.empty())
    refuse(location, "the type " + spell(type));
  return dtype;
}

void Expressions::refuse(Location location, const Twine &what) {
  if (!std::exchange(failed, true))
    emitError(location) << what << " cannot be written in TensorIR";
}

} // namespace ferrule::tvm

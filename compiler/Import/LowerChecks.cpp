// Self-checking programs spell a comparison as a custom call, or as an op of
// the `check` dialect. Both become calls to the runtime's checks.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Import/Passes.h"

#include "llvm/Support/FormatVariadic.h"

namespace ferrule::importer {

#define GEN_PASS_DEF_LOWERCHECKSPASS
#include "compiler/Import/Passes.h.inc"

namespace {

/// `%a, (%b | value) (, name = value)* attr-dict (: attr-dict types)?`
ParseResult parseCheck(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands(1);
  SmallVector<Type> types;
  if (parser.parseOperand(operands[0]) || parser.parseComma())
    return failure();
  if (state.name.getStringRef().ends_with("_const")) {
    ElementsAttr value;
    if (parser.parseAttribute(value, "value", state.attributes))
      return failure();
    types.push_back(value.getType());
  } else if (parser.parseOperand(operands.emplace_back())) {
    return failure();
  }
  while (succeeded(parser.parseOptionalComma())) {
    StringRef name;
    Attribute value;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseAttribute(value,
                              name == "tolerance"
                                  ? Type(parser.getBuilder().getF64Type())
                                  : parser.getBuilder().getI64Type(),
                              name, state.attributes))
      return failure();
  }
  if (parser.parseOptionalAttrDict(state.attributes) ||
      (types.empty() &&
       (parser.parseColon() || parser.parseOptionalAttrDict(state.attributes) ||
        parser.parseTypeList(types))))
    return failure();
  types.resize(operands.size(), Type(types.front()));
  return parser.resolveOperands(operands, types, parser.getNameLoc(),
                                state.operands);
}

struct CheckDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CheckDialect)

  explicit CheckDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<CheckDialect>()) {
    allowUnknownOperations();
  }

  static constexpr StringLiteral getDialectNamespace() { return "check"; }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseCheck);
  }
};

/// An attribute of an op that is not registered, wherever its text put it.
template <typename T> T attributeOf(Operation *op, StringRef name) {
  if (!op->isRegistered())
    if (auto properties =
            dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
      if (auto value = properties.getAs<T>(name))
        return value;
  return op->getAttrOfType<T>(name);
}

/// "line 7: ", to start the message of a failure.
std::string placeOf(Operation *op) {
  auto position = op->getLoc()->findInstanceOf<FileLineColRange>();
  return position ? llvm::formatv("line {0}: ", position.getStartLine()).str()
                  : "";
}

LogicalResult lowerCheck(Operation *op, StringRef spelled) {
  OpBuilder builder(op);
  GraphBuilder g(builder, op->getLoc());
  StringRef name = spelled;
  SmallVector<Value> operands(op->getOperands());
  if (auto value = attributeOf<DenseElementsAttr>(op, "value");
      value && name.consume_back("_const"))
    operands.push_back(g.constant(value));
  if (!llvm::is_contained({"check.eq", "check.expect_eq", "check.expect_close",
                           "check.expect_almost_eq"},
                          name))
    return success();

  Type verdict = tensorOf({}, builder.getI1Type());
  if (operands.size() != 2 || !isa<RankedTensorType>(operands[0].getType()) ||
      !isa<RankedTensorType>(operands[1].getType()) ||
      getElementTypeOrSelf(operands[0]) != getElementTypeOrSelf(operands[1]) ||
      failed(verifyCompatibleShapes(ValueRange(operands).getTypes())) ||
      llvm::count(op->getResultTypes(), verdict) != op->getNumResults())
    return emitError(op->getLoc())
           << "'" << spelled
           << "' needs two tensors of one type, and gives at most a boolean";

  // A custom call has fixed limits, which differ from the ops' defaults.
  bool isCall = isa<stablehlo::CustomCallOp>(op);
  bool isInteger = getElementTypeOrSelf(operands[0]).isInteger();
  double tolerance = isCall && name != "check.eq" ? 1e-3 : 1e-4;
  if (name == "check.eq")
    name = isInteger ? "check.expect_eq" : "check.expect_almost_eq";
  if (isInteger && name != "check.expect_eq")
    return emitError(op->getLoc())
           << "'" << spelled << "' needs floats or complex numbers; got "
           << operands[0].getType();

  BuiltinCall call{.name = name, .hasSideEffect = true};
  auto limit = [&](StringRef key, auto otherwise) {
    auto given = attributeOf<decltype(otherwise)>(op, key);
    call.attributes.emplace_back(key, given && !isCall ? given : otherwise);
  };
  call.attributes.emplace_back("place", builder.getStringAttr(placeOf(op)));
  if (name == "check.expect_almost_eq")
    limit("tolerance", builder.getF64FloatAttr(tolerance));
  if (name == "check.expect_close") {
    limit("min_ulp_difference", builder.getI64IntegerAttr(0));
    limit("max_ulp_difference", builder.getI64IntegerAttr(isCall ? 3 : 1));
  }
  call.create(builder, op->getLoc(), {}, operands);
  // The program goes on only if the check holds.
  for (Value result : op->getResults())
    result.replaceAllUsesWith(g.splatLike(result, 1));
  op->erase();
  return success();
}

struct LowerChecksPass : impl::LowerChecksPassBase<LowerChecksPass> {
  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      auto call = dyn_cast<stablehlo::CustomCallOp>(op);
      StringRef name =
          call ? call.getCallTargetName() : op->getName().getStringRef();
      if (name.starts_with("check.") && !op->hasAttr(builtinAttrName) &&
          failed(lowerCheck(op, name)))
        signalPassFailure();
    });
  }
};

} // namespace

void registerCheckDialect(DialectRegistry &registry) {
  registry.insert<CheckDialect>();
}

} // namespace ferrule::importer

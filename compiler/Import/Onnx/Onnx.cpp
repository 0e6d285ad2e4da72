// What the driver does with a module in the `onnx` dialect.

#include "compiler/Import/Onnx/Onnx.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Onnx/OnnxOps.h"
#include "compiler/Import/Onnx/Converter.h"
#include "compiler/Import/Onnx/Ops/Plugins.h"
#include "compiler/Import/OwnWeights.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace ferrule::onnx {
namespace {

namespace json = llvm::json;

Operators allOperators() {
  static const Operators builtIn = [] {
    Operators operators;
    addShapeOperators(operators);
    addSelectingOperators(operators);
    addControlOperators(operators);
    addSequenceOperators(operators);
    addComputeOperators(operators);
    return operators;
  }();
  Operators all = builtIn;
  addPluginOperators(all);
  return all;
}

/// The text of the dialect can say things that no file can.
func::FuncOp graphOf(ModuleOp module) {
  auto graph = module.lookupSymbol<func::FuncOp>("main");
  if (!graph || !graph.getBody().hasOneBlock()) {
    module.emitError("an ONNX model needs a function 'main' of one block");
    return {};
  }
  WalkResult walk = graph.getBody().walk([](Operation *op) -> WalkResult {
    if (!isa_and_present<OnnxDialect>(op->getDialect()) &&
        !isa<func::ReturnOp>(op))
      return op->emitOpError("is not supported in an ONNX model");
    for (Region &region : op->getRegions())
      if (!region.hasOneBlock() || region.front().empty() ||
          !isa<YieldOp>(region.front().back()))
        return op->emitOpError("needs graphs that end with onnx.yield");
    return WalkResult::advance();
  });
  return walk.wasInterrupted() ? nullptr : graph;
}

/// Lists them all, with a line for each operator.
LogicalResult refuseUnsupported(func::FuncOp graph,
                                const Operators &operators) {
  llvm::MapVector<std::pair<StringRef, int64_t>, SmallVector<std::string>>
      nodes;
  graph.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    int64_t version = opsetOf(op);
    bool isInitializer = typeOf(op) == "Constant";
    if (op->isRegistered() || isInitializer ||
        (operators.find(typeOf(op)) && version > 0 && version <= newestOpset))
      return;
    auto name = op->getAttrOfType<StringAttr>(nodeNameAttrName);
    nodes[{typeOf(op), version}].push_back("'" + (name ? name.str() : "") +
                                           "'");
  });
  for (const auto &[key, names] : nodes) {
    constexpr size_t mostNames = 5;
    auto [type, version] = key;
    InFlightDiagnostic error = emitError(UnknownLoc::get(graph.getContext()));
    error << "unsupported operator " << type;
    if (version <= 0)
      error << " (the model imports no opset for it)";
    else if (operators.find(type))
      error << " (opset " << version << "; the newest is " << newestOpset
            << ")";
    else
      error << " (opset " << version << ")";
    error << " in node" << (names.size() == 1 ? " " : "s ")
          << llvm::join(ArrayRef(names).take_front(mostNames), ", ");
    if (names.size() > mostNames)
      error << " and " << names.size() - mostNames << " more";
  }
  return success(nodes.empty());
}

/// Converts `module` into a function of its own, and hands both to `use`.
LogicalResult
convert(ModuleOp module, const InputOptions &options,
        function_ref<void(func::FuncOp, OwningOpRef<func::FuncOp>, Converter &)>
            use) {
  func::FuncOp source = graphOf(module);
  Operators operators = allOperators();
  if (!source || failed(refuseUnsupported(source, operators)))
    return failure();
  MLIRContext *context = module.getContext();
  OwningOpRef<func::FuncOp> target = func::FuncOp::create(
      source.getLoc(), source.getName(), FunctionType::get(context, {}, {}));
  Converter converter(context, operators, options);
  if (failed(converter.convertModel(source, *target)))
    return failure();
  use(source, std::move(target), converter);
  return success();
}

json::Value toJson(Attribute attribute) {
  auto valid = [](StringRef text) {
    return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
  };
  if (auto number = dyn_cast_if_present<IntegerAttr>(attribute))
    return number.getValue().getSExtValue();
  if (auto text = dyn_cast_if_present<StringAttr>(attribute))
    return valid(text);
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  if (!fields)
    return nullptr;
  json::Object object;
  for (NamedAttribute field : fields)
    object[valid(field.getName())] = toJson(field.getValue());
  return object;
}

/// A size is a number, a name or null, and the shape is null without a rank.
json::Value describeValue(Attribute name, Type type, ArrayAttr dimensions) {
  json::Object fields{{"name", toJson(name)}, {"type", spellInOnnx(type)}};
  fields["shape"] = nullptr;
  if (auto optional = dyn_cast<OptionalType>(type))
    type = optional.getContent();
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    json::Array shape;
    for (auto [axis, size] : llvm::enumerate(tensor.getShape())) {
      json::Value symbol = toJson(
          dimensions && axis < dimensions.size() ? dimensions[axis] : nullptr);
      shape.push_back(ShapedType::isStatic(size) ? json::Value(size)
                      : symbol == ""             ? json::Value(nullptr)
                                                 : symbol);
    }
    fields["shape"] = std::move(shape);
  }
  return fields;
}

struct ConvertPass : PassWrapper<ConvertPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertPass)

  explicit ConvertPass(InputOptions options) : options(std::move(options)) {}

  StringRef getArgument() const override { return "convert-onnx"; }
  StringRef getDescription() const override {
    return "Converts the onnx dialect to StableHLO with symbolic sizes";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<chlo::ChloDialect, FerruleDialect, fused::FusedDialect,
                    stablehlo::StablehloDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!module->hasAttr(opsetsAttrName)) {
      if (options.empty())
        return;
      module.emitError("--dim, --shape, --fix, --length and --omit apply only "
                       "to an ONNX model");
      return signalPassFailure();
    }
    auto replace = [&](func::FuncOp source, OwningOpRef<func::FuncOp> target,
                       Converter &) {
      source.erase();
      func::FuncOp converted = target.release();
      module.push_back(converted);
      makeOwnWeights(converted);
      module->removeAttr(opsetsAttrName);
      module->removeAttr(metadataAttrName);
    };
    if (failed(convert(module, options, replace)))
      signalPassFailure();
  }

  InputOptions options;
};

LogicalResult inferShapes(ModuleOp module, const InputOptions &options) {
  return convert(
      module, options,
      [](func::FuncOp source, OwningOpRef<func::FuncOp>, Converter &converter) {
        auto refine = [&](Value value) {
          Type type = converter.inferredTypeOf(value).value_or(value.getType());
          // That an optional happened to be full does not change its type.
          if (isa<OptionalType>(value.getType()) && !isa<OptionalType>(type))
            type = OptionalType::get(value.getContext(), type);
          value.setType(type);
        };
        source.walk([&](Block *block) {
          llvm::for_each(block->getArguments(), refine);
          for (Operation &op : *block)
            llvm::for_each(op.getResults(), refine);
        });
        Block &body = source.front();
        source.setFunctionType(
            FunctionType::get(source.getContext(), body.getArgumentTypes(),
                              body.back().getOperandTypes()));
      });
}

LogicalResult printInterface(ModuleOp module, raw_ostream &out) {
  func::FuncOp graph = graphOf(module);
  if (!graph || failed(refuseUnsupported(graph, allOperators())))
    return failure();
  json::Array inputs, outputs, overridable;
  for (auto [i, type] : llvm::enumerate(graph.getArgumentTypes()))
    inputs.push_back(describeValue(
        graph.getArgAttr(i, nameAttrName), type,
        graph.getArgAttrOfType<ArrayAttr>(i, dimensionsAttrName)));
  for (auto [i, type] : llvm::enumerate(graph.getResultTypes()))
    outputs.push_back(describeValue(
        graph.getResultAttr(i, nameAttrName), type,
        graph.getResultAttrOfType<ArrayAttr>(i, dimensionsAttrName)));
  for (Operation &op : graph.front())
    if (op.hasAttr(overridableAttrName) && op.getNumResults() == 1)
      overridable.push_back(describeValue(op.getAttr(nodeNameAttrName),
                                          op.getResult(0).getType(), {}));
  json::Value all =
      json::Object{{"version", 1},
                   {"inputs", std::move(inputs)},
                   {"outputs", std::move(outputs)},
                   {"overridable", std::move(overridable)},
                   {"metadata", toJson(module->getAttr(metadataAttrName))}};
  out << llvm::formatv("{0:2}\n", all);
  return success();
}

} // namespace

LogicalResult print(ModuleOp module, StringRef form,
                    const InputOptions &options, raw_ostream &out) {
  if (!module->hasAttr(opsetsAttrName))
    return module.emitError("this is not an ONNX model");
  if (form == "onnx-interface")
    return printInterface(module, out);
  if (form == "onnx-shapes" && failed(inferShapes(module, options)))
    return failure();
  module.print(out, OpPrintingFlags().assumeVerified());
  out << '\n';
  return success();
}

std::unique_ptr<Pass> createConvertPass(const InputOptions &options) {
  return std::make_unique<ConvertPass>(options);
}

} // namespace ferrule::onnx

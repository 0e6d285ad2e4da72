#include "compiler/Host/Manifest.h"

#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Plan/Work.h"
#include "compiler/Support/Interleaved.h"
#include "compiler/Support/Target.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

constexpr llvm::StringLiteral initializerSymbol = "ferrule_initialize";

int64_t alignedBytes(ShapedType type) {
  return static_cast<int64_t>(llvm::alignTo(
      type.getNumElements() * bytesOf(type.getElementType()), arenaAlignment));
}

template <typename Map, typename Key> int64_t numberOf(Map &map, Key key) {
  auto entry = map.try_emplace(key).first;
  return entry - map.begin();
}

} // namespace

std::optional<SymbolicDimension> SymbolicDimension::of(const Expr &size) {
  if (size.constantTerm() != 0 || size.terms().size() != 1)
    return std::nullopt;
  const Expr::Term &term = size.terms().front();
  if (term.coefficient <= 0 || term.factors.size() != 1 ||
      term.factors[0]->kind != Expr::Atom::Kind::Symbol)
    return std::nullopt;
  return SymbolicDimension{term.factors[0]->symbol, term.coefficient,
                           term.factors[0]->bounds};
}

Manifest::Manifest(ModuleOp module)
    : module(module), builder(module.getContext()) {}

NamedAttrList Manifest::describe(Type tensor, ArrayRef<Attribute> shape,
                                 bool isComplex) {
  Type element = getElementTypeOrSelf(tensor);
  if (isComplex) {
    element = ComplexType::get(element);
    shape = shape.drop_back();
  }
  NamedAttrList fields;
  fields.set("type", builder.getStringAttr(spell(element)));
  fields.set("shape", builder.getArrayAttr(shape));
  return fields;
}

int64_t Manifest::weightNumber(WeightOp op, bool neededByCalls) {
  Weight &weight = weights[op.getNameAttr()];
  weight.fields = describe(
      op.getType(), builder.getI64ArrayAttr(op.getType().getShape()).getValue(),
      op->hasAttr(complexAttrName));
  weight.fields.set("name", op.getNameAttr());
  if (op.getPositionAttr())
    weight.fields.set("position", op.getPositionAttr());
  weight.retained |= neededByCalls;
  return numberOf(weights, op.getNameAttr());
}

int64_t Manifest::gpuKernelNumber(plan::KernelOp kernel, bool isFallback) {
  gpuKernels[kernel] = isFallback;
  return numberOf(gpuKernels, kernel);
}

int64_t Manifest::libraryNumber(DictionaryAttr operation) {
  return numberOf(libraryOperations, operation);
}

int64_t Manifest::customCallNumber(stablehlo::CustomCallOp call) {
  SmallVector<Attribute> operands, results;
  for (const CallTensor &tensor : tensorsOf(call)) {
    bool isResult = operands.size() == call.getNumOperands();
    NamedAttrList fields;
    fields.set("type", builder.getStringAttr(spell(tensor.element)));
    fields.set("rank", builder.getI64IntegerAttr(std::ssize(tensor.shape)));
    if (auto alias = aliasOf(call, results.size()); alias && isResult)
      fields.set("alias", builder.getI64IntegerAttr(*alias));
    (isResult ? results : operands)
        .push_back(fields.getDictionary(builder.getContext()));
  }
  return numberOf(customCalls,
                  builder.getDictionaryAttr(
                      {{"name", call.getCallTargetNameAttr()},
                       {"operands", builder.getArrayAttr(operands)},
                       {"results", builder.getArrayAttr(results)},
                       {"attributes", encodeAttributes(call).value_or(
                                          builder.getArrayAttr({}))}}));
}

int64_t Manifest::sizeErrorNumber(ArrayAttr pieces) {
  return numberOf(sizeErrors, pieces);
}

void Manifest::addWork(plan::DispatchOp dispatch) {
  auto described = dispatch->getAttrOfType<DictionaryAttr>(workAttrName);
  if (!described)
    return;
  SmallVector<Attribute> names;
  for (auto kernel : dispatch.getKernels().getAsRange<FlatSymbolRefAttr>())
    names.push_back(kernel.getAttr());
  if (DictionaryAttr library = dispatch.getLibraryAttr())
    names.push_back(
        builder.getStringAttr("library_" + Twine(libraryNumber(library))));
  NamedAttrList fields(described);
  fields.set("kernels", builder.getArrayAttr(names));
  work.insert(fields.getDictionary(builder.getContext()));
}

int64_t Manifest::constantOffset(ElementsAttr value) {
  auto [entry, isNew] = constants.try_emplace(value, constantBytes);
  constantBytes += isNew ? alignedBytes(value.getShapedType()) : 0;
  return entry->second;
}

std::string Manifest::addInitializer(func::FuncOp function) {
  for (Type type : function.getResultTypes())
    preparedOffsets.push_back(preparedOffsets.back() +
                              alignedBytes(cast<ShapedType>(type)));
  return initializerSymbol.str();
}

FailureOr<std::string>
Manifest::addEntryPoint(func::FuncOp function,
                        const BufferAssignment &buffers) {
  auto number = [&](int64_t value) { return builder.getI64IntegerAttr(value); };
  auto nameOr = [&](Attribute name) {
    return name ? name : builder.getStringAttr("");
  };
  auto limits = [&](Bounds bounds) {
    return builder.getDictionaryAttr(
        {{"min", number(bounds.min)}, {"max", number(bounds.max)}});
  };

  SmallVector<Attribute> symbols, inputs, outputs;
  for (BlockArgument argument : function.getArguments()) {
    unsigned i = argument.getArgNumber();
    SmallVector<Attribute> shape;
    for (const Expr &size : shapeOf(argument)) {
      std::optional<SymbolicDimension> symbolic = SymbolicDimension::of(size);
      if (!symbolic && !size.isConstant())
        return emitError(argument.getLoc())
               << "each dimension of argument " << i
               << " must be a number or a multiple of one size; got "
               << argument.getType();
      if (!symbolic) {
        shape.push_back(number(size.constantTerm()));
        continue;
      }
      symbols.resize(std::max<size_t>(symbols.size(), symbolic->symbol + 1),
                     limits({}));
      symbols[symbolic->symbol] = limits(symbolic->bounds);
      shape.push_back(
          builder.getDictionaryAttr({{"symbol", number(symbolic->symbol)},
                                     {"times", number(symbolic->times)}}));
    }
    NamedAttrList fields =
        describe(argument.getType(), shape,
                 function.getArgAttr(i, complexAttrName) != nullptr);
    Attribute position = function.getArgAttr(i, positionAttrName);
    fields.set("name", nameOr(function.getArgAttr(i, nameAttrName)));
    fields.set("position", position ? position : number(i));
    inputs.push_back(fields.getDictionary(builder.getContext()));
  }

  for (auto [i, type] : llvm::enumerate(function.getResultTypes())) {
    NamedAttrList fields =
        describe(type,
                 llvm::map_to_vector(shapeOf(type),
                                     [&](const Expr &size) -> Attribute {
                                       return size.isConstant()
                                                  ? Attribute(number(
                                                        size.constantTerm()))
                                                  : builder.getUnitAttr();
                                     }),
                 function.getResultAttr(i, complexAttrName) != nullptr);
    fields.set("name", nameOr(function.getResultAttr(i, nameAttrName)));
    if (BlockArgument donor = buffers.outputs()[i]->donor)
      fields.set("donor", number(donor.getArgNumber()));
    outputs.push_back(fields.getDictionary(builder.getContext()));
  }

  std::string symbol = "ferrule_entry_" + std::to_string(entryPoints.size());
  entryPoints.push_back(
      builder.getDictionaryAttr({{"name", function.getSymNameAttr()},
                                 {"symbol", builder.getStringAttr(symbol)},
                                 {"symbols", builder.getArrayAttr(symbols)},
                                 {"inputs", builder.getArrayAttr(inputs)},
                                 {"outputs", builder.getArrayAttr(outputs)}}));
  return symbol;
}

void Manifest::attach() {
  MLIRContext *context = builder.getContext();
  SmallVector<Attribute> weightList, kernelList;
  for (auto &[name, weight] : weights) {
    weight.fields.set("retained", builder.getBoolAttr(weight.retained));
    weightList.push_back(weight.fields.getDictionary(context));
  }
  for (auto [kernel, isFallback] : gpuKernels) {
    NamedAttrList fields(kernel.getLaunch());
    fields.set("name", kernel.getSymNameAttr());
    if (!fields.get("fallback"))
      fields.set("fallback", builder.getBoolAttr(isFallback));
    kernelList.push_back(fields.getDictionary(context));
  }
  Target target = Target::of(module);
  module->setAttr(
      host::manifestAttrName,
      builder.getDictionaryAttr({
          {"producer", builder.getStringAttr("ferrule " FERRULE_VERSION)},
          {"device", builder.getStringAttr(target.isCuda() ? "cuda" : "cpu")},
          {"architecture", builder.getStringAttr(target.architecture)},
          {"cpu_features", builder.getStrArrayAttr(
                               llvm::to_vector_of<StringRef>(target.features))},
          {"initialize", builder.getStringAttr(initializerSymbol)},
          {"persistent_bytes",
           builder.getI64IntegerAttr(preparedOffsets.back())},
          {"weights", builder.getArrayAttr(weightList)},
          {"entry_points", builder.getArrayAttr(entryPoints)},
          {"size_errors", builder.getArrayAttr(llvm::to_vector(
                              llvm::make_first_range(sizeErrors)))},
          {"work", builder.getArrayAttr(work.getArrayRef())},
          {"gpu_kernels", builder.getArrayAttr(kernelList)},
          {"custom_calls", builder.getArrayAttr(llvm::to_vector(
                               llvm::make_first_range(customCalls)))},
          {"library_operations",
           builder.getArrayAttr(
               llvm::to_vector(llvm::make_first_range(libraryOperations)))},
      }));

  builder.setInsertionPointToEnd(module.getBody());
  for (auto [value, offset] : constants)
    host::ConstantOp::create(builder, module.getLoc(), offset,
                             cast<ElementsAttr>(value));
}

} // namespace ferrule

#include "compiler/Host/Targets/Interface.h"

#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Host/Targets/OnnxMlir.h"
#include "ferrule/linked.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::deploy {
namespace {

using llvm::formatv;

auto listIn(DictionaryAttr fields, StringRef key) {
  return fields.getAs<ArrayAttr>(key).getAsRange<DictionaryAttr>();
}

/// A line for each tensor: `inputs[0] "x": f32[?, 8]`.
std::string describeTensors(DictionaryAttr fields, StringRef role) {
  std::string lines;
  for (auto [index, tensor] : llvm::enumerate(listIn(fields, role))) {
    auto sizes =
        llvm::map_range(tensor.getAs<ArrayAttr>("shape"), [](Attribute size) {
          auto number = dyn_cast<IntegerAttr>(size);
          return number ? std::to_string(number.getInt()) : "?";
        });
    StringRef name = tensor.getAs<StringAttr>("name");
    lines += formatv("\n  {0}[{1}]{2}: {3}[{4}]", role, index,
                     name.empty() ? "" : " " + quoted(name),
                     tensor.getAs<StringAttr>("type").getValue(),
                     llvm::join(sizes, ", "));
  }
  return lines;
}

/// Writes globals and functions into a module of the LLVM dialect.
class Lowering {
public:
  explicit Lowering(ModuleOp module)
      : module(module),
        b(ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody())),
        pointer(b.getType<LLVM::LLVMPointerType>()), word(b.getI64Type()) {}

  void defineBytes(StringRef name, StringRef bytes, uint64_t alignment = 0) {
    LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private, name,
        b.getStringAttr(bytes.str() + '\0'), alignment);
  }

  void declareBytes(StringRef name) {
    LLVM::GlobalOp::create(b, b.getI8Type(), /*isConstant=*/true,
                           LLVM::Linkage::External, name, Attribute());
  }

  void declareFunction(StringRef name, Type result, ArrayRef<Type> parameters) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    if (!module.lookupSymbol(name))
      LLVM::LLVMFuncOp::create(b, name,
                               LLVM::LLVMFunctionType::get(result, parameters));
  }

  /// A field is the address of a symbol, or a number.
  using Field = std::variant<std::string, int64_t>;
  void defineRecord(StringRef name, ArrayRef<Field> fields) {
    auto type = LLVM::LLVMStructType::getLiteral(
        b.getContext(), llvm::map_to_vector(fields, [&](const Field &field) {
          return std::holds_alternative<int64_t>(field) ? word : pointer;
        }));
    auto global =
        LLVM::GlobalOp::create(b, type, /*isConstant=*/true,
                               LLVM::Linkage::Private, name, Attribute());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&global.getInitializerRegion());
    Value record = LLVM::ZeroOp::create(b, type);
    for (auto [index, field] : llvm::enumerate(fields))
      record = LLVM::InsertValueOp::create(
          b, record, std::visit([&](auto &f) { return valueOf(f); }, field),
          ArrayRef(static_cast<int64_t>(index)));
    LLVM::ReturnOp::create(b, record);
  }

  void define(const Export &function, const std::string &linkedSymbol) {
    Type result = function.result == Export::Result::Status ? b.getI32Type()
                  : function.result == Export::Result::Word ? word
                                                            : nothing();
    auto op = LLVM::LLVMFuncOp::create(
        b, function.name,
        LLVM::LLVMFunctionType::get(
            result, SmallVector<Type>(function.parameters.size(), pointer)),
        function.isWeak ? LLVM::Linkage::Weak : LLVM::Linkage::External);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.addEntryBlock(b));
    llvm::StringMap<Value> parameters;
    for (auto [parameter, value] :
         llvm::zip_equal(function.parameters, op.getArguments()))
      parameters[parameter.name] = value;
    auto toValue =
        llvm::makeVisitor([&](Export::Linked) { return valueOf(linkedSymbol); },
                          [&](StringRef name) { return parameters.at(name); },
                          [&](int64_t number) { return valueOf(number); });
    SmallVector<Value> arguments;
    for (const Export::Argument &argument : function.arguments)
      arguments.push_back(std::visit(toValue, argument));
    auto types = llvm::to_vector(ValueRange(arguments).getTypes());
    declareFunction(function.callee, result, types);
    auto call =
        LLVM::CallOp::create(b, LLVM::LLVMFunctionType::get(result, types),
                             function.callee, arguments);
    LLVM::ReturnOp::create(b, call.getResults());
  }

  Type nothing() { return b.getType<LLVM::LLVMVoidType>(); }
  Value valueOf(int64_t number) {
    return LLVM::ConstantOp::create(b, word, number);
  }
  Value valueOf(const std::string &symbol) {
    return LLVM::AddressOfOp::create(b, pointer, symbol);
  }

  ModuleOp module;
  ImplicitLocOpBuilder b;
  Type pointer, word;
};

} // namespace

std::string Export::declaration() const {
  auto declared = llvm::map_range(parameters, [](const Parameter &parameter) {
    return (parameter.type + parameter.name).str();
  });
  return formatv("{0} {1}({2})",
                 result == Result::Status ? "FerruleStatus"
                 : result == Result::Word ? "int64_t"
                                          : "void",
                 name, llvm::join(declared, ", "));
}

Interface::Interface(Deployment &deployment)
    : data(deployment.packEmbedded()), deployment(deployment) {
  // The exports choose first, so theirs are the names that users expect.
  addExports();
  dataSymbol = prefixed("data");
  linkedSymbol = prefixed("linked");
  renameSymbols();
}

std::string Interface::prefixed(const Twine &text) {
  return identifiers.make(deployment.name + "_" + text);
}

void Interface::addExports() {
  using enum Export::Result;
  const Export::Parameter folder{"const char *", "folder"},
      newModel{"FerruleModel **", "model"}, model{"FerruleModel *", "model"};
  exports.push_back(
      {prefixed("initialize"),
       "Makes a model that is ready to be called, from any thread. Its files,\n"
       "if it has any, are in `folder`; if that is null, beside the program "
       "or\n"
       "library that holds this function.",
       Status,
       {folder, newModel},
       "ferrule_initialize_linked",
       {Export::Linked(), "folder", "model"}});
  exports.push_back({prefixed("load"),
                     "The same, but it stops before ferrule_initialize, so "
                     "that you can bind\n"
                     "weights or choose a GPU." +
                         describeTensors(deployment.manifest, "weights"),
                     Status,
                     {folder, newModel},
                     "ferrule_load_linked",
                     {Export::Linked(), "folder", "model"}});
  exports.push_back({prefixed("destroy"),
                     "Frees a model. Null is accepted.",
                     Nothing,
                     {model},
                     "ferrule_destroy",
                     {"model"}});
  int64_t index = 0;
  for (DictionaryAttr entry : listIn(deployment.manifest, "entry_points")) {
    auto count = [&](StringRef role) {
      return static_cast<int64_t>(entry.getAs<ArrayAttr>(role).size());
    };
    StringRef name = entry.getAs<StringAttr>("name");
    exports.push_back(
        {prefixed(llvm::any_of(name, llvm::isAlnum) ? name : "call"),
         "Runs " + quoted(name) + ", as ferrule_call does." +
             describeTensors(entry, "inputs") +
             describeTensors(entry, "outputs"),
         Status,
         {model,
          {"const FerruleTensor *", "inputs"},
          {"FerruleTensor *", "outputs"},
          {"const FerruleCallOptions *", "options"}},
         "ferrule_call",
         {"model", index++, "inputs", count("inputs"), "outputs",
          count("outputs"), "options"}});
  }
}

/// A GPU kernel keeps its name, which only its own PTX and the manifest hold.
void Interface::renameSymbols() {
  MLIRContext *context = deployment.module.getContext();
  DenseMap<StringAttr, StringAttr> names;
  for (auto function : deployment.module.getOps<func::FuncOp>()) {
    StringRef role = function.getName();
    role.consume_front("ferrule_");
    functions.emplace_back(function.getName(), prefixed("program_" + role));
    names[function.getNameAttr()] =
        StringAttr::get(context, functions.back().second);
  }
  if (!deployment.target.isCuda())
    for (auto kernel : deployment.module.getOps<plan::KernelOp>())
      names[kernel.getNameAttr()] =
          StringAttr::get(context, prefixed("kernel_" + kernel.getName()));

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr use) {
    return FlatSymbolRefAttr::get(
        names.lookup_or(use.getAttr(), use.getAttr()));
  });
  deployment.module.getBody()->walk([&](Operation *op) {
    if (auto symbol = dyn_cast<SymbolOpInterface>(op))
      symbol.setName(
          names.lookup_or(symbol.getNameAttr(), symbol.getNameAttr()));
    else if (isa<SymbolUserOpInterface, host::KernelAddressOp>(op))
      replacer.replaceElementsIn(op);
  });
}

std::string Interface::header() const {
  std::string declarations;
  for (const Export &function : exports) {
    if (function.comment.empty())
      continue;
    for (StringRef line : llvm::split(function.comment, '\n'))
      declarations += formatv("// {0}\n", line);
    declarations += formatv("FERRULE_API {0};\n\n", function.declaration());
  }
  return formatv(R"(// The model {0}, compiled by Ferrule {1} for {2}:{3}.
// After a failure, ferrule_last_error has the reason.

#ifndef FERRULE_MODEL_{0}_H
#define FERRULE_MODEL_{0}_H

#include <ferrule/ferrule.h>

#ifdef __cplusplus
extern "C" {{
#endif

{4}#ifdef __cplusplus
}
#endif

#endif
)",
                 deployment.name, FERRULE_VERSION,
                 deployment.target.isCuda() ? "cuda" : "cpu",
                 deployment.target.architecture, declarations);
}

void Interface::offerHeader() const {
  if (!deployment.options.onnxMlirTag)
    deployment.offerFile(deployment.stem + ".h", deployment.keep(header()));
}

OwningOpRef<ModuleOp> Interface::lower(bool holdsData) const {
  OwningOpRef<ModuleOp> module = ModuleOp::create(deployment.module.getLoc());
  Lowering lowering(*module);
  auto text = [&](const Twine &role, StringRef content) {
    std::string name = (linkedSymbol + "." + role).str();
    lowering.defineBytes(name, content);
    return name;
  };
  if (holdsData)
    lowering.defineBytes(dataSymbol, join(data), format::sectionAlignment);
  else
    lowering.declareBytes(dataSymbol);

  std::vector<Lowering::Field> table;
  for (const auto &[inManifest, inCode] : functions) {
    lowering.declareFunction(inCode, lowering.nothing(),
                             {lowering.pointer, lowering.pointer});
    table.insert(table.end(), {text(inManifest, inManifest), inCode});
  }
  lowering.defineRecord(linkedSymbol + ".functions", table);
  // Only this record refers to the data, which may be too far for code to
  // reach.
  lowering.defineRecord(linkedSymbol,
                        {FERRULE_LINKED_VERSION,
                         int64_t{sizeof(FerruleRuntimeTable)},
                         text("manifest", deployment.manifestJson()),
                         text("places", deployment.placesJson()), dataSymbol,
                         std::ssize(functions), linkedSymbol + ".functions"});
  for (const Export &function : exports)
    lowering.define(function, linkedSymbol);
  if (deployment.options.onnxMlirTag)
    addOnnxMlirExports(*module, linkedSymbol, *deployment.options.onnxMlirTag);
  return module;
}

} // namespace ferrule::deploy

// Each function passes its arguments on to runtime/onnx_mlir. The names that
// every model has are weak, so that several models link into one program.

#include "compiler/Host/Targets/OnnxMlir.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ferrule::deploy {
namespace {

/// `type` is spelled as in Functions.def.
struct Function {
  StringRef name, type, callee;
};

constexpr Function tensorFunctions[] = {
#define FERRULE_OM_FUNCTION(name, type) {#name, type, "ferrule_" #name},
#include "runtime/onnx_mlir/Functions.def"
};

/// The callees of these also take the library's variable, first.
constexpr Function modelFunctions[] = {
    {"run_main_graph", "pp", "ferrule_om_run"},
    {"omQueryEntryPoints", "pp", "ferrule_om_entry_points"},
    {"omInputSignature", "pp", "ferrule_om_input_signature"},
    {"omOutputSignature", "pp", "ferrule_om_output_signature"},
    {"omLoadFerruleModel", "ip", "ferrule_om_load"},
};
constexpr Function closing = {"om.close", "v", "ferrule_om_close"};

class Writer {
public:
  explicit Writer(ModuleOp module)
      : module(module),
        b(ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody())) {
  }

  /// The runtime's `Library`: these two addresses, and a null for its own use.
  LLVM::GlobalOp defineLibrary(StringRef linked,
                               const std::string &taggedName) {
    auto name = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), taggedName.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private, "om.name",
        b.getStringAttr(taggedName + '\0'));
    auto type = LLVM::LLVMArrayType::get(typeOf('p'), 3);
    auto library = LLVM::GlobalOp::create(b, type, /*isConstant=*/false,
                                          LLVM::Linkage::Private, "om.library",
                                          Attribute());
    OpBuilder::InsertionGuard guard(b);
    b.createBlock(&library.getInitializerRegion());
    Value fields = LLVM::ZeroOp::create(b, type);
    for (int64_t index = 0; StringRef symbol : {linked, name.getSymName()})
      fields = LLVM::InsertValueOp::create(
          b, fields, LLVM::AddressOfOp::create(b, typeOf('p'), symbol),
          ArrayRef<int64_t>(index++));
    LLVM::ReturnOp::create(b, fields);
    return library;
  }

  void forward(const Function &function, const Twine &suffix,
               LLVM::Linkage linkage, LLVM::GlobalOp library = {}) {
    Type result = typeOf(function.type.front());
    auto parameters = llvm::map_to_vector(function.type.drop_front(),
                                          [&](char c) { return typeOf(c); });
    auto op = LLVM::LLVMFuncOp::create(
        b, (function.name + suffix).str(),
        LLVM::LLVMFunctionType::get(result, parameters), linkage);
    if (library)
      parameters.insert(parameters.begin(), typeOf('p'));
    auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(function.callee);
    if (!callee)
      callee = LLVM::LLVMFuncOp::create(
          b, function.callee, LLVM::LLVMFunctionType::get(result, parameters));

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(op.addEntryBlock(b));
    SmallVector<Value> arguments;
    if (library)
      arguments.push_back(LLVM::AddressOfOp::create(b, library));
    llvm::append_range(arguments, op.getArguments());
    LLVM::ReturnOp::create(
        b, LLVM::CallOp::create(b, callee, arguments).getResults());
  }

  void runAtUnload(StringRef function) {
    constexpr int32_t defaultPriority = 65535;
    LLVM::GlobalDtorsOp::create(
        b, b.getArrayAttr(FlatSymbolRefAttr::get(b.getContext(), function)),
        b.getI32ArrayAttr(defaultPriority),
        b.getArrayAttr(LLVM::ZeroAttr::get(b.getContext())));
  }

private:
  Type typeOf(char letter) {
    if (letter == 'p')
      return b.getType<LLVM::LLVMPointerType>();
    if (letter == 'v')
      return b.getType<LLVM::LLVMVoidType>();
    return b.getIntegerType(letter == 'l' ? 64 : 32);
  }

  ModuleOp module;
  ImplicitLocOpBuilder b;
};

} // namespace

void addOnnxMlirExports(ModuleOp exports, StringRef linked, StringRef tag) {
  Writer writer(exports);
  for (const Function &function : tensorFunctions)
    writer.forward(function, "", LLVM::Linkage::Weak);

  std::string suffix = tag.empty() ? "" : "_" + tag.str();
  LLVM::GlobalOp library =
      writer.defineLibrary(linked, modelFunctions[0].name.str() + suffix);
  for (const Function &function : modelFunctions) {
    writer.forward(function, "", LLVM::Linkage::Weak, library);
    if (!suffix.empty())
      writer.forward(function, suffix, LLVM::Linkage::External, library);
  }
  writer.forward(closing, "", LLVM::Linkage::Internal, library);
  writer.runAtUnload(closing.name);
}

} // namespace ferrule::deploy

#include "compiler/Codegen/Codegen.h"
#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Host/Passes.h"
#include "compiler/Host/RuntimeCalls.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Threading.h"
#include "runtime/format/Container.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace ferrule {
namespace {

llvm::json::Value toJson(Attribute attribute) {
  using Json = llvm::json::Value;
  return llvm::TypeSwitch<Attribute, Json>(attribute)
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr number) { return number.getValue().getSExtValue(); })
      .Case([](FloatAttr number) { return number.getValueAsDouble(); })
      .Case([](StringAttr text) {
        return llvm::json::isUTF8(text) ? text.str()
                                        : llvm::json::fixUTF8(text);
      })
      .Case([](DenseI64ArrayAttr numbers) {
        return llvm::json::Array(numbers.asArrayRef());
      })
      .Case([](ArrayAttr items) {
        return llvm::json::Array(llvm::map_range(items, toJson));
      })
      .Case([](DictionaryAttr fields) {
        llvm::json::Object object;
        for (NamedAttribute field : fields)
          object[field.getName().strref()] = toJson(field.getValue());
        return object;
      })
      .Default([](Attribute) { return nullptr; });
}

LogicalResult appendConstant(host::ConstantOp op, std::string &bytes) {
  ElementsAttr value = op.getValue();
  auto size = static_cast<size_t>(value.getNumElements() *
                                  bytesOf(value.getElementType()));
  bytes.resize(op.getOffset());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    bytes.append(resource.getData().begin(), resource.getData().end());
  } else if (auto dense = dyn_cast<DenseElementsAttr>(value);
             dense && dense.getElementType().isInteger(1)) {
    for (bool element : dense.getValues<bool>())
      bytes.push_back(element ? 1 : 0);
  } else if (dense) {
    bytes.append(dense.getRawData().begin(), dense.getRawData().end());
  }
  if (bytes.size() != op.getOffset() + size)
    return op.emitError() << "a constant of type " << value.getType()
                          << " needs " << size << " bytes of data; found "
                          << bytes.size() - op.getOffset();
  return success();
}

} // namespace

FailureOr<std::string> writeExecutable(ModuleOp module) {
  auto manifest = module->getAttrOfType<DictionaryAttr>(host::manifestAttrName);
  if (!manifest)
    return module.emitError(
        "the module has no manifest, so the host phase has not run on it");
  std::string constants;
  for (auto constant : module.getOps<host::ConstantOp>())
    if (failed(appendConstant(constant, constants)))
      return failure();

  Target target = Target::of(module);
  OwningOpRef<ModuleOp> program = lowerRuntimeCalls(module);
  auto kernels = llvm::to_vector(module.getOps<plan::KernelOp>());
  std::vector<std::string> code(kernels.size() + 1);
  prepareCodegen(module.getContext());
  if (failed(failableParallelForEachN(
          module.getContext(), 0, code.size(), [&](size_t i) {
            FailureOr<std::string> compiled =
                i == 0 ? compileHostProgram(*program, target)
                       : compileKernel(kernels[i - 1], target);
            code[i] = compiled.value_or("");
            return LogicalResult(compiled);
          })))
    return failure();

  llvm::Expected<std::string> library = linkSharedObject(
      ArrayRef(code).take_front(target.isCuda() ? 1 : code.size()));
  if (!library)
    return module.emitError(llvm::toString(library.takeError()));
  std::string json = llvm::formatv("{0}", toJson(manifest));
  std::vector<format::Section> sections = {
      {"manifest", json}, {"code", *library}, {"constants", constants}};
  for (auto [number, fields] :
       llvm::enumerate(manifest.getAs<ArrayAttr>("gpu_kernels")
                           .getAsRange<DictionaryAttr>())) {
    auto *kernel = llvm::find_if(kernels, [&](plan::KernelOp op) {
      return op.getSymNameAttr() == fields.get("name");
    });
    sections.push_back({"ptx/" + std::to_string(number),
                        code[1 + (kernel - kernels.begin())]});
  }
  return format::writeContainer(sections);
}

} // namespace ferrule

// The llvm target. The code has been through the same LLVM passes as every
// other target's, so whatever compiles it further gets the same bits and speed.

#include "compiler/Host/RuntimeCalls.h"
#include "compiler/Host/Targets/Interface.h"
#include "mlir/Dialect/DLTI/DLTI.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMIRToLLVMTranslation.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"

namespace ferrule::deploy {
namespace {

/// Null after an error.
std::unique_ptr<llvm::Module> linkBitcode(Deployment &deployment,
                                          ArrayRef<std::string> units,
                                          llvm::LLVMContext &context) {
  auto whole = std::make_unique<llvm::Module>(deployment.name, context);
  llvm::Linker linker(*whole);
  for (const std::string &bitcode : units) {
    auto unit = llvm::parseBitcodeFile({bitcode, "unit"}, context);
    if (!unit) {
      deployment.emitError() << llvm::toString(unit.takeError());
      return nullptr;
    }
    if (linker.linkInModule(std::move(*unit))) {
      deployment.emitError() << "LLVM cannot link the model's code";
      return nullptr;
    }
  }
  return whole;
}

LogicalResult printAsMlir(std::unique_ptr<llvm::Module> module,
                          MLIRContext *context, raw_ostream &out) {
  context->loadDialect<DLTIDialect>();
  registerLLVMDialectImport(*context);
  OwningOpRef<ModuleOp> imported = translateLLVMIRToModule(
      std::move(module), context, /*emitExpensiveWarnings=*/false,
      /*dropDICompositeTypeElements=*/false, /*loadAllDialects=*/false);
  if (!imported)
    return failure();
  // mlir-runner lacks that dialect, and the triple implies the layout.
  (*imported)->removeAttr(DLTIDialect::kDataLayoutAttrName);
  imported->print(out, OpPrintingFlags().assumeVerified());
  return success();
}

} // namespace

LogicalResult emitLlvm(Deployment &deployment) {
  Interface interface(deployment);
  // It is weak, so that it yields to an application's own.
  interface.exports.push_back({.name = "main",
                               .result = Export::Result::Word,
                               .callee = "ferrule_run_linked",
                               .arguments = {Export::Linked()},
                               .isWeak = true});
  OwningOpRef<ModuleOp> program = lowerRuntimeCalls(deployment.module),
                        exports = interface.lower(/*holdsData=*/true);
  auto units = deployment.compile({*program, *exports}, CodeForm::Bitcode);
  if (failed(units))
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      linkBitcode(deployment, *units, context);
  if (!module)
    return failure();

  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  StringRef output = deployment.options.output;
  if (output.ends_with(".bc"))
    llvm::WriteBitcodeToFile(*module, out);
  else if (output.ends_with(".ll"))
    module->print(out, nullptr);
  else if (failed(printAsMlir(std::move(module), deployment.module.getContext(),
                              out)))
    return failure();
  interface.offerHeader();
  deployment.setOutput({deployment.keep(std::move(bytes))});
  return success();
}

} // namespace ferrule::deploy

#include "compiler/Import/Import.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Onnx/OnnxOps.h"
#include "compiler/Import/Bounds.h"
#include "compiler/Import/Linalg/Linalg.h"
#include "compiler/Import/Onnx/Onnx.h"
#include "compiler/Import/Passes.h"
#include "compiler/Import/TensorRT/Lowering.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace ferrule {

namespace importer {
#define GEN_PASS_REGISTRATION
#include "compiler/Import/Passes.h.inc"
} // namespace importer

void buildImportPipeline(OpPassManager &passes, const ImportOptions &options) {
  using namespace importer;
  passes.addPass(tensorrt::createLoweringPass());
  passes.addPass(raising::createRaisePass(options.entrypoint));
  passes.addPass(createInlineManualComputationsPass());
  passes.addPass(createDropShardingPass());
  passes.addPass(createFlattenTuplesPass());
  passes.addPass(createLowerChecksPass());
  passes.addPass(createLowerCollectivesPass());
  passes.addPass(createLowerTokensPass());
  passes.addPass(createSelectEntryPointPass({options.entrypoint}));
  passes.addPass(createBindWeightsPass(options.weights));
  passes.addPass(createExpandChloPass());
  passes.addPass(createExpandStablehloPass());
  passes.addPass(createOutlineConstantsPass());
}

void registerImportPasses() {
  importer::registerImportPasses();
  registerPass([] { return onnx::createConvertPass(); });
}

void registerImportDialects(DialectRegistry &registry) {
  registry.insert<chlo::ChloDialect, func::FuncDialect, onnx::OnnxDialect,
                  quant::QuantDialect, stablehlo::StablehloDialect>();
  importer::registerCheckDialect(registry);
  importer::registerBoundsDialect(registry);
  importer::registerShardingDialect(registry);
}

} // namespace ferrule

#include "compiler/Driver/Registration.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Dialect/Numeric/NumericOps.h"
#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Driver/Pipeline.h"
#include "compiler/Graph/Passes.h"
#include "compiler/Import/Import.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

namespace ferrule {

void registerDialects(DialectRegistry &registry) {
  registerImportDialects(registry);
  registry.insert<FerruleDialect, fused::FusedDialect, host::HostDialect,
                  numeric::NumericDialect, plan::PlanDialect>();
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  func::registerInlinerExtension(registry);
}

void registerPasses() {
  registerImportPasses();
  registerGraphPasses();
  for (const Phase &phase : phases())
    PassPipelineRegistration<>(
        ("ferrule-" + phase.name + "-phase").str(),
        "One whole phase, with default options",
        [&phase](OpPassManager &passes) { phase.build(passes, Options()); });
  registerPass([] { return createCanonicalizerPass(); });
  registerPass([] { return createCSEPass(); });
  registerPass([] { return createInlinerPass(); });
  registerPass([] { return createSymbolDCEPass(); });
}

} // namespace ferrule

#include "compiler/Upstream/Upstream.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/TensorToLinalg/TensorToLinalgPass.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Dialect/Tensor/Transforms/Passes.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Dialect/Transform/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

namespace ferrule {
namespace {

/// Upstream's own list would bring every GPU vendor's dialects with it.
void registerConversions() {
  registerPass([] { return createConvertComplexToStandardPass(); });
  registerPass([] { return createConvertTensorToLinalgPass(); });
  registerPass([] { return createConvertVectorToSCFPass(); });
  registerPass([] { return createLowerAffinePass(); });
  registerPass([] { return createReconcileUnrealizedCastsPass(); });
  registerPass([] { return createSCFToControlFlowPass(); });
  registerPass([] { return createTosaToArithPass(); });
  registerPass([] { return createTosaToSCFPass(); });
  registerPass([] { return createTosaToTensorPass(); });
  registerPass([] { return tosa::createTosaToLinalg(); });
  registerPass([] { return tosa::createTosaToLinalgNamed(); });
}

} // namespace

void registerUpstreamPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerTransformsPasses();
    registerConversions();
    affine::registerAffinePasses();
    arith::registerArithPasses();
    bufferization::registerBufferizationPasses();
    registerLinalgPasses();
    math::registerMathPasses();
    memref::registerMemRefPasses();
    registerSCFPasses();
    tensor::registerTensorPasses();
    tosa::registerTosaPasses();
    transform::registerTransformPasses();
    vector::registerVectorPasses();
  });
}

} // namespace ferrule

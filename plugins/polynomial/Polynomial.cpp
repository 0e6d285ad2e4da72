// A dialect that a model's text can use, and its lowering:
//
//   %y = poly.eval %x, [1.0, 0.0, 0.5] : tensor<?xf32>      // 1 + x^2 / 2

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Support/ModulePass.h"
#include "ferrule/plugin.hpp"

#include "PolyOpsDialect.h.inc"
#define GET_OP_CLASSES
#include "PolyOps.h.inc"

#include "PolyOpsDialect.cpp.inc"
#define GET_OP_CLASSES
#include "PolyOps.cpp.inc"

namespace poly {

using namespace ferrule;

void PolyDialect::initialize() { addOperations<EvalOp>(); }

LogicalResult EvalOp::verify() {
  if (getCoefficients().size() < 2)
    return emitOpError("needs at least two coefficients");
  return success();
}

namespace {

/// eval(x, [c0, c1, c2])  =>  (c2 * x + c1) * x + c0, which is its definition.
void lower(EvalOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value x = op.getX();
  RankedTensorType type = op.getType();
  auto constant = [&](double value) -> Value {
    Type element = type.getElementType();
    return stablehlo::ConstantOp::create(
        b, DenseElementsAttr::get(RankedTensorType::get({}, element),
                                  b.getFloatAttr(element, value)));
  };
  // CHLO broadcasts a scalar to any sizes, dynamic ones too.
  Value y = constant(op.getCoefficients().back());
  for (double next : llvm::reverse(op.getCoefficients().drop_back())) {
    Value product = chlo::BroadcastMulOp::create(b, type, y, x, nullptr);
    y = chlo::BroadcastAddOp::create(b, type, product, constant(next), nullptr);
  }
  op.replaceAllUsesWith(y);
  op.erase();
}

std::unique_ptr<Pass> createLowering() {
  return makeModulePass<chlo::ChloDialect, stablehlo::StablehloDialect>(
      "lower-poly", [](ModuleOp module) {
        module.walk(lower);
        return success();
      });
}

} // namespace
} // namespace poly

FERRULE_PLUGIN("polynomial",
               ferrule::offerDialect<poly::PolyDialect>("Polynomials"),
               ferrule::offerPass<poly::createLowering>("lower-poly",
                                                        "before=import"))

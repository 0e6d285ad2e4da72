#include "compiler/Import/Linalg/Linalg.h"

#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule::raising {
namespace {

/// The one element of a tensor.
Value soleElement(OpBuilder &builder, Value x) {
  Value zero = arith::ConstantIndexOp::create(builder, x.getLoc(), 0);
  auto type = dyn_cast<RankedTensorType>(x.getType());
  return tensor::ExtractOp::create(
      builder, x.getLoc(), x,
      SmallVector<Value>(type ? type.getRank() : 0, zero));
}

/// Upstream's own conversion fails on a loop or a branch inside another.
void convertControlFlow(Operation *op) {
  bool isLoop = isa<tosa::WhileOp>(op);
  if (!isLoop && !isa<tosa::IfOp>(op))
    return;
  OpBuilder builder(op);
  OperationState state(op->getLoc(), isLoop ? scf::WhileOp::getOperationName()
                                            : scf::IfOp::getOperationName());
  state.addTypes(op->getResultTypes());
  if (isLoop)
    state.addOperands(op->getOperands());
  else
    state.addOperands(soleElement(builder, op->getOperand(0)));
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    Operation *yield = block.getTerminator();
    OpBuilder end(yield);
    if (isLoop && region.getRegionNumber() == 0)
      scf::ConditionOp::create(end, yield->getLoc(),
                               soleElement(end, yield->getOperand(0)),
                               block.getArguments());
    else
      scf::YieldOp::create(end, yield->getLoc(), yield->getOperands());
    yield->erase();
    if (!isLoop) {
      for (auto [argument, given] :
           llvm::zip(block.getArguments(), op->getOperands().drop_front()))
        argument.replaceAllUsesWith(given);
      block.eraseArguments(0, block.getNumArguments());
    }
    state.addRegion()->takeBody(region);
  }
  op->replaceAllUsesWith(builder.create(state));
  op->erase();
}

bool isReduction(Operation *op) {
  return op->getName().getStringRef() == "linalg.reduce";
}

/// Upstream starts a maximum or a minimum from the last finite float. That is
/// wrong for a row of infinities, and so hides a softmax.
void startFromInfinity(Operation *reduction) {
  Operation *fill = reduction->getOperands().back().getDefiningOp();
  APFloat start(0.0);
  if (!fill || !fill->hasOneUse() ||
      fill->getName().getStringRef() != "linalg.fill" ||
      !matchPattern(fill->getOperand(0), m_ConstantFloat(&start)) ||
      !start.isLargest() || !APFloat::semanticsHasInf(start.getSemantics()))
    return;
  OpBuilder builder(fill);
  APFloat infinity = APFloat::getInf(start.getSemantics(), start.isNegative());
  fill->setOperand(
      0, arith::ConstantOp::create(
             builder, fill->getLoc(),
             FloatAttr::get(fill->getOperand(0).getType(), infinity)));
}

} // namespace

LogicalResult lowerTosa(ModuleOp module) {
  MLIRContext *context = module.getContext();
  context->loadDialect<arith::ArithDialect, scf::SCFDialect,
                       tensor::TensorDialect>();
  module.walk(convertControlFlow);
  bool hadReductions = false;
  module.walk([&](Operation *op) { hadReductions |= isReduction(op); });

  PassManager passes(context);
  // Validation would refuse what lies outside TOSA's profiles, as f64 does.
  tosa::addTosaToLinalgPasses(passes, {}, {}, std::nullopt);
  OpPassManager &function = passes.nest<func::FuncOp>();
  function.addPass(createTosaToTensorPass());
  function.addPass(createTosaToArithPass({.includeApplyRescale = true}));
  if (failed(passes.run(module)))
    return failure();
  module.walk([&](Operation *op) {
    if (isReduction(op) && !hadReductions)
      startFromInfinity(op);
    // A list of sizes, which nothing reads any more.
    if (isa<tosa::ConstShapeOp>(op) && op->use_empty())
      op->erase();
  });
  return success();
}

} // namespace ferrule::raising

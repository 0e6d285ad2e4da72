#include "compiler/Import/PluginOps.h"

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Import/Linalg/Linalg.h"
#include "compiler/Support/ModulePass.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

namespace ferrule {
namespace {

std::mutex opsMutex;
std::vector<PluginOp> ops;

func::FuncOp functionIn(ModuleOp module) {
  return cast<func::FuncOp>(module.getBody()->front());
}

/// A module whose one function is the formula for that call's elements.
OwningOpRef<ModuleOp> writeFormula(const PluginOp &op, Operation *call) {
  Location loc = call->getLoc();
  auto refuse = [&] { return emitError(loc) << "the op '" << op.name << "' "; };
  if (call->getNumOperands() != op.operands || call->getNumResults() != 1 ||
      !llvm::all_of(call->getOperandTypes(), [&](Type type) {
        return type == call->getResult(0).getType();
      })) {
    refuse() << "needs " << op.operands
             << " operands and a result, all of one type; got ("
             << call->getOperandTypes() << ") -> (" << call->getResultTypes()
             << ")";
    return nullptr;
  }
  loc.getContext()
      ->loadDialect<arith::ArithDialect, func::FuncDialect,
                    math::MathDialect>();
  Type element = getElementTypeOrSelf(call->getResult(0));
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  auto b = OpBuilder::atBlockBegin(module->getBody());
  auto function = func::FuncOp::create(
      b, loc, "main",
      b.getFunctionType(SmallVector<Type>(op.operands, element), element));
  b.setInsertionPointToStart(function.addEntryBlock());
  Value result = op.formula(b, loc, function.getArguments());
  if (!result) {
    refuse() << "does not take " << element;
    return nullptr;
  }
  func::ReturnOp::create(b, loc, result);
  bool isElementwise =
      llvm::all_of(function.front().without_terminator(), [](Operation &step) {
        return isa<arith::ConstantOp>(step) ||
               OpTrait::hasElementwiseMappableTraits(&step);
      });
  if (isElementwise && succeeded(verify(*module)))
    return module;
  refuse() << "needs a valid formula of elementwise arith and math ops";
  return nullptr;
}

/// custom_call  =>  map of the formula in StableHLO, which serves any sizes.
FailureOr<Value> liftToGraph(ModuleOp formula, Operation *call) {
  PassManager raise(call->getContext());
  raise.addPass(raising::createRaisePass(""));
  auto type = dyn_cast<RankedTensorType>(call->getResult(0).getType());
  if (!type)
    return emitError(call->getLoc(), "a plugin's op needs ranked tensors");
  Block &scalars = functionIn(formula).front();
  if (auto same = dyn_cast<BlockArgument>(scalars.back().getOperand(0)))
    return call->getOperand(same.getArgNumber());
  if (failed(raise.run(formula)))
    return failure();
  OpBuilder b(call);
  auto map = stablehlo::MapOp::create(
      b, call->getLoc(), type, call->getOperands(),
      b.getDenseI64ArrayAttr(llvm::to_vector(llvm::seq(type.getRank()))));
  map.getComputation().takeBody(functionIn(formula).getBody());
  Operation *end = &map.getComputation().front().back();
  b.setInsertionPoint(end);
  stablehlo::ReturnOp::create(b, call->getLoc(), end->getOperands());
  end->erase();
  return map.getResult();
}

/// Triton computes on its tensors with arith and math already.
FailureOr<Value> liftToKernel(ModuleOp formula, Operation *call) {
  auto tile = dyn_cast<RankedTensorType>(call->getResult(0).getType());
  Block &scalars = functionIn(formula).front();
  IRMapping lifted;
  lifted.map(scalars.getArguments(), call->getOperands());
  OpBuilder b(call);
  for (Operation &step : scalars.without_terminator()) {
    Operation *copy = b.clone(step, lifted);
    if (!tile)
      continue;
    for (Value result : copy->getResults())
      result.setType(tile.clone(result.getType()));
    if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(DenseElementsAttr::get(
          cast<ShapedType>(constant.getType()), constant.getValue()));
  }
  return lifted.lookup(scalars.back().getOperand(0));
}

StringRef calleeOf(Operation *op) {
  if (auto call = dyn_cast<stablehlo::CustomCallOp>(op))
    return call.getCallTargetName();
  bool isExtern = op->getName().getStringRef() == "tt.extern_elementwise";
  auto symbol = isExtern ? op->getAttrOfType<StringAttr>("symbol") : nullptr;
  return symbol ? symbol.getValue() : "";
}

} // namespace

void addPluginOp(const PluginOp &op) {
  std::scoped_lock lock(opsMutex);
  ops.push_back(op);
}

std::vector<PluginOp> pluginOps() {
  std::scoped_lock lock(opsMutex);
  return ops;
}

LogicalResult expandPluginOps(ModuleOp module) {
  for (const PluginOp &op : pluginOps()) {
    WalkResult walk = module.walk([&](Operation *call) {
      if (calleeOf(call) != op.name)
        return WalkResult::advance();
      OwningOpRef<ModuleOp> formula = writeFormula(op, call);
      auto *lift =
          isa<stablehlo::CustomCallOp>(call) ? liftToGraph : liftToKernel;
      FailureOr<Value> result =
          formula ? lift(*formula, call) : FailureOr<Value>();
      if (failed(result))
        return WalkResult::interrupt();
      call->getResult(0).replaceAllUsesWith(*result);
      call->erase();
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return failure();
  }
  return success();
}

std::unique_ptr<Pass> createExpandPluginOpsPass() {
  return makeModulePass<stablehlo::StablehloDialect>(
      "ferrule-expand-plugin-ops", expandPluginOps);
}

} // namespace ferrule

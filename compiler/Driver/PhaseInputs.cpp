#include "compiler/Driver/PhaseInputs.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Dialect/Host/HostOps.h"
#include "compiler/Plan/Passes.h"

namespace ferrule {
namespace {

InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

LogicalResult checkFunctions(ModuleOp module) {
  if (module->hasAttr(host::manifestAttrName))
    return module.emitError("this is a host program already");
  auto functions = module.getOps<func::FuncOp>();
  if (llvm::none_of(functions, [](func::FuncOp function) {
        return function.isPublic() &&
               !function->hasAttr(plan::initializerAttrName);
      }))
    return module.emitError("there is no public function to compile");
  for (func::FuncOp function : functions)
    if (!function.getBody().hasOneBlock())
      return function.emitError()
             << "@" << function.getName() << " needs a body of one block";
  return success();
}

/// Checks the host's ops itself, and gives the others to `checkWork`.
LogicalResult
checkHostCode(ModuleOp module,
              function_ref<LogicalResult(Operation *)> checkWork) {
  auto isSized = [](Type type) {
    return isa<RankedTensorType>(type) && hasKnownShape(type);
  };
  auto check = [&](Operation *op) -> WalkResult {
    auto function = dyn_cast<func::FuncOp>(op);
    if (!llvm::all_of(function ? TypeRange(function.getArgumentTypes())
                               : TypeRange(op->getResultTypes()),
                      isSized))
      return refuse(op) << "has a value that is not a tensor of known sizes";
    if (belongsToHost(op) ||
        isa<stablehlo::ConstantOp, stablehlo::ReshapeOp, plan::PreparedOp>(op))
      return WalkResult::advance();
    if (!isa<plan::KernelOp>(op) && failed(checkWork(op)))
      return WalkResult::interrupt();
    return WalkResult::skip();
  };
  return failure(failed(checkFunctions(module)) ||
                 module.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

} // namespace

LogicalResult checkGraph(ModuleOp module) {
  if (failed(checkFunctions(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(plan::initializerAttrName))
      return module.emitError("this module has been planned already");
  return success();
}

LogicalResult checkPlan(ModuleOp module, const Backends &backends) {
  Target target = Target::of(module);
  auto checkSegment = [&](Operation *op) -> LogicalResult {
    auto segment = dyn_cast<plan::SegmentOp>(op);
    if (!segment)
      return isa<plan::DispatchOp>(op)
                 ? success()
                 : refuse(op) << "is in no segment, so nothing would run it";
    for (Operation &inner : segment.getBlock().without_terminator())
      if (!belongsToHost(&inner) &&
          llvm::none_of(backends, [&](const auto &backend) {
            return backend->benefit(&inner, target) > 0;
          }))
        return refuse(&inner) << "is taken by no backend";
    return success();
  };
  if (failed(checkHostCode(module, checkSegment)))
    return failure();
  if (!(*module.getOps<func::FuncOp>().begin())
           ->hasAttr(plan::initializerAttrName))
    return module.emitError("this module has not been planned");
  return success();
}

LogicalResult checkKernels(ModuleOp module) {
  SymbolTable symbols(module);
  bool isCuda = Target::of(module).isCuda();
  return checkHostCode(module, [&](Operation *op) -> LogicalResult {
    auto dispatch = dyn_cast<plan::DispatchOp>(op);
    if (!dispatch)
      return refuse(op) << "has not been lowered to a kernel";
    for (auto name : dispatch.getKernels().getAsRange<FlatSymbolRefAttr>()) {
      auto kernel = symbols.lookup<plan::KernelOp>(name.getAttr());
      if (!kernel || !kernel.getGrid() ||
          kernel.getGridAttr().getSizes().size() < 2 ||
          !(isCuda || kernel.getLaunch().getAs<IntegerAttr>("scratch_bytes")))
        return refuse(op) << "needs " << name
                          << " to be a plan.kernel that can be launched";
    }
    return success();
  });
}

LogicalResult checkHostProgram(ModuleOp module) {
  if (module->getAttrOfType<DictionaryAttr>(host::manifestAttrName))
    return success();
  return module.emitError()
         << "this is no host program yet; --stop-after=last prints it";
}

} // namespace ferrule

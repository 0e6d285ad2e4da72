#include "compiler/Plan/Passes.h"

#include "compiler/Dialect/Ferrule/SizeOps.h"
#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Plan/RunInSlices.h"
#include "compiler/Support/ModulePass.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

namespace ferrule {

bool belongsToHost(Operation *op) {
  if (isHostSizeOp(op))
    return true;
  if (auto constant = dyn_cast<stablehlo::ConstantOp>(op))
    return !isa<SplatElementsAttr>(constant.getValue());
  if (isa<stablehlo::WhileOp>(op))
    return !op->hasAttr(backendAttrName);
  return isa<WeightOp, plan::MaterializeOp, stablehlo::CustomCallOp,
             stablehlo::CaseOp, stablehlo::IfOp, stablehlo::ReturnOp,
             func::ReturnOp, func::FuncOp, ModuleOp>(op);
}

ArrayRef<int64_t> overwritableInputs(Operation *launch) {
  auto inputs = launch->getAttrOfType<DenseI64ArrayAttr>(overwritesAttrName);
  return inputs ? inputs.asArrayRef() : ArrayRef<int64_t>();
}

const Backend *findBackend(const Backends &backends, StringRef name) {
  auto found = llvm::find_if(
      backends, [&](const auto &backend) { return backend->name() == name; });
  return found == backends.end() ? nullptr : found->get();
}

void buildPlanPipeline(OpPassManager &manager, const Backends &backends) {
  auto add = [&](llvm::StringLiteral name, auto run) {
    manager.addPass(makeModulePass<plan::PlanDialect, fused::FusedDialect>(
        name, [=](ModuleOp module) {
          if constexpr (std::is_invocable_v<decltype(run), ModuleOp>) {
            run(module);
            return success();
          } else {
            return run(module, backends);
          }
        }));
  };
  add("ferrule-run-in-slices", runInSlices);
  add("ferrule-count-loops", countLoops);
  add("ferrule-widen-channels", widenChannels);
  add("ferrule-assign-backends", assignBackends);
  // A weight that several ops use is packed once.
  manager.addPass(createCSEPass());
  add("ferrule-form-segments", formSegments);
  add("ferrule-hoist-invariants", hoistInvariants);
  add("ferrule-hoist-weights", hoistWeights);
}

void buildKernelPipeline(OpPassManager &manager, const Backends &backends) {
  manager.addPass(makeModulePass<fused::FusedDialect, arith::ArithDialect,
                                 func::FuncDialect, math::MathDialect,
                                 scf::SCFDialect, vector::VectorDialect,
                                 LLVM::LLVMDialect, NVVM::NVVMDialect>(
      "ferrule-lower-segments",
      [=](ModuleOp module) { return lowerSegments(module, backends); }));
}

} // namespace ferrule

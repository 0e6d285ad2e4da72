// A pass on functions that leaves invalid IR.

#include "mlir/Pass/Pass.h"

namespace {

struct Vandal : mlir::Pass {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Vandal)
  Vandal() : Pass(resolveTypeID(), llvm::StringRef("func.func")) {}

  llvm::StringRef getName() const override { return "Vandal"; }
  bool canScheduleOn(mlir::RegisteredOperationName) const override {
    return true;
  }
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<Vandal>();
  }
  void runOnOperation() override {
    getOperation()->getRegion(0).front().back().erase();
  }
};

} // namespace

#define PLUGIN_NAME "vandal"
#define PLUGIN_PASS_CLASS std::make_unique<Vandal>
#include "PassPlugin.h"

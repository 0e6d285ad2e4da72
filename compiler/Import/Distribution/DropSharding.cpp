// A sharding says where values live, never what they are, and outside a
// `shard_map` every process has all of them. So it can be dropped.

#include "compiler/Import/Passes.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ferrule::importer {

#define GEN_PASS_DEF_DROPSHARDINGPASS
#include "compiler/Import/Passes.h.inc"

namespace {

/// Whether `op` gives back its operands, and only says where they should be.
bool isAnnotation(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto call = dyn_cast<stablehlo::CustomCallOp>(op))
    name = call.getCallTargetName();
  return llvm::is_contained({"sdy.mesh", "sdy.sharding_constraint",
                             "sdy.reshard", "Sharding", "LayoutConstraint",
                             "annotate_device_placement"},
                            name) &&
         llvm::equal(op->getOperandTypes(), op->getResultTypes()) &&
         op->getNumRegions() == 0;
}

DictionaryAttr withoutSharding(DictionaryAttr attributes) {
  auto kept = llvm::filter_to_vector(attributes, [](NamedAttribute attribute) {
    StringRef name = attribute.getName();
    return !name.starts_with("sdy.") && name != "mhlo.sharding" &&
           name != "mhlo.memory_kind";
  });
  return kept.size() == attributes.size()
             ? attributes
             : DictionaryAttr::get(attributes.getContext(), kept);
}

void dropAttributes(Operation *op) {
  op->setDiscardableAttrs(withoutSharding(op->getDiscardableAttrDictionary()));
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return;
  SmallVector<DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  function.setAllArgAttrs(llvm::map_to_vector(arguments, withoutSharding));
  function.setAllResultAttrs(llvm::map_to_vector(results, withoutSharding));
}

struct DropShardingPass : impl::DropShardingPassBase<DropShardingPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isAnnotation(op))
        return dropAttributes(op);
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    });
  }
};

} // namespace
} // namespace ferrule::importer

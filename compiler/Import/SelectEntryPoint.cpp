// Drops the functions that the entry point never reaches, and restates what
// frameworks say about its arguments and results in Ferrule's attributes.

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Import/Bounds.h"
#include "compiler/Import/EntryPoint.h"
#include "compiler/Import/Passes.h"
#include "compiler/Support/CheckLimits.h"
#include "compiler/Support/SignatureAttributes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

#include <set>

namespace ferrule::importer {

#define GEN_PASS_DEF_SELECTENTRYPOINTPASS
#include "compiler/Import/Passes.h.inc"

using func::FuncOp;

namespace {

LogicalResult checkSizes(Operation *op, TypeRange types) {
  for (Type type : types)
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && !isAddressable(tensor.getShape()))
      return op->emitError() << type << " is larger than any memory";
  return success();
}

/// Refuses what the later phases would not understand, and adds the functions
/// that `function` names to `reached`.
LogicalResult visit(FuncOp function, FuncOp entry, SymbolTable &symbols,
                    SetVector<Operation *> &reached) {
  if (!function.getBody().hasOneBlock())
    return function.emitError() << "function '" << function.getName()
                                << "' needs a body of exactly one block";
  auto check = [&](Operation *op) -> WalkResult {
    if (op->getName().getStringRef() == "tile.launch")
      return WalkResult::skip();
    if (!isa<func::CallOp, func::ReturnOp>(op) &&
        !llvm::is_contained({"stablehlo", "chlo", "ferrule", "fused"},
                            op->getName().getDialectNamespace()))
      return op->emitOpError("is not supported in a model");
    if (failed(checkSizes(op, op->getResultTypes())))
      return WalkResult::interrupt();
    return op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
      auto callee = symbols.lookup<FuncOp>(name.getAttr());
      if (callee == entry)
        return WalkResult(op->emitError()
                          << name << " calls itself; recursion is not "
                          << "supported, so use a loop");
      if (callee)
        reached.insert(callee);
      return WalkResult::advance();
    });
  };
  return failure(
      function.getBody().walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

/// An entry point's signature will change, so another that calls it gets a
/// copy.
void separateCallees(ModuleOp module, ArrayRef<FuncOp> entries,
                     SymbolTable &symbols) {
  for (FuncOp entry : entries) {
    if (entries.size() == 1 || SymbolTable::symbolKnownUseEmpty(entry, module))
      continue;
    StringAttr copy = symbols.insert(entry.clone());
    std::ignore = SymbolTable::replaceAllSymbolUses(entry, copy, module);
  }
}

LogicalResult keepOnlyReachable(ModuleOp module, ArrayRef<FuncOp> entries) {
  SymbolTable symbols(module);
  separateCallees(module, entries, symbols);
  SetVector<Operation *> reached(entries.begin(), entries.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    auto function = cast<FuncOp>(reached[next]);
    if (failed(visit(function, entries.front(), symbols, reached)))
      return failure();
    function.setPrivate();
  }
  for (FuncOp entry : entries)
    entry.setPublic();
  for (Operation &op : module.getOps())
    if (!isa<FuncOp>(op))
      return op.emitOpError("is not supported outside a function");
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!reached.contains(&op))
      op.erase();
  return success();
}

LogicalResult checkSignature(FuncOp entry) {
  auto check = [&](StringRef role, TypeRange types) -> LogicalResult {
    for (auto [index, type] : llvm::enumerate(types))
      if (!stablehlo::isValueType(type))
        return entry.emitError()
               << role << " " << index << " of '" << entry.getName()
               << "' must be a ranked tensor of StableHLO's element types; got "
               << type;
    return checkSizes(entry, types);
  };
  return success(succeeded(check("argument", entry.getArgumentTypes())) &&
                 succeeded(check("result", entry.getResultTypes())));
}

/// Removes an attribute, and returns it if it is a `T`.
template <typename T> T take(NamedAttrList &attributes, StringRef name) {
  return dyn_cast_if_present<T>(attributes.erase(name));
}

/// With symbolic shapes, JAX's `main` passes its arguments on to a function
/// that has their names.
Location namingLocation(BlockArgument argument, FuncOp wrapped) {
  if (wrapped && !wrapped.isExternal() && !isa<NameLoc>(argument.getLoc()))
    for (OpOperand &use : argument.getUses())
      if (auto call = dyn_cast<func::CallOp>(use.getOwner());
          call && call.getCallee() == wrapped.getName())
        return wrapped.getArgument(use.getOperandNumber()).getLoc();
  return argument.getLoc();
}

void recordNames(FuncOp entry) {
  auto wrapped = entry->getParentOfType<ModuleOp>().lookupSymbol<FuncOp>(
      "_wrapped_jax_export_main");
  Builder builder(entry);
  SignatureAttributes signature(entry);
  for (auto [index, attributes] : llvm::enumerate(signature.arguments)) {
    attributes.set(positionAttrName, builder.getI64IntegerAttr(index));
    auto name = take<StringAttr>(attributes, "jax.arg_info");
    if (!name)
      name = take<StringAttr>(attributes, identifierAttrName);
    if (auto loc = dyn_cast<NameLoc>(
            namingLocation(entry.getArgument(index), wrapped));
        loc && !name)
      name = loc.getName();
    if (name && !isa_and_present<StringAttr>(attributes.get(nameAttrName)))
      attributes.set(nameAttrName, name);
  }
  for (NamedAttrList &attributes : signature.results)
    for (StringRef key : {StringRef(identifierAttrName), {"jax.result_info"}})
      if (auto name = take<StringAttr>(attributes, key))
        attributes.set(nameAttrName, name);
}

/// An argument names the result that takes its memory, or offers it to any. A
/// donation is only a permission, so one that no result can use is dropped.
void recordDonations(FuncOp entry) {
  SignatureAttributes signature(entry);
  DenseMap<Type, std::set<uint64_t>> untaken;
  for (auto [result, type] : llvm::enumerate(entry.getResultTypes()))
    untaken[type].insert(result);
  auto resultsFor = [&](size_t argument) -> std::set<uint64_t> & {
    return untaken[entry.getArgumentTypes()[argument]];
  };
  auto donate = [&](size_t argument, uint64_t result) {
    if (resultsFor(argument).erase(result))
      signature.arguments[argument].set(
          donatedAttrName, Builder(entry).getI64IntegerAttr(result));
  };
  for (auto [argument, attributes] : llvm::enumerate(signature.arguments))
    for (StringRef name : {StringRef(donatedAttrName), {"tf.aliasing_output"}})
      if (auto result = take<IntegerAttr>(attributes, name))
        donate(argument, result.getValue().getLimitedValue());
  for (auto [argument, attributes] : llvm::enumerate(signature.arguments))
    if (auto offer = take<BoolAttr>(attributes, "jax.buffer_donor");
        offer && offer.getValue() && !resultsFor(argument).empty())
      donate(argument, *resultsFor(argument).begin());
}

struct SelectEntryPointPass
    : impl::SelectEntryPointPassBase<SelectEntryPointPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<FuncOp> entries = findEntryPoints(getOperation(), entrypoint);
    if (entries.empty() || failed(keepOnlyReachable(getOperation(), entries)))
      return signalPassFailure();
    for (FuncOp entry : entries) {
      if (failed(checkSignature(entry)) || failed(recordBounds(entry)))
        return signalPassFailure();
      recordNames(entry);
      recordDonations(entry);
    }
  }
};

} // namespace
} // namespace ferrule::importer

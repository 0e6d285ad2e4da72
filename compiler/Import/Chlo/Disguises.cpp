#include "compiler/Import/Chlo/Disguises.h"

#include "mlir/IR/Verifier.h"

namespace ferrule::importer {

using namespace stablehlo;

void restoreChloOp(RewriterBase &rewriter, Operation *disguised) {
  StringRef name;
  DictionaryAttr options;
  if (auto composite = dyn_cast<CompositeOp>(disguised)) {
    name = composite.getName();
    options = composite->getAttrOfType<DictionaryAttr>("composite_attributes");
    // Its decomposition has a rule for sizes that vary.
    if (name == "chlo.ragged_dot")
      return;
  } else if (auto call = dyn_cast<CustomCallOp>(disguised)) {
    name = call.getCallTargetName();
    options = call->getAttrOfType<DictionaryAttr>("mhlo.attributes");
  }
  if (!name.consume_front("mhlo.") && !name.consume_front("chlo."))
    return;
  auto known = RegisteredOperationName::lookup(
      ("chlo." + (name == "topk" ? "top_k" : name)).str(),
      rewriter.getContext());
  NamedAttrList attributes(options ? options : disguised->getAttrDictionary());
  if (!known || attributes.get("largest") == rewriter.getBoolAttr(false))
    return;

  OperationState state(disguised->getLoc(), *known, disguised->getOperands(),
                       disguised->getResultTypes());
  for (StringAttr attribute : known->getAttributeNames())
    if (Attribute value = attributes.get(attribute))
      state.addAttribute(attribute, value);
  rewriter.setInsertionPoint(disguised);
  Operation *restored = rewriter.create(state);
  ScopedDiagnosticHandler silence(rewriter.getContext(),
                                  [](Diagnostic &) { return success(); });
  if (succeeded(verify(restored)))
    rewriter.replaceOp(disguised, restored);
  else
    rewriter.eraseOp(restored);
}

} // namespace ferrule::importer

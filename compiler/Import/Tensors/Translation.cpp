#include "compiler/Import/Tensors/Translation.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace ferrule::tensors {

Translation::Translation(MLIRContext *context) : context(context) {
  handler = context->getDiagEngine().registerHandler([this](Diagnostic &found) {
    if (error || found.getSeverity() != DiagnosticSeverity::Error)
      return;
    auto name = dyn_cast<NameLoc>(found.getLocation());
    error = (name ? name.getName().str() + ": " : "") + found.str();
  });
}

Translation::~Translation() {
  context->getDiagEngine().eraseHandler(handler);
  if (error)
    emitError(UnknownLoc::get(context)) << *error;
}

} // namespace ferrule::tensors

// Ferrule's dialects, for another MLIR project. Their own headers, such as
// "compiler/Dialect/Host/HostOps.h", are installed too, but may change from one
// release to the next.

#ifndef FERRULE_DIALECTS_H
#define FERRULE_DIALECTS_H

#include "mlir/IR/MLIRContext.h"

namespace ferrule {
inline namespace v1 {

/// Loads them, and the upstream dialects that they are lowered to.
void loadDialects(mlir::MLIRContext &context);

} // namespace v1
} // namespace ferrule

#endif

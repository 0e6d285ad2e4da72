#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::importer {

/// `chlo.broadcast_NAME`  =>  explicit broadcasts, and the op called NAME.
/// It fails if that op does not take their element types.
LogicalResult expandBroadcasting(RewriterBase &rewriter, Operation *op);

} // namespace ferrule::importer

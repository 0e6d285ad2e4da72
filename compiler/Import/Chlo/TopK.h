#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::importer {

/// Replaces a `chlo.top_k` by the start of a sort, and so a custom call if it
/// means the like.
LogicalResult expandTopK(RewriterBase &rewriter, Operation *op);

} // namespace ferrule::importer

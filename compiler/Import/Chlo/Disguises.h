#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::importer {

/// Portable bytecode has no `chlo` ops, so an exporter writes each as a custom
/// call or a composite of the op's name. This puts the op back, if it is valid.
void restoreChloOp(RewriterBase &rewriter, Operation *disguised);

} // namespace ferrule::importer

// The dialects and passes that Ferrule knows.

#pragma once

#include "compiler/Support/LLVM.h"

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace ferrule {

/// Those that every compile loads.
void registerDialects(DialectRegistry &registry);
/// Gives passes their names, which an ordinary compile does without. Any thread
/// may call this, any number of times.
void registerPasses();

} // namespace ferrule

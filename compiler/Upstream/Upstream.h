// The parts of upstream MLIR that Ferrule offers to its users, beyond those
// that its own phases are written in.

#pragma once

#include "compiler/Support/LLVM.h"

namespace mlir {
class DialectRegistry;
class MLIRContext;
} // namespace mlir

namespace ferrule {

/// Structured ops, TOSA, memory, and the dialects that describe rewrites and
/// dialects, with their interfaces and their transform ops.
void registerUpstreamDialects(DialectRegistry &registry);
/// The same for a context. It loads a dialect only when text or a pass asks for
/// it, which is why a compile that uses none of them pays for none.
void registerUpstreamDialects(MLIRContext &context);

/// Gives their passes names. Any thread may call this, any number of times.
void registerUpstreamPasses();

} // namespace ferrule

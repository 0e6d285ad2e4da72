// Triton's kernels become `tile.launch` ops. docs/triton.md describes the ways
// in which one is given, and what it is then called with.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"

namespace ferrule::triton {

/// The dialects of Triton's text. They are loaded only when text uses them.
void registerDialects(DialectRegistry &registry);

/// Turns a module of `tt.func`s into a function that launches its kernel.
std::unique_ptr<Pass> createImportKernelPass();

/// Turns the custom calls that hold a kernel's text into launches. The sizes
/// of their operands must be known.
std::unique_ptr<Pass> createImportCallsPass();

} // namespace ferrule::triton

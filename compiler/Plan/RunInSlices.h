// Keeps what passes between consecutive layers in a CPU's cache.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// Makes a loop over slices of the batch wherever that saves trips to memory.
void runInSlices(ModuleOp module);

} // namespace ferrule

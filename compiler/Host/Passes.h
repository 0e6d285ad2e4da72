// The host phase.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule {

/// Replaces the functions on tensors with a program that finds their memory and
/// launches their kernels, and gives the module its manifest.
/// With `guardsBuffers`, each launch is checked for writes outside its tensors.
void buildHostPipeline(OpPassManager &manager, bool guardsBuffers = false);

} // namespace ferrule

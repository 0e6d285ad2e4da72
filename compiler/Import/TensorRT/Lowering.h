// The `tensorrt` dialect as a front end: what each layer means, at the graph
// level. It lets a network run, and so be checked, where TensorRT cannot.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Pass/Pass.h"

namespace ferrule::tensorrt {

/// Replaces every op of the dialect by StableHLO, CHLO and fused ops.
std::unique_ptr<Pass> createLoweringPass();

} // namespace ferrule::tensorrt

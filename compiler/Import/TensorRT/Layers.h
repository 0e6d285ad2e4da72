// The meaning of each layer that has no region.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace ferrule::tensorrt {

/// The results of `op`, given what its operands have become.
SmallVector<tensors::Tensor>
lowerLayer(tensors::TensorBuilder &g, Operation *op, const IRMapping &lowered);

} // namespace ferrule::tensorrt

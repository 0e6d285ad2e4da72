// Indices that a model is given, or computes.

#pragma once

#include "compiler/Import/Onnx/Node.h"

namespace ferrule::onnx {

/// Counts negative indices from `size`. One that is out of range fails the
/// call, except where the check would stall a GPU or each step of a loop.
Tensor checkedIndices(Node &node, Tensor indices, const Operand &size);

} // namespace ferrule::onnx

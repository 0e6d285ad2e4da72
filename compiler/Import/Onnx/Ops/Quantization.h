// How the quantised ops of both domains read their scales and zero points.

#pragma once

#include "compiler/Import/Onnx/Node.h"
#include "compiler/Import/Tensors/Quantization.h"

namespace ferrule::onnx {

/// A parameter as it broadcasts to `values`: one number, a vector along `axis`,
/// or a tensor that is already so. It may be null.
Tensor parameterAlong(Tensor parameter, Tensor values, int64_t axis);

/// Input `index`, with its scale and zero point in the two inputs after it.
Quantized quantizedInput(Node &node, size_t index, int64_t axis = -1);

/// `x`, quantised by the scale in input `index` and the zero point after it. It
/// has the type of the zero point, or else `element`.
Tensor quantizeOutput(Node &node, Tensor x, size_t index, Type element);

/// The product of two quantised matrices, in f32.
Tensor realProduct(const Quantized &a, const Quantized &b);

} // namespace ferrule::onnx

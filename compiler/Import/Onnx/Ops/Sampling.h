#pragma once

#include "compiler/Import/Onnx/Node.h"

namespace ferrule::onnx {

/// Keys's cubic convolution kernel, at a distance that is not negative.
Tensor cubicWeight(Tensor distance, double a);

} // namespace ferrule::onnx

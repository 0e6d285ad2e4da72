#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

namespace ferrule::graph {

/// A convolution of stride 1 on [N, H, W, C] spread out by `dilations`  =>
/// ordinary ones that never multiply the holes. `low` is the padding before the
/// spread input, and `type` that of the result.
Value convolveWithoutHoles(GraphBuilder &g, Value input, Value filter,
                           ArrayRef<int64_t> dilations, ArrayRef<int64_t> low,
                           Type type);

} // namespace ferrule::graph

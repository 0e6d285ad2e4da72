#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

namespace ferrule::graph {

/// A convolution over three or more dimensions  =>  one over a dimension fewer.
/// Each position along the first joins the batch, and its taps join the
/// channels.
Value foldOuterWindow(GraphBuilder &g, stablehlo::ConvolutionOp op);

} // namespace ferrule::graph

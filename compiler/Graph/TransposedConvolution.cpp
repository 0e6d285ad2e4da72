// With the filter reversed, output d * q + r along a dimension of dilation d is
// the sum over t of x[q - t] * w[d * t + r]. So each remainder r, a phase, is
// an ordinary convolution with every d-th tap. Phases with equally many taps
// become the output channels of one. No phase is given a zero tap to make up
// the number, since an infinity under it would become a NaN.

#include "compiler/Graph/TransposedConvolution.h"

#include "compiler/Dialect/Fused/FusedOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::graph {
namespace {

/// Neighbouring phases that have `taps` taps each.
struct Phases {
  int64_t first, count, taps;
};

SmallVector<Phases, 2> phasesOf(int64_t window, int64_t dilation) {
  int64_t longer = window % dilation;
  SmallVector<Phases, 2> phases;
  if (longer > 0)
    phases.push_back({0, longer, window / dilation + 1});
  phases.push_back({longer, dilation - longer, window / dilation});
  return phases;
}

} // namespace

Value convolveWithoutHoles(GraphBuilder &g, Value input, Value filter,
                           ArrayRef<int64_t> dilations, ArrayRef<int64_t> low,
                           Type type) {
  Shape in = shapeOf(input), window = shapeOf(filter);
  Expr channels = window[2], features = window[3];
  Type element = getElementTypeOrSelf(type);
  Axes taps, starts = {0, 0, 0, 0};
  for (int d : {0, 1}) {
    taps.push_back(
        llvm::divideCeilSigned(window[d].constantTerm(), dilations[d]));
    starts[1 + d] = low[d] + 1 - window[d].constantTerm();
  }
  Expr rows = in[1] + taps[0] - 1, columns = in[2] + taps[1] - 1;
  Value byPhase = g.reshape(
      g.padHigh(
          g.reverse(filter, {0, 1}),
          {taps[0] * dilations[0], taps[1] * dilations[1], channels, features}),
      {taps[0], dilations[0], taps[1], dilations[1], channels, features});

  // Gives [N, rows, phase, columns, phase, features].
  auto convolve = [&](Phases down, Phases across) {
    Shape result = {in[0], rows, columns, down.count, across.count, features};
    Value sums = g.splat(result, element, 0);
    if (down.taps > 0 && across.taps > 0) {
      Value part = g.slice(byPhase, {0, down.first, 0, across.first, 0, 0},
                           {down.taps, down.count, across.taps, across.count,
                            channels, features});
      Expr width = down.count * across.count * features;
      part = g.reshape(g.transpose(g.reverse(part, {0, 2}), {0, 2, 4, 1, 3, 5}),
                       {down.taps, across.taps, channels, width});
      sums = fused::ConvolutionOp::create(
          g.getBuilder(), g.getLoc(),
          tensorOf({in[0], rows, columns, width}, element), input, part,
          Value(), Value(), fused::Activation::None, Axes{1, 1}, Axes{1, 1},
          Axes{down.taps - 1, across.taps - 1}, Axes{taps[0] - 1, taps[1] - 1},
          1);
    }
    return g.transpose(g.reshape(sums, result), {0, 1, 3, 2, 4, 5});
  };
  SmallVector<Value> bands;
  for (Phases down : phasesOf(window[0].constantTerm(), dilations[0])) {
    SmallVector<Value> parts;
    for (Phases across : phasesOf(window[1].constantTerm(), dilations[1]))
      parts.push_back(convolve(down, across));
    bands.push_back(g.concatenate(parts, 4));
  }
  Value whole =
      g.reshape(g.concatenate(bands, 2),
                {in[0], rows * dilations[0], columns * dilations[1], features});
  return g.pad(whole, g.splat({}, element, 0), starts, {0, 0, 0, 0},
               shapeOf(type));
}

} // namespace ferrule::graph

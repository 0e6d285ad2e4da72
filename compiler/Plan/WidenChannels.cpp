#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Passes.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

/// Tensor cores read channels in vectors of this many.
constexpr int64_t channelVector = 8;
constexpr int64_t mostChannels = 64;

/// For each output column, the `width` elements that start at its first tap.
/// `rows` is [N, H, W * C], so a window's pixels are neighbours.
Value gatherWindows(GraphBuilder &graph, Value rows, int64_t columns,
                    int64_t step, int64_t width) {
  Builder b(rows.getContext());
  Shape shape = shapeOf(rows);
  Axes sizes(cast<ShapedType>(rows.getType()).getShape());
  sizes.back() = width;
  Value starts = graph.slice(graph.iota({columns * step}, b.getI32Type(), 0), 0,
                             {columns}, step);
  auto numbers = stablehlo::GatherDimensionNumbersAttr::get(
      b.getContext(), {0, 1, 3}, {}, {}, {}, {2}, 1);
  return graph.create<stablehlo::GatherOp>(
      tensorOf({shape[0], shape[1], columns, width},
               getElementTypeOrSelf(rows)),
      {rows, starts},
      {{"dimension_numbers", numbers},
       {"slice_sizes", b.getDenseI64ArrayAttr(sizes)}});
}

bool suitsTensorCores(fused::ConvolutionOp op) {
  Type element = getElementTypeOrSelf(op.getInput());
  return bytesOf(element) == 2 ||
         (element.isF32() && Target::of(op).computeCapability() == 90);
}

/// A convolution of few channels whose windows lie side by side, as an image's
/// patches do  =>  a pointwise one, whose channels are a whole window.
bool flattenPatches(fused::ConvolutionOp op) {
  Shape input = shapeOf(op.getInput()), filter = shapeOf(op.getFilter()),
        result = shapeOf(op.getResult());
  Axes zeros(2, 0), ones(2, 1);
  for (int d : {0, 1})
    if (filter[d] != op.getStrides()[d] ||
        input[1 + d] != result[1 + d] * filter[d])
      return false;
  if (filter[0] == 1 || filter[2].isMultipleOf(channelVector) ||
      op.getGroups() != 1 || op.getDilations() != ArrayRef(ones) ||
      op.getPaddingLow() != ArrayRef(zeros) || !suitsTensorCores(op))
    return false;
  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  Expr row = filter[1] * filter[2], window = filter[0] * row;
  Value patches =
      graph.transpose(graph.reshape(op.getInput(), {input[0], result[1],
                                                    filter[0], result[2], row}),
                      {0, 1, 3, 2, 4});
  op.getInputMutable().set(
      graph.reshape(plan::MaterializeOp::create(builder, op.getLoc(), patches),
                    {input[0], result[1], result[2], window}));
  op.getFilterMutable().set(
      graph.reshape(op.getFilter(), {1, 1, window, filter[3]}));
  op.setStrides(ones);
  op.setPaddingHigh(zeros);
  return true;
}

/// A convolution of few channels, such as an image's three  =>  one whose
/// channels are a whole row of the filter's window. The spare channels are zero
/// in both operands, so no infinity outside a window reaches its sum.
void widen(fused::ConvolutionOp op) {
  Shape input = shapeOf(op.getInput()), filter = shapeOf(op.getFilter());
  std::optional<int64_t> used = (filter[1] * filter[2]).constant(),
                         columns = shapeOf(op.getResult())[2].constant();
  if (!used || !columns || !input[2].isConstant() || *used == 0 ||
      *columns == 0 || *used > mostChannels || filter[1] == 1 ||
      filter[2].isMultipleOf(channelVector) || op.getGroups() != 1 ||
      op.getDilations()[1] != 1 || !suitsTensorCores(op))
    return;
  int64_t channels = filter[2].constantTerm(),
          step = op.getStrides()[1] * channels;
  int64_t width =
      std::max(static_cast<int64_t>(llvm::PowerOf2Ceil(*used)), channelVector);

  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  Type element = getElementTypeOrSelf(op.getInput());
  Value rows = graph.pad(
      graph.reshape(op.getInput(), {input[0], input[1], input[2] * channels}),
      graph.splat({}, element, 0), {0, 0, op.getPaddingLow()[1] * channels},
      {0, 0, 0}, {input[0], input[1], (*columns - 1) * step + width});
  Value windows = gatherWindows(graph, rows, *columns, step, width);
  Value channel = graph.iota(shapeOf(windows), builder.getI32Type(), 3);
  Value isUsed =
      graph.compare(stablehlo::ComparisonDirection::LT, channel,
                    graph.splatLike(channel, static_cast<double>(*used)));
  op.getInputMutable().set(
      graph.select(isUsed, windows, graph.splatLike(windows, 0)));
  op.getFilterMutable().set(graph.padHigh(
      graph.reshape(op.getFilter(), {filter[0], 1, *used, filter[3]}),
      {filter[0], 1, width, filter[3]}));
  op.setStrides(Axes{op.getStrides()[0], 1});
  op.setPaddingLow(Axes{op.getPaddingLow()[0], 0});
  op.setPaddingHigh(Axes{op.getPaddingHigh()[0], 0});
}

} // namespace

void widenChannels(ModuleOp module) {
  if (Target::of(module).isCuda())
    module.walk([](fused::ConvolutionOp op) {
      if (!flattenPatches(op))
        widen(op);
    });
}

} // namespace ferrule

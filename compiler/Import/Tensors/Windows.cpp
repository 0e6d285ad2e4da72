#include "compiler/Import/Tensors/Windows.h"

namespace ferrule::tensors {
namespace {

using namespace stablehlo;

/// The batch and the channel come before the spatial axes.
constexpr int64_t firstSpatial = 2;

template <typename List> List withLeading(const List &spatial, int64_t filler) {
  List all(firstSpatial, filler);
  all.append(spatial);
  return all;
}

Axes spatialAxes(const Window &window) {
  return axesExcept(firstSpatial + window.rank(), {0, 1});
}

bool hasFixedPadding(const Window &window) {
  auto isConstant = std::mem_fn(&Expr::isConstant);
  return all_of(window.low, isConstant) && all_of(window.high, isConstant);
}

/// The padding as an op's attribute, after `leading` axes that have none. An
/// attribute cannot hold symbols, so such padding is applied to `x`.
Attribute takePadding(Tensor &x, const Operand &padding, const Window &window,
                      int64_t leading) {
  bool fixed = hasFixedPadding(window);
  if (!fixed)
    x = padSpace(x, padding, window);
  Axes pairs(2 * leading, 0);
  for (auto [low, high] : llvm::zip_equal(window.low, window.high))
    pairs.append(
        {fixed ? low.constantTerm() : 0, fixed ? high.constantTerm() : 0});
  return DenseIntElementsAttr::get(
      RankedTensorType::get({leading + window.rank(), 2}, x.builder().i64()),
      ArrayRef(pairs));
}

/// With `steps - 1` zeros between the elements of `x` along each spatial axis.
Tensor withHoles(Tensor x, const Axes &steps) {
  TensorBuilder &g = x.builder();
  Shape shape = x.shape(), holes;
  for (auto [size, step] : llvm::zip_equal(shape, withLeading(steps, 1))) {
    holes.push_back(step - 1);
    size = (size - 1) * step + 1;
  }
  return g.wrap(g.sizes().pad(g, x, g.scalar(0, x.element()),
                              Shape(x.rank(), 0), holes, shape));
}

/// A convolution of `withHoles(x, steps)`.
Tensor convolveSpread(Tensor x, Tensor filter, const Window &window, Axes steps,
                      int64_t groups, Type result) {
  TensorBuilder &g = x.builder();
  OpBuilder &builder = g.getBuilder();
  if (x.element() != filter.element())
    g.fail("the filter must be of the input's type, " + spell(x.element()) +
           ", but is " + spell(filter.element()));
  Shape input = x.shape();
  input[1] = filter.size(1) * groups;
  g.requireEqual(x.size(1), input[1], "the number of input channels");
  x = g.conform(x, input, "the input");
  // Where the padding is written out, so must be the holes that come before it.
  if (!hasFixedPadding(window) &&
      llvm::any_of(steps, [](int64_t step) { return step != 1; }))
    x = withHoles(x, std::exchange(steps, Axes(window.rank(), 1)));
  Attribute padding = takePadding(x, 0, window, 0);
  Axes space = spatialAxes(window);
  auto numbers = ConvDimensionNumbersAttr::get(builder.getContext(), 0, 1,
                                               space, 1, 0, space, 0, 1, space);
  return g.wrap(g.create<ConvolutionOp>(
      result, {x.value(), filter.value()},
      {{"dimension_numbers", numbers},
       {"window_strides", builder.getDenseI64ArrayAttr(window.strides)},
       {"padding", padding},
       {"lhs_dilation", builder.getDenseI64ArrayAttr(steps)},
       {"rhs_dilation", builder.getDenseI64ArrayAttr(window.dilations)},
       {"feature_group_count", builder.getI64IntegerAttr(groups)},
       {"batch_group_count", builder.getI64IntegerAttr(1)}}));
}

} // namespace

Shape Window::slide(TensorBuilder &builder, Shape shape) const {
  for (int64_t d : axesUpTo(rank())) {
    Expr &size = shape[firstSpatial + d];
    builder.requireAtLeast(
        size + low[d] + high[d], extent(d) == 1 ? Expr(0) : extent(d),
        "the padded size of axis " + Twine(firstSpatial + d));
    size = builder.hasFailed() ? 1 : places(d, size);
  }
  return shape;
}

Tensor Window::taps(TensorBuilder &builder, int64_t d,
                    const Expr &places) const {
  Shape shape = {places, sizes[d]};
  return builder.positions(shape, builder.i64(), 0) * strides[d] +
         builder.positions(shape, builder.i64(), 1) * dilations[d] - low[d];
}

Tensor padSpace(Tensor x, const Operand &padding, const Window &window) {
  return pad(x, padding, withLeading(window.low, 0),
             withLeading(window.high, 0));
}

Tensor convolve(Tensor x, Tensor filter, const Window &window, int64_t groups,
                Type element) {
  TensorBuilder &g = x.builder();
  g.requireEqual(filter.size(0) % groups, 0,
                 "the number of filters modulo the number of groups");
  Shape shape = window.slide(g, x.shape());
  shape[1] = filter.size(0);
  return convolveSpread(x, filter, window, Axes(window.rank(), 1), groups,
                        tensorOf(shape, element ? element : x.element()));
}

Tensor convolveTransposed(Tensor x, Tensor filter, const Window &window,
                          int64_t groups) {
  TensorBuilder &g = x.builder();
  g.requireEqual(filter.size(0) % groups, 0,
                 "the number of input channels modulo the number of groups");
  // Padding that depends on sizes is cut from the result afterwards.
  Window spread = window, rest = window;
  spread.strides.assign(window.rank(), 1);
  Shape shape = {x.size(0), filter.size(1) * groups};
  for (int64_t d : axesUpTo(window.rank())) {
    Expr size = x.size(firstSpatial + d);
    g.requireAtLeast(size, 1, "the size of axis " + Twine(firstSpatial + d));
    size = (size - 1) * window.strides[d] + window.extent(d);
    g.requireAtLeast(size, window.low[d] + window.high[d],
                     "the size of a result before its padding is cut");
    bool isFixed = window.low[d].isConstant() && window.high[d].isConstant();
    Expr low = isFixed ? window.low[d] : 0, high = isFixed ? window.high[d] : 0;
    spread.low[d] = window.extent(d) - 1 - low;
    spread.high[d] = window.extent(d) - 1 - high;
    rest.low[d] = low - window.low[d];
    rest.high[d] = high - window.high[d];
    shape.push_back(size - low - high);
  }
  if (g.hasFailed())
    return x;

  // Within each group, inputs and outputs change places.
  Shape grouped = filter.shape(), swapped = grouped;
  swapped[0] = shape[1];
  swapped[1] = grouped[0] = filter.size(0) / groups;
  grouped.insert(grouped.begin(), groups);
  filter = reshape(moveAxis(reshape(filter, grouped), 1, 2), swapped);
  return padSpace(convolveSpread(x, reverse(filter, spatialAxes(window)),
                                 spread, window.strides, groups,
                                 tensorOf(shape, x.element())),
                  0, rest);
}

Tensor reduceWindows(Tensor x, const Operand &initial, const Window &window,
                     Combiner combine) {
  TensorBuilder &g = x.builder();
  Shape shape = window.slide(g, x.shape());
  if (!window.isFixed())
    g.fail("a window that pools must have fixed sizes");
  Axes sizes(llvm::map_range(window.sizes, std::mem_fn(&Expr::constantTerm)));
  Tensor start = g.scalar(initial, x.element());
  Attribute padding = takePadding(x, start, window, firstSpatial);
  auto list = [&](const Axes &spatial) {
    return g.getBuilder().getDenseI64ArrayAttr(withLeading(spatial, 1));
  };
  Value result = g.create<ReduceWindowOp>(
      tensorOf(shape, x.element()), {x.value(), start.value()},
      {{"window_dimensions", list(sizes)},
       {"window_strides", list(window.strides)},
       {"window_dilations", list(window.dilations)},
       {"padding", padding}});
  Type scalar = start.value().getType();
  g.fillRegion(result.getDefiningOp()->getRegion(0), {scalar, scalar},
               [&](ArrayRef<Tensor> pair) -> SmallVector<Tensor> {
                 return {combine(pair[0], pair[1])};
               });
  return g.wrap(result);
}

Tensor perChannel(Tensor vector, Tensor x, const Twine &what) {
  Shape shape(x.rank() - 1, 1);
  shape.front() = x.size(1);
  return reshape(x.builder().conform(vector, {x.size(1)}, what), shape);
}

} // namespace ferrule::tensors

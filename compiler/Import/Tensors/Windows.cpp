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

/// The padding as an op's attribute, after `leading` axes that have none. An
/// attribute cannot hold symbols, so such padding is applied to `x`.
Attribute takePadding(Tensor &x, const Operand &padding, const Window &window,
                      int64_t leading) {
  auto isConstant = std::mem_fn(&Expr::isConstant);
  bool fixed =
      all_of(window.low, isConstant) && all_of(window.high, isConstant);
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

/// Splits `axis` into [size / inner, inner].
Tensor split(Tensor x, int64_t axis, const Expr &inner) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] / inner;
  shape.insert(shape.begin() + axis + 1, inner);
  return reshape(x, shape);
}

/// Joins `axis` and the one after it.
Tensor join(Tensor x, int64_t axis) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] * shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshape(x, shape);
}

} // namespace

Shape Window::slide(TensorBuilder &builder, Shape shape) const {
  for (int64_t d : axesUpTo(rank())) {
    Expr &size = shape[firstSpatial + d];
    builder.requireAtLeast(size + low[d] + high[d], extent(d),
                           "the padded size of axis " +
                               Twine(firstSpatial + d));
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
  OpBuilder &builder = g.getBuilder();
  if (x.element() != filter.element())
    g.fail("the filter must be of the input's type, " + spell(x.element()) +
           ", but is " + spell(filter.element()));
  Shape input = x.shape();
  input[1] = filter.size(1) * groups;
  g.requireEqual(x.size(1), input[1], "the number of input channels");
  g.requireEqual(filter.size(0) % groups, 0,
                 "the number of filters modulo the number of groups");
  x = g.conform(x, input, "the input");
  Shape shape = window.slide(g, input);
  shape[1] = filter.size(0);

  Attribute padding = takePadding(x, 0, window, 0);
  Axes space = spatialAxes(window);
  auto numbers = ConvDimensionNumbersAttr::get(builder.getContext(), 0, 1,
                                               space, 1, 0, space, 0, 1, space);
  return g.wrap(g.create<ConvolutionOp>(
      tensorOf(shape, element ? element : x.element()),
      {x.value(), filter.value()},
      {{"dimension_numbers", numbers},
       {"window_strides", builder.getDenseI64ArrayAttr(window.strides)},
       {"padding", padding},
       {"rhs_dilation", builder.getDenseI64ArrayAttr(window.dilations)},
       {"feature_group_count", builder.getI64IntegerAttr(groups)},
       {"batch_group_count", builder.getI64IntegerAttr(1)}}));
}

/// Output `stride * i + phase` sees only the taps that equal `phase` modulo the
/// stride. So each phase is an ordinary convolution, and all of them are one
/// with more filters. Unlike a convolution over a dilated input, it multiplies
/// no zeros.
Tensor convolveTransposed(Tensor x, Tensor filter, const Window &window,
                          int64_t groups) {
  TensorBuilder &g = x.builder();
  g.requireEqual(x.size(1), filter.size(0), "the number of input channels");
  g.requireEqual(filter.size(0) % groups, 0,
                 "the number of input channels modulo the number of groups");
  if (g.hasFailed())
    return x;

  int64_t rank = window.rank();
  Window ordinary = {{}, Axes(rank, 1), Axes(rank, 1), {}, {}}, crop = window;
  Shape whole = filter.shape();
  Axes gaps(filter.rank(), 0);
  for (int64_t d : axesUpTo(rank)) {
    int64_t stride = window.strides[d], extent = window.extent(d);
    int64_t taps = llvm::divideCeilSigned(extent, stride);
    whole[firstSpatial + d] = taps * stride;
    gaps[firstSpatial + d] = window.dilations[d] - 1;
    ordinary.sizes.push_back(taps);
    ordinary.low.push_back(taps - 1);
    ordinary.high.push_back(taps - 1);
    crop.low[d] = window.low[d] * -1;
    crop.high[d] = extent - taps * stride - window.high[d];
    g.requireAtLeast((x.size(firstSpatial + d) - 1) * stride + extent,
                     window.low[d] + window.high[d],
                     "the size of a result before its padding is cut");
  }

  // To [group, phases..., outputs, inputs, taps...], then a filter for each of
  // the first three.
  Tensor w = g.wrap(g.pad(filter, g.scalar(0, filter.element()),
                          Axes(filter.rank(), 0), gaps, whole));
  for (int64_t d : llvm::reverse(llvm::seq(rank)))
    w = split(w, firstSpatial + d, window.strides[d]);
  w = split(w, 0, filter.size(0) / groups);
  Axes order = {0};
  for (int64_t d : axesUpTo(rank))
    order.push_back(4 + 2 * d);
  order.append({2, 1});
  for (int64_t d : axesUpTo(rank))
    order.push_back(3 + 2 * d);
  w = transpose(w, order);
  Shape channels(ArrayRef<Expr>(w.shape()).take_front(rank + 2));
  for (int64_t joined = 0; joined <= rank; ++joined)
    w = join(w, 0);
  Tensor y = convolve(x, reverse(w, spatialAxes(window)), ordinary, groups);

  // Channels go last, as they lie after a convolution: for one group and one
  // axis, the phases then join their axis without moving.
  y = moveAxis(y, 1, rank + 1);
  Shape parts = y.shape();
  parts.pop_back();
  parts.append(channels);
  order = {0};
  for (int64_t d : axesUpTo(rank))
    order.append({1 + d, rank + 2 + d});
  order.append({rank + 1, 2 * rank + 2});
  y = transpose(reshape(y, parts), order);
  for (int64_t axis : llvm::seq<int64_t>(1, rank + 2))
    y = join(y, axis);
  return padSpace(moveAxis(y, rank + 1, 1), 0, crop);
}

Tensor reduceWindows(Tensor x, const Operand &initial, const Window &window,
                     Combiner combine) {
  TensorBuilder &g = x.builder();
  Shape shape = window.slide(g, x.shape());
  Tensor start = g.scalar(initial, x.element());
  Attribute padding = takePadding(x, start, window, firstSpatial);
  auto list = [&](const Axes &spatial) {
    return g.getBuilder().getDenseI64ArrayAttr(withLeading(spatial, 1));
  };
  Value result = g.create<ReduceWindowOp>(
      tensorOf(shape, x.element()), {x.value(), start.value()},
      {{"window_dimensions", list(window.sizes)},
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

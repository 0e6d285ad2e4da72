// The ops that make tensors, read their sizes, or move their elements.

#include "compiler/Import/Onnx/Converter.h"
#include "compiler/Import/Onnx/Indices.h"
#include "compiler/Import/Tensors/Quantization.h"

#include <cmath>

namespace ferrule::onnx {
namespace {

constexpr Bounds fromMinusOne = {-1, SizeBuilder::largest};

/// Axes that were an attribute before `opset`, and are input 1 since. None if
/// they are omitted, or after an error.
std::optional<Axes> givenAxes(Node &n, int64_t opset) {
  if (n.opset() < opset)
    return n.has("axes") ? std::optional(n.integers("axes")) : std::nullopt;
  return n.input(1) ? n.fixedIntegers(n.input(1), "the axes") : std::nullopt;
}

Results convertConstant(Node &n) {
  for (StringRef name : {"value", "sparse_value"})
    if (Tensor value = n.tensor(name))
      return {value};
  if (n.has("value_int"))
    return {n.scalar(n.integer("value_int"), n.i64())};
  if (n.has("value_float"))
    return {n.scalar(n.number("value_float"), n.f32())};
  if (n.has("value_ints"))
    return {n.wrap(
        n.constant(n.getBuilder().getI64TensorAttr(n.integers("value_ints"))))};
  if (n.has("value_floats"))
    return {n.vectorOfNumbers(n.numbers("value_floats"), n.f32())};
  return n.error("it needs a value of numbers; strings are not supported");
}

Results convertConstantOfShape(Node &n) {
  Tensor value = n.has("value") ? n.tensor("value") : n.scalar(0, n.f32());
  if (!value)
    return {};
  Shape shape = n.sizes().asShape(n, n.sizeList(n.input(0), "the shape"));
  return {broadcastTo(n.asScalar(value, "the value"), shape)};
}

Results convertShape(Node &n) {
  int64_t rank = n.input(0).rank();
  auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = clamped(n.integer("start", 0));
  int64_t end = std::max(clamped(n.integer("end", rank)), start);
  return {
      n.vectorOfSizes(ArrayRef(n.input(0).shape()).slice(start, end - start))};
}

/// The size by which `others` fall short of the elements of `from`. Sizes that
/// both have cancel first, because `Expr` does not divide by a sum.
Expr missingSize(Node &n, Shape from, const Shape &others) {
  Expr divisor = 1;
  for (const Expr &size : others) {
    if (Expr *same = llvm::find(from, size); same != from.end() && size != 0)
      from.erase(same);
    else
      divisor = divisor * size;
  }
  Expr count = product(from);
  // The sum may also lie within one size of the input.
  if (divisor.terms().size() > 1 && divisor.divisor() != 0) {
    Expr factor = count.divisor() / divisor.divisor();
    for (auto [id, bounds] : symbolsOf(count))
      if (!divisor.dependsOn(id))
        factor = factor * Expr::symbol(id, bounds);
    if (factor * divisor == count)
      return factor;
  }
  n.requireAtLeast(divisor, 1, "with a size of -1, the product of the others");
  return count / divisor;
}

// A size that follows from other sizes is taken as it is. Were it 0, copying
// the input's size in its place could only give another shape without elements.
Results convertReshape(Node &n) {
  Tensor x = n.input(0);
  Shape from = x.shape(),
        to = n.sizeList(n.input(1), "the shape", fromMinusOne);
  bool copiesAtZero = !n.flag("allowzero");
  SmallVector<size_t> open;
  for (auto [axis, size] : llvm::enumerate(to)) {
    n.requireAtLeast(size, -1, "a size");
    bool isFree = !n.isAtMost(0, size);
    if (copiesAtZero && size == 0 && axis >= from.size())
      return n.error("size " + Twine(axis) + " copies the input's, which has " +
                     "the shape " + describe(from));
    if (copiesAtZero && axis < from.size() && (size == 0 || isFree))
      size = n.sizes().ifEqual(n, size, 0, from[axis], size);
    if (isFree)
      open.push_back(axis);
  }
  if (llvm::count(to, -1) > 1)
    return n.error("only one size may be -1, but the shape is " + describe(to));
  if (n.hasFailed())
    return {};
  if (Expr *missing = llvm::find(to, -1); missing != to.end()) {
    *missing = 1;
    *missing = missingSize(n, from, n.sizes().asShape(n, to));
  } else if (!open.empty()) {
    // Only a call shows which size is -1, if any is.
    Shape others = to;
    Expr count = 0;
    for (size_t axis : open) {
      count = count + n.sizes().choose(n, to[axis], 0, 1);
      others[axis] = n.sizes().choose(n, to[axis], to[axis], 1);
    }
    n.requireAtMost(count, 1, "the number of sizes that are -1");
    Expr rest = x.count() / n.max(product(n.sizes().asShape(n, others)), 1);
    for (size_t axis : open)
      to[axis] = n.sizes().choose(n, to[axis], to[axis], rest);
  }
  return {reshape(x, n.sizes().asShape(n, to))};
}

Results convertFlatten(Node &n) {
  Shape shape = n.input(0).shape();
  int64_t axis = n.integer("axis", 1), rank = std::ssize(shape);
  axis = axis == rank ? axis : n.axis(axis, rank);
  return {reshape(n.input(0), {product(ArrayRef(shape).take_front(axis)),
                               product(ArrayRef(shape).drop_front(axis))})};
}

Results convertSqueeze(Node &n) {
  Tensor x = n.input(0);
  if (std::optional<Axes> axes = givenAxes(n, 13))
    return {squeeze(x, n.axes(*axes, x.rank()))};
  Axes units;
  for (auto [axis, size] : llvm::enumerate(x.shape())) {
    if (size == 1)
      units.push_back(static_cast<int64_t>(axis));
    else if (size != 0 && !n.isAtMost(2, size))
      n.require(
          (size - 1) * (size - 1) - 1,
          "with no axes, a size that turns out to be 1 would change the rank" +
              n.getConverter().adviseOn(n.size(size, n.i64())));
  }
  return {squeeze(x, units)};
}

Results convertUnsqueeze(Node &n) {
  std::optional<Axes> axes = givenAxes(n, 13);
  if (!axes)
    return n.error("it needs axes");
  Tensor x = n.input(0);
  return {unsqueeze(x, n.axes(*axes, x.rank() + std::ssize(*axes)))};
}

Results convertTranspose(Node &n) {
  Tensor x = n.input(0);
  Axes order(llvm::reverse(axesUpTo(x.rank())));
  if (n.has("perm"))
    order = n.axes(n.integers("perm"), x.rank());
  if (std::ssize(order) != x.rank())
    return n.error("'perm' must list all " + Twine(x.rank()) + " axes");
  return {transpose(x, order)};
}

Results convertExpand(Node &n) {
  Shape shape = n.sizes().asShape(n, n.sizeList(n.input(1), "the shape"));
  return {
      broadcastTo(n.input(0), n.broadcastShapes(n.input(0).shape(), shape))};
}

Results convertTile(Node &n) {
  Tensor x = n.input(0);
  if (!n.requireRank(n.input(1), 1, "the repeats"))
    return {};
  Shape repeats = n.sizes().asShape(
      n, n.sizesFrom(n.conform(n.input(1), {x.rank()}, "the repeats")));
  if (n.hasFailed())
    return {};
  Shape split, joined;
  Axes axes;
  for (auto [size, times] : llvm::zip(x.shape(), repeats)) {
    axes.push_back(std::ssize(split) + 1);
    split.append({times, size});
    joined.push_back(times * size);
  }
  split = n.sizes().asShape(n, split);
  return n.hasFailed() ? Results()
                       : Results{reshape(broadcastTo(x, split, axes), joined)};
}

Results convertConcat(Node &n) {
  SmallVector<Tensor> parts = n.inputs();
  int64_t axis = n.axis(n.integer("axis"), parts.front().rank());
  return n.hasFailed() ? Results() : Results{concatenate(parts, axis)};
}

Results convertSplit(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.axis(n.integer("axis", 0), x.rank());
  auto count = static_cast<int64_t>(n.outputCount());
  if (n.hasFailed() || count == 0)
    return {};
  Expr total = x.size(axis);
  Shape lengths = llvm::to_vector_of<Expr, 4>(n.integers("split"));
  if (Tensor given = n.input(1); given && given.count() != 0)
    lengths = n.sizesFrom(n.conform(given, {count}, "the lengths"));
  if (lengths.empty() && n.opset() < 18) {
    lengths.assign(count, total / count);
  } else if (lengths.empty()) {
    if (n.integer("num_outputs", count) != count)
      return n.error("'num_outputs' must be the number of outputs, " +
                     Twine(count));
    // A size that the parts divide gives them all the same expression.
    Expr length = ceilDiv(total, count), rest = total;
    for (int64_t i = 0; i < count; ++i) {
      lengths.push_back(i + 1 == count ? rest : n.min(length, rest));
      rest = rest - lengths.back();
    }
  }
  if (std::ssize(lengths) != count)
    return n.error("there are " + Twine(lengths.size()) + " lengths for " +
                   Twine(count) + " outputs");
  return splitAlong(x, axis, lengths);
}

/// The start and the number of elements of a slice along an axis of `size`.
std::pair<Expr, Expr> rangeOf(Node &n, const Expr &size, const Expr &start,
                              const Expr &end, const Expr &step) {
  SizeBuilder &sizes = n.sizes();
  auto within = [&](const Expr &index, const Expr &least, const Expr &most) {
    if (index.isConstant() &&
        std::abs(index.constantTerm()) >= SizeBuilder::largest)
      return index.constantTerm() < 0 ? least : most;
    if (n.isAtMost(0, index))
      return n.min(index, most);
    Expr fromEnd = n.max(index + size, least);
    return n.isAtMost(index, -1)
               ? fromEnd
               : sizes.choose(n, index, n.min(index, most), fromEnd);
  };
  // A start past the end needs no clamping: the slice is empty anyway.
  auto forwards = [&](const Expr &stride) -> std::pair<Expr, Expr> {
    bool isPlain =
        n.isAtMost(0, start) && start.bounds().max < SizeBuilder::largest;
    Expr first = isPlain ? start : within(start, 0, size);
    return {first, ceilDiv(n.max(within(end, 0, size) - first, 0), stride)};
  };
  auto backwards = [&](const Expr &stride) -> std::pair<Expr, Expr> {
    Expr first = n.min(within(start, 0, size - 1), size - 1);
    return {first,
            ceilDiv(n.max(first - within(end, -1, size - 1), 0), stride)};
  };
  if (n.isAtMost(1, step))
    return forwards(step);
  if (n.isAtMost(step, -1))
    return backwards(step * -1);
  Expr stride = n.max(step, step * -1);
  n.requireAtLeast(stride, 1, "the magnitude of a step");
  auto [up, upCount] = forwards(n.max(stride, 1));
  auto [down, downCount] = backwards(n.max(stride, 1));
  return {sizes.choose(n, step, up, down),
          sizes.choose(n, step, upCount, downCount)};
}

Results convertSlice(Node &n) {
  Tensor x = n.input(0);
  auto positions = [&](StringRef name, size_t input) {
    if (n.opset() < 10)
      return n.saturatedSizesFrom(
          n.constant(n.getBuilder().getI64TensorAttr(n.integers(name))));
    return n.input(input) ? n.saturatedSizesFrom(n.input(input)) : Shape();
  };
  if (n.opset() >= 10 && (!n.input(1) || !n.input(2)))
    return n.error("it needs starts and ends");
  if (n.opset() >= 10 && !n.input(1).count().isConstant() &&
      !n.fixedIntegers(n.input(1), "the starts"))
    return {};
  std::optional<Axes> given =
      n.input(3) ? n.fixedIntegers(n.input(3), "the axes") : n.integers("axes");
  Shape starts = positions("starts", 1), ends = positions("ends", 2),
        steps = positions("steps", 4);
  if (steps.empty())
    steps.assign(starts.size(), 1);
  Axes axes = n.axes(
      given && !given->empty() ? *given : axesUpTo(starts.size()), x.rank());
  if (!llvm::all_equal({starts.size(), ends.size(), steps.size(), axes.size()}))
    n.fail("the starts, ends, axes and steps must have one length");
  if (n.hasFailed())
    return {};

  Shape shape = x.shape(), corner(x.rank(), 0), strides(x.rank(), 1);
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps)) {
    auto [first, count] = rangeOf(n, shape[axis], start, end, step);
    shape[axis] = n.sizes().asSize(n, count);
    if (count != 0)
      corner[axis] = first;
    // A step beyond the size is never taken.
    if (!n.isAtMost(count, 1))
      strides[axis] = step;
  }
  return {n.wrap(n.sizes().slice(n, x, corner, shape, strides))};
}

Results convertGather(Node &n) {
  Tensor x = n.input(0), indices = n.input(1);
  int64_t axis = n.axis(n.integer("axis", 0), x.rank());
  if (!n.requireInteger(indices, "the indices") || n.hasFailed())
    return {};
  Expr size = x.size(axis);
  std::optional<Axes> known = n.knownIntegers(indices);
  for (int64_t index : known.value_or(Axes()))
    n.requireAtLeast(size,
                     index < 0 ? -std::max(index, -SizeBuilder::largest)
                               : std::min(index, SizeBuilder::largest) + 1,
                     "for the index " + Twine(index) + ", the size of axis " +
                         Twine(axis));
  if (n.hasFailed())
    return {};
  if (!known || known->size() != 1)
    return {takeFromAny(x, checkedIndices(n, indices, size), axis)};
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.rank(), 1);
  Expr start = known->front() < 0 ? size + known->front() : known->front();
  return {reshape(slice(x, axis, start, 1), shape)};
}

Results convertRange(Node &n) {
  Type element = n.input(0).element();
  auto operand = [&](size_t i) {
    Tensor x = n.asScalar(n.input(i), "a bound or step");
    return x.isFloat() ? x.widened() : x.to(n.i64());
  };
  Tensor start = operand(0), limit = operand(1), delta = operand(2);
  std::optional<SmallVector<double>> step = n.knownNumbers(delta);
  if (step && step->front() == 0)
    return n.error("the step must not be 0");
  Tensor span = limit - start, steps;
  // Sizes can be rounded up by adding, which an Expr follows; others may
  // overflow.
  std::optional<Shape> sizes = n.knownSizes(span);
  bool isSize = sizes && !sizes->front().isConstant();
  if (start.isFloat())
    steps = ceil(span / delta).to(n.i64());
  else if (step && std::abs(step->front()) == 1)
    steps = span * delta;
  else if (isSize && step && step->front() > 0 && step->front() < INT32_MAX)
    steps = (span + delta - 1) / delta;
  else
    steps = span / delta + equal(sign(span % delta), sign(delta)).to(n.i64());
  if (n.hasFailed())
    return {};
  if (!step)
    n.require(n.sizesFrom(unequal(delta, 0).to(n.i64())).front() - 1,
              "the step must not be 0");
  Expr count =
      n.sizes().asSize(n, n.max(n.saturatedSizesFrom(steps).front(), 0));
  if (!isSize)
    n.require(SizeBuilder::largest - 1 - count,
              "the range would have too many elements");
  Tensor positions = n.arange(count, start.element());
  // A plain iota is what later passes know a mask or a position by.
  if (!step || step->front() != 1)
    positions = positions * delta;
  if (n.knownNumbers(start) != SmallVector{0.0})
    positions = positions + start;
  return {positions.to(element)};
}

} // namespace

Results splitAlong(Tensor x, int64_t axis, const Shape &lengths) {
  TensorBuilder &g = x.builder();
  Shape checked = g.sizes().asShape(g, lengths);
  g.requireEqual(std::accumulate(checked.begin(), checked.end(), Expr(0)),
                 x.size(axis), "the sum of the parts' lengths");
  Results parts;
  Expr start = 0;
  for (const Expr &length : checked) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

void addShapeOperators(Operators &ops) {
  ops.add("Constant", 0, convertConstant);
  ops.add("ConstantOfShape", 1, convertConstantOfShape);
  ops.add("Range", 3, convertRange);
  ops.add("Shape", 1, convertShape);
  ops.add("Size", 1, [](Node &n) -> Results {
    return {n.scalar(n.input(0).count(), n.i64())};
  });
  ops.add("Reshape", 2, convertReshape);
  ops.add("Flatten", 1, convertFlatten);
  ops.add("Squeeze", 1, convertSqueeze);
  ops.add("Unsqueeze", 1, convertUnsqueeze);
  ops.add("Transpose", 1, convertTranspose);
  ops.add("Expand", 2, convertExpand);
  ops.add("Tile", 2, convertTile);
  ops.add("Concat", 1, convertConcat);
  ops.add("Split", 1, convertSplit);
  ops.add("Slice", 1, convertSlice);
  ops.add("Gather", 2, convertGather);
}

} // namespace ferrule::onnx

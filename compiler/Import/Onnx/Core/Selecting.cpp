// The ops that select elements, so that the data decides their result's size.

#include "compiler/Import/Onnx/Converter.h"

namespace ferrule::onnx {
namespace {

Tensor flattened(Tensor x) { return reshape(x, {x.count()}); }

/// A vector for each axis of `shape`, from row-major positions.
SmallVector<Tensor> coordinatesOf(Tensor positions, const Shape &shape) {
  SmallVector<Tensor> coordinates;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    Expr stride = product(ArrayRef(shape).drop_front(axis + 1));
    coordinates.push_back(positions / stride % size);
  }
  return coordinates;
}

Results nonZero(Node &n) {
  Tensor x = n.input(0);
  Tensor positions = positionsOfTrue(flattened(unequal(x, 0)));
  if (x.rank() == 0)
    return {n.full({0, positions.count()}, n.i64(), 0)};
  return {stack(coordinatesOf(positions, x.shape()), 0)};
}

Results compress(Node &n) {
  Tensor x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  Tensor mask = n.input(1).to(n.boolean());
  int64_t axis = n.axis(n.integer("axis", 0), x.rank());
  if (!n.requireRank(mask, 1, "the condition") || n.hasFailed())
    return {};
  mask = slice(mask, 0, 0, n.min(mask.count(), x.size(axis)));
  return {take(x, positionsOfTrue(mask), axis)};
}

/// `values` in the order of their `keys` along `axis`. NaNs come last.
Tensor sortedBy(Tensor keys, Tensor values, int64_t axis = 0) {
  return sort({keys, values}, axis, [](ArrayRef<Tensor> a, ArrayRef<Tensor> b) {
    return (a[0] < b[0]) | (isNaN(b[0]) & ~isNaN(a[0]));
  })[1];
}

Tensor orderOf(Tensor keys) {
  return sortedBy(keys,
                  keys.builder().arange(keys.count(), keys.builder().i64()));
}

/// The rows of a matrix in lexicographic order: a stable sort by each column,
/// from the last to the first.
Tensor orderOfRows(Node &n, Tensor rows) {
  Expr width = rows.size(1);
  if (width == 1)
    return orderOf(flattened(rows));
  return n.forLoop(width, n.arange(rows.size(0), n.i64()),
                   [&](Tensor step, ArrayRef<Tensor> order) {
                     Tensor column = take(rows, (width - 1) - step, 1);
                     return SmallVector{
                         sortedBy(take(column, order[0], 0), order[0])};
                   })[0];
}

Results unique(Node &n) {
  Tensor x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  int64_t axis = n.axis(n.integer("axis", 0), x.rank());
  if (n.hasFailed())
    return {};
  Expr count = x.size(axis);
  Tensor rows =
      reshape(moveAxis(x, axis, 0),
              {count, product(permute(x.shape(), axesExcept(x.rank(), axis)))});
  Tensor order = orderOfRows(n, rows), position = n.arange(count, n.i64());
  Tensor here = take(rows, order, 0), before = take(here, position - 1, 0);
  Tensor differs = unequal(here, before) & ~(isNaN(here) & isNaN(before));
  Tensor startsGroup = largest(differs, 1) | equal(position, 0);

  Tensor starts = positionsOfTrue(startsGroup);
  Tensor following = n.arange(starts.count(), n.i64()) + 1;
  Tensor counts =
      where(following < starts.count(), take(starts, following, 0), count) -
      starts;
  Tensor first = take(order, starts, 0);
  Tensor group = sortedBy(order, cumulativeSum(startsGroup.to(n.i64()), 0) - 1);
  if (!n.flag("sorted", true)) {
    Tensor byAppearance = orderOf(first);
    first = take(first, byAppearance, 0);
    counts = take(counts, byAppearance, 0);
    group = take(orderOf(byAppearance), group, 0);
  }
  return {take(x, first, axis), first, group, counts};
}

/// The least and the greatest coordinate of boxes along their two axes.
struct Extents {
  Tensor low[2], high[2];

  Extents(Tensor boxes, bool areCentred) {
    for (int64_t d : {0, 1}) {
      auto part = [&](int64_t i) {
        return squeeze(slice(boxes, boxes.rank() - 1, i, 1), boxes.rank() - 1);
      };
      Tensor a = part(d), b = part(d + 2);
      low[d] = areCentred ? a - b / 2 : minimum(a, b);
      high[d] = areCentred ? a + b / 2 : maximum(a, b);
    }
  }
  Tensor area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

/// The intersection over the union, or 0 where they do not meet.
Tensor overlap(const Extents &a, const Extents &b) {
  auto side = [&](int d) {
    return maximum(minimum(a.high[d], b.high[d]) - maximum(a.low[d], b.low[d]),
                   0);
  };
  Tensor both = side(0) * side(1);
  return where(both > 0, both / (a.area() + b.area() - both), 0);
}

// Every class of every image takes its best remaining box at once, and strikes
// out those that overlap it. Each box notes the step at which it was taken.
Results nonMaxSuppression(Node &n) {
  Tensor boxes = n.input(0), scores = n.input(1);
  if (!n.requireRank(scores, 3, "the scores") ||
      !n.requireFloat(scores, "the scores") ||
      !n.requireFloat(boxes, "the boxes"))
    return {};
  Shape shape = scores.shape();
  Expr count = shape[2];
  boxes = unsqueeze(n.conform(boxes, {shape[0], count, 4}, "the boxes"), 1);
  auto setting = [&](size_t i, Type element) {
    return n.input(i) ? n.asScalar(n.input(i), "a limit").to(element)
                      : n.scalar(0, element);
  };
  Tensor most = setting(2, n.i64()), threshold = setting(3, boxes.element());
  bool areCentred = n.flag("center_point_box");
  Tensor remaining =
      n.input(4) ? scores > setting(4, scores.element()) : ~isNaN(scores);
  Tensor position = n.positions(shape, n.i64(), 2);
  if (n.hasFailed())
    return {};

  Tensor taken = n.whileLoop(
      {n.scalar(0, n.i64()), remaining, n.full(shape, n.i64(), count)},
      [&](ArrayRef<Tensor> now) {
        return (now[0] < most) & largest(now[1], {0, 1, 2});
      },
      [&](ArrayRef<Tensor> now) -> SmallVector<Tensor> {
        Tensor step = now[0], left = now[1];
        Tensor best =
            largest(where(left, scores, n.lowest(scores.element())), 2, true);
        Tensor chosen =
            equal(position,
                  smallest(where(left & equal(scores, best), position, count),
                           2, true));
        Tensor box = sum(where(unsqueeze(chosen, 3), boxes, 0), 2, true);
        Tensor near =
            overlap({boxes, areCentred}, {box, areCentred}) > threshold;
        return {step + 1, left & ~chosen & ~near, where(chosen, step, now[2])};
      })[2];

  SmallVector<Tensor> ranked =
      sort({taken, position}, 2,
           [](ArrayRef<Tensor> a, ArrayRef<Tensor> b) { return a[0] < b[0]; });
  Tensor places = positionsOfTrue(flattened(ranked[0] < count));
  SmallVector<Tensor> columns = coordinatesOf(places, shape);
  columns[2] = take(flattened(ranked[1]), places, 0);
  return {stack(columns, 1)};
}

} // namespace

void addSelectingOperators(Operators &ops) {
  ops.add("NonZero", 1, nonZero);
  ops.add("Compress", 2, compress);
  ops.add("Unique", 1, unique);
  ops.add("NonMaxSuppression", 2, nonMaxSuppression);
}

} // namespace ferrule::onnx

#include "compiler/Import/Tensors/Indexing.h"

namespace ferrule::tensors {
namespace {

using namespace stablehlo;

Axes axesBetween(int64_t begin, int64_t end) {
  return llvm::to_vector<4>(llvm::seq(begin, end));
}

Tensor asVectors(ArrayRef<Tensor> indices) {
  SmallVector<Operand> wide;
  for (Tensor index : indices)
    wide.emplace_back(index.to(index.builder().i64()));
  SmallVector<Tensor, 3> components = broadcastTogether(wide);
  return stack(components, components.front().rank());
}

/// `x`, cut down to `shape` along every axis but `axis`.
Tensor cornerOf(Tensor x, const Shape &shape, int64_t axis) {
  for (int64_t d : axesExcept(x.rank(), axis)) {
    x.builder().requireAtMost(shape[d], x.size(d),
                              "size " + Twine(d) + " of the indices");
    if (!x.builder().hasFailed())
      x = slice(x, d, 0, shape[d]);
  }
  return x;
}

Tensor scatter(Tensor x, Tensor indices, Tensor updates,
               ScatterDimensionNumbersAttr numbers, Combiner combine) {
  TensorBuilder &g = x.builder();
  if (updates.element() != x.element())
    g.fail("the updates must be of type " + spell(x.element()) + ", but are " +
           spell(updates.element()));
  Value result = g.create<ScatterOp>(
      x.value().getType(), {x.value(), indices.value(), updates.value()},
      {{"scatter_dimension_numbers", numbers}});
  Type scalar = tensorOf({}, x.element());
  g.fillRegion(result.getDefiningOp()->getRegion(0), {scalar, scalar},
               [&](ArrayRef<Tensor> pair) -> SmallVector<Tensor> {
                 return {combine ? combine(pair[0], pair[1]) : pair[1]};
               });
  return g.wrap(result);
}

} // namespace

Tensor takeAtVectors(Tensor x, Tensor indices, int64_t batchRank) {
  TensorBuilder &g = x.builder();
  int64_t vectorAxis = indices.rank() - 1;
  int64_t indexed = batchRank + indices.size(-1).constantTerm();
  Shape needed = indices.shape();
  for (int64_t d : axesUpTo(batchRank))
    needed[d] = x.size(d);
  indices = g.conform(indices, needed, "the indices");

  Shape shape(ArrayRef(needed).drop_back());
  Axes sliceSizes(indexed, 1);
  for (int64_t d : axesBetween(indexed, x.rank())) {
    shape.push_back(x.size(d));
    sliceSizes.push_back(x.size(d).constant().value_or(ShapedType::kDynamic));
  }
  if (x.count() == 0)
    return g.full(shape, x.element(), 0);
  Axes batch = axesUpTo(batchRank), chosen = axesBetween(batchRank, indexed);
  auto numbers = GatherDimensionNumbersAttr::get(
      g.getLoc().getContext(), axesBetween(vectorAxis, std::ssize(shape)),
      chosen, batch, batch, chosen, vectorAxis);
  return g.wrap(g.create<GatherOp>(
      tensorOf(shape, x.element()), {x.value(), indices.value()},
      {{"dimension_numbers", numbers},
       {"slice_sizes", g.getBuilder().getDenseI64ArrayAttr(sliceSizes)}}));
}

Tensor takeAt(Tensor x, ArrayRef<Tensor> indices) {
  return takeAtVectors(x, asVectors(indices));
}

Tensor takeAlong(Tensor x, Tensor indices, int64_t axis) {
  TensorBuilder &g = x.builder();
  x = cornerOf(x, indices.shape(), axis);
  if (x.count() == 0)
    return g.full(indices.shape(), x.element(), 0);
  Axes others = axesExcept(x.rank(), axis);
  auto numbers = GatherDimensionNumbersAttr::get(
      g.getLoc().getContext(), {}, axis, others, others, axis, x.rank());
  return g.wrap(g.create<GatherOp>(
      tensorOf(indices.shape(), x.element()), {x.value(), indices.value()},
      {{"dimension_numbers", numbers},
       {"slice_sizes",
        g.getBuilder().getDenseI64ArrayAttr(Axes(x.rank(), 1))}}));
}

Tensor putAtVectors(Tensor x, Tensor indices, Tensor updates,
                    Combiner combine) {
  TensorBuilder &g = x.builder();
  int64_t vectorAxis = indices.rank() - 1;
  int64_t indexed = indices.size(-1).constantTerm();
  Shape shape = indices.shape();
  shape.pop_back();
  for (int64_t d : axesBetween(indexed, x.rank()))
    shape.push_back(x.size(d));
  auto numbers = ScatterDimensionNumbersAttr::get(
      g.getLoc().getContext(), axesBetween(vectorAxis, std::ssize(shape)),
      axesUpTo(indexed), {}, {}, axesUpTo(indexed), vectorAxis);
  return scatter(x, indices, g.conform(updates, shape, "the updates"), numbers,
                 combine);
}

Tensor putAt(Tensor x, ArrayRef<Tensor> indices, Tensor updates,
             Combiner combine) {
  return putAtVectors(x, asVectors(indices), updates, combine);
}

Tensor putAlong(Tensor x, Tensor indices, Tensor updates, int64_t axis,
                Combiner combine) {
  TensorBuilder &g = x.builder();
  Shape shape = indices.shape();
  updates = g.conform(updates, shape, "the updates");
  Axes others = axesExcept(x.rank(), axis);
  // Lines that go together are independent, which a backend can see.
  if (permute(shape, others) == permute(x.shape(), others))
    return scatter(x, indices, updates,
                   ScatterDimensionNumbersAttr::get(g.getLoc().getContext(), {},
                                                    axis, others, others, axis,
                                                    x.rank()),
                   combine);
  SmallVector<Tensor> components(x.rank(), indices);
  for (int64_t d : others) {
    g.requireAtMost(shape[d], x.size(d),
                    "size " + Twine(d) + " of the indices");
    components[d] = g.positions(shape, g.i64(), d);
  }
  return putAt(x, components, updates, combine);
}

Tensor positionOfExtremum(Tensor x, int64_t axis, Extremum which, bool last) {
  TensorBuilder &g = x.builder();
  Tensor extremum = which == Extremum::Greatest ? largest(x, axis, true)
                                                : smallest(x, axis, true);
  Tensor holds = equal(x, extremum);
  if (x.isFloat())
    holds = holds | isNaN(x);
  Type counter = x.size(axis).bounds().max <= INT32_MAX ? g.i32() : g.i64();
  Tensor positions = g.positions(x.shape(), counter, axis);
  Tensor found =
      last ? largest(where(holds, positions, 0), axis, true)
           : smallest(where(holds, positions, x.size(axis)), axis, true);
  return found.to(g.i64());
}

Ranked extremes(Tensor x, int64_t axis, const Expr &count, Extremum which) {
  TensorBuilder &g = x.builder();
  int64_t last = x.rank() - 1;
  Tensor rows = moveAxis(x, axis, last);
  Type counter = x.size(axis).bounds().max <= INT32_MAX ? g.i32() : g.i64();
  SmallVector<Tensor> sorted =
      sort({rows, g.positions(rows.shape(), counter, last)}, last,
           [&](ArrayRef<Tensor> a, ArrayRef<Tensor> b) {
             Tensor high = which == Extremum::Greatest ? a[0] : b[0];
             Tensor low = which == Extremum::Greatest ? b[0] : a[0];
             return x.isFloat() ? (high > low) | (isNaN(high) & ~isNaN(low))
                                : high > low;
           });
  auto first = [&](Tensor all) {
    return moveAxis(slice(all, last, 0, count), last, axis);
  };
  return {first(sorted[0]), first(sorted[1]).to(g.i64())};
}

Tensor flooredRemainder(Tensor x, const Operand &divisor) {
  SmallVector<Tensor, 3> both = broadcastTogether({x, divisor});
  Tensor y = both[1], rest = both[0] % y;
  if (x.element().isUnsignedInteger())
    return rest;
  Tensor floored =
      where(unequal(rest, 0) & unequal(rest < 0, y < 0), rest + y, rest);
  if (!x.isFloat())
    return floored;
  return where(equal(rest, 0), where(y < 0, y.filled(-0.0), 0), floored);
}

Tensor reflectIndices(Tensor indices, const Expr &size, bool repeatsEnds) {
  Expr period = repeatsEnds ? size * 2 : size * 2 - 2;
  Tensor divisor = indices.builder().scalar(period, indices.element());
  Tensor phase = flooredRemainder(indices, maximum(divisor, 1));
  return where(phase < size, phase, period - (repeatsEnds ? 1 : 0) - phase);
}

} // namespace ferrule::tensors

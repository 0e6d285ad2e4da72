// Groups of rows, each times a matrix of its own, as one batched product. Each
// group is padded to whole tiles of rows, and each tile picks its matrix. So
// the work is that of one dense product and at most a tile for each group.

#include "compiler/Expand/GroupedProduct.h"

namespace ferrule::expand {
namespace {

using namespace stablehlo;

/// `x[places]`, with each place clamped.
Value take(Graph &g, Value x, const Term &places) {
  Shape shape = shapeOf(x);
  shape.front() = shapeOf(places.value()).front();
  Axes sizes(cast<ShapedType>(x.getType()).getShape());
  sizes.front() = 1;
  auto numbers = GatherDimensionNumbersAttr::get(
      x.getContext(), axesExcept(sizes.size(), 0), {0}, {}, {}, {0}, 1);
  return GatherOp::create(g.builder, tensorOf(shape, elementOf(x)), x,
                          places.value(), numbers, sizes,
                          /*indices_are_sorted=*/false);
}

/// For each place below `count`, the sum of the `values` whose key is no
/// greater.
Term sumUpTo(Graph &g, const Expr &count, const Term &keys,
             const Term &values) {
  Shape pairs{count, shapeOf(keys.value()).front()};
  auto spread = [&](const Term &x) {
    return g.term(g.broadcast(x.value(), pairs, 1));
  };
  return g.term(g.sum(select(spread(keys) <= g.positions(pairs, 0),
                             spread(keys.like(values)), 0)
                          .value(),
                      1));
}

} // namespace

Value multiplyInGroups(Graph &g, Value lhs, Value rhs, Value sizes,
                       Type element) {
  Shape stack = shapeOf(rhs);
  Expr rows = shapeOf(lhs).front(), groups = stack[0];
  int64_t tileRows = (rows / groups).bounds().max >= 128 ? 128 : 64;
  Expr tiles = (rows + groups * (tileRows - 1)) / tileRows;
  if (rows.bounds().max < tiles.bounds().min)
    tiles = rows;
  auto height = static_cast<double>(tileRows);

  Type wide = g.builder.getI64Type();
  Term counts = g.term(g.convert(sizes, wide)),
       numbers = g.positions({groups}, 0);
  Term ends = sumUpTo(g, groups, numbers, counts);
  Term ownTiles = (counts + (height - 1)) / height;
  Term tileEnds = sumUpTo(g, groups, numbers, ownTiles);
  // A row moves down by the padding of the groups before its own.
  Term padding = ownTiles * height - counts;

  Term shifts = sumUpTo(g, tiles, tileEnds, padding);
  Shape slots{tiles, tileRows};
  Term sources = g.positions(slots, 0) * height + g.positions(slots, 1) -
                 g.term(g.broadcast(shifts.value(), slots, Axes{0}));
  Value tiled = g.reshape(
      take(g, lhs, g.term(g.reshape(sources.value(), {product(slots)}))),
      {tiles, tileRows, stack[1]});
  Value products = DotGeneralOp::create(
      g.builder, tensorOf(Shape{tiles, tileRows, stack[2]}, element), tiled,
      take(g, rhs, sumUpTo(g, tiles, tileEnds, 1)),
      DotDimensionNumbersAttr::get(lhs.getContext(), {0}, {0}, {2}, {1}),
      nullptr, nullptr);

  Term row = g.positions({rows}, 0);
  Value result = take(g, g.reshape(products, {product(slots), stack[2]}),
                      row + sumUpTo(g, rows, ends, padding));
  Term isInGroup =
      row < g.term(g.broadcast(g.sum(counts.value(), Axes{0}), {rows}, {}));
  return g.select(g.broadcast(isInGroup.value(), shapeOf(result), Axes{0}),
                  result, g.splatLike(result, 0));
}

} // namespace ferrule::expand

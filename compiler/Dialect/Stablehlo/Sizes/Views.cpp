// SizeBuilder: moving elements between shapes that are checked at run time.
//
// Every op has exact sizes in its types. Where two expressions are equal only
// by a check, a slice of everything changes one into the other: it is a view,
// so it fuses, and no later pass needs to know of the check.

#include "compiler/Dialect/Stablehlo/SizeBuilder.h"
#include "compiler/Dialect/Stablehlo/Sizes/Gathering.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule {
namespace {

using namespace stablehlo;

/// Stands for a tensor that no call reaches.
Value unreachable(GraphBuilder &g, Value x, const Shape &shape) {
  return g.splat(shape, getElementTypeOrSelf(x), 0);
}

Value respell(GraphBuilder &g, Value x, const Shape &shape) {
  return g.slice(x, Axes(shape.size(), 0), shape);
}

/// Repeats dimension `axis` up to `size`: element `i` is `x[i % its size]`.
Value cycle(GraphBuilder &g, Value x, int64_t axis, const Expr &size) {
  Shape copies = shapeOf(x);
  Expr period = copies[axis];
  copies.insert(copies.begin() + axis, size);
  Value all = g.broadcast(x, copies, axesExcept(copies.size(), axis));
  return respell(g, g.reshape(all, resized(x, axis, size * period)),
                 resized(x, axis, size));
}

/// A pad of one dimension by any amounts. Each position that holds no element
/// of `x` takes one padding element from its end.
Value padByGather(GraphBuilder &g, Value x, Value padding, int64_t axis,
                  const Expr &low, const Expr &interior, const Expr &size) {
  Expr count = shapeOf(x)[axis];
  Axes zeros(rankOf(x), 0);
  Value extended = g.pad(x, padding, zeros, zeros, resized(x, axis, count + 1));
  auto repeat = [&](const Expr &value) {
    return progression(g, size, value, 0);
  };
  Value step = repeat(interior + 1), zero = repeat(0);
  Value offset = progression(g, size, low * -1, 1);
  Value isElement =
      g.elementwise<AndOp>(g.compare(ComparisonDirection::GE, offset, zero),
                           g.compare(ComparisonDirection::EQ,
                                     g.elementwise<RemOp>(offset, step), zero));
  // A gather clamps the positions that lie past the end.
  return take(g, extended, axis,
              g.select(isElement, g.divide(offset, step), repeat(count)));
}

} // namespace

Value SizeBuilder::conform(GraphBuilder &g, Value x, const Shape &shape) {
  bool mayFit = requireEqual(g, rankOf(x), std::ssize(shape), "a rank");
  for (auto [axis, sizes] : llvm::enumerate(llvm::zip(shapeOf(x), shape)))
    mayFit = mayFit && requireEqual(g, std::get<0>(sizes), std::get<1>(sizes),
                                    "dimension " + Twine(axis));
  return mayFit ? respell(g, x, shape) : unreachable(g, x, shape);
}

Value SizeBuilder::reshape(GraphBuilder &g, Value x, const Shape &shape) {
  Expr count = elementCount(x);
  if (!require(g, count - product(shape), /*isEquality=*/true,
               {"cannot reshape ", " elements to ", ""},
               {count, product(shape)}))
    return unreachable(g, x, shape);
  if (count == product(shape))
    return g.reshape(x, shape);

  // Dimensions that both shapes start or end with stay apart, which keeps the
  // indices simple. One that may be 0 says nothing of the rest, but then there
  // is no element to read.
  Shape from = shapeOf(x);
  size_t most = std::min(from.size(), shape.size()), head = 0, tail = 0;
  auto isShared = [](const Expr &a, const Expr &b) { return a == b && a != 0; };
  while (head < most && isShared(from[head], shape[head]))
    ++head;
  while (head + tail < most &&
         isShared(from.rbegin()[tail], shape.rbegin()[tail]))
    ++tail;
  auto merged = [&](ArrayRef<Expr> sizes) {
    Shape result(sizes.take_front(head));
    result.push_back(product(sizes.drop_front(head).drop_back(tail)));
    llvm::append_range(result, sizes.take_back(tail));
    return result;
  };
  Shape before = merged(from), after = merged(shape);
  if (before[head].isConstant() && after[head].isConstant())
    before = {count}, after = {product(shape)};
  return g.reshape(respell(g, g.reshape(x, before), after), shape);
}

Value SizeBuilder::broadcast(GraphBuilder &g, Value x, const Shape &shape,
                             ArrayRef<int64_t> axes) {
  for (auto [axis, to] : llvm::enumerate(axes)) {
    Expr size = shapeOf(x)[axis], wanted = shape[to];
    if (size == 1 || size == wanted)
      continue;
    bool mayRepeat = size != 0 && wanted != 1 && !proves(size - 2) &&
                     !provesEqual(size, wanted);
    Expr test = mayRepeat ? (size - 1) * (size - wanted) : size - wanted;
    if (!require(
            g, test, /*isEquality=*/true,
            {"cannot broadcast dimension " + std::to_string(axis) + " from ",
             " to ", ""},
            {size, wanted}))
      return unreachable(g, x, shape);
    x = mayRepeat ? cycle(g, x, static_cast<int64_t>(axis), wanted)
                  : respell(g, x, resized(x, axis, wanted));
  }
  return g.broadcast(x, shape, axes);
}

Value SizeBuilder::slice(GraphBuilder &g, Value x, const Shape &starts,
                         const Shape &shape, const Shape &strides) {
  if (product(shape) == 0)
    return unreachable(g, x, shape);
  size_t rank = shape.size();
  // An empty slice may start anywhere.
  for (auto [axis, whole] : llvm::enumerate(shapeOf(x))) {
    Expr first = starts[axis], last = first + (shape[axis] - 1) * strides[axis];
    bool ascends = proves(strides[axis]), descends = proves(strides[axis] * -1);
    SmallVector<Expr> tests;
    if (!descends)
      tests.append({first, whole - 1 - last});
    if (!ascends || descends)
      tests.append({last, whole - 1 - first});
    for (const Expr &test : tests)
      if (!proves(test) &&
          !require(
              g, choose(g, shape[axis] - 1, test, 0), /*isEquality=*/false,
              {"cannot take elements ", " to ",
               " from dimension " + std::to_string(axis) + ", whose size is ",
               ""},
              {first, last, whole}))
        return unreachable(g, x, shape);
  }

  // A start that is a number needs only a view, and so does a stride.
  Type integer = g.getBuilder().getI64Type();
  Axes fixedStarts(rank, 0), fixedStrides(rank, 1);
  Shape offsets(rank, 0), block = shapeOf(x);
  for (int64_t axis : axesUpTo(rank)) {
    Expr start = starts[axis];
    int64_t stride =
        shape[axis] == 1 ? 1 : strides[axis].constant().value_or(0);
    if (stride < 0) {
      x = g.reverse(x, axis);
      start = block[axis] - 1 - start;
      stride = -stride;
    }
    Expr extent = (shape[axis] - 1) * stride + 1;
    if (stride > 0 && start.isConstant() && start.constantTerm() >= 0 &&
        block[axis].bounds().max >= start.constantTerm()) {
      fixedStarts[axis] = start.constantTerm();
    } else if (stride > 0) {
      offsets[axis] = start;
      block[axis] = stride == 1 ? shape[axis] : maximum(g, extent, 0);
    } else {
      block[axis] = shape[axis];
      x = take(g, x, axis, progression(g, shape[axis], start, strides[axis]));
    }
    fixedStrides[axis] = std::max<int64_t>(stride, 1);
  }
  if (block != shapeOf(x)) {
    SmallVector<Value> operands = {x};
    for (const Expr &offset : offsets)
      operands.push_back(g.size(offset, integer));
    RankedTensorType type = tensorOf(block, getElementTypeOrSelf(x));
    x = g.create<DynamicSliceOp>(
        type, operands,
        {{"slice_sizes",
          g.getBuilder().getDenseI64ArrayAttr(type.getShape())}});
  }
  return g.slice(x, fixedStarts, shape, fixedStrides);
}

Value SizeBuilder::pad(GraphBuilder &g, Value x, Value padding,
                       const Shape &low, const Shape &interior,
                       const Shape &shape) {
  for (const Expr &between : interior)
    if (!requireAtLeast(g, between, 0, "interior padding"))
      return unreachable(g, x, shape);

  // A low edge that is a number is a pad. One that surely leaves room for `x`
  // is an update of the padding. Any other is a gather.
  size_t rank = shape.size();
  Axes fixedLow(rank, 0), fixedInterior(rank, 0);
  Shape block = shape, offsets(rank, 0);
  for (int64_t axis : axesUpTo(rank)) {
    Expr size = shapeOf(x)[axis], spread = size + (size - 1) * interior[axis];
    bool isRegular = interior[axis] == 0 ||
                     (interior[axis].isConstant() && proves(size - 1));
    if (isRegular && low[axis].isConstant()) {
      fixedLow[axis] = low[axis].constantTerm();
    } else if (isRegular && proves(low[axis]) &&
               proves(shape[axis] - spread - low[axis])) {
      offsets[axis] = low[axis];
      block[axis] = spread;
    } else {
      x = padByGather(g, x, padding, axis, low[axis], interior[axis],
                      shape[axis]);
      continue;
    }
    fixedInterior[axis] = interior[axis].constantTerm();
  }
  x = g.pad(x, padding, fixedLow, fixedInterior, block);
  if (block == shape)
    return x;
  auto starts = llvm::map_to_vector(offsets, [&](const Expr &offset) {
    return g.size(offset, g.getBuilder().getI64Type());
  });
  return DynamicUpdateSliceOp::create(
      g.getBuilder(), g.getLoc(), g.broadcast(padding, shape, {}), x, starts);
}

} // namespace ferrule

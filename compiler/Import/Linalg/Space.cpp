#include "compiler/Import/Linalg/Space.h"

namespace ferrule::raising {
namespace {

using namespace tensors;

constexpr unsigned firstLoopSymbol = 1 << 24;
/// In place of a loop: the axis is gathered.
constexpr int64_t gathered = -1;

/// The positions of `keys` in ascending order of those.
Axes orderOf(ArrayRef<int64_t> keys) {
  Axes order = axesUpTo(keys.size());
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return std::pair(keys[a], a) < std::pair(keys[b], b);
  });
  return order;
}

} // namespace

Expr Space::symbol(int64_t loop) const {
  int64_t last = std::max<int64_t>(extents[loop].bounds().max - 1, 1);
  return Expr::symbol(firstLoopSymbol + loop, {0, last});
}

Index Space::symbols() const {
  return llvm::map_to_vector<4>(axesUpTo(rank()),
                                [&](int64_t loop) { return symbol(loop); });
}

Axes Space::loopsIn(const Expr &index) {
  Axes loops;
  for (auto [id, bounds] : symbolsOf(index))
    if (id >= firstLoopSymbol)
      loops.push_back(id - firstLoopSymbol);
  return loops;
}

std::optional<Expr> Space::strideOf(const Expr &index, int64_t loop) {
  return index.strideOf(firstLoopSymbol + loop);
}

Tensor Space::positions(TensorBuilder &g, int64_t loop) const {
  return spread(g.arange(extents[loop], g.i64()), loop);
}

Axes Space::loopsOf(Tensor x) const {
  return llvm::filter_to_vector<4>(
      axesUpTo(x.rank()), [&](int64_t loop) { return x.size(loop) != 1; });
}

Tensor Space::spread(Tensor x, ArrayRef<int64_t> loops) const {
  return unsqueeze(transpose(x, orderOf(loops)), axesExcept(rank(), loops));
}

Tensor Space::collect(Tensor x, ArrayRef<int64_t> loops) const {
  Axes order = orderOf(loops), sorted = permute(loops, order);
  if (x.rank() != 0)
    x = reshape(x, permute(x.shape(), sorted));
  return broadcastTo(x.rank() == 0 ? x : transpose(x, inverse(order)),
                     permute(extents, loops));
}

Tensor Space::read(Tensor x, ArrayRef<std::optional<Expr>> known, bool inRange,
                   function_ref<Tensor(int64_t)> compute) const {
  if (x.rank() == 0)
    return x;
  TensorBuilder &g = x.builder();
  Shape starts(x.rank(), 0), sizes = x.shape(), strides(x.rank(), 1), kept;
  Axes loops;
  SmallVector<Operand> subscripts;
  for (int64_t axis : axesUpTo(x.rank())) {
    Axes moving = loopsIn(known[axis].value_or(0));
    Expr start = known[axis].value_or(0), count = 1;
    std::optional<Expr> stride =
        known[axis] ? std::optional<Expr>(1) : known[axis];
    if (!moving.empty()) {
      bool isFree = moving.size() == 1 && !is_contained(loops, moving[0]);
      stride = isFree ? strideOf(start, moving[0]) : std::nullopt;
      start = start.substitute(firstLoopSymbol + moving[0], 0);
      count = extents[moving[0]];
    }
    auto fits = [&](const Expr &index) {
      return g.isAtMost(0, index) && g.isAtMost(index + 1, sizes[axis]);
    };
    bool isWhole = stride == Expr(1) && start == 0 && count == sizes[axis];
    if (!stride || !(inRange || isWhole ||
                     (fits(start) && fits(start + (count - 1) * *stride)))) {
      loops.push_back(gathered);
      kept.push_back(sizes[axis]);
      subscripts.emplace_back(compute(axis));
      continue;
    }
    starts[axis] = start, sizes[axis] = count, strides[axis] = *stride;
    if (!moving.empty()) {
      loops.push_back(moving[0]);
      kept.push_back(count);
    }
  }
  if (sizes != x.shape() || strides != Shape(x.rank(), 1))
    x = g.wrap(g.sizes().slice(g, x, starts, sizes, strides));
  x = reshape(x, kept);
  return subscripts.empty() ? spread(x, loops) : gather(x, loops, subscripts);
}

// An axis that runs along a loop is a batch if the subscripts vary along that
// loop too, and is otherwise taken whole, as the row of an embedding is.
Tensor Space::gather(Tensor x, ArrayRef<int64_t> loops,
                     ArrayRef<Operand> subscripts) const {
  TensorBuilder &g = x.builder();
  SmallVector<Tensor, 3> components = broadcastTogether(subscripts);
  Axes varying = loopsOf(components.front()), order = orderOf(loops);
  for (Tensor &component : components)
    component = collect(component, varying);
  x = transpose(x, order);

  SetVector<int64_t, Axes> inResult(varying.begin(), varying.end());
  inResult.insert_range(
      llvm::drop_begin(permute(loops, order), components.size()));
  Axes result = inResult.takeVector();
  llvm::sort(result);
  Shape shape = permute(extents, result);
  if (x.count() == 0)
    return spread(g.full(shape, x.element(), 0), result);

  Axes chosen = axesUpTo(components.size()), sliceSizes(x.rank(), 1);
  Axes offsets, batches, batchesOfIndices;
  for (int64_t axis : axesExcept(x.rank(), chosen)) {
    int64_t loop = loops[order[axis]];
    if (is_contained(varying, loop)) {
      batches.push_back(axis);
      batchesOfIndices.push_back(llvm::find(varying, loop) - varying.begin());
    } else {
      offsets.push_back(llvm::find(result, loop) - result.begin());
      sliceSizes[axis] = x.size(axis).constant().value_or(ShapedType::kDynamic);
    }
  }
  auto numbers = stablehlo::GatherDimensionNumbersAttr::get(
      g.getLoc().getContext(), offsets, chosen, batches, batchesOfIndices,
      chosen, std::ssize(varying));
  Value taken = stablehlo::GatherOp::create(
      g.getBuilder(), g.getLoc(), tensorOf(shape, x.element()), x,
      stack(components, std::ssize(varying)), numbers, sliceSizes,
      /*indices_are_sorted=*/false);
  return spread(g.wrap(taken), result);
}

} // namespace ferrule::raising

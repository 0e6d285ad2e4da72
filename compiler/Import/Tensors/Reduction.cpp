#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::tensors {

using namespace stablehlo;

Tensor reduce(Tensor x, const Operand &initial, ArrayRef<int64_t> axes,
              bool keep, Combiner combine) {
  if (axes.empty())
    return x;
  TensorBuilder &g = x.builder();
  Axes sorted(axes);
  llvm::sort(sorted);
  Tensor result =
      g.wrap(g.reduce(x, g.scalar(initial, x.element()), sorted,
                      [&](GraphBuilder &, Value a, Value b) -> Value {
                        return combine(g.wrap(a), g.wrap(b));
                      }));
  return keep ? unsqueeze(result, sorted) : result;
}

Tensor sum(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return reduce(x, 0, axes, keep, [](Tensor a, Tensor b) { return a + b; });
}

Tensor mean(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return sum(x, axes, keep) / product(permute(x.shape(), axes));
}

Tensor largest(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return reduce(x, x.builder().lowest(x.element()), axes, keep,
                [](Tensor a, Tensor b) { return maximum(a, b); });
}

Tensor smallest(Tensor x, ArrayRef<int64_t> axes, bool keep) {
  return reduce(x, x.builder().highest(x.element()), axes, keep,
                [](Tensor a, Tensor b) { return minimum(a, b); });
}

Tensor cumulativeSum(Tensor x, int64_t axis) {
  if (x.size(axis) == 0 || x.size(axis) == 1)
    return x;
  TensorBuilder &g = x.builder();
  Axes window(x.rank(), 1), padding(2 * x.rank(), 0);
  window[axis] = x.size(axis).constant().value_or(ShapedType::kDynamic);
  padding[2 * axis] =
      (x.size(axis) - 1).constant().value_or(ShapedType::kDynamic);
  auto op = ReduceWindowOp::create(
      g.getBuilder(), g.getLoc(), x.value().getType(), x.value(),
      g.scalar(0, x.element()).value(), window, nullptr, nullptr, nullptr,
      DenseIntElementsAttr::get(RankedTensorType::get({x.rank(), 2}, g.i64()),
                                padding));
  buildReducer(g.getBuilder(), g.getLoc(), op.getBody(), x.element(),
               AddOp::getOperationName());
  return g.wrap(op.getResult(0));
}

// Each true element writes its position at the count of those before it. The
// others aim past the end, where a scatter drops them.
Tensor positionsOfTrue(Tensor mask) {
  TensorBuilder &g = mask.builder();
  Tensor ones = mask.to(g.i64());
  Expr count =
      g.sizesFrom(sum(ones, 0), {0, mask.count().bounds().max}).front();
  Tensor empty = g.full({count}, g.i64(), 0);
  if (count == 0)
    return empty;
  Tensor places = where(mask, cumulativeSum(ones, 0) - 1, count);
  auto dims = ScatterDimensionNumbersAttr::get(g.getLoc().getContext(), {},
                                               Axes{0}, {}, {}, Axes{0}, 1);
  auto op = ScatterOp::create(
      g.getBuilder(), g.getLoc(), empty.value().getType(), empty.value(),
      places, g.arange(mask.count(), g.i64()).value(), dims,
      /*indices_are_sorted=*/false, /*unique_indices=*/true);
  Type scalar = tensorOf({}, g.i64());
  g.fillRegion(op.getUpdateComputation(), {scalar, scalar},
               [](ArrayRef<Tensor> both) { return SmallVector{both[1]}; });
  return g.wrap(op.getResult(0));
}

SmallVector<Tensor>
sort(ArrayRef<Tensor> tensors, int64_t axis,
     function_ref<Tensor(ArrayRef<Tensor>, ArrayRef<Tensor>)> precedes) {
  TensorBuilder &g = tensors.front().builder();
  SmallVector<Value> operands = valuesOf(tensors);
  auto op = SortOp::create(g.getBuilder(), g.getLoc(),
                           ValueRange(operands).getTypes(), operands, axis,
                           /*is_stable=*/true);
  SmallVector<Type> scalars;
  for (Tensor x : tensors)
    scalars.append(2, tensorOf({}, x.element()));
  g.fillRegion(op.getComparator(), scalars, [&](ArrayRef<Tensor> pairs) {
    SmallVector<Tensor> sides[2];
    for (auto [index, scalar] : llvm::enumerate(pairs))
      sides[index % 2].push_back(scalar);
    return SmallVector{precedes(sides[0], sides[1])};
  });
  return g.wrapAll(op.getResults());
}

} // namespace ferrule::tensors

// Reductions, running totals, and searches for extremes.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Indexing.h"

#include <cmath>

namespace ferrule::onnx {
namespace {

using AxesRef = ArrayRef<int64_t>;

Tensor magnitude(Tensor x) {
  return x.element().isUnsignedInteger() ? x : abs(x);
}

Tensor logSumExp(Tensor x, AxesRef axes, bool keep) {
  Tensor peak = largest(x, axes, true);
  peak = where(abs(peak) < HUGE_VAL, peak, 0);
  return log(sum(exp(x - peak), axes, keep)) +
         (keep ? peak : squeeze(peak, axes));
}

struct Reduction {
  /// The type that it is computed in.
  enum Working : uint8_t { Own, Wide, Real };

  StringRef name;
  Working working;
  Tensor (*function)(Tensor, AxesRef, bool keep);
};

const Reduction reductions[] = {
    {"ReduceL1", Reduction::Wide,
     [](Tensor x, AxesRef axes, bool keep) {
       return sum(magnitude(x), axes, keep);
     }},
    {"ReduceL2", Reduction::Real,
     [](Tensor x, AxesRef axes, bool keep) {
       return sqrt(sum(x * x, axes, keep));
     }},
    {"ReduceLogSum", Reduction::Real,
     [](Tensor x, AxesRef axes, bool keep) { return log(sum(x, axes, keep)); }},
    {"ReduceLogSumExp", Reduction::Real, logSumExp},
    {"ReduceMax", Reduction::Own, largest},
    {"ReduceMean", Reduction::Wide, mean},
    {"ReduceMin", Reduction::Own, smallest},
    {"ReduceProd", Reduction::Wide,
     [](Tensor x, AxesRef axes, bool keep) {
       return reduce(x, 1, axes, keep, std::multiplies<>());
     }},
    {"ReduceSum", Reduction::Own, sum},
    {"ReduceSumSquare", Reduction::Wide,
     [](Tensor x, AxesRef axes, bool keep) { return sum(x * x, axes, keep); }},
};

Results reduceInput(Node &node, const Reduction &reduction) {
  Tensor input = node.input(0), listed = node.input(1);
  std::optional<Axes> given = listed && listed.count() != 0
                                  ? node.fixedIntegers(listed, "the axes")
                                  : node.integers("axes");
  Axes axes = node.axes(given.value_or(Axes()), input.rank());
  if (node.hasFailed())
    return {};
  if (axes.empty() && !node.flag("noop_with_empty_axes"))
    axes = axesUpTo(input.rank());
  llvm::sort(axes);
  Tensor x = reduction.working == Reduction::Own ? input : input.widened();
  if (reduction.working == Reduction::Real && !x.isFloat())
    x = x.to(node.f64());
  return {reduction.function(x, axes, node.flag("keepdims", true))
              .to(input.element())};
}

template <Extremum which> Results argExtremum(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.axis(node.integer("axis", 0), x.rank());
  if (node.hasFailed())
    return {};
  Tensor found =
      positionOfExtremum(x, axis, which, node.flag("select_last_index"));
  return {node.flag("keepdims", true) ? found : squeeze(found, axis)};
}

Results topK(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.axis(node.integer("axis", -1), x.rank());
  if (node.opset() >= 10 && !node.input(1))
    return node.error("the input K is missing");
  Expr k = node.opset() < 10
               ? sizeAttribute(node, "k", 0)
               : sizeInput(node, 1, "k", {0, x.size(axis).bounds().max});
  node.requireAtMost(k, x.size(axis), "k");
  if (node.hasFailed())
    return {};
  auto [values, positions] = extremes(
      x, axis, k,
      node.flag("largest", true) ? Extremum::Greatest : Extremum::Least);
  return {values, positions};
}

/// A running product, in as many steps as the length has bits.
Tensor cumulativeProduct(Tensor x, int64_t axis) {
  TensorBuilder &g = x.builder();
  Expr length = x.size(axis);
  auto step = [&](ArrayRef<Tensor> state) -> SmallVector<Tensor> {
    Tensor reach = state[0], partial = state[1];
    Tensor earlier = take(partial, g.arange(length, g.i64()) - reach, axis);
    Tensor exists = g.positions(x.shape(), g.i64(), axis) >= reach;
    return {reach * 2, where(exists, earlier * partial, partial)};
  };
  return g.whileLoop(
      {g.scalar(1, g.i64()), x},
      [&](ArrayRef<Tensor> state) { return state[0] < length; }, step)[1];
}

template <Tensor (*running)(Tensor, int64_t), int identity>
Results accumulate(Node &node) {
  Tensor input = node.input(0), x = input.widened();
  int64_t axis = node.axis(fixedInput(node, 1, "the axis"), x.rank());
  if (node.hasFailed() || x.count() == 0)
    return {input};
  Axes reversed = node.flag("reverse") ? Axes{axis} : Axes();
  x = running(reverse(x, reversed), axis);
  if (node.flag("exclusive")) {
    Shape low(x.rank(), 0), high = low;
    low[axis] = 1;
    high[axis] = -1;
    x = pad(x, identity, low, high);
  }
  return {reverse(x, reversed).to(input.element())};
}

} // namespace

void addReductions(Operators &ops) {
  for (const Reduction &reduction : reductions)
    ops.add(reduction.name, 1,
            [&reduction](Node &node) { return reduceInput(node, reduction); });
  ops.add("ArgMax", 1, argExtremum<Extremum::Greatest>);
  ops.add("ArgMin", 1, argExtremum<Extremum::Least>);
  ops.add("CumProd", 2, accumulate<cumulativeProduct, 1>);
  ops.add("CumSum", 2, accumulate<cumulativeSum, 0>);
  ops.add("TopK", 1, topK);
}

} // namespace ferrule::onnx

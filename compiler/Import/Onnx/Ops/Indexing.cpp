// Gathers and scatters whose indices are tensors.

#include "compiler/Import/Tensors/Indexing.h"

#include "compiler/Import/Onnx/Indices.h"
#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"

namespace ferrule::onnx {
namespace {

/// How a scatter's `reduction` combines an element with its update.
Tensor combine(StringRef reduction, Tensor old, Tensor update) {
  return reduction == "add"   ? old + update
         : reduction == "mul" ? old * update
         : reduction == "max" ? maximum(old, update)
         : reduction == "min" ? minimum(old, update)
                              : update;
}

auto combinerOf(Node &node) {
  return std::bind_front(
      combine, node.choice("reduction", {"none", "add", "mul", "max", "min"}));
}

/// Reads `axis`, and input 1 as indices along it.
std::pair<int64_t, Tensor> indicesAlongAxis(Node &node) {
  Tensor x = node.input(0), indices = node.input(1);
  int64_t axis = node.axis(node.integer("axis", 0), x.rank());
  if (!node.requireInteger(indices, "the indices") ||
      !node.requireRank(indices, x.rank(), "the indices"))
    return {};
  return {axis, checkedIndices(node, indices, x.size(axis))};
}

/// Input 1, as vectors that index the axes of input 0 from `first` on.
Tensor indexVectors(Node &node, int64_t first) {
  Tensor x = node.input(0), indices = node.input(1);
  if (!node.requireInteger(indices, "the indices") ||
      !node.requireRankAtLeast(indices, first + 1, "the indices"))
    return {};
  std::optional<int64_t> length = indices.size(-1).constant();
  if (!length || first + *length > x.rank()) {
    node.fail("the last size of the indices must be fixed, and at most " +
              Twine(x.rank() - first) + ", but their shape is " +
              describe(indices.shape()));
    return {};
  }
  Shape shape = x.shape();
  Tensor sizes = node.vectorOfSizes(ArrayRef(shape).slice(first, *length));
  return checkedIndices(node, indices.to(node.i64()), sizes);
}

Results gatherElements(Node &node) {
  auto [axis, indices] = indicesAlongAxis(node);
  if (node.hasFailed())
    return {};
  return {takeAlong(node.input(0), indices, axis)};
}

Results scatterElements(Node &node) {
  auto [axis, indices] = indicesAlongAxis(node);
  if (node.hasFailed())
    return {};
  return {
      putAlong(node.input(0), indices, node.input(2), axis, combinerOf(node))};
}

Results gatherNd(Node &node) {
  int64_t batchRank = sizeAttribute(node, "batch_dims", 0, 0);
  Tensor indices = indexVectors(node, batchRank);
  if (!indices)
    return {};
  return {takeAtVectors(node.input(0), indices, batchRank)};
}

Results scatterNd(Node &node) {
  Tensor indices = indexVectors(node, 0);
  if (!indices)
    return {};
  return {
      putAtVectors(node.input(0), indices, node.input(2), combinerOf(node))};
}

Results tensorScatter(Node &node) {
  Tensor cache = node.input(0), update = node.input(1), starts = node.input(2);
  int64_t axis = node.axis(node.integer("axis", -2), cache.rank());
  if (axis == 0)
    return node.error("'axis' cannot be that of the batch");
  Shape shape = cache.shape();
  shape[axis] = update.size(axis);
  update = node.conform(update, shape, "the update");
  node.requireAtMost(shape[axis], cache.size(axis), "the length of the update");
  if (node.hasFailed())
    return {};
  Tensor places = node.positions(shape, node.i64(), axis);
  if (starts)
    places = places +
             broadcastTo(node.conform(starts, {shape[0]}, "the write indices"),
                         shape, 0);
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    places = flooredRemainder(places, cache.size(axis));
  return {putAlong(cache, places, update, axis)};
}

Results oneHot(Node &node) {
  Tensor indices = node.input(0).to(node.i64());
  int64_t axis = node.axis(node.integer("axis", -1), indices.rank() + 1);
  Expr depth = sizeInput(node, 1, "the depth");
  Tensor values = node.conform(node.input(2), {2}, "the values");
  if (node.hasFailed())
    return {};
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  if (node.opset() >= 11)
    indices = wrapIndices(indices, depth);
  Tensor hot =
      equal(node.positions(shape, node.i64(), axis), unsqueeze(indices, axis));
  return {where(hot, slice(values, 0, 1, 1), slice(values, 0, 0, 1))};
}

Results reverseSequence(Node &node) {
  Tensor x = node.input(0);
  int64_t time = node.axis(node.integer("time_axis", 0), x.rank());
  int64_t batch = node.axis(node.integer("batch_axis", 1), x.rank());
  if (time == batch)
    return node.error("'time_axis' and 'batch_axis' must differ");
  Tensor lengths = node.conform(node.input(1), {x.size(batch)}, "the lengths");
  if (node.hasFailed())
    return {};
  lengths = broadcastTo(lengths.to(node.i64()), x.shape(), batch);
  Tensor step = node.positions(x.shape(), node.i64(), time);
  return {takeAlong(x, where(step < lengths, lengths - 1 - step, step), time)};
}

} // namespace

void addIndexing(Operators &ops) {
  ops.add("GatherElements", 2, gatherElements);
  ops.add("GatherND", 2, gatherNd);
  ops.add("OneHot", 3, oneHot);
  ops.add("ReverseSequence", 2, reverseSequence);
  ops.add("Scatter", 3, scatterElements);
  ops.add("ScatterElements", 3, scatterElements);
  ops.add("ScatterND", 3, scatterNd);
  ops.add("TensorScatter", 2, tensorScatter);
}

} // namespace ferrule::onnx

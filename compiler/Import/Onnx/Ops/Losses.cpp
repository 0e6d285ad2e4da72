// Classification losses.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "compiler/Import/Tensors/Layers.h"

namespace ferrule::onnx {
namespace {

/// The loss of `logs`, with the node's targets and weights.
Tensor negativeLogLikelihood(Node &node, Tensor logs) {
  Shape shape = permute(logs.shape(), axesExcept(logs.rank(), 1));
  Tensor targets =
      node.conform(node.input(1), shape, "the targets").to(node.i64());
  Tensor weights = node.full(shape, logs.element(), 1);
  if (Tensor perClass = node.input(2))
    weights =
        take(node.conform(perClass, {logs.size(1)}, "the weights"), targets, 0)
            .to(logs.element());
  Tensor losses =
      -squeeze(takeAlong(logs, unsqueeze(targets, 1), 1), 1) * weights;
  if (node.has("ignore_index")) {
    Tensor counts = unequal(targets, node.integer("ignore_index"));
    losses = where(counts, losses, 0);
    weights = where(counts, weights, 0);
  }
  StringRef reduction = node.choice("reduction", {"mean", "sum", "none"});
  Axes all = axesUpTo(shape.size());
  if (reduction != "none")
    losses = sum(losses, all);
  if (reduction == "mean")
    losses = losses / sum(weights, all);
  return losses.to(node.input(0).element());
}

bool takesScores(Node &node) {
  return node.requireFloat(node.input(0), "the input") &&
         node.requireRankAtLeast(node.input(0), 2, "the input") &&
         node.requireInteger(node.input(1), "the targets");
}

} // namespace

void addLosses(Operators &ops) {
  ops.add("NegativeLogLikelihoodLoss", 2, [](Node &node) -> Results {
    if (!takesScores(node))
      return {};
    return {negativeLogLikelihood(node, node.input(0).widened())};
  });
  ops.add("SoftmaxCrossEntropyLoss", 2, [](Node &node) -> Results {
    if (!takesScores(node))
      return {};
    Tensor logs = logSoftmax(node.input(0).widened(), 1);
    return {negativeLogLikelihood(node, logs),
            logs.to(node.input(0).element())};
  });
}

} // namespace ferrule::onnx

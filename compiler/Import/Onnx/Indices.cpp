#include "compiler/Import/Onnx/Indices.h"

#include "compiler/Support/Target.h"

namespace ferrule::onnx {

Tensor checkedIndices(Node &node, Tensor indices, const Operand &size) {
  Tensor counted = where(indices < 0, indices + size, indices);
  Operation *op = node.getOperation();
  // An op that another one calls is in no module, and has that one's indices.
  if (op->getBlock() && node.sizes().isUnconditional() &&
      !Target::of(op).isCuda()) {
    Tensor fits = (counted >= 0) & (counted < size);
    Tensor allFit = smallest(fits, axesUpTo(fits.rank())).to(node.i64());
    node.require(node.sizesFrom(allFit).front() - 1,
                 "an index is out of range");
  }
  return counted;
}

} // namespace ferrule::onnx

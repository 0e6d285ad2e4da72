#include "compiler/Backend/Generator/Core/Contraction.h"

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {

Contraction::Contraction(Operation *op)
    : lhs(op->getOperand(0)), rhs(op->getOperand(1)), result(op->getResult(0)),
      element(getElementTypeOrSelf(lhs)),
      accumulator(accumulatorType(getElementTypeOrSelf(result))),
      convolution(dyn_cast<fused::ConvolutionOp>(op)) {
  if (bytesOf(element) > bytesOf(accumulator))
    accumulator = accumulatorType(element);
  Shape right = shapeOf(rhs), shape = shapeOf(result);
  if (convolution) {
    batch = static_cast<int64_t>(convolution.getGroups());
    rows = product(ArrayRef(shape).drop_back());
    columns = shape.back() / batch;
    depth = product(ArrayRef(right).drop_back());
    depthRun = right[2];
  } else {
    // A ragged product has no batch, but a right matrix for each group of rows.
    batch = shape.size() == 3 ? shape[0] : 1;
    rows = shape.end()[-2];
    columns = shape.back();
    depth = depthRun = right[1];
  }
}

Index Contraction::lhsIndex(const Expr &b, const Expr &m, const Expr &k) const {
  fused::ConvolutionOp op = convolution;
  if (!op)
    return {b, m, k};
  Index index = resultIndex(b, m, 0), tap = rhsIndex(b, k, 0);
  for (int d : {0, 1})
    index[1 + d] = index[1 + d] * op.getStrides()[d] +
                   tap[d] * op.getDilations()[d] - op.getPaddingLow()[d];
  index[3] = b * depthRun + tap[2];
  return index;
}

Index Contraction::rhsIndex(const Expr &b, const Expr &k, const Expr &n) const {
  if (!convolution)
    return {b, k, n};
  Index index = delinearize(k, ArrayRef<Expr>(shapeOf(rhs)).drop_back());
  index.push_back(b * columns + n);
  return index;
}

Index Contraction::resultIndex(const Expr &b, const Expr &m,
                               const Expr &n) const {
  if (!convolution)
    return rankOf(result) == 3 ? Index{b, m, n} : Index{m, n};
  Index index = delinearize(m, ArrayRef<Expr>(shapeOf(result)).drop_back());
  index.push_back(b * columns + n);
  return index;
}

Val Contraction::lhsAt(Elemental &elements, const Expr &b, const Expr &m,
                       const Expr &k) const {
  if (!convolution)
    return elements.at(lhs, {b, m, k});
  return elements.paddedAt(
      lhs, lhsIndex(b, m, k),
      elements.code.splat(Arithmetic::registerType(element), 0));
}

Value Contraction::rhsAsMatrices(OpBuilder &builder) const {
  if (!convolution)
    return rhs;
  GraphBuilder graph(builder, rhs.getLoc());
  return graph.transpose(graph.reshape(rhs, {depth, batch, columns}),
                         {1, 0, 2});
}

Value Contraction::rhsFromMatrices(OpBuilder &builder, Value matrices) const {
  if (!convolution)
    return matrices;
  GraphBuilder graph(builder, rhs.getLoc());
  return graph.reshape(graph.transpose(matrices, {1, 0, 2}), shapeOf(rhs));
}

} // namespace ferrule::generator

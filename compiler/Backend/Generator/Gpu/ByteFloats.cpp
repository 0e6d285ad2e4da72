#include "compiler/Backend/Generator/Gpu/ByteFloats.h"

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Plan/Indexing.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

/// The copy engine steps by multiples of this.
constexpr int64_t chunkBytes = 16;

} // namespace

bool suitsFp8Cores(Operation *op, const Target &target) {
  Contraction product(op);
  return target.computeCapability() == 90 && op->hasAttr("imprecise_sums") &&
         isa<Float8E4M3FNType, Float8E5M2Type>(product.element) &&
         product.depth.isMultipleOf(chunkBytes);
}

void storeFactorsByDepth(Operation *op, RewriterBase &rewriter) {
  auto isAligned = [](const Expr &x) { return x.isMultipleOf(chunkBytes); };
  for (unsigned factor : {0U, 1U}) {
    Axes order = factor == 0 ? Axes{0, 1, 2} : Axes{0, 2, 1};
    Value value = op->getOperand(factor);
    std::optional<StridedView> view = asStridedView(value);
    if (!view || view->strides[order[2]] != 1 || !isAligned(view->offset) ||
        llvm::count_if(view->strides, isAligned) != 2)
      op->setOperand(factor, storeInOrder(rewriter, value, order));
  }
}

void widenFactors(Operation *op, RewriterBase &rewriter) {
  // A bias or a residual would not have the type of the new result.
  if (op->getNumOperands() > 2 &&
      !getElementTypeOrSelf(op->getResult(0)).isBF16() &&
      !getElementTypeOrSelf(op->getResult(0)).isF32())
    return rewriter.replaceOp(
        op, cast<fused::DecomposableOp>(op).decompose(rewriter));
  GraphBuilder graph(rewriter, op->getLoc());
  Value lhs = graph.convert(op->getOperand(0), rewriter.getBF16Type()),
        rhs = graph.convert(op->getOperand(1), rewriter.getBF16Type());
  Type element = getElementTypeOrSelf(op->getResult(0));
  Operation *wide = rewriter.clone(*op);
  wide->setOperands({lhs, rhs});
  wide->getResult(0).setType(
      tensorOf(shapeOf(op->getResult(0)),
               element.isBF16() ? element : rewriter.getF32Type()));
  rewriter.replaceOp(op, graph.convert(wide->getResult(0), element));
}

} // namespace ferrule::generator

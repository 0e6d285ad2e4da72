#include "compiler/Import/Chlo/Broadcasts.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"

namespace ferrule::importer {
namespace {

using namespace stablehlo;

/// The result's sizes at run time. Each is the last of the operands' sizes
/// there that is not 1.
Value broadcastSizes(GraphBuilder &g, Operation *op) {
  Type scalar = tensorOf({}, g.getBuilder().getI32Type());
  Value one = g.splat({}, getElementTypeOrSelf(scalar), 1);
  SmallVector<Value> sizes(rankOf(op->getResult(0)), one);
  for (Value x : op->getOperands()) {
    for (auto [axis, to] : llvm::enumerate(chlo::broadcastAxes(op, x))) {
      if (cast<ShapedType>(x.getType()).getDimSize(axis) == 1)
        continue;
      Value own = GetDimensionSizeOp::create(g.getBuilder(), g.getLoc(), scalar,
                                             x, axis);
      sizes[to] = sizes[to] == one
                      ? own
                      : g.select(g.compare(ComparisonDirection::EQ, own, one),
                                 sizes[to], own);
    }
  }
  return g.concatenate(
      llvm::map_to_vector(sizes,
                          [&](Value size) { return g.reshape(size, {1}); }),
      0);
}

} // namespace

LogicalResult expandBroadcasting(RewriterBase &rewriter, Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (!name.consume_front("chlo.broadcast_"))
    return success();
  rewriter.setInsertionPoint(op);
  GraphBuilder g(rewriter, op->getLoc());
  Type type = op->getResult(0).getType();
  bool isStatic =
      hasKnownShape(type) && llvm::all_of(op->getOperandTypes(), hasKnownShape);
  Value sizes = isStatic ? Value() : broadcastSizes(g, op);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
    Axes axes = chlo::broadcastAxes(op, x);
    if (isStatic)
      return g.broadcast(x, shapeOf(type), axes);
    return DynamicBroadcastInDimOp::create(
        rewriter, op->getLoc(), withElement(type, getElementTypeOrSelf(x)), x,
        sizes, rewriter.getDenseI64ArrayAttr(axes), {}, {});
  });

  auto plain = RegisteredOperationName::lookup(("stablehlo." + name).str(),
                                               op->getContext());
  OperationState state(op->getLoc(),
                       ((plain ? "stablehlo." : "chlo.") + name).str(),
                       operands, type);
  for (NamedAttribute attribute : op->getAttrDictionary())
    if (isa<ComparisonDirectionAttr, ComparisonTypeAttr>(attribute.getValue()))
      state.attributes.append(attribute);
  Operation *replacement = rewriter.create(state);
  rewriter.replaceOp(op, replacement);
  return verify(replacement);
}

} // namespace ferrule::importer

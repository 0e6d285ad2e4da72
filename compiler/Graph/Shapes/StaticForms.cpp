// Turns each op that takes sizes as values into ops that have them in their
// types. So do the views whose legality depends on sizes.

#include "compiler/Graph/Shapes/Refiner.h"
#include "compiler/Support/Lists.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::graph {
namespace {

using namespace stablehlo;
using Values = Refiner::Values;

/// Each function gives the replacement for an op, or null after a failure.
class StaticForms {
public:
  explicit StaticForms(Refiner &refiner)
      : refiner(refiner), g(refiner.graph()), sizes(refiner.sizes()) {}

  Value of(DynamicIotaOp op) {
    return g.iota(refiner.shapeFrom(op.getOutputShape(), op.getType()),
                  op.getType().getElementType(),
                  static_cast<int64_t>(op.getIotaDimension()));
  }

  //===--- Reshapes and broadcasts ----------------------------------------===//

  Value of(DynamicReshapeOp op) {
    return reshape(op.getOperand(),
                   refiner.shapeFrom(op.getOutputShape(), op.getType()));
  }

  /// One dimension of the result may be dynamic, and takes what is left.
  Value of(ReshapeOp op) {
    if (op.getType().getNumDynamicDims() > 1)
      return refuse("a reshape may have only one dynamic result dimension");
    Shape shape = exprsOf(op.getType().getShape());
    if (auto *open = llvm::find(shape, Expr(ShapedType::kDynamic));
        open != shape.end()) {
      *open = 1;
      *open = elementCount(op.getOperand()) / product(shape);
    }
    return reshape(op.getOperand(), shape);
  }

  Value of(DynamicBroadcastInDimOp op) {
    Shape shape = refiner.shapeFrom(op.getOutputDimensions(), op.getType());
    Shape from = shapeOf(op.getOperand());
    ArrayRef<int64_t> axes = op.getBroadcastDimensions(), none;
    auto expect = [&](int64_t axis, const Expr &size) {
      refiner.expectZero(std::exchange(from[axis], size) - size);
    };
    for (int64_t axis : op.getKnownExpandingDimensions().value_or(none))
      expect(axis, 1);
    for (int64_t axis : op.getKnownNonexpandingDimensions().value_or(none))
      expect(axis, shape[axes[axis]]);
    if (refiner.isStale())
      return {};
    return broadcast(sizes.conform(g, op.getOperand(), from), shape, axes);
  }

  /// A dynamic dimension of the result must be one of the operand.
  Value of(BroadcastInDimOp op) {
    Shape shape = exprsOf(op.getType().getShape());
    for (auto [size, axis] :
         llvm::zip(shapeOf(op.getOperand()), op.getBroadcastDimensions()))
      if (op.getType().isDynamicDim(axis))
        shape[axis] = size;
    if (llvm::is_contained(shape, Expr(ShapedType::kDynamic)))
      return refuse("a broadcast_in_dim cannot add a dynamic dimension");
    return broadcast(op.getOperand(), shape, op.getBroadcastDimensions());
  }

  //===--- Slices and pads ------------------------------------------------===//

  Value of(RealDynamicSliceOp op) {
    if (Value block = blockAtUnknownStart(op))
      return block;
    Value x = op.getOperand();
    Shape starts = refiner.elementsOf(op.getStartIndices(), {});
    Shape limits = refiner.elementsOf(op.getLimitIndices(), {});
    Shape strides = refiner.elementsOf(op.getStrides(), {1}), shape;
    for (auto [start, limit, stride, size] :
         llvm::zip(starts, limits, strides, shapeOf(x))) {
      require(start, "a slice's start", 0);
      require(limit, "a slice's limit", start);
      require(size, "the dimension that a slice ends in", limit);
      require(stride, "a slice's stride", 1);
      shape.push_back(ceilDiv(limit - start, stride));
    }
    shape = refiner.checkedShape(shape, op.getType());
    return refiner.isStale() ? Value()
                             : sizes.slice(g, x, starts, shape, strides);
  }

  Value of(PadOp op) {
    if (ShapedType::isDynamicShape(op.getEdgePaddingHigh()))
      return refuse("a pad needs numbers for its padding");
    return pad(op.getOperand(), op.getPaddingValue(),
               exprsOf(op.getEdgePaddingLow()),
               exprsOf(op.getEdgePaddingHigh()),
               exprsOf(op.getInteriorPadding()), op.getType());
  }

  Value of(DynamicPadOp op) {
    Shape low = refiner.elementsOf(op.getEdgePaddingLow());
    Shape high = refiner.elementsOf(op.getEdgePaddingHigh());
    return pad(op.getOperand(), op.getPaddingValue(), low, high,
               refiner.elementsOf(op.getInteriorPadding(), {0, INT32_MAX}),
               op.getType());
  }

  /// A dimension may shrink, or grow again as far as its bound. The elements
  /// that it gains are unspecified.
  Value of(SetDimensionSizeOp op) {
    Value x = op.getOperand();
    Shape shape = shapeOf(x);
    Expr &size = shape[op.getDimension()];
    Expr old = size;
    int64_t most = declaredBound(op.getType(), op.getDimension());
    if (most == Bounds::unbounded)
      most = old.bounds().max;
    size = sizes.asSize(g, refiner.elementsOf(op.getSize(), {0, most}).front(),
                        most);
    return sizes.proves(old - size) ? g.slice(x, Axes(shape.size(), 0), shape)
                                    : g.padHigh(x, shape);
  }

  //===--- Gathers and convolutions ---------------------------------------===//

  Value of(DynamicGatherOp op) {
    if (failed(refiner.setResultTypes(op)))
      return {};
    GatherDimensionNumbersAttr dims = op.getDimensionNumbers();
    Axes dropped(dims.getCollapsedSliceDims());
    llvm::append_range(dropped, dims.getOperandBatchingDims());
    Axes sliceSizes(rankOf(op.getOperand()), 1);
    for (auto [from, to] : llvm::zip(axesExcept(sliceSizes.size(), dropped),
                                     dims.getOffsetDims()))
      sliceSizes[from] = op.getType().getDimSize(to);
    return GatherOp::create(g.getBuilder(), g.getLoc(), op.getType(),
                            op.getOperand(), op.getStartIndices(), dims,
                            sliceSizes, op.getIndicesAreSorted());
  }

  /// The input is dilated and padded first.
  Value of(DynamicConvOp op) {
    Shape padding = refiner.elementsOf(op.getPadding());
    Value input = op.getLhs();
    Shape low(rankOf(input)), high = low, interior = low;
    ArrayRef<int64_t> dilations =
        op.getLhsDilation().value_or(ArrayRef<int64_t>());
    for (auto [d, axis] : llvm::enumerate(
             op.getDimensionNumbers().getInputSpatialDimensions())) {
      interior[axis] = d < dilations.size() ? dilations[d] - 1 : 0;
      low[axis] = padding[2 * d];
      high[axis] = padding[2 * d + 1];
    }
    Type element = getElementTypeOrSelf(input);
    input = pad(
        input, g.splat({}, element, 0), low, high, interior,
        RankedTensorType::get(Axes(low.size(), ShapedType::kDynamic), element));
    if (!input)
      return {};
    NamedAttrList attributes(op->getAttrDictionary());
    attributes.erase(op.getLhsDilationAttrName());
    Value result =
        g.create<ConvolutionOp>(op.getType(), {input, op.getRhs()}, attributes);
    OpBuilder::InsertionGuard guard(g.getBuilder());
    g.getBuilder().setInsertionPoint(result.getDefiningOp());
    return succeeded(refiner.setResultTypes(result.getDefiningOp())) ? result
                                                                     : Value();
  }

private:
  Value refuse(StringRef reason) {
    emitError(g.getLoc()) << reason;
    return {};
  }

  void require(const Expr &value, StringRef what, const Expr &least) {
    refiner.expectNonNegative(value - least);
    if (!refiner.isStale())
      sizes.requireAtLeast(g, value, least, what);
  }

  Value reshape(Value x, const Shape &shape) {
    refiner.expectZero(elementCount(x) - product(shape));
    return refiner.isStale() ? Value() : sizes.reshape(g, x, shape);
  }

  Value broadcast(Value x, const Shape &shape, ArrayRef<int64_t> axes) {
    for (auto [size, axis] : llvm::zip(shapeOf(x), axes))
      if (sizes.proves(size - 2))
        refiner.expectZero(size - shape[axis]);
    return refiner.isStale() ? Value() : sizes.broadcast(g, x, shape, axes);
  }

  Value pad(Value x, Value padding, const Shape &low, const Shape &high,
            const Shape &interior, Type declared) {
    Shape shape = shapeOf(x);
    for (auto [size, before, after, between] :
         llvm::zip(shape, low, high, interior)) {
      Expr gaps = between == 0 ? 0 : sizes.maximum(g, size - 1, 0);
      size = size + gaps * between + before + after;
    }
    shape = refiner.checkedShape(shape, declared);
    return refiner.isStale() ? Value()
                             : sizes.pad(g, x, padding, low, interior, shape);
  }

  /// This is how JAX writes a `dynamic_slice` of symbolic size: the limit is
  /// the start plus known sizes. The host need not wait for the start, which is
  /// clamped as that op's is.
  Value blockAtUnknownStart(RealDynamicSliceOp op) {
    Value x = op.getOperand(), start = op.getStartIndices();
    auto sum = op.getLimitIndices().getDefiningOp<AddOp>();
    const Shape *strides = refiner.knownElementsOf(op.getStrides());
    if (refiner.knownElementsOf(start) || !sum || sum.getLhs() != start ||
        !strides || *strides != Shape(rankOf(x), 1))
      return {};
    Shape shape = refiner.shapeFrom(sum.getRhs(), op.getType());
    SmallVector<Value> operands = {x};
    for (auto [axis, size, whole] : llvm::enumerate(shape, shapeOf(x))) {
      require(whole, "the dimension that a slice lies in", size);
      operands.push_back(
          g.reshape(g.slice(start, static_cast<int64_t>(axis), {1}), {}));
    }
    RankedTensorType type = tensorOf(shape, op.getType().getElementType());
    return g.create<DynamicSliceOp>(
        type, operands,
        {{"slice_sizes",
          g.getBuilder().getDenseI64ArrayAttr(type.getShape())}});
  }

  Refiner &refiner;
  GraphBuilder &g;
  SizeBuilder &sizes;
};

} // namespace

bool takesSizes(Operation *op) {
  if (auto call = dyn_cast<CustomCallOp>(op))
    return takesSizes(call);
  return isa<DynamicBroadcastInDimOp, DynamicConvOp, DynamicGatherOp,
             DynamicIotaOp, DynamicPadOp, DynamicReshapeOp, RealDynamicSliceOp,
             SetDimensionSizeOp>(op);
}

FailureOr<Values> buildStaticForm(Operation *op, Refiner &refiner) {
  return TypeSwitch<Operation *, FailureOr<Values>>(op)
      .Case<BroadcastInDimOp, DynamicBroadcastInDimOp, DynamicConvOp,
            DynamicGatherOp, DynamicIotaOp, DynamicPadOp, DynamicReshapeOp,
            PadOp, RealDynamicSliceOp, ReshapeOp, SetDimensionSizeOp>(
          [&](auto typed) -> FailureOr<Values> {
            if (Value replacement = StaticForms(refiner).of(typed))
              return Values{replacement};
            return failure();
          })
      .Case([&](CustomCallOp call) { return buildStaticForm(call, refiner); })
      .Default([](Operation *) { return Values(); });
}

} // namespace ferrule::graph

#include "compiler/Import/Chlo/TopK.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::importer {
namespace {

using namespace stablehlo;

RankedTensorType typeOf(Value x) { return cast<RankedTensorType>(x.getType()); }

/// Builds ops whose sizes may be unknown so far.
class Selection {
public:
  Selection(RewriterBase &rewriter, Operation *op)
      : rewriter(rewriter), op(op), loc(op->getLoc()), g(rewriter, loc) {}

  /// The greatest of each row, with the earlier of equals first.
  void ofLargest(Value x, OpFoldResult k) {
    int64_t last = rankOf(x) - 1;
    Type element = getElementTypeOrSelf(op->getResult(1));
    Value places = hasKnownShape(x.getType())
                       ? g.iota(shapeOf(x), element, last)
                       : DynamicIotaOp::create(
                             rewriter, loc, withElement(x.getType(), element),
                             sizesOf(x, last, sizeAlong(x, last)), last);
    ofFirst({x, places}, last, k, [&](ValueRange pairs) -> Value {
      return CompareOp::create(
          rewriter, loc, pairs[0], pairs[1], ComparisonDirection::GT,
          isa<FloatType>(getElementTypeOrSelf(x)) ? ComparisonType::TOTALORDER
                                                  : ComparisonType::NOTYPE);
    });
  }

  /// The first `k` of a stable sort. If `k` is null, the results' type says it.
  void ofFirst(ValueRange inputs, int64_t axis, OpFoldResult k,
               function_ref<Value(ValueRange)> precedes) {
    auto sort = SortOp::create(rewriter, loc, inputs.getTypes(), inputs, axis,
                               /*is_stable=*/true);
    Block *comparator = rewriter.createBlock(&sort.getComparator());
    for (Value input : inputs)
      comparator->addArguments(
          SmallVector<Type>(2, tensorOf({}, getElementTypeOrSelf(input))),
          {loc, loc});
    ReturnOp::create(rewriter, loc, precedes(comparator->getArguments()));

    rewriter.setInsertionPoint(op);
    SmallVector<Value> results;
    for (auto [sorted, old] :
         llvm::zip_equal(sort.getResults(), op->getResults()))
      results.push_back(start(sorted, axis, k, old.getType()));
    rewriter.replaceOp(op, results);
  }

private:
  Value start(Value x, int64_t axis, OpFoldResult k, Type type) {
    if (hasKnownShape(x.getType()) && hasKnownShape(type))
      return g.slice(x, Axes(rankOf(x), 0), shapeOf(type));
    auto count = dyn_cast<Value>(k);
    if (!count)
      count = g.size(cast<IntegerAttr>(cast<Attribute>(k)).getInt(),
                     rewriter.getI32Type());
    Value limits = sizesOf(x, axis, count);
    return g.create<RealDynamicSliceOp>(
        type, {x, g.splatLike(limits, 0), limits, g.splatLike(limits, 1)});
  }

  Value sizeAlong(Value x, int64_t axis) {
    return GetDimensionSizeOp::create(
        rewriter, loc, tensorOf({}, rewriter.getI32Type()), x, axis);
  }

  /// The sizes of `x`, but for `size` at `axis`.
  Value sizesOf(Value x, int64_t axis, Value size) {
    auto sizes = llvm::map_to_vector(axesUpTo(rankOf(x)), [&](int64_t d) {
      return g.reshape(d == axis ? g.convert(size, rewriter.getI32Type())
                                 : sizeAlong(x, d),
                       {1});
    });
    return g.concatenate(sizes, 0);
  }

  RewriterBase &rewriter;
  Operation *op;
  Location loc;
  GraphBuilder g;
};

/// Whether `result` can be the start of `input` along `axis`.
bool isStartOf(Value result, Value input, int64_t axis) {
  auto from = dyn_cast<RankedTensorType>(input.getType());
  auto to = dyn_cast<RankedTensorType>(result.getType());
  if (!from || !to || axis < 0 || axis >= from.getRank() ||
      to.getRank() != from.getRank() ||
      to.getElementType() != from.getElementType())
    return false;
  return llvm::all_of(axesUpTo(from.getRank()), [&](int64_t d) {
    return from.isDynamicDim(d) || to.isDynamicDim(d) ||
           to.getDimSize(d) == from.getDimSize(d) ||
           (d == axis && to.getDimSize(d) < from.getDimSize(d));
  });
}

bool isCount(Value k) {
  return isTensorOf(k.getType(), ElementKind::Integer) && rankOf(k) == 0;
}

/// The exact answer is as good an approximation as any. The operands are the
/// inputs, an initial value for each, and perhaps `k`.
LogicalResult expandApproximate(RewriterBase &rewriter, CustomCallOp op,
                                bool takesCount) {
  size_t count = op.getNumResults();
  auto axis = dyn_cast_if_present<IntegerAttr>(configOf(op, "reduction_dim"));
  ArrayAttr names = op.getCalledComputationsAttr();
  if (!axis || !names || names.size() != 1 || count == 0 ||
      op.getNumOperands() < 2 * count + (takesCount ? 1 : 0) ||
      (takesCount && !isCount(op.getOperand(2 * count))))
    return failure();
  auto comparator = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      op, cast<SymbolRefAttr>(names[0]));
  ValueRange inputs = op.getOperands().take_front(count);
  SmallVector<Type> pairs;
  for (auto [result, input] : llvm::zip_equal(op.getResults(), inputs)) {
    if (!isStartOf(result, input, axis.getInt()) ||
        typeOf(input).getShape() != typeOf(inputs[0]).getShape())
      return failure();
    pairs.append(2, tensorOf({}, getElementTypeOrSelf(input)));
  }
  int64_t length = typeOf(op.getResult(0)).getDimSize(axis.getInt());
  if (!comparator || (!takesCount && ShapedType::isDynamic(length)) ||
      comparator.getFunctionType() !=
          rewriter.getFunctionType(pairs, tensorOf({}, rewriter.getI1Type())))
    return failure();
  OpFoldResult k = rewriter.getI64IntegerAttr(length);
  Selection(rewriter, op)
      .ofFirst(inputs, axis.getInt(), takesCount ? op.getOperand(2 * count) : k,
               [&](ValueRange arguments) {
                 return func::CallOp::create(rewriter, op.getLoc(), comparator,
                                             arguments)
                     .getResult(0);
               });
  return success();
}

LogicalResult expandDynamic(RewriterBase &rewriter, CustomCallOp op) {
  if (op.getNumOperands() != 2 || op.getNumResults() != 2 ||
      !isTensorOf(op.getOperand(0).getType(), ElementKind::Any) ||
      !isStartOf(op.getResult(0), op.getOperand(0),
                 rankOf(op.getOperand(0)) - 1) ||
      !isCount(op.getOperand(1)) ||
      op.getResult(1).getType() !=
          withElement(op.getResult(0).getType(), rewriter.getI32Type()))
    return failure();
  Selection(rewriter, op).ofLargest(op.getOperand(0), op.getOperand(1));
  return success();
}

} // namespace

LogicalResult expandTopK(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto topK = dyn_cast<chlo::TopKOp>(op)) {
    Selection(rewriter, op).ofLargest(topK.getOperand(), topK.getKAttr());
    return success();
  }
  auto call = cast<CustomCallOp>(op);
  StringRef name = call.getCallTargetName();
  bool isDynamic = name == "stablehlo.dynamic_approx_top_k";
  if (((isDynamic || name == "ApproxTopK") &&
       failed(expandApproximate(rewriter, call, isDynamic))) ||
      (name == "stablehlo.dynamic_top_k" &&
       failed(expandDynamic(rewriter, call))))
    return emitError(op->getLoc())
           << "the custom call '" << name
           << "' needs the operands, results and options that JAX gives it";
  return success();
}

} // namespace ferrule::importer

// StableHLO as its specification has it. Where Ferrule's types hold a symbolic
// size, the op takes the size as a value instead.

#include "compiler/Export/Writer.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::exporter {
namespace {

using namespace stablehlo;
using namespace tensors;

class StablehloWriter : public Writer {
public:
  explicit StablehloWriter(MLIRContext *context)
      : Writer(context, "StableHLO") {}

private:
  Type typeFor(Type source) override {
    return isa<RankedTensorType>(source) ? withoutSymbols(source) : source;
  }

  std::optional<Values> write(Operation *op) override {
    if (!llvm::is_contained({"stablehlo", "chlo"},
                            op->getName().getDialectNamespace()) ||
        namesFunction(op))
      return std::nullopt;
    auto window = dyn_cast<ReduceWindowOp>(op);
    if (window && ShapedType::isDynamicShape(window.getWindowDimensions()))
      return std::nullopt;
    Value sized =
        TypeSwitch<Operation *, Value>(op)
            .Case<BroadcastInDimOp, DynamicSliceOp, GatherOp,
                  GetDimensionSizeOp, IotaOp, PadOp, ReshapeOp, SliceOp>(
                [&](auto typed) { return withSizes(typed); })
            .Default(Value());
    return sized ? Values{sized} : copy(op);
  }

  /// Only the entry points are written.
  static bool namesFunction(Operation *op) {
    return op->getAttrDictionary()
        .walk([](SymbolRefAttr) { return WalkResult::interrupt(); })
        .wasInterrupted();
  }

  SmallVector<Type> typesFor(TypeRange types) {
    return llvm::map_to_vector(types, [&](Type t) { return typeFor(t); });
  }

  Values copy(Operation *op) {
    NamedAttrList attributes;
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (!attribute.getName().strref().starts_with("ferrule."))
        attributes.push_back(attribute);
    Operation *copy =
        create(op->getName().getStringRef(), typesFor(op->getResultTypes()),
               all(op->getOperands()), attributes, op->getNumRegions());
    for (auto [from, to] :
         llvm::zip_equal(op->getRegions(), copy->getRegions()))
      writeBlock(from.front(), to, typesFor(from.getArgumentTypes()),
                 [&](ValueRange results) {
                   ReturnOp::create(builder, TypeRange(), results);
                 });
    return copy->getResults();
  }

  template <typename Op>
  Value build(Value replaced, ValueRange operands,
              ArrayRef<NamedAttribute> attributes = {}) {
    return create(Op::getOperationName(), typeFor(replaced.getType()),
                  all(operands), attributes)
        ->getResult(0);
  }

  Value listOf(ArrayRef<Expr> sizes) {
    if (llvm::all_of(sizes, std::mem_fn(&Expr::isConstant)))
      return graph().vectorOfSizes(sizes);
    return stack(llvm::map_to_vector(
                     sizes, [&](const Expr &size) { return sizeOf(size); }),
                 0);
  }
  Value listOf(ArrayRef<int64_t> numbers) {
    return listOf(Shape(numbers.begin(), numbers.end()));
  }

  // Each gives null if the op can stay as it is.

  Value withSizes(GetDimensionSizeOp op) {
    Value size =
        GetDimensionSizeOp::create(builder, tensorOf({}, builder.getI32Type()),
                                   at(op.getOperand()), op.getDimension());
    return GraphBuilder(builder, builder.getLoc())
        .convert(size, op.getType().getElementType());
  }

  Value withSizes(IotaOp op) {
    if (op.getType().hasStaticShape())
      return {};
    return build<DynamicIotaOp>(
        op, listOf(shapeOf(op)),
        {{"iota_dimension", op.getIotaDimensionAttr()}});
  }

  Value withSizes(ReshapeOp op) {
    if (op.getType().hasStaticShape())
      return {};
    return build<DynamicReshapeOp>(op, {op.getOperand(), listOf(shapeOf(op))});
  }

  Value withSizes(BroadcastInDimOp op) {
    if (op.getType().hasStaticShape())
      return {};
    Axes kept;
    for (auto [axis, size] : llvm::enumerate(shapeOf(op.getOperand())))
      if (size != 1)
        kept.push_back(static_cast<int64_t>(axis));
    return build<DynamicBroadcastInDimOp>(
        op, {op.getOperand(), listOf(shapeOf(op))},
        {{"broadcast_dimensions", op.getBroadcastDimensionsAttr()},
         {"known_nonexpanding_dimensions",
          builder.getDenseI64ArrayAttr(kept)}});
  }

  Value withSizes(SliceOp op) {
    if (op.getType().hasStaticShape())
      return {};
    Shape limits;
    for (auto [start, size, stride] :
         llvm::zip(op.getStartIndices(), shapeOf(op), op.getStrides()))
      limits.push_back((size - 1) * stride + start + 1);
    Tensor starts = graph().wrap(listOf(op.getStartIndices()));
    Tensor ends = graph().wrap(listOf(limits));
    // The limit of an empty slice would lie before its start.
    if (llvm::any_of(op.getStrides(),
                     [](int64_t stride) { return stride > 1; }))
      ends = maximum(ends, starts);
    return build<RealDynamicSliceOp>(op,
                                     {op.getOperand(), starts.value(),
                                      ends.value(), listOf(op.getStrides())});
  }

  Value withSizes(DynamicSliceOp op) {
    if (op.getType().hasStaticShape())
      return {};
    Tensor sizes = graph().wrap(listOf(shapeOf(op)));
    Tensor starts =
        clamp(stack(graph().wrapAll(op.getStartIndices()), 0).to(graph().i64()),
              0, graph().wrap(listOf(shapeOf(op.getOperand()))) - sizes);
    return build<RealDynamicSliceOp>(op, {op.getOperand(), starts.value(),
                                          (starts + sizes).value(),
                                          listOf(Axes(rankOf(op), 1))});
  }

  Value withSizes(PadOp op) {
    if (!ShapedType::isDynamicShape(op.getEdgePaddingHigh()))
      return {};
    Shape high;
    for (auto [size, total, low, between] :
         llvm::zip(shapeOf(op.getOperand()), shapeOf(op),
                   op.getEdgePaddingLow(), op.getInteriorPadding()))
      high.push_back(total - size - (size - 1) * between - low);
    return build<DynamicPadOp>(op,
                               {op.getOperand(), op.getPaddingValue(),
                                listOf(op.getEdgePaddingLow()), listOf(high),
                                listOf(op.getInteriorPadding())});
  }

  Value withSizes(GatherOp op) {
    if (!ShapedType::isDynamicShape(op.getSliceSizes()))
      return {};
    GatherDimensionNumbersAttr numbers = op.getDimensionNumbers();
    Axes dropped(numbers.getCollapsedSliceDims());
    llvm::append_range(dropped, numbers.getOperandBatchingDims());
    Shape sizes(op.getSliceSizes().size(), 1);
    for (auto [from, to] :
         llvm::zip(axesExcept(sizes.size(), dropped), numbers.getOffsetDims()))
      sizes[from] = shapeOf(op)[to];
    return build<DynamicGatherOp>(
        op, {op.getOperand(), op.getStartIndices(), listOf(sizes)},
        {{"dimension_numbers", numbers}});
  }
};

} // namespace

LogicalResult writeStablehlo(func::FuncOp source, func::FuncOp target) {
  return StablehloWriter(source.getContext()).writeFunction(source, target);
}

} // namespace ferrule::exporter

// The ops that move elements and compute nothing.

#include "compiler/Export/Linalg/LinalgWriter.h"

#include "compiler/Export/Expansions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::exporter {
namespace {

using namespace stablehlo;
using Groups = SmallVector<ReassociationIndices>;

/// For each of `few` sizes, the consecutive ones of `many` that make it up.
std::optional<Groups> groupsOf(const Shape &many, const Shape &few) {
  Groups groups;
  int64_t next = 0;
  for (auto [axis, size] : llvm::enumerate(few)) {
    ReassociationIndices &group = groups.emplace_back();
    bool isLast = axis + 1 == few.size();
    while (next < std::ssize(many) &&
           (isLast || group.empty() || product(permute(many, group)) != size))
      group.push_back(next++);
    if (group.empty() || product(permute(many, group)) != size)
      return std::nullopt;
  }
  return groups;
}

Shape shapeFrom(ArrayRef<int64_t> sizes) {
  return {sizes.begin(), sizes.end()};
}

Values first(ValueRange elements) { return {elements.front()}; }

} // namespace

std::optional<Values> LinalgWriter::writeMovement(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op); gather && !takesRows(gather))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case<BroadcastInDimOp, ConcatenateOp, DynamicSliceOp,
            DynamicUpdateSliceOp, GatherOp, GetDimensionSizeOp, IotaOp, PadOp,
            ReshapeOp, ReverseOp, SliceOp, TransposeOp>(
          [&](auto typed) { return Values{move(typed)}; })
      .Default(std::nullopt);
}

Value LinalgWriter::move(GetDimensionSizeOp op) {
  Value size = tensor::DimOp::create(builder, at(op.getOperand()),
                                     static_cast<int64_t>(op.getDimension()));
  return arith::IndexCastOp::create(builder, localType(op.getType()), size);
}

Value LinalgWriter::move(IotaOp op) {
  return generate(op, {}, [&](ValueRange, const Values &position) {
    Value count = arith::IndexCastOp::create(builder, builder.getI64Type(),
                                             position[op.getIotaDimension()]);
    return convertScalar(builder, count, count.getType(),
                         op.getType().getElementType());
  });
}

//===--- Views ------------------------------------------------------------===//

Value LinalgWriter::reshaped(Value x, const Shape &from, const Shape &to) {
  if (from == to)
    return x;
  Type type = withoutSymbols(tensorOf(to, getElementTypeOrSelf(x)));
  if (auto groups = from.size() > to.size() ? groupsOf(from, to) : std::nullopt)
    return tensor::CollapseShapeOp::create(builder, type, x, *groups);
  if (auto groups = from.size() < to.size() ? groupsOf(to, from) : std::nullopt)
    return tensor::ExpandShapeOp::create(builder, type, x, *groups, sizes(to));
  if (from.size() == 1 && to.size() == 1)
    return asTensor(x, type);
  return reshaped(reshaped(reshaped(x, from, {product(from)}), {product(from)},
                           {product(to)}),
                  {product(to)}, to);
}

Value LinalgWriter::move(ReshapeOp op) {
  return reshaped(tensorAt(op.getOperand()), shapeOf(op.getOperand()),
                  shapeOf(op));
}

Value LinalgWriter::move(TransposeOp op) {
  Value x = at(op.getOperand());
  return structured("linalg.transpose", x,
                    empty(shapeOf(op), getElementTypeOrSelf(x)),
                    {{"permutation", op.getPermutationAttr()}}, first)[0];
}

/// Linalg's broadcast only adds axes, so those that repeat are dropped first.
Value LinalgWriter::move(BroadcastInDimOp op) {
  Tensor x = graph().wrap(op.getOperand());
  Shape kept;
  Axes axes;
  for (auto [size, axis] : llvm::zip(x.shape(), op.getBroadcastDimensions()))
    if (size != 1)
      kept.push_back(size), axes.push_back(axis);
  Axes order = axesUpTo(axes.size());
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  x = transpose(reshape(x, kept), order);
  if (x.count() == elementCount(op))
    return at(reshape(x, shapeOf(op)));
  Value source = at(x);
  if (kept.empty())
    return filled(shapeOf(op), source);
  return structured("linalg.broadcast", source, empty(shapeOf(op), x.element()),
                    {{"dimensions", builder.getDenseI64ArrayAttr(
                                        axesExcept(rankOf(op), axes))}},
                    first)[0];
}

Value LinalgWriter::move(ReverseOp op) {
  Value x = at(op.getOperand());
  auto lasts = llvm::map_to_vector(op.getDimensions(), [&](int64_t axis) {
    return index(shapeOf(op)[axis] - 1);
  });
  return generate(op, {}, [&](ValueRange, Values position) -> Value {
    for (auto [axis, last] : llvm::zip(op.getDimensions(), lasts))
      position[axis] = arith::SubIOp::create(builder, last, position[axis]);
    return tensor::ExtractOp::create(builder, x, position);
  });
}

//===--- Slices -----------------------------------------------------------===//

Value LinalgWriter::move(SliceOp op) {
  Value x = tensorAt(op.getOperand());
  return tensor::ExtractSliceOp::create(
      builder, x, sizes(shapeFrom(op.getStartIndices())), sizes(shapeOf(op)),
      sizes(shapeFrom(op.getStrides())));
}

Value LinalgWriter::move(ConcatenateOp op) {
  Values parts = all(llvm::filter_to_vector(
      op.getInputs(), [](Value part) { return elementCount(part) != 0; }));
  return tensor::ConcatOp::create(
      builder, static_cast<int64_t>(op.getDimension()), parts);
}

/// A negative edge is cut from the padded tensor afterwards.
Value LinalgWriter::move(PadOp op) {
  Value x = tensorAt(op.getOperand()), padding = at(op.getPaddingValue());
  Shape from = shapeOf(op.getOperand()), to = shapeOf(op);
  if (product(from) == 0)
    return filled(to, padding);
  Shape low, high, steps, room, cuts, ones(to.size(), 1);
  for (auto [size, total, before, between] :
       llvm::zip(from, to, op.getEdgePaddingLow(), op.getInteriorPadding())) {
    Expr span = size + (size - 1) * between, after = total - span - before;
    low.push_back(std::max<int64_t>(before, 0));
    high.push_back(isNonNegative(after)        ? after
                   : isNonNegative(after * -1) ? 0
                                               : total + (low.back() - before));
    steps.push_back(between + 1);
    room.push_back(low.back() + span + high.back());
    cuts.push_back(low.back() - before);
  }
  if (steps == ones)
    x = tensor::PadOp::create(builder,
                              withoutSymbols(tensorOf(room, padding.getType())),
                              x, sizes(low), sizes(high), padding);
  else
    x = tensor::InsertSliceOp::create(builder, x, filled(room, padding),
                                      sizes(low), sizes(from), sizes(steps));
  return room == to ? x
                    : tensor::ExtractSliceOp::create(builder, x, sizes(cuts),
                                                     sizes(to), sizes(ones));
}

Value LinalgWriter::clampedIndex(Value integer, Type source, Value last) {
  Value position = indexFrom(integer, source);
  if (getElementTypeOrSelf(source).isUnsignedInteger())
    return builder.createOrFold<arith::MinUIOp>(position, last);
  position = builder.createOrFold<arith::MaxSIOp>(
      position, arith::ConstantIndexOp::create(builder, 0));
  return builder.createOrFold<arith::MinSIOp>(position, last);
}

SmallVector<OpFoldResult> LinalgWriter::clampedCorner(ValueRange starts,
                                                      const Shape &whole,
                                                      const Shape &part) {
  SmallVector<OpFoldResult> corner;
  for (auto [start, room, count] : llvm::zip_equal(starts, whole, part))
    corner.push_back(
        room == count ? size(0)
                      : getAsOpFoldResult(clampedIndex(
                            at(start), start.getType(), index(room - count))));
  return corner;
}

Value LinalgWriter::move(DynamicSliceOp op) {
  Value x = tensorAt(op.getOperand());
  return tensor::ExtractSliceOp::create(
      builder, x,
      clampedCorner(op.getStartIndices(), shapeOf(op.getOperand()),
                    shapeOf(op)),
      sizes(shapeOf(op)), sizes(Shape(rankOf(op), 1)));
}

Value LinalgWriter::move(DynamicUpdateSliceOp op) {
  Value x = tensorAt(op.getOperand()), update = tensorAt(op.getUpdate());
  Shape part = shapeOf(op.getUpdate());
  return tensor::InsertSliceOp::create(
      builder, update, x,
      clampedCorner(op.getStartIndices(), shapeOf(op), part), sizes(part),
      sizes(Shape(part.size(), 1)));
}

Value LinalgWriter::move(GatherOp op) {
  Value x = at(op.getOperand()), rows = tensorAt(op.getStartIndices());
  Value last = index(shapeOf(op.getOperand()).front() - 1);
  return generate(
      op, rows, [&](ValueRange elements, const Values &position) -> Value {
        Values place = {
            clampedIndex(elements[0], op.getStartIndices().getType(), last)};
        llvm::append_range(place, llvm::drop_begin(position, rankOf(rows)));
        return tensor::ExtractOp::create(builder, x, place);
      });
}

} // namespace ferrule::exporter

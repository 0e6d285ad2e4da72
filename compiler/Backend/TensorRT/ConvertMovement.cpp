// Constants, views and indexing. A position that depends on data is always an
// index of a gather: as the start of a slice, TensorRT would want it on the
// host.

#include "compiler/Backend/TensorRT/Conversion.h"

#include "compiler/Support/Lists.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::tensorrt {
namespace {

using enum ElementWiseOperation;

Value convert(Conversion &n, stablehlo::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (splat)
    return n.broadcast(
        n.constant(splat.resizeSplat(tensorOf({}, splat.getElementType()))),
        shapeOf(op.getType()), {});
  return n.options.holdsConstants ? n.constant(op.getValue())
                                  : n.fail("constants are not folded");
}

Value convert(Conversion &n, WeightOp op) {
  DictionaryAttr held = n.options.weights;
  auto value = held ? held.getAs<ElementsAttr>(op.getName()) : ElementsAttr();
  return value ? n.constant(value) : n.fail("it is bound at load");
}

Value convert(Conversion &n, SizeOp op) {
  return n.reshape(n.cast(n.sizes(op.getValue().getSizes()),
                          getElementTypeOrSelf(op.getType())),
                   {});
}

Value convert(Conversion &n, stablehlo::IotaOp op) {
  Shape shape = shapeOf(op.getType());
  auto axis = static_cast<int64_t>(op.getIotaDimension());
  return n.broadcast(
      n.positions(shape[axis], getElementTypeOrSelf(op.getType()), 0, 1), shape,
      axis);
}

Value convert(Conversion &n, stablehlo::BroadcastInDimOp op) {
  return n.broadcast(op.getOperand(), shapeOf(op.getType()),
                     op.getBroadcastDimensions());
}

Value convert(Conversion &n, stablehlo::ReshapeOp op) {
  return n.reshape(op.getOperand(), shapeOf(op.getType()));
}

Value convert(Conversion &n, stablehlo::TransposeOp op) {
  return n.transpose(op.getOperand(), op.getPermutation());
}

Value convert(Conversion &n, stablehlo::ConcatenateOp op) {
  return n.concatenate(llvm::to_vector(op.getInputs()),
                       static_cast<int64_t>(op.getDimension()));
}

Value convert(Conversion &n, stablehlo::SliceOp op) {
  return n.slice(op.getOperand(), exprsOf(op.getStartIndices()),
                 shapeOf(op.getType()), op.getStrides());
}

Value convert(Conversion &n, stablehlo::ReverseOp op) {
  return reverse(n, op.getOperand(), op.getDimensions());
}

Value convert(Conversion &n, stablehlo::PadOp op) {
  return pad(n, op.getOperand(), op.getPaddingValue(), op.getEdgePaddingLow(),
             op.getInteriorPadding(), shapeOf(op.getType()));
}

/// `index` in a type that can address all of `x`, and within [0, last].
Value clampIndex(NetworkBuilder &n, Value index, const Expr &last, Value x) {
  bool isWide = getElementTypeOrSelf(index).isInteger(64) ||
                elementCount(x).bounds().max > INT32_MAX;
  index = n.cast(index, n.builder.getIntegerType(isWide ? 64 : 32));
  return n.binary(kMIN, n.binary(kMAX, index, 0.0), n.sizeFor(index, last));
}

Value convert(Conversion &n, stablehlo::DynamicSliceOp op) {
  Value x = op.getOperand();
  Shape whole = shapeOf(x), part = shapeOf(op.getType());
  for (int64_t d : axesUpTo(whole.size())) {
    if (part[d] == whole[d])
      continue;
    Value start = clampIndex(n, n.reshape(op.getStartIndices()[d], {1}),
                             whole[d] - part[d], x);
    Value steps = n.positions(part[d], getElementTypeOrSelf(start), 0, 1);
    x = n.gather(x, n.binary(kSUM, start, steps), d);
  }
  return x;
}

/// The update is stretched over the whole, and chosen where it was meant to go.
Value convert(Conversion &n, stablehlo::DynamicUpdateSliceOp op) {
  Value x = op.getOperand(), update = op.getUpdate(), inside;
  Shape whole = shapeOf(x), part = shapeOf(update);
  for (int64_t d : axesUpTo(whole.size())) {
    if (part[d] == whole[d])
      continue;
    Value start = clampIndex(n, n.reshape(op.getStartIndices()[d], {1}),
                             whole[d] - part[d], x);
    Value offsets = n.binary(
        kSUB, n.positions(whole[d], getElementTypeOrSelf(start), 0, 1), start);
    Value nearest = clampIndex(n, offsets, part[d] - 1, x);
    if (part[d] != 1)
      update = n.gather(update, nearest, d);
    Value here = n.align(n.binary(kEQUAL, offsets, nearest), d, rankOf(x));
    inside = inside ? n.binary(kAND, inside, here) : here;
  }
  return inside ? n.select(inside, update, x) : update;
}

/// The axes that indices address are joined into one, and one gather picks from
/// it. Its indices have the batch's axes, and then one for each window along an
/// addressed axis.
Value convert(Conversion &n, stablehlo::GatherOp op) {
  stablehlo::GatherDimensionNumbersAttr dims = op.getDimensionNumbers();
  Value x = op.getOperand(), starts = op.getStartIndices();
  Shape whole = shapeOf(x), result = shapeOf(op.getType());
  ArrayRef<int64_t> indexed = dims.getStartIndexMap(),
                    batching = dims.getOperandBatchingDims();
  int64_t vectorAxis = dims.getIndexVectorDim();
  if (vectorAxis == rankOf(starts))
    starts = n.align(starts, axesUpTo(vectorAxis), vectorAxis + 1);

  // Where each axis of the operand is in the result, and its window's size.
  Axes dropped(dims.getCollapsedSliceDims()), place(whole.size(), -1);
  llvm::append_range(dropped, batching);
  Shape window(whole.size(), 1);
  for (auto [d, to] :
       llvm::zip(axesExcept(whole.size(), dropped), dims.getOffsetDims())) {
    place[d] = to;
    window[d] = result[to];
  }

  Axes addressed(batching),
      places = axesExcept(result.size(), dims.getOffsetDims());
  llvm::append_range(addressed, indexed);
  llvm::sort(addressed);
  Axes rest = axesExcept(whole.size(), addressed);
  int64_t batchRank = std::ssize(places);
  int64_t rank = batchRank + llvm::count_if(addressed, [&](int64_t d) {
                   return place[d] >= 0;
                 });

  Value sample = clampIndex(n, starts, 0, x);
  Type element = getElementTypeOrSelf(sample);
  Value index;
  for (int64_t d : addressed) {
    Value position;
    if (const auto *found = llvm::find(indexed, d); found != indexed.end()) {
      Shape corner(rankOf(starts), 0), sizes = shapeOf(starts);
      corner[vectorAxis] = found - indexed.begin();
      sizes[vectorAxis] = 1;
      position = n.slice(starts, corner, sizes);
      sizes.erase(sizes.begin() + vectorAxis);
      sizes.resize(rank, 1);
      position =
          clampIndex(n, n.reshape(position, sizes), whole[d] - window[d], x);
    } else {
      int64_t axis =
          dims.getStartIndicesBatchingDims()[llvm::find(batching, d) -
                                             batching.begin()];
      position =
          n.positions(whole[d], element, axis - (axis > vectorAxis), rank);
    }
    if (place[d] >= 0) {
      if (window[d] != 1)
        position =
            n.binary(kSUM, position,
                     n.positions(window[d], element, std::ssize(places), rank));
      places.push_back(place[d]);
    }
    index = index ? n.binary(kSUM,
                             n.binary(kPROD, index, n.sizeFor(index, whole[d])),
                             position)
                  : position;
  }
  if (indexed.empty())
    return n.fail("its indices are empty");

  Shape cut = whole, table = {product(permute(whole, addressed))};
  for (int64_t d : rest) {
    cut[d] = window[d];
    if (place[d] < 0)
      continue;
    table.push_back(window[d]);
    places.push_back(place[d]);
  }
  llvm::append_range(addressed, rest);
  x = n.transpose(n.slice(x, Shape(whole.size(), 0), cut), addressed);
  return n.transpose(n.gather(n.reshape(x, table), index, 0), inverse(places));
}

} // namespace

Value reverse(NetworkBuilder &n, Value x, ArrayRef<int64_t> axes) {
  Shape shape = shapeOf(x), starts(shape.size(), 0);
  Axes strides(shape.size(), 1);
  for (int64_t axis : axes) {
    starts[axis] = shape[axis] - 1;
    strides[axis] = -1;
  }
  return n.slice(x, starts, shape, strides);
}

Value pad(NetworkBuilder &n, Value x, Value fill, ArrayRef<int64_t> low,
          ArrayRef<int64_t> interior, const Shape &shape) {
  // Each element is padded along a new axis, which is then joined to its own.
  for (auto [d, gap] : llvm::enumerate(interior)) {
    if (gap == 0)
      continue;
    Shape sizes = shapeOf(x), split = sizes;
    split.insert(split.begin() + d + 1, 1);
    x = n.reshape(x, split);
    split[d + 1] = gap + 1;
    sizes[d] = sizes[d] * (gap + 1);
    x = n.reshape(n.slice(x, Shape(split.size(), 0), split, {}, fill), sizes);
  }
  auto starts =
      llvm::map_to_vector<4>(low, [](int64_t before) { return Expr(-before); });
  return n.slice(x, starts, shape, {}, fill);
}

Value convertMovement(Conversion &n, Operation *any) {
  return llvm::TypeSwitch<Operation *, Value>(any)
      .Case<SizeOp, WeightOp, stablehlo::BroadcastInDimOp,
            stablehlo::ConcatenateOp, stablehlo::ConstantOp,
            stablehlo::DynamicSliceOp, stablehlo::DynamicUpdateSliceOp,
            stablehlo::GatherOp, stablehlo::IotaOp, stablehlo::PadOp,
            stablehlo::ReshapeOp, stablehlo::ReverseOp, stablehlo::SliceOp,
            stablehlo::TransposeOp>([&](auto op) { return convert(n, op); })
      .Default(Value());
}

} // namespace ferrule::tensorrt

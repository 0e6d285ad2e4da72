// The tensor dialect, and the ops of linalg that have no body.

#include "compiler/Import/Linalg/Scope.h"
#include "compiler/Import/Linalg/Space.h"
#include "compiler/Import/Tensors/Layers.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace ferrule::raising {
namespace {

using namespace tensors;

//===--- Slices -----------------------------------------------------------===//

/// Where the slice of `site.op` lies in `whole`.
struct Slice {
  Slice(Site &site, Tensor whole) {
    auto op = cast<OffsetSizeAndStrideOpInterface>(site.op);
    for (auto [offset, size, stride, room] :
         llvm::zip(op.getMixedOffsets(), op.getMixedSizes(),
                   op.getMixedStrides(), whole.shape())) {
      std::optional<Expr> start = site.known(offset), step = site.known(stride);
      isKnown &= start.has_value();
      starts.push_back(start.value_or(0));
      corner.push_back(site.position(offset));
      sizes.push_back(site.sizeFrom(size, room.bounds().max));
      strides.push_back(step ? *step : site.sizeFrom(stride));
      gaps.push_back(strides.back() - 1);
      spans.push_back(
          gaps.back() == 0 || !site.isAtMost(0, gaps.back())
              ? sizes.back()
              : site.max((sizes.back() - 1) * strides.back() + 1, 0));
      ascends &= site.isAtMost(0, strides.back());
    }
  }

  /// Whether `starts` holds; `corner` always does.
  bool isKnown = true, ascends = true;
  Tensors corner;
  Shape starts, sizes, strides, gaps, spans;
};

/// A slice's type may leave out dimensions of size 1.
Axes keptAxes(Site &site) {
  llvm::SmallBitVector dropped =
      cast<tensor::ExtractSliceOp>(site.op).getDroppedDims();
  return llvm::filter_to_vector<4>(axesUpTo(dropped.size()),
                                   [&](int64_t d) { return !dropped[d]; });
}

Tensors extractSlice(Site &site) {
  Tensor x = site.operand(0);
  Slice slice(site, x);
  if (!slice.isKnown && !slice.ascends)
    return site.refuse("needs known offsets if a stride may be negative");
  if (!slice.isKnown) {
    x = blockAt(x, slice.corner, slice.spans);
    slice.starts.assign(x.rank(), 0);
  }
  x = site.wrap(
      site.sizes().slice(site, x, slice.starts, slice.sizes, slice.strides));
  return {reshape(x, permute(slice.sizes, keptAxes(site)))};
}

//===--- Bodies -----------------------------------------------------------===//

/// What the body of a `generate` or a `pad` gives at each position of `shape`.
Tensor generate(Site &site, const Shape &shape) {
  Block &body = site.op->getRegion(0).front();
  Space space(shape);
  Scope scope(&site.scope, body, &space);
  for (auto [loop, position] : llvm::enumerate(body.getArguments())) {
    scope.bind(position, space.positions(site, loop));
    scope.bindIndex(position, space.symbol(loop));
  }
  return site.wrap(scope.valueOf(body.back().getOperand(0)));
}

Tensors raisePad(Site &site) {
  auto op = cast<tensor::PadOp>(site.op);
  Tensor x = site.operand(0);
  Shape low, high, shape;
  auto amount = [&](OpFoldResult given) {
    std::optional<Expr> known = site.known(given);
    return known ? *known : site.sizeFrom(given);
  };
  for (auto [size, before, after] :
       llvm::zip(x.shape(), op.getMixedLowPad(), op.getMixedHighPad())) {
    low.push_back(amount(before));
    high.push_back(amount(after));
    shape.push_back(site.sizes().asSize(site, size + low.back() + high.back()));
  }
  Tensor padding = generate(site, shape);
  if (padding.rank() == 0)
    return {pad(x, padding, low, high)};
  return {where(pad(site.full(x.shape(), site.boolean(), 1), 0, low, high),
                pad(x, 0, low, high), padding)};
}

Tensors raiseExtract(Site &site) {
  ValueRange subscripts = site.op->getOperands().drop_front();
  Tensor x = site.operand(0);
  auto known = llvm::map_to_vector(
      subscripts, [&](Value index) { return site.scope.indexOf(index); });
  Space nowhere({});
  const Space &space = site.scope.space ? *site.scope.space : nowhere;
  if (!site.scope.space && llvm::is_contained(known, std::nullopt))
    return {reshape(blockAt(x, site.all(subscripts), Shape(x.rank(), 1)), {})};
  Tensor element = space.read(x, known, /*inRange=*/false, [&](int64_t axis) {
    return site.at(subscripts[axis]);
  });
  return {element.count() == 1 ? reshape(element, {}) : element};
}

//===--- Shapes -----------------------------------------------------------===//

Tensors collapseShape(Site &site) {
  Tensor x = site.operand(0);
  Shape shape;
  for (const ReassociationIndices &group :
       cast<tensor::CollapseShapeOp>(site.op).getReassociationIndices())
    shape.push_back(product(permute(x.shape(), group)));
  return {reshape(x, shape)};
}

Tensors expandShape(Site &site) {
  auto op = cast<tensor::ExpandShapeOp>(site.op);
  Shape shape =
      llvm::map_to_vector<4>(op.getMixedOutputShape(), [&](OpFoldResult size) {
        return site.sizeFrom(size);
      });
  for (auto [size, group] :
       llvm::zip(site.operand(0).shape(), op.getReassociationIndices()))
    site.noteEqual(size, product(permute(shape, group)));
  return {reshape(site.operand(0), shape)};
}

Tensors raiseConcat(Site &site) {
  auto axis = static_cast<int64_t>(cast<tensor::ConcatOp>(site.op).getDim());
  Tensors parts = site.all(site.op->getOperands());
  for (Tensor part : parts)
    for (int64_t d : axesExcept(part.rank(), axis))
      site.noteEqual(part.size(d), parts[0].size(d));
  return {concatenate(parts, axis)};
}

Tensors fromElements(Site &site) {
  Shape shape = site.resultShape({});
  if (site.op->getNumOperands() == 0)
    return {site.full(shape, site.element(), 0)};
  return {reshape(stack(site.all(site.op->getOperands()), 0), shape)};
}

/// How `linalg.pack` and `linalg.unpack` relate a packed tensor to a plain one.
struct Packing {
  Packing(Operation *op, const Shape &packed) {
    ArrayRef<int64_t> tiled =
        op->getAttrOfType<DenseI64ArrayAttr>("inner_dims_pos");
    int64_t rank = std::ssize(packed) - std::ssize(tiled);
    auto given = op->getAttrOfType<DenseI64ArrayAttr>("outer_dims_perm");
    Axes outer = given && !given.empty() ? inverse(given) : axesUpTo(rank);
    for (int64_t axis : axesUpTo(rank)) {
      order.push_back(outer[axis]);
      padded.push_back(packed[outer[axis]]);
      if (const auto *tile = llvm::find(tiled, axis); tile != tiled.end()) {
        order.push_back(rank + (tile - tiled.begin()));
        padded.back() = padded.back() * packed[order.back()];
      }
    }
  }

  /// The packed axes, with each tile after the axis that counts it.
  Axes order;
  Shape padded;
};

Tensors raisePack(Site &site) {
  Tensor x = site.operand(0);
  Shape packed = site.operand(1).shape();
  Packing packing(site.op, packed);
  bool pads =
      site.op->getAttrOfType<DenseI32ArrayAttr>("operandSegmentSizes")[2];
  Shape zeros(x.rank(), 0);
  if (pads)
    x = site.wrap(site.sizes().pad(site, x, site.operand(2), zeros, zeros,
                                   packing.padded));
  x = site.fit(x, packing.padded, "the source");
  return {transpose(reshape(x, permute(packed, packing.order)),
                    inverse(packing.order))};
}

Tensors raiseUnpack(Site &site) {
  Tensor x = site.operand(0);
  Packing packing(site.op, x.shape());
  x = reshape(transpose(x, packing.order), packing.padded);
  return {site.wrap(site.sizes().slice(site, x, Shape(x.rank(), 0),
                                       site.operand(1).shape(),
                                       Shape(x.rank(), 1)))};
}

} // namespace

Tensor blockAt(Tensor x, ArrayRef<Tensor> corner, const Shape &shape) {
  TensorBuilder &g = x.builder();
  for (auto [size, room] : llvm::zip(shape, x.shape()))
    g.requireAtMost(size, room, "the size of a slice");
  if (shape == x.shape())
    return x;
  RankedTensorType type = tensorOf(shape, x.element());
  return g.wrap(stablehlo::DynamicSliceOp::create(
      g.getBuilder(), g.getLoc(), type, x, valuesOf(corner), type.getShape()));
}

Tensor withBlockAt(Tensor x, ArrayRef<Tensor> corner, Tensor block) {
  TensorBuilder &g = x.builder();
  for (auto [size, room] : llvm::zip(block.shape(), x.shape()))
    g.requireAtMost(size, room, "the size of a slice");
  if (block.shape() == x.shape())
    return block;
  return g.wrap(stablehlo::DynamicUpdateSliceOp::create(
      g.getBuilder(), g.getLoc(), x, block, valuesOf(corner)));
}

// Writing into a constant is a pad, which a convolution can absorb.
Tensor insertSlice(Site &site, Tensor destination) {
  Slice slice(site, destination);
  Tensor part = site.operand(0);
  part = part.rank() == destination.rank()
             ? site.fit(part, slice.sizes, "the source")
             : reshape(part, slice.sizes);
  if (!slice.ascends)
    site.refuse("needs strides that are positive");
  if (site.hasFailed() || part.count() == 0)
    return destination;
  auto spread = [&](Tensor x, Value padding, const Shape &low,
                    const Shape &shape) {
    return site.wrap(
        site.sizes().pad(site, x, padding, low, slice.gaps, shape));
  };
  if (DenseElementsAttr padding = splatIn(destination);
      padding && slice.isKnown)
    return spread(part, site.constant(padding), slice.starts,
                  destination.shape());
  if (Shape zeros(part.rank(), 0); slice.gaps != zeros) {
    auto spaced = [&](Tensor x) {
      return spread(x, site.scalar(0, x.element()), zeros, slice.spans);
    };
    part = where(spaced(site.full(slice.sizes, site.boolean(), 1)),
                 spaced(part), blockAt(destination, slice.corner, slice.spans));
  }
  return withBlockAt(destination, slice.corner, part);
}

void addTensorRules(Rules &rules) {
  auto add = [&](StringRef name, Tensor (*rule)(Site &)) {
    rules[name] = [=](Site &site) { return Tensors{rule(site)}; };
  };
  add("tensor.empty", [](Site &s) {
    return s.full(s.resultShape(s.op->getOperands()), s.element(), 0);
  });
  add("tensor.splat", [](Site &s) {
    return broadcastTo(s.operand(0),
                       s.resultShape(s.op->getOperands().drop_front()));
  });
  add("tensor.generate", [](Site &s) {
    Shape shape = s.resultShape(s.op->getOperands());
    return broadcastTo(generate(s, shape), shape);
  });
  add("tensor.insert", [](Site &s) {
    Tensor x = s.operand(1);
    return withBlockAt(x, s.all(s.op->getOperands().drop_front(2)),
                       reshape(s.operand(0), Shape(x.rank(), 1)));
  });
  add("tensor.reshape",
      [](Site &s) { return reshape(s.operand(0), s.sizesFrom(s.operand(1))); });
  add("tensor.insert_slice",
      [](Site &s) { return insertSlice(s, s.operand(1)); });
  add("linalg.softmax", [](Site &s) {
    return softmax(s.operand(0),
                   s.op->getAttrOfType<IntegerAttr>("dimension").getInt());
  });
  for (StringRef name :
       {"tensor.cast", "bufferization.materialize_in_destination"})
    add(name, [](Site &s) { return s.operand(0); });
  add("bufferization.alloc_tensor", [](Site &s) {
    auto counts = s.op->getAttrOfType<DenseI32ArrayAttr>("operandSegmentSizes");
    return counts[1]
               ? s.operand(counts[0])
               : s.full(s.resultShape(s.op->getOperands()), s.element(), 0);
  });
  rules["tensor.collapse_shape"] = collapseShape;
  rules["tensor.concat"] = raiseConcat;
  rules["tensor.expand_shape"] = expandShape;
  rules["tensor.extract"] = raiseExtract;
  rules["tensor.extract_slice"] = extractSlice;
  rules["tensor.from_elements"] = fromElements;
  rules["tensor.pad"] = raisePad;
  rules["linalg.pack"] = raisePack;
  rules["linalg.unpack"] = raiseUnpack;
}

} // namespace ferrule::raising

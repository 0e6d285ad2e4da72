// Layers that move elements, and resizing.

#include "compiler/Import/TensorRT/Layers/Family.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "compiler/Import/Tensors/Layers.h"
#include "compiler/Support/Lists.h"

namespace ferrule::tensorrt::layers {
namespace {

/// The taps of every element along it are written out.
constexpr int64_t longestResizedAxis = 1 << 20;

/// The positions that make one element of a resized axis, with their weights.
using Taps = SmallVector<std::pair<double, double>, 4>;

Taps tapsAt(ResizeNearestOp op, double x) {
  double choices[] = {std::floor(x + 0.5), std::ceil(x - 0.5), std::floor(x),
                      std::ceil(x)};
  return {{choices[llvm::to_underlying(op.getNearestRounding())], 1}};
}

Taps tapsAt(ResizeLinearOp, double x) {
  double left = std::floor(x);
  return {{left, left + 1 - x}, {left + 1, x - left}};
}

/// Keys' kernel.
Taps tapsAt(ResizeCubicOp op, double x) {
  double a = op.getCubicCoeffAttr().getValueAsDouble();
  Taps taps;
  for (int offset : {-1, 0, 1, 2}) {
    double at = std::floor(x) + offset, d = std::abs(x - at);
    taps.emplace_back(at, d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                                 : (((d - 5) * d + 8) * d - 4) * a);
  }
  return taps;
}

struct Movement : Family {
  using Family::Family;

  Tensor lower(ConcatenationOp op) {
    return concatenate(
        llvm::map_to_vector(op.getInputs(), [&](Value x) { return in(x); }),
        op.getAxis());
  }

  Tensor lower(ShuffleOp op) {
    Tensor x = transpose(in(op.getInput()), op.getFirstTranspose());
    Shape shape = op.getReshape() ? exprsOf(*op.getReshape()) : x.shape();
    if (Value sizes = op.getDynamicReshape())
      shape = g.sizesFrom(in(sizes), SizeBuilder::anyInteger);
    for (auto [d, size] : llvm::enumerate(shape))
      if (size == 0 && op.getZeroIsPlaceholder())
        size = x.size(static_cast<int64_t>(d));
    if (auto *rest = llvm::find(shape, Expr(-1)); rest != shape.end()) {
      *rest = 1;
      g.requireAtLeast(product(shape), 1, "the product of the other sizes");
      *rest = g.hasFailed() ? 1 : x.count() / product(shape);
    }
    return transpose(reshape(x, shape), op.getSecondTranspose());
  }

  Tensor lower(SliceOp op) {
    auto read = [&](Value operand, DenseI32ArrayAttr fixed) {
      return fixed ? exprsOf(fixed.asArrayRef())
                   : g.sizesFrom(in(operand), SizeBuilder::anyInteger);
    };
    Tensor x = in(op.getInput());
    Shape starts = read(op.getStart(), op.getStaticStartAttr());
    Shape strides = read(op.getStride(), op.getStaticStrideAttr());
    Shape shape =
        op.getSize() ? sizesOf(op.getSize(), op) : exprsOf(*op.getStaticSize());
    if (op.getMode() == SliceMode::kDEFAULT) {
      Shape distinct = shape;
      for (auto [size, stride] : llvm::zip(distinct, strides))
        if (stride == 0)
          size = stride = 1;
      return broadcastTo(
          g.wrap(g.sizes().slice(g, x, starts, distinct, strides)), shape);
    }
    Tensor fill =
        op.getFill() ? reshape(in(op.getFill()), {}) : g.scalar(0, x.element());
    for (int64_t d : axesUpTo(shape.size())) {
      Expr size = x.size(d);
      if (starts[d] == 0 && strides[d] == 1 && shape[d] == size)
        continue;
      Tensor at = g.arange(shape[d], g.i64()) * strides[d] + starts[d];
      if (op.getMode() == SliceMode::kWRAP)
        at = flooredRemainder(at, size);
      if (op.getMode() == SliceMode::kREFLECT)
        at = reflectIndices(at, size, /*repeatsEnds=*/false);
      x = take(x, at, d);
      if (op.getMode() == SliceMode::kFILL)
        x = where(broadcastTo((at >= 0) & (at < size), x.shape(), d), x, fill);
    }
    return x;
  }

  Tensor lower(PaddingOp op) {
    Tensor x = in(op.getInput());
    Shape low(x.rank() - 2, 0), high = low;
    low.append(exprsOf(op.getPrePadding()));
    high.append(exprsOf(op.getPostPadding()));
    return pad(x, 0, low, high);
  }

  Tensor lower(GatherOp op) {
    Tensor x = in(op.getData()), indices = in(op.getIndices());
    auto axis = static_cast<int64_t>(op.getAxis());
    if (op.getNumBroadcastDims() == 0)
      return take(x, indices, axis);
    // The shared axis is indexed too, and the axes between move back after.
    Shape batch(indices.rank(), 1);
    batch.front() = x.size(0);
    x = takeAt(moveAxis(x, axis, 1),
               {g.positions(batch, indices.element(), 0), indices});
    for (int64_t d : llvm::seq(int64_t{1}, axis))
      x = moveAxis(x, indices.rank() + d - 1, d);
    return x;
  }
  Tensor lower(GatherElementsOp op) {
    return takeAlong(in(op.getData()), in(op.getIndices()),
                     op.getAxisAttr().getInt());
  }
  Tensor lower(GatherNdOp op) {
    return takeAtVectors(in(op.getData()), in(op.getIndices()));
  }
  Tensor lower(ScatterOp op) {
    return putAtVectors(in(op.getData()), in(op.getIndices()),
                        in(op.getUpdates()));
  }
  Tensor lower(ScatterElementsOp op) {
    return putAlong(in(op.getData()), in(op.getIndices()), in(op.getUpdates()),
                    static_cast<int64_t>(op.getAxis().value_or(0)));
  }

  Tensor lower(OneHotOp op) {
    int64_t rank = op.getType().getRank(), axis = (op.getAxis() + rank) % rank;
    Shape depth(rank, 1);
    depth[axis] = g.sizesFrom(in(op.getDepth())).front();
    Tensor indices = wrapIndices(in(op.getIndices()), depth[axis]);
    Tensor values = in(op.getValues());
    return where(
        equal(unsqueeze(indices, axis), g.positions(depth, g.i32(), axis)),
        slice(values, 0, 1, 1), slice(values, 0, 0, 1));
  }

  Tensor lower(NonZeroOp op) {
    Tensor x = in(op.getInput());
    Tensor flat = positionsOfTrue(reshape(x.to(g.boolean()), {x.count()}));
    Results coordinates(x.rank());
    for (int64_t d : llvm::reverse(llvm::seq(x.rank()))) {
      coordinates[d] = flat % x.size(d);
      flat = flat / x.size(d);
    }
    return x.rank() ? stack(coordinates, 0)
                    : g.full({0, flat.size(0)}, g.i32(), 0);
  }

  template <typename Op> Tensor resize(Op op) {
    using enum ResizeCoordinateTransformation;
    Tensor input = in(op.getInput()), x = input.to(g.f32());
    if (!op.getType().hasStaticShape() || !x.count().isConstant()) {
      g.fail("only TensorRT can resize a tensor of dynamic shape");
      return input;
    }
    for (auto [d, count] : llvm::enumerate(op.getType().getShape())) {
      auto axis = static_cast<int64_t>(d);
      auto from = static_cast<double>(x.size(axis).constantTerm()),
           to = static_cast<double>(count);
      if (from == to)
        continue;
      if (count > longestResizedAxis) {
        g.fail("only TensorRT can resize an axis to more than " +
               Twine(longestResizedAxis) + " elements");
        return input;
      }
      SmallVector<double> positions, weights;
      for (int64_t index : llvm::seq(count)) {
        auto i = static_cast<double>(index);
        auto how = op.getCoordinateTransformation();
        double at = how == kALIGN_CORNERS
                        ? i * (from - 1) / std::max(to - 1, 1.0)
                    : how == kASYMMETRIC ? i * from / to
                                         : (i + 0.5) * from / to - 0.5;
        if (count == 1 &&
            op.getSelectorForSinglePixel() == ResizeSelector::kUPPER)
          at = 0;
        for (auto [position, weight] : tapsAt(op, at)) {
          positions.push_back(position);
          weights.push_back(weight);
        }
      }
      Shape grid = {count, std::ssize(tapsAt(op, 0))};
      x = take(x, reshape(g.vectorOfNumbers(positions, g.i64()), grid), axis);
      Tensor shares = reshape(g.vectorOfNumbers(weights, g.f32()), grid);
      x = sum(x * broadcastTo(shares, x.shape(), {axis, axis + 1}), axis + 1);
    }
    return x.to(input.element());
  }
  Tensor lower(ResizeNearestOp op) { return resize(op); }
  Tensor lower(ResizeLinearOp op) { return resize(op); }
  Tensor lower(ResizeCubicOp op) { return resize(op); }
};

} // namespace

std::optional<Results> lowerMovement(TensorBuilder &g, Operation *op,
                                     const IRMapping &lowered) {
  return lowerAnyOf<ConcatenationOp, GatherElementsOp, GatherNdOp, GatherOp,
                    NonZeroOp, OneHotOp, PaddingOp, ResizeCubicOp,
                    ResizeLinearOp, ResizeNearestOp, ScatterElementsOp,
                    ScatterOp, ShuffleOp, SliceOp>(Movement(g, lowered), op);
}

} // namespace ferrule::tensorrt::layers

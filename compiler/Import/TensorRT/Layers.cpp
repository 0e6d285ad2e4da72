// The formulas are those of TensorRT's API reference.

#include "compiler/Import/TensorRT/Layers.h"

#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "compiler/Import/Tensors/Layers.h"
#include "compiler/Import/Tensors/Products.h"
#include "compiler/Import/Tensors/Quantization.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::tensorrt {
namespace {

using namespace tensors;
using Results = SmallVector<Tensor>;

double numberOr(FloatAttr given, double otherwise) {
  return given ? given.getValueAsDouble() : otherwise;
}

template <typename Number> Shape asShape(ArrayRef<Number> numbers) {
  return {numbers.begin(), numbers.end()};
}

Tensor activate(ActivationType kind, Tensor x, double alpha, double beta) {
  using enum ActivationType;
  switch (kind) {
  case kRELU:
    return maximum(x, 0);
  case kSIGMOID:
    return logistic(x);
  case kTANH:
    return tanh(x);
  case kLEAKY_RELU:
    return where(x >= 0, x, x * alpha);
  case kELU:
    return where(x >= 0, x, expm1(x) * alpha);
  case kSELU:
    return where(x > 0, x, expm1(x) * alpha) * beta;
  case kSOFTSIGN:
    return x / (abs(x) + 1);
  case kSOFTPLUS:
    return (maximum(x * beta, 0) + log1p(exp(-abs(x * beta)))) * alpha;
  case kCLIP:
    return clamp(x, alpha, beta);
  case kHARD_SIGMOID:
    return clamp(x * alpha + beta, 0, 1);
  case kSCALED_TANH:
    return tanh(x * beta) * alpha;
  case kTHRESHOLDED_RELU:
    return where(x > alpha, x, 0);
  case kGELU_ERF:
  case kGELU_TANH:
    return gelu(x, kind == kGELU_TANH);
  }
  return {};
}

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

class LayerLowering {
public:
  LayerLowering(TensorBuilder &g, const IRMapping &lowered)
      : g(g), lowered(lowered) {}

  Results run(Operation *any) {
    return llvm::TypeSwitch<Operation *, Results>(any)
        .Case<ActivationOp, AttentionOp, CastOp, ConcatenationOp, ConstantOp,
              ConvolutionOp, CumulativeOp, DeconvolutionOp, DequantizeOp,
              EinsumOp, ElementWiseOp, GatherElementsOp, GatherNdOp, GatherOp,
              IdentityOp, LinspaceOp, MatrixMultiplyOp, NonZeroOp,
              NormalizationOp, OneHotOp, PaddingOp, ParametricReLUOp, PoolingOp,
              QuantizeOp, RaggedSoftMaxOp, RandomNormalOp, RandomUniformOp,
              ReduceOp, ScatterElementsOp, ScatterOp, SelectOp, ShapeOp,
              ShuffleOp, SliceOp, SoftMaxOp, UnaryOp>([&](auto op) {
          return Results{lower(op).to(getElementTypeOrSelf(op.getType()))};
        })
        .Case<ResizeCubicOp, ResizeLinearOp, ResizeNearestOp>(
            [&](auto op) { return Results{resize(op)}; })
        .Case<AssertionOp, TopKOp>([&](auto op) { return lower(op); })
        .Default([&](Operation *op) {
          g.fail("only TensorRT can run '" + op->getName().getStringRef() +
                 "'");
          return Results();
        });
  }

private:
  Tensor in(Value x) {
    return x ? g.wrap(lowered.lookupOrDefault(x)) : Tensor();
  }
  Tensor in(Value x, ElementsAttr fixed) {
    if (!fixed)
      return in(x);
    return g.wrap(
        stablehlo::ConstantOp::create(g.getBuilder(), g.getLoc(), fixed));
  }
  Tensor in(Value x, FloatAttr fixed, double otherwise, Type element) {
    return x ? in(x) : g.scalar(numberOr(fixed, otherwise), element);
  }

  /// The shape that an operand gives a result, or else its type.
  Shape sizesOf(Value shape, Value result) {
    if (std::optional<Shape> known =
            shape ? g.knownSizes(in(shape)) : std::nullopt)
      return *known;
    return hasKnownShape(result.getType()) ? shapeOf(result)
                                           : g.sizesFrom(in(shape));
  }

  //===--- Sources and elementwise layers ---------------------------------===//

  Tensor lower(ConstantOp op) { return in({}, op.getWeights()); }
  Tensor lower(ShapeOp op) {
    return g.vectorOfSizes(in(op.getInput()).shape());
  }

  Tensor lower(LinspaceOp op) {
    Shape shape = sizesOf(op.getShape(), op);
    Type element = op.getType().getElementType();
    Tensor x = in(op.getStart(), op.getStaticStartAttr(), 0, element);
    Tensor steps = reshape(in(op.getStep(), op.getStaticStepAttr(), 1, element),
                           {std::ssize(shape)});
    for (int64_t d : axesUpTo(shape.size()))
      x = x + g.positions(shape, element, d) * slice(steps, 0, d, 1);
    return x;
  }

  template <typename Op>
  Tensor draw(Op op, Value a, FloatAttr fixedA, Value b, FloatAttr fixedB,
              stablehlo::RngDistribution distribution) {
    Shape shape = sizesOf(op.getShape(), op);
    Type element = op.getType().getElementType();
    Value first = in(a, fixedA, 0, element), second = in(b, fixedB, 1, element);
    Value sizes = g.vectorOfSizes(shape);
    return g.wrap(stablehlo::RngOp::create(g.getBuilder(), g.getLoc(),
                                           tensorOf(shape, element), first,
                                           second, sizes, distribution));
  }
  Tensor lower(RandomUniformOp op) {
    return draw(op, op.getLow(), op.getStaticLowAttr(), op.getHigh(),
                op.getStaticHighAttr(), stablehlo::RngDistribution::UNIFORM);
  }
  Tensor lower(RandomNormalOp op) {
    return draw(op, op.getMean(), op.getStaticMeanAttr(), op.getStd(),
                op.getStaticStdAttr(), stablehlo::RngDistribution::NORMAL);
  }

  Tensor lower(ActivationOp op) {
    return activate(op.getActivationType(), in(op.getInput()).widened(),
                    numberOr(op.getAlphaAttr(), 0),
                    numberOr(op.getBetaAttr(), 0));
  }

  Tensor lower(UnaryOp op) {
    // In the order of the enumeration.
    static constexpr StringLiteral names[] = {"stablehlo.exponential",
                                              "stablehlo.log",
                                              "stablehlo.sqrt",
                                              "",
                                              "stablehlo.abs",
                                              "stablehlo.negate",
                                              "stablehlo.sine",
                                              "stablehlo.cosine",
                                              "stablehlo.tan",
                                              "chlo.sinh",
                                              "chlo.cosh",
                                              "chlo.asin",
                                              "chlo.acos",
                                              "chlo.atan",
                                              "chlo.asinh",
                                              "chlo.acosh",
                                              "chlo.atanh",
                                              "stablehlo.ceil",
                                              "stablehlo.floor",
                                              "chlo.erf",
                                              "stablehlo.not",
                                              "stablehlo.sign",
                                              "stablehlo.round_nearest_even"};
    Tensor x = in(op.getInput());
    UnaryOperation kind = op.getUnaryOperation();
    return kind == UnaryOperation::kRECIP
               ? 1 / x
               : applyElementwise(names[llvm::to_underlying(kind)], {x});
  }

  Tensor lower(ElementWiseOp op) {
    using enum ElementWiseOperation;
    static constexpr StringLiteral names[] = {
        "add",   "multiply", "maximum", "minimum", "subtract", "divide",
        "power", "",         "and",     "or",      "xor"};
    Tensor a = in(op.getInput1()), b = in(op.getInput2());
    switch (ElementWiseOperation kind = op.getElementwiseOperation()) {
    case kFLOOR_DIV:
      return divideDown(a, b);
    case kEQUAL:
      return equal(a, b);
    case kGREATER:
      return a > b;
    case kLESS:
      return a < b;
    default:
      return applyElementwise(
          ("stablehlo." + names[llvm::to_underlying(kind)]).str(), {a, b});
    }
  }

  Tensor divideDown(Tensor a, Tensor b) {
    if (a.isFloat())
      return floor(a / b);
    // A quotient of sizes stays one that the algebra knows.
    std::optional<Shape> x = g.knownSizes(a), y = g.knownSizes(b);
    if (x && y && x->size() == 1 && y->size() == 1 && g.isAtMost(1, y->front()))
      return g.full(a.shape(), a.element(), x->front() / y->front());
    return (a - flooredRemainder(a, b)) / b;
  }

  Tensor lower(SelectOp op) {
    return where(in(op.getCondition()), in(op.getThenInput()),
                 in(op.getElseInput()));
  }
  Tensor lower(ParametricReLUOp op) {
    Tensor x = in(op.getInput());
    return where(x >= 0, x, x * in(op.getSlope()));
  }
  Tensor lower(CastOp op) { return in(op.getInput()); }
  Tensor lower(IdentityOp op) { return in(op.getInput()); }

  Results lower(AssertionOp op) {
    Tensor holds = in(op.getCondition()).to(g.i32());
    Shape all = g.sizesFrom(smallest(holds, axesUpTo(holds.rank())),
                            SizeBuilder::anyInteger);
    g.require(all.front() - 1, op.getMessage());
    return {};
  }

  //===--- Movement -------------------------------------------------------===//

  Tensor lower(ConcatenationOp op) {
    return concatenate(
        llvm::map_to_vector(op.getInputs(), [&](Value x) { return in(x); }),
        op.getAxis());
  }

  Tensor lower(ShuffleOp op) {
    Tensor x = transpose(in(op.getInput()), op.getFirstTranspose());
    Shape shape = op.getReshape() ? asShape(*op.getReshape()) : x.shape();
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
      return fixed ? asShape(fixed.asArrayRef())
                   : g.sizesFrom(in(operand), SizeBuilder::anyInteger);
    };
    Tensor x = in(op.getInput());
    Shape starts = read(op.getStart(), op.getStaticStartAttr());
    Shape strides = read(op.getStride(), op.getStaticStrideAttr());
    Shape shape =
        op.getSize() ? sizesOf(op.getSize(), op) : asShape(*op.getStaticSize());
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
    low.append(asShape(op.getPrePadding()));
    high.append(asShape(op.getPostPadding()));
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

  //===--- Products and windows -------------------------------------------===//

  Tensor lower(MatrixMultiplyOp op) {
    using enum MatrixOperation;
    int64_t rank =
        op.getInput0().getType().getRank() + (op.getOp0() == kVECTOR);
    Axes added;
    auto asMatrix = [&](Value factor, MatrixOperation how, int64_t freeAxis) {
      Tensor x = in(factor);
      if (how != kVECTOR)
        return how == kTRANSPOSE ? moveAxis(x, rank - 1, rank - 2) : x;
      added.push_back(freeAxis);
      return unsqueeze(x, freeAxis);
    };
    Tensor a = asMatrix(op.getInput0(), op.getOp0(), rank - 2);
    Tensor b = asMatrix(op.getInput1(), op.getOp1(), rank - 1);
    return squeeze(matmul(a, b), added);
  }

  Tensor lower(EinsumOp op) {
    return einsum(
        op.getEquation(),
        llvm::map_to_vector(op.getInputs(), [&](Value x) { return in(x); }));
  }

  Tensor lower(AttentionOp op) {
    Attention attention{swapHeads(in(op.getQuery())),
                        swapHeads(in(op.getKey())),
                        swapHeads(in(op.getValue())), /*scale=*/1.0};
    attention.causal = op.getCausal();
    if (Tensor mask = in(op.getMask()))
      (mask.isFloat() ? attention.bias : attention.mask) = mask;
    return swapHeads(attention.result());
  }

  template <typename Op, typename Convolve>
  Tensor convolution(Op op, Tensor kernel, Tensor bias, Convolve convolve) {
    Axes sizes(
        cast<ShapedType>(kernel.value().getType()).getShape().drop_front(2));
    Window window{sizes, Axes(op.getStride()),
                  op.getDilation() ? Axes(*op.getDilation())
                                   : Axes(sizes.size(), 1),
                  asShape(op.getPrePadding()), asShape(op.getPostPadding())};
    Tensor y = convolve(in(op.getInput()), kernel, window, op.getNumGroups());
    return bias ? y + perChannel(bias, y, "the bias") : y;
  }
  Tensor lower(ConvolutionOp op) {
    return convolution(op, in(op.getKernel(), op.getKernelStaticAttr()),
                       in(op.getBias(), op.getBiasStaticAttr()),
                       [](const auto &...all) { return convolve(all...); });
  }
  Tensor lower(DeconvolutionOp op) {
    return convolution(
        op, in(op.getKernelWeights(), op.getKernelWeightsStaticAttr()),
        in(op.getBiasWeights(), op.getBiasWeightsStaticAttr()),
        convolveTransposed);
  }

  Tensor lower(PoolingOp op) {
    Tensor x = in(op.getInput()).to(g.f32());
    Window window{Axes(op.getWindowSize()), Axes(op.getStride()),
                  Axes(op.getStride().size(), 1), asShape(op.getPrePadding()),
                  asShape(op.getPostPadding())};
    auto total = [&](Tensor y) {
      return reduceWindows(y, 0, window,
                           [](Tensor a, Tensor b) { return a + b; });
    };
    Tensor peak =
        reduceWindows(x, g.lowest(x.element()), window,
                      [](Tensor a, Tensor b) { return maximum(a, b); });
    Tensor average = op.getAverageCountExcludesPadding().value_or(true)
                         ? total(x) / total(x.filled(1))
                         : total(x) / llvm::product_of(window.sizes);
    if (op.getPoolingType() != PoolingType::kMAX_AVERAGE_BLEND)
      return op.getPoolingType() == PoolingType::kMAX ? peak : average;
    double blend = numberOr(op.getBlendFactorAttr(), 0);
    return peak * (1 - blend) + average * blend;
  }

  //===--- Reductions and quantisation ------------------------------------===//

  Tensor lower(ReduceOp op) {
    using enum ReduceOperation;
    Tensor x = in(op.getInput());
    ReduceOperation kind = op.getReduceOperation();
    if (kind == kPROD)
      return reduce(x, 1, op.getReduceAxes(), op.getKeepDimensions(),
                    [](Tensor a, Tensor b) { return a * b; });
    auto *reduction = kind == kSUM   ? sum
                      : kind == kMAX ? largest
                      : kind == kMIN ? smallest
                                     : mean;
    return reduction(x, op.getReduceAxes(), op.getKeepDimensions());
  }

  Tensor lower(CumulativeOp op) {
    int64_t axis = op.getAxisAttr().getInt();
    Axes flipped(op.getReverse(), axis);
    Tensor x = reverse(in(op.getInput()), flipped);
    Shape low(x.rank(), 0), high = low;
    if (op.getExclusive()) {
      low[axis] = 1;
      high[axis] = -1;
    }
    return reverse(cumulativeSum(pad(x, 0, low, high), axis), flipped);
  }

  Tensor lower(SoftMaxOp op) {
    return softmax(in(op.getInput()), op.getAxisAttr().getInt());
  }

  Tensor lower(RaggedSoftMaxOp op) {
    Tensor x = in(op.getInput());
    Tensor inside = g.positions(x.shape(), g.i32(), 2) < in(op.getBounds());
    return where(inside, softmax(where(inside, x, -HUGE_VAL), 2), 0);
  }

  Tensor lower(NormalizationOp op) {
    Tensor input = in(op.getInput()), x = input.widened();
    Axes axes(op.getAxis());
    if (int64_t groups = op.getNumGroups().value_or(1); groups != 1) {
      // A group's channels join the first of the axes that are normalised.
      Shape shape = x.shape();
      shape[2] = shape[2] * (shape[1] / groups);
      shape[1] = groups;
      x = reshape(x, shape);
    }
    x = x - mean(x, axes, true);
    x = x * rsqrt(mean(x * x, axes, true) + numberOr(op.getEpsAttr(), 1e-5));
    return reshape(x * in(op.getScale()).widened() + in(op.getBias()).widened(),
                   input.shape());
  }

  Results lower(TopKOp op) {
    auto [values, positions] = extremes(
        in(op.getInput()), op.getAxisAttr().getInt(), op.getKAttr().getInt(),
        op.getTopkOperation() == TopKOperation::kMAX ? Extremum::Greatest
                                                     : Extremum::Least);
    return {values, positions.to(g.i32())};
  }

  /// The scale of each element of the input, in f32.
  template <typename Op> Tensor scaleOf(Op op) {
    Tensor scale = in(op.getScale()).to(g.f32());
    Shape shape = in(op.getInput()).shape();
    if (scale.rank() == 1)
      return broadcastTo(scale, shape, op.getAxisAttr().getInt());
    for (int64_t d : axesUpTo(scale.rank())) {
      std::optional<int64_t> block = (shape[d] / scale.size(d)).constant();
      if (block > 1)
        scale = repeatBlocks(scale, d, *block, shape[d]);
    }
    return scale;
  }
  Tensor lower(QuantizeOp op) {
    return roundToQuantized(in(op.getInput()).to(g.f32()) / scaleOf(op), {},
                            op.getType().getElementType());
  }
  Tensor lower(DequantizeOp op) {
    return in(op.getInput()).to(g.f32()) * scaleOf(op);
  }

  TensorBuilder &g;
  const IRMapping &lowered;
};

} // namespace

SmallVector<Tensor> lowerLayer(TensorBuilder &g, Operation *op,
                               const IRMapping &lowered) {
  return LayerLowering(g, lowered).run(op);
}

} // namespace ferrule::tensorrt

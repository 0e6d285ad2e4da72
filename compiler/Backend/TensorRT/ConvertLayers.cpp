// Products, windows, reductions and the fused ops.

#include "compiler/Backend/TensorRT/Conversion.h"

#include "compiler/Dialect/Fused/FusedOps.h"
#include "compiler/Graph/Constants.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::tensorrt {
namespace {

using enum ElementWiseOperation;

//===--- Products ---------------------------------------------------------===//

template <typename Op> Value applyEpilogue(Conversion &n, Op op, Value x) {
  if (Value bias = op.getBias())
    x = n.binary(kSUM, x, n.align(bias, rankOf(x) - 1, rankOf(x)));
  if (Value residual = op.getResidual())
    x = n.binary(kSUM, x, residual);
  if (op.getActivation() == fused::Activation::None)
    return x;
  return n.activate(op.getActivation() == fused::Activation::Relu
                        ? ActivationType::kRELU
                        : ActivationType::kGELU_TANH,
                    x);
}

/// A layer's result has the type of its operands, so they take the result's.
Value factorOf(Conversion &n, Operation *op, unsigned index) {
  Value x = op->getOperand(index);
  Type from = getElementTypeOrSelf(x),
       to = getElementTypeOrSelf(op->getResult(0));
  if (!isa<FloatType>(to))
    n.fail("TensorRT has no products of integers");
  else if (from != to && !to.isF32())
    n.fail("its factors would be rounded to the type of its result");
  return n.cast(x, to);
}

Value convert(Conversion &n, fused::MatmulOp op) {
  Value lhs = factorOf(n, op, 0), rhs = factorOf(n, op, 1);
  return applyEpilogue(
      n, op,
      MatrixMultiplyOp::create(n.builder, n.loc, op.getType(), lhs, rhs,
                               MatrixOperation::kNONE, MatrixOperation::kNONE));
}

/// Each list has an entry for each spatial axis.
struct Window {
  Axes strides, dilations, low, high;

  bool crops() const {
    return llvm::any_of(llvm::concat<const int64_t>(low, high),
                        [](int64_t padding) { return padding < 0; });
  }
  /// Writes the padding out round the last axes of `x`, with `holes` between
  /// the elements.
  Value takePadding(NetworkBuilder &n, Value x, Value fill,
                    ArrayRef<int64_t> holes) {
    Shape shape = shapeOf(x);
    size_t first = shape.size() - low.size();
    Axes before(first, 0), interior(first, 0);
    for (auto [d, size] : llvm::enumerate(llvm::drop_begin(shape, first)))
      size = size + (size - 1) * holes[d] + low[d] + high[d];
    llvm::append_range(before, low);
    llvm::append_range(interior, holes);
    low.assign(low.size(), 0);
    high = low;
    return pad(n, x, fill, before, interior, shape);
  }
  /// Layers have at least two spatial axes.
  void addLeadingAxis() {
    for (Axes *list : {&strides, &dilations})
      list->insert(list->begin(), 1);
    for (Axes *list : {&low, &high})
      list->insert(list->begin(), 0);
  }
};

Shape withUnitAxis(Shape shape) {
  shape.insert(shape.begin() + 2, 1);
  return shape;
}

/// [N, C, space...] under [K, C / groups, space...] gives `shape`.
Value convolve(Conversion &n, Value x, Value filter, Window window,
               ArrayRef<int64_t> holes, int64_t groups, const Shape &shape) {
  Type element = getElementTypeOrSelf(x);
  if (window.crops() || llvm::any_of(holes, [](int64_t h) { return h > 0; }))
    x = window.takePadding(n, x, n.splat({}, element, 0), holes);
  bool isLine = rankOf(x) == 3;
  if (isLine) {
    x = n.reshape(x, withUnitAxis(shapeOf(x)));
    filter = n.reshape(filter, withUnitAxis(shapeOf(filter)));
    window.addLeadingAxis();
  }
  Value y = n.add<ConvolutionOp>(
      tensorOf(isLine ? withUnitAxis(shape) : shape, element),
      {x, filter, Value()},
      {{"stride", n.list(window.strides)},
       {"dilation", n.list(window.dilations)},
       {"pre_padding", n.list(window.low)},
       {"post_padding", n.list(window.high)},
       {"num_groups", n.builder.getUI32IntegerAttr(groups)}});
  return n.reshape(y, shape);
}

Value convert(Conversion &n, fused::ConvolutionOp op) {
  Axes order = {0, 3, 1, 2};
  Value x = n.transpose(factorOf(n, op, 0), order);
  Value filter = n.transpose(factorOf(n, op, 1), {3, 2, 0, 1});
  Value y =
      convolve(n, x, filter,
               {Axes(op.getStrides()), Axes(op.getDilations()),
                Axes(op.getPaddingLow()), Axes(op.getPaddingHigh())},
               {0, 0}, op.getGroups(), permute(shapeOf(op.getType()), order));
  return applyEpilogue(n, op, n.transpose(y, inverse(order)));
}

Axes orOnes(std::optional<ArrayRef<int64_t>> list, size_t count) {
  return list ? Axes(*list) : Axes(count, 1);
}

Window windowOf(size_t rank, std::optional<ArrayRef<int64_t>> strides,
                std::optional<ArrayRef<int64_t>> dilations,
                DenseIntElementsAttr padding) {
  Window window{orOnes(strides, rank), orOnes(dilations, rank), Axes(rank, 0),
                Axes(rank, 0)};
  for (size_t d = 0; padding && d < rank; ++d) {
    window.low[d] = padding.getValues<int64_t>()[2 * d];
    window.high[d] = padding.getValues<int64_t>()[2 * d + 1];
  }
  return window;
}

Value convert(Conversion &n, stablehlo::ConvolutionOp op) {
  stablehlo::ConvDimensionNumbersAttr dims = op.getDimensionNumbers();
  size_t rank = dims.getInputSpatialDimensions().size();
  if (op.getBatchGroupCount() != 1)
    return n.fail("no layer convolves groups of a batch");
  auto order = [](int64_t first, int64_t second, ArrayRef<int64_t> space) {
    Axes axes = {first, second};
    llvm::append_range(axes, space);
    return axes;
  };
  Value x =
      n.transpose(factorOf(n, op, 0), order(dims.getInputBatchDimension(),
                                            dims.getInputFeatureDimension(),
                                            dims.getInputSpatialDimensions()));
  Value filter = n.transpose(factorOf(n, op, 1),
                             order(dims.getKernelOutputFeatureDimension(),
                                   dims.getKernelInputFeatureDimension(),
                                   dims.getKernelSpatialDimensions()));
  Axes output =
      order(dims.getOutputBatchDimension(), dims.getOutputFeatureDimension(),
            dims.getOutputSpatialDimensions());
  Axes holes = orOnes(op.getLhsDilation(), rank), reversed;
  for (int64_t d : axesUpTo(rank)) {
    --holes[d];
    if (op.getWindowReversal() && (*op.getWindowReversal())[d])
      reversed.push_back(d + 2);
  }
  Value y = convolve(n, x, reverse(n, filter, reversed),
                     windowOf(rank, op.getWindowStrides(), op.getRhsDilation(),
                              op.getPaddingAttr()),
                     holes, static_cast<int64_t>(op.getFeatureGroupCount()),
                     permute(shapeOf(op.getType()), output));
  return n.transpose(y, inverse(output));
}

/// The layer has one mask, and a masked score is minus infinity.
Value convert(Conversion &n, fused::AttentionOp op) {
  Value bias = op.getBias(), mask = op.getMask();
  Type element = getElementTypeOrSelf(op.getType());
  Shape query = shapeOf(op.getQuery()), value = shapeOf(op.getValue());
  if (!n.has("attention") || !!bias + !!mask + op.getCausal() > 1 ||
      (mask && !op.getMaskedScore().isNegInfinity()) ||
      (bias && getElementTypeOrSelf(bias) != element) || query[3] != value[3] ||
      !(query[2] * value[2] * query[3]).isConstant())
    return op.decompose(n.builder);
  Axes order = {0, 2, 1, 3};
  Value q = n.transpose(
      n.binary(kPROD, op.getQuery(), op.getScale().convertToDouble()), order);
  Value y = n.add<AttentionOp>(q.getType(),
                               {q, n.transpose(op.getKey(), order),
                                n.transpose(op.getValue(), order),
                                bias ? bias : mask},
                               {{"causal", op.getCausalAttr()}});
  return n.transpose(y, order);
}

//===--- Reductions -------------------------------------------------------===//

struct Combiner {
  StringRef name;
  ReduceOperation reduction;
  ElementWiseOperation elementwise;
  double identity;
};

/// What the body of a reduction does, if it is one of these on its arguments.
const Combiner *combinerOf(Operation *op) {
  using Pairwise = ElementWiseOperation;
  static const Combiner numbers[] = {
      {"add", ReduceOperation::kSUM, Pairwise::kSUM, 0},
      {"multiply", ReduceOperation::kPROD, Pairwise::kPROD, 1},
      {"maximum", ReduceOperation::kMAX, Pairwise::kMAX, -HUGE_VAL},
      {"minimum", ReduceOperation::kMIN, Pairwise::kMIN, HUGE_VAL}};
  static const Combiner booleans[] = {
      {"or", ReduceOperation::kMAX, kOR, 0},
      {"add", ReduceOperation::kMAX, kOR, 0},
      {"maximum", ReduceOperation::kMAX, kOR, 0},
      {"and", ReduceOperation::kMIN, kAND, 1},
      {"multiply", ReduceOperation::kMIN, kAND, 1},
      {"minimum", ReduceOperation::kMIN, kAND, 1}};
  Block &body = op->getRegion(0).front();
  Operation *only = body.getTerminator()->getOperand(0).getDefiningOp();
  Type element = getElementTypeOrSelf(op->getOperand(0));
  if (!only || only->getNumOperands() != 2 ||
      element != getElementTypeOrSelf(op->getResult(0)) ||
      !llvm::all_of(body.getArguments(), [&](Value argument) {
        return llvm::is_contained(only->getOperands(), argument);
      }))
    return nullptr;
  for (const Combiner &combiner :
       element.isInteger(1) ? ArrayRef(booleans) : ArrayRef(numbers))
    if (combiner.name == only->getName().stripDialect())
      return &combiner;
  return nullptr;
}

Value convert(Conversion &n, stablehlo::ReduceOp op) {
  const Combiner *combiner = combinerOf(op);
  if (!combiner)
    return n.fail("no layer combines elements as its body does");
  Value x = op.getInputs().front(), initial = op.getInitValues().front();
  Axes axes(op.getDimensions());
  llvm::sort(axes);
  if (getElementTypeOrSelf(x).isInteger(1))
    x = n.binary(
        kGREATER,
        n.reduce(combiner->reduction, n.cast(x, n.builder.getI32Type()), axes),
        0.0);
  else
    x = n.reduce(combiner->reduction, x, axes);
  if (graph::numberOf(initial) == combiner->identity)
    return x;
  return n.binary(combiner->elementwise, x, n.align(initial, {}, rankOf(x)));
}

/// The axes that the window does not move along become the batch and channels.
Value pool(Conversion &n, Value x, Value initial, bool sums, Axes sizes,
           Window window, const Axes &space, const Shape &result) {
  Axes order = axesExcept(result.size(), space);
  auto planes = [&](const Shape &shape) {
    Shape others = permute(shape, order);
    others.resize(std::max<size_t>(others.size(), 1), 1);
    Shape all = {others.front(), product(ArrayRef(others).drop_front())};
    all.append(space.size() == 1 ? 1 : 0, 1);
    llvm::append_range(all, permute(shape, space));
    return all;
  };
  Shape from = planes(shapeOf(x)), to = planes(result);
  llvm::append_range(order, space);
  x = n.reshape(n.transpose(x, order), from);
  if (space.size() == 1) {
    window.addLeadingAxis();
    sizes.insert(sizes.begin(), 1);
  }
  if (window.crops() || llvm::any_of(axesUpTo(sizes.size()), [&](int64_t d) {
        return std::max(window.low[d], window.high[d]) >= sizes[d];
      }))
    x = window.takePadding(n, x, initial, Axes(sizes.size(), 0));
  x = n.add<PoolingOp>(
      tensorOf(to, getElementTypeOrSelf(x)), x,
      {{"windowSize", n.list(sizes)},
       {"stride", n.list(window.strides)},
       {"prePadding", n.list(window.low)},
       {"postPadding", n.list(window.high)},
       {"poolingType", n.choice<PoolingTypeAttr>(sums ? PoolingType::kAVERAGE
                                                      : PoolingType::kMAX)},
       {"averageCountExcludesPadding",
        sums ? n.builder.getBoolAttr(false) : Attribute()}});
  if (sums)
    x = n.binary(kPROD, x, static_cast<double>(llvm::product_of(sizes)));
  return n.transpose(n.reshape(x, permute(result, order)), inverse(order));
}

Value convert(Conversion &n, stablehlo::ReduceWindowOp op) {
  const Combiner *combiner = combinerOf(op);
  Value x = op.getInputs().front(), initial = op.getInitValues().front();
  Shape shape = shapeOf(x);
  ArrayRef<int64_t> sizes = op.getWindowDimensions();
  Window all = windowOf(shape.size(), op.getWindowStrides(),
                        op.getWindowDilations(), op.getPaddingAttr());
  Axes ones(shape.size(), 1);
  if (!combiner ||
      (combiner->elementwise != kSUM && combiner->elementwise != kMAX) ||
      graph::numberOf(initial) != combiner->identity)
    return n.fail("layers take only the sum or the maximum of a window");
  if (all.dilations != ones ||
      orOnes(op.getBaseDilations(), ones.size()) != ones)
    return n.fail("no layer has a dilated window");

  Axes space =
      llvm::filter_to_vector<4>(axesUpTo(shape.size()), [&](int64_t d) {
        return sizes[d] != 1 || all.strides[d] != 1 || all.low[d] ||
               all.high[d];
      });
  if (space.empty())
    return x;
  bool sums = combiner->elementwise == kSUM;
  if (int64_t d = space.front(); sums && space.size() == 1 &&
                                 shape[d] == sizes[d] && all.strides[d] == 1 &&
                                 std::minmax(all.low[d], all.high[d]) ==
                                     std::minmax(int64_t{0}, sizes[d] - 1)) {
    if (!n.has("cumulative"))
      return n.fail("this TensorRT has no cumulative layer");
    return CumulativeOp::create(n.builder, n.loc, x.getType(), x, d,
                                /*exclusive=*/false, all.high[d] != 0);
  }
  if (ShapedType::isDynamicShape(sizes) ||
      ShapedType::isDynamicShape(all.low) ||
      ShapedType::isDynamicShape(all.high))
    return n.fail("its window is not static");
  return pool(n, x, initial, sums, permute(sizes, space),
              {permute(all.strides, space), permute(all.dilations, space),
               permute(all.low, space), permute(all.high, space)},
              space, shapeOf(op.getResult(0)));
}

Value convert(Conversion &n, fused::SoftmaxOp op) {
  return SoftMaxOp::create(n.builder, n.loc, op.getType(), op.getInput(),
                           rankOf(op) - 1);
}

Value convert(Conversion &n, fused::LayerNormOp op) {
  Shape row(rankOf(op), 1);
  row.back() = shapeOf(op.getType()).back();
  if (!row.back().isConstant())
    return op.decompose(n.builder);
  Type element = getElementTypeOrSelf(op.getType());
  auto epsilon = static_cast<float>(op.getEpsilon().convertToDouble());
  return n.add<NormalizationOp>(
      op.getType(),
      {op.getInput(), n.splat(row, element, 1), n.splat(row, element, 0)},
      {{"axis", n.list(rankOf(op) - 1)},
       {"eps", n.builder.getF32FloatAttr(epsilon)}});
}

Value convert(Conversion &n, fused::RmsNormOp op) {
  return op.decompose(n.builder);
}

Value convert(Conversion &n, fused::GeluOp op) {
  return n.activate(op.getApproximate() ? ActivationType::kGELU_TANH
                                        : ActivationType::kGELU_ERF,
                    op.getInput());
}

} // namespace

Value convertLayer(Conversion &n, Operation *any) {
  return llvm::TypeSwitch<Operation *, Value>(any)
      .Case<fused::AttentionOp, fused::ConvolutionOp, fused::GeluOp,
            fused::LayerNormOp, fused::MatmulOp, fused::RmsNormOp,
            fused::SoftmaxOp, stablehlo::ConvolutionOp, stablehlo::ReduceOp,
            stablehlo::ReduceWindowOp>([&](auto op) { return convert(n, op); })
      .Case([&](stablehlo::SortOp) {
        return n.fail("TensorRT has no stable sort");
      })
      .Case([&](stablehlo::ScatterOp) {
        return n.fail("TensorRT's scatter is undefined where indices repeat or "
                      "are out of range");
      })
      .Default(Value());
}

} // namespace ferrule::tensorrt

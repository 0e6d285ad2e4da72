// The shape of each op's result, and what the op needs of its operands' sizes.

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Chlo/ChloOps.h"
#include "compiler/Graph/Shapes/Refiner.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::graph {
namespace {

using namespace stablehlo;
using Inferred = std::optional<Shape>;
using List = std::optional<ArrayRef<int64_t>>;

Expr dilated(const Expr &size, int64_t dilation) {
  return size == 0 ? size : (size - 1) * dilation + 1;
}

int64_t at(List list, size_t position) {
  return list && position < list->size() ? (*list)[position] : 1;
}

Shape shapeFrom(ArrayRef<int64_t> sizes) {
  return {sizes.begin(), sizes.end()};
}

/// A window that slides over some dimensions.
struct Window {
  List strides, inputDilations, dilations;
  /// Low and high for each dimension in turn; empty for none.
  Shape padding;

  Expr positions(size_t d, const Expr &input, const Expr &extent) const {
    Expr padded = dilated(input, at(inputDilations, d));
    if (!padding.empty())
      padded = padded + padding[2 * d] + padding[2 * d + 1];
    return (padded - dilated(extent, at(dilations, d))) / at(strides, d) + 1;
  }
};

Shape paddingFrom(DenseIntElementsAttr padding) {
  return padding ? shapeFrom(llvm::to_vector(padding.getValues<int64_t>()))
                 : Shape();
}

class Inference {
public:
  explicit Inference(Refiner &refiner) : refiner(refiner) {}

  Inferred infer(Operation *op) {
    if (isElementwise(op) ||
        isa<CholeskyOp, CollectiveBroadcastOp, CollectivePermuteOp, MapOp,
            ReverseOp, SortOp>(op))
      return common(op->getOperands());
    return TypeSwitch<Operation *, Inferred>(op)
        .Case<BitcastConvertOp, BroadcastOp, ConcatenateOp, DotOp, EinsumOp,
              UnaryEinsumOp, RngOp, ConvolutionOp, DotGeneralOp,
              DynamicGatherOp, DynamicSliceOp, DynamicUpdateSliceOp, FftOp,
              GatherOp, ReduceOp, ReduceWindowOp, ScatterOp, SelectAndScatterOp,
              SliceOp, TransposeOp, TriangularSolveOp, chlo::TopKOp>(
            [&](auto typed) { return rule(typed); })
        .Default(std::nullopt);
  }

private:
  /// The one shape of the operands that are not scalars.
  Shape common(ValueRange operands) {
    Shape shape;
    for (Value operand : operands) {
      if (shape.empty())
        shape = shapeOf(operand);
      refiner.requireEqual(shape, shapeOf(operand));
    }
    return shape;
  }

  void requireWithin(const Shape &part, const Shape &whole) {
    for (auto [a, b] : llvm::zip(part, whole))
      refiner.requireAtMost(a, b);
  }

  //===--- Views ----------------------------------------------------------===//

  Inferred rule(BroadcastOp op) {
    Shape shape = shapeFrom(op.getBroadcastSizes());
    shape.append(shapeOf(op.getOperand()));
    return shape;
  }

  Inferred rule(RngOp op) {
    return refiner.shapeFrom(op.getShape(), op.getType());
  }

  Inferred rule(TransposeOp op) {
    return permute(shapeOf(op.getOperand()), op.getPermutation());
  }

  Inferred rule(BitcastConvertOp op) {
    Shape shape = shapeOf(op.getOperand());
    ArrayRef<int64_t> declared = op.getType().getShape();
    if (declared.size() > shape.size() &&
        ShapedType::isDynamic(declared.back()))
      return std::nullopt;
    shape.resize(declared.size(), declared.empty() ? 1 : declared.back());
    return shape;
  }

  //===--- Slices ---------------------------------------------------------===//

  Inferred rule(SliceOp op) {
    if (ShapedType::isDynamicShape(op.getLimitIndices()))
      return std::nullopt;
    requireWithin(shapeFrom(op.getLimitIndices()), shapeOf(op.getOperand()));
    Shape shape;
    for (auto [start, limit, stride] :
         llvm::zip(op.getStartIndices(), op.getLimitIndices(), op.getStrides()))
      shape.push_back(ceilDiv(limit - start, stride));
    return shape;
  }

  Inferred rule(DynamicSliceOp op) {
    if (ShapedType::isDynamicShape(op.getSliceSizes()))
      return std::nullopt;
    requireWithin(shapeFrom(op.getSliceSizes()), shapeOf(op.getOperand()));
    return shapeFrom(op.getSliceSizes());
  }

  Inferred rule(DynamicUpdateSliceOp op) {
    requireWithin(shapeOf(op.getUpdate()), shapeOf(op.getOperand()));
    return shapeOf(op.getOperand());
  }

  Inferred rule(ConcatenateOp op) {
    Shape shape = shapeOf(op.getInputs().front());
    Expr &total = shape[op.getDimension()];
    for (Value input : op.getInputs().drop_front()) {
      Shape part = shapeOf(input);
      total = part[op.getDimension()] = total + part[op.getDimension()];
      refiner.requireEqual(shape, part);
    }
    return shape;
  }

  //===--- Gathers and scatters -------------------------------------------===//

  Shape batchOf(Value indices, int64_t vectorAxis) const {
    return permute(shapeOf(indices), axesExcept(rankOf(indices), vectorAxis));
  }

  template <typename Op> Inferred gather(Op op, const Shape &sliceSizes) {
    GatherDimensionNumbersAttr dims = op.getDimensionNumbers();
    Shape operand = shapeOf(op.getOperand());
    // A batch may be empty, whatever its slice size says.
    Axes sliced = axesExcept(operand.size(), dims.getOperandBatchingDims());
    requireWithin(permute(sliceSizes, sliced), permute(operand, sliced));
    refiner.requireEqual(permute(operand, dims.getOperandBatchingDims()),
                         permute(shapeOf(op.getStartIndices()),
                                 dims.getStartIndicesBatchingDims()));
    Axes dropped(dims.getCollapsedSliceDims());
    llvm::append_range(dropped, dims.getOperandBatchingDims());
    Shape shape = batchOf(op.getStartIndices(), dims.getIndexVectorDim());
    for (auto [axis, size] :
         llvm::zip(dims.getOffsetDims(),
                   permute(sliceSizes, axesExcept(operand.size(), dropped))))
      shape.insert(shape.begin() + axis, size);
    return shape;
  }

  Inferred rule(GatherOp op) {
    if (ShapedType::isDynamicShape(op.getSliceSizes()))
      return std::nullopt;
    return gather(op, shapeFrom(op.getSliceSizes()));
  }

  Inferred rule(DynamicGatherOp op) {
    Shape sizes = refiner.elementsOf(op.getSliceSizes(), {});
    for (int64_t axis : op.getDimensionNumbers().getCollapsedSliceDims())
      refiner.requireEqual(sizes[axis], 1);
    for (Expr &size : sizes)
      size = refiner.sizes().asSize(refiner.graph(), size);
    return gather(op, sizes);
  }

  Inferred rule(ScatterOp op) {
    ScatterDimensionNumbersAttr dims = op.getScatterDimensionNumbers();
    Shape shape = common(op.getInputs()), updates = common(op.getUpdates());
    Value indices = op.getScatterIndices();
    refiner.requireEqual(
        permute(updates,
                axesExcept(updates.size(), dims.getUpdateWindowDims())),
        batchOf(indices, dims.getIndexVectorDim()));
    refiner.requireEqual(
        permute(shape, dims.getInputBatchingDims()),
        permute(shapeOf(indices), dims.getScatterIndicesBatchingDims()));
    Axes dropped(dims.getInsertedWindowDims());
    llvm::append_range(dropped, dims.getInputBatchingDims());
    requireWithin(permute(updates, dims.getUpdateWindowDims()),
                  permute(shape, axesExcept(shape.size(), dropped)));
    return shape;
  }

  //===--- Reductions and contractions ------------------------------------===//

  Inferred rule(ReduceOp op) {
    Shape shape = common(op.getInputs());
    return permute(shape, axesExcept(shape.size(), op.getDimensions()));
  }

  /// A dynamic extent is a cumulative window, which keeps the size.
  Shape slide(const Window &window, Shape shape, List extents) {
    for (auto [d, size] : llvm::enumerate(shape)) {
      if (at(window.inputDilations, d) != 1 && size != 0)
        refiner.requireAtMost(1, size);
      if (!ShapedType::isDynamic(at(extents, d)))
        size = window.positions(d, size, at(extents, d));
    }
    return shape;
  }

  Inferred rule(ReduceWindowOp op) {
    return slide({op.getWindowStrides(), op.getBaseDilations(),
                  op.getWindowDilations(), paddingFrom(op.getPaddingAttr())},
                 common(op.getInputs()), op.getWindowDimensions());
  }

  Inferred rule(SelectAndScatterOp op) {
    Window window{
        op.getWindowStrides(), {}, {}, paddingFrom(op.getPaddingAttr())};
    refiner.requireEqual(
        shapeOf(op.getSource()),
        slide(window, shapeOf(op.getOperand()), op.getWindowDimensions()));
    return shapeOf(op.getOperand());
  }

  Inferred rule(ConvolutionOp op) {
    ConvDimensionNumbersAttr dims = op.getDimensionNumbers();
    Shape input = shapeOf(op.getLhs()), filter = shapeOf(op.getRhs()),
          shape(input.size());
    auto featureGroups = static_cast<int64_t>(op.getFeatureGroupCount());
    auto batchGroups = static_cast<int64_t>(op.getBatchGroupCount());
    const Expr &batch = input[dims.getInputBatchDimension()];
    const Expr &features = filter[dims.getKernelOutputFeatureDimension()];
    refiner.requireEqual(input[dims.getInputFeatureDimension()],
                         filter[dims.getKernelInputFeatureDimension()] *
                             featureGroups);
    refiner.requireEqual(batch % batchGroups, 0);
    refiner.requireEqual(features % (featureGroups * batchGroups), 0);
    shape[dims.getOutputBatchDimension()] = batch / batchGroups;
    shape[dims.getOutputFeatureDimension()] = features;
    Window window{op.getWindowStrides(), op.getLhsDilation(),
                  op.getRhsDilation(), paddingFrom(op.getPaddingAttr())};
    for (auto [d, from, extent, to] :
         llvm::enumerate(dims.getInputSpatialDimensions(),
                         dims.getKernelSpatialDimensions(),
                         dims.getOutputSpatialDimensions())) {
      if (at(window.inputDilations, d) != 1 && input[from] != 0)
        refiner.requireAtMost(1, input[from]);
      shape[to] = window.positions(d, input[from], filter[extent]);
    }
    return shape;
  }

  Inferred rule(DotGeneralOp op) {
    DotDimensionNumbersAttr dims = op.getDotDimensionNumbers();
    Shape lhs = shapeOf(op.getLhs()), rhs = shapeOf(op.getRhs());
    Axes left(dims.getLhsBatchingDimensions()),
        right(dims.getRhsBatchingDimensions());
    Shape shape = permute(lhs, left);
    llvm::append_range(left, dims.getLhsContractingDimensions());
    llvm::append_range(right, dims.getRhsContractingDimensions());
    refiner.requireEqual(permute(lhs, left), permute(rhs, right));
    shape.append(permute(lhs, axesExcept(lhs.size(), left)));
    shape.append(permute(rhs, axesExcept(rhs.size(), right)));
    return shape;
  }

  Inferred rule(DotOp op) {
    Shape shape = shapeOf(op.getLhs()), rhs = shapeOf(op.getRhs());
    refiner.requireEqual(shape.pop_back_val(), rhs.front());
    shape.append(rhs.begin() + 1, rhs.end());
    return shape;
  }

  /// Dimensions with one letter have one size.
  Shape einsum(StringRef config, ValueRange operands) {
    auto [inputs, output] = config.split("->");
    std::map<char, Expr> sizes;
    for (auto [letters, operand] :
         llvm::zip(llvm::to_vector(llvm::split(inputs, ',')), operands))
      for (auto [letter, size] : llvm::zip(letters, shapeOf(operand)))
        refiner.requireEqual(sizes.try_emplace(letter, size).first->second,
                             size);
    return llvm::map_to_vector<4>(output,
                                  [&](char letter) { return sizes[letter]; });
  }
  Inferred rule(EinsumOp op) {
    return einsum(op.getEinsumConfig(), op.getOperands());
  }
  Inferred rule(UnaryEinsumOp op) {
    return einsum(op.getEinsumConfig(), op.getOperand());
  }

  Inferred rule(TriangularSolveOp op) {
    Shape a = shapeOf(op.getA()), b = shapeOf(op.getB()), square = b;
    size_t last = b.size() - 1;
    square[last - 1] = square[last] = b[op.getLeftSide() ? last - 1 : last];
    refiner.requireEqual(a, square);
    return b;
  }

  Inferred rule(FftOp op) {
    Shape shape = shapeOf(op.getOperand());
    Shape signal = shapeFrom(op.getFftLength()), spectrum = signal;
    bool inverse = op.getFftType() == FftType::IRFFT;
    if (inverse || op.getFftType() == FftType::RFFT)
      spectrum.back() = signal.back() == 0 ? 0 : signal.back() / 2 + 1;
    Shape transformed(ArrayRef(shape).take_back(signal.size()));
    refiner.requireEqual(transformed, inverse ? spectrum : signal);
    shape.pop_back_n(signal.size());
    shape.append(inverse ? signal : spectrum);
    return shape;
  }

  Inferred rule(chlo::TopKOp op) {
    Shape shape = shapeOf(op.getOperand());
    auto k = static_cast<int64_t>(op.getK());
    refiner.requireAtMost(k, std::exchange(shape.back(), k));
    return shape;
  }

  Refiner &refiner;
};

Shape sizesOfType(Type type) {
  return hasKnownShape(type) ? shapeOf(type) : Shape();
}

/// Each tensor of a batch norm is like its operand, or has one element for each
/// feature. Only the first result is of the first kind.
template <typename Op>
SmallVector<Shape> batchNormShapes(Op op, Refiner &refiner) {
  Shape whole = shapeOf(op.getOperand()),
        features = {whole[op.getFeatureIndex()]};
  for (Value operand : op->getOperands())
    refiner.requireEqual(shapeOf(operand),
                         rankOf(operand) == 1 ? features : whole);
  SmallVector<Shape> shapes(op->getNumResults(), features);
  shapes.front() = whole;
  return shapes;
}

/// A dynamic result must take over an operand.
SmallVector<Shape> customCallShapes(CustomCallOp call) {
  SmallVector<Shape> shapes;
  for (auto [i, type] : llvm::enumerate(call.getResultTypes())) {
    std::optional<unsigned> alias = aliasOf(call, i);
    if (!alias && isa<RankedTensorType>(type) && !hasKnownShape(type))
      return {};
    shapes.push_back(
        sizesOfType(alias ? call.getOperand(*alias).getType() : type));
  }
  return shapes;
}

} // namespace

SmallVector<Shape> inferResultShapes(Operation *op, Refiner &refiner) {
  if (isa<AllReduceOp, OptimizationBarrierOp>(op))
    return llvm::map_to_vector(op->getOperandTypes(), sizesOfType);
  if (auto call = dyn_cast<CustomCallOp>(op))
    return customCallShapes(call);
  SmallVector<Shape> shapes;
  TypeSwitch<Operation *>(op)
      .Case<BatchNormGradOp, BatchNormInferenceOp, BatchNormTrainingOp>(
          [&](auto norm) { shapes = batchNormShapes(norm, refiner); });
  if (!shapes.empty())
    return shapes;
  Inferred shape = Inference(refiner).infer(op);
  return shape ? SmallVector<Shape>(op->getNumResults(), *shape)
               : SmallVector<Shape>();
}

} // namespace ferrule::graph

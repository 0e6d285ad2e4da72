#include "compiler/Backend/Generator/Core/LoopingOps.h"

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::generator {
namespace {

constexpr int64_t mostUnrolledTaps = 49;

/// How one dimension of a window slides. Absent attributes have the defaults.
struct Window {
  std::optional<ArrayRef<int64_t>> strides, dilations;
  std::optional<DenseIntElementsAttr> padding;

  /// The position in the dilated input of one tap for one output.
  Expr tap(size_t d, const Expr &output, const Expr &offset,
           const Expr &extent = 1) const {
    Expr low = padding ? padding->getValues<int64_t>()[2 * d] : 0;
    if (low == ShapedType::kDynamic)
      low = extent - 1;
    return output * (strides ? (*strides)[d] : 1) +
           offset * (dilations ? (*dilations)[d] : 1) - low;
  }
};

Vals initialValues(Elemental &elements, ValueRange scalars, TypeRange results,
                   int64_t width) {
  Vals values;
  for (auto [scalar, result] : llvm::zip_equal(scalars, results))
    values.push_back(
        elements.at(scalar, {}, getElementTypeOrSelf(result)).broadcast(width));
  return values;
}

/// Sums the products of the pairs that `factors` gives, in a wide type.
Val sumOfProducts(Elemental &elements, Operation *op, int64_t width,
                  ArrayRef<Expr> depth,
                  function_ref<std::pair<Val, Val>(ArrayRef<Expr>)> factors,
                  bool unrolls = false) {
  CodeBuilder &code = elements.code;
  Type result = getElementTypeOrSelf(op->getResult(0)),
       wide = accumulatorType(result);
  auto widen = [&](Val value, unsigned operand) {
    return code.arithmetic.convert(
        value, getElementTypeOrSelf(op->getOperand(operand)), wide);
  };
  Val zero = code.splat(Arithmetic::registerType(wide), 0, width);
  auto add = [&](ArrayRef<Expr> step, ArrayRef<Val> partial) {
    auto [a, b] = factors(step);
    a = widen(a, 0);
    b = widen(b, 1);
    return Vals{wide.isInteger(1) ? (a & b) | partial[0]
                                  : multiplyAdd(a, b, partial[0])};
  };
  Vals sum = {zero};
  if (unrolls)
    for (int64_t i : llvm::seq(product(depth).constantTerm()))
      sum = add(delinearize(i, depth), sum);
  else
    sum = foldIndices(code, depth, sum, add);
  return code.arithmetic.convert(sum.front(), wide, result);
}

Vals foldFrom(CodeBuilder &code, ArrayRef<Expr> shape, const Index &outer,
              ArrayRef<Val> initial,
              function_ref<Vals(ArrayRef<Expr>, ArrayRef<Val>)> body) {
  return code.fold(shape.empty() ? 1 : shape.front(), initial,
                   [&](const Expr &i, ArrayRef<Val> state) {
                     if (shape.empty())
                       return body(outer, state);
                     Index index = outer;
                     index.push_back(i);
                     return foldFrom(code, shape.drop_front(), index, state,
                                     body);
                   });
}

/// A window that `isInside` meets no padding, and is written out tap by tap.
Val convolve(Elemental &elements, stablehlo::ConvolutionOp op,
             ArrayRef<Expr> index, bool isInside) {
  auto numbers = op.getDimensionNumbers();
  Shape filterShape = shapeOf(op.getRhs()),
        resultShape = shapeOf(op.getResult());
  size_t rank = index.size(), spatial = rank - 2;
  Window window{op.getWindowStrides(), op.getRhsDilation(), op.getPadding()};

  Shape depth;
  SmallVector<int64_t> dilations(rank, 1);
  for (size_t d : llvm::seq(spatial)) {
    depth.push_back(filterShape[numbers.getKernelSpatialDimensions()[d]]);
    if (auto given = op.getLhsDilation())
      dilations[numbers.getInputSpatialDimensions()[d]] = (*given)[d];
  }
  Expr channels = filterShape[numbers.getKernelInputFeatureDimension()];
  depth.push_back(channels);

  const Expr &feature = index[numbers.getOutputFeatureDimension()];
  auto groupOf = [&](uint64_t groups) {
    return groups == 1
               ? Expr(0)
               : feature / (resultShape[numbers.getOutputFeatureDimension()] /
                            static_cast<int64_t>(groups));
  };
  int64_t batch = numbers.getOutputBatchDimension();
  Val zero = elements.code.splat(
      Arithmetic::registerType(getElementTypeOrSelf(op.getLhs())), 0);
  return sumOfProducts(
      elements, op, widthOf(index), depth,
      [&](ArrayRef<Expr> step) {
        Index input(rank), filter(rank);
        input[numbers.getInputBatchDimension()] =
            groupOf(op.getBatchGroupCount()) * resultShape[batch] +
            index[batch];
        input[numbers.getInputFeatureDimension()] =
            groupOf(op.getFeatureGroupCount()) * channels + step.back();
        filter[numbers.getKernelInputFeatureDimension()] = step.back();
        filter[numbers.getKernelOutputFeatureDimension()] = feature;
        for (size_t d : llvm::seq(spatial)) {
          bool reversed =
              op.getWindowReversal() && (*op.getWindowReversal())[d];
          input[numbers.getInputSpatialDimensions()[d]] = window.tap(
              d, index[numbers.getOutputSpatialDimensions()[d]], step[d]);
          filter[numbers.getKernelSpatialDimensions()[d]] =
              reversed ? depth[d] - 1 - step[d] : step[d];
        }
        Val lhs = isInside
                      ? elements.at(op.getLhs(), input)
                      : elements.paddedAt(op.getLhs(), input, zero, dilations);
        return std::pair(lhs, elements.at(op.getRhs(), filter));
      },
      /*unrolls=*/isInside);
}

} // namespace

Vals foldIndices(CodeBuilder &code, ArrayRef<Expr> shape, ArrayRef<Val> initial,
                 function_ref<Vals(ArrayRef<Expr>, ArrayRef<Val>)> body) {
  return foldFrom(code, shape, {}, initial, body);
}

Vals elementsOf(Elemental &elements, stablehlo::ReduceOp op,
                ArrayRef<Expr> index) {
  Shape shape = shapeOf(op.getInputs().front()), reduced;
  SmallVector<int64_t> axes(op.getDimensions());
  llvm::sort(axes);
  for (int64_t axis : axes)
    reduced.push_back(shape[axis]);
  Vals initial = initialValues(elements, op.getInitValues(),
                               op.getResultTypes(), widthOf(index));
  return foldIndices(
      elements.code, reduced, initial,
      [&](ArrayRef<Expr> step, ArrayRef<Val> state) {
        Index source(index);
        for (auto [axis, coordinate] : llvm::zip_equal(axes, step))
          source.insert(source.begin() + axis, coordinate);
        Vals arguments(state);
        for (auto [input, result] :
             llvm::zip_equal(op.getInputs(), op.getResultTypes()))
          arguments.push_back(
              elements.at(input, source, getElementTypeOrSelf(result)));
        return elements.apply(op.getBody(), arguments);
      });
}

Shape extentsOf(stablehlo::ReduceWindowOp op) {
  Shape extents = shapeOf(op.getInputs().front());
  for (auto [extent, stated] : llvm::zip(extents, op.getWindowDimensions()))
    if (!ShapedType::isDynamic(stated))
      extent = stated;
  return extents;
}

Vals elementsOf(Elemental &elements, stablehlo::ReduceWindowOp op,
                ArrayRef<Expr> index) {
  Window window{op.getWindowStrides(), op.getWindowDilations(),
                op.getPadding()};
  Shape taps = extentsOf(op);
  Vals initial = initialValues(elements, op.getInitValues(),
                               op.getResultTypes(), widthOf(index));
  return foldIndices(
      elements.code, taps, initial,
      [&](ArrayRef<Expr> step, ArrayRef<Val> state) {
        Index source;
        for (auto [d, offset] : llvm::enumerate(step))
          source.push_back(window.tap(d, index[d], offset, taps[d]));
        Vals arguments(state);
        for (auto [input, padding, result] : llvm::zip_equal(
                 op.getInputs(), op.getInitValues(), op.getResultTypes())) {
          Val value = elements.paddedAt(
              input, source, elements.at(padding, {}),
              op.getBaseDilations().value_or(ArrayRef<int64_t>()));
          arguments.push_back(elements.code.arithmetic.convert(
              value, getElementTypeOrSelf(input),
              getElementTypeOrSelf(result)));
        }
        return elements.apply(op.getBody(), arguments);
      });
}

Val elementOf(Elemental &elements, stablehlo::DotGeneralOp op,
              ArrayRef<Expr> index) {
  auto numbers = op.getDotDimensionNumbers();
  Shape depth;
  for (int64_t d : numbers.getLhsContractingDimensions())
    depth.push_back(shapeOf(op.getLhs())[d]);
  return sumOfProducts(
      elements, op, widthOf(index), depth, [&](ArrayRef<Expr> step) {
        const Expr *free =
            index.begin() + numbers.getLhsBatchingDimensions().size();
        auto factor = [&](Value operand, ArrayRef<int64_t> batching,
                          ArrayRef<int64_t> contracting) {
          Index source;
          for (int64_t d : llvm::seq<int64_t>(std::ssize(shapeOf(operand)))) {
            if (const int64_t *found = llvm::find(batching, d);
                found != batching.end())
              source.push_back(index[found - batching.begin()]);
            else if (found = llvm::find(contracting, d);
                     found != contracting.end())
              source.push_back(step[found - contracting.begin()]);
            else
              source.push_back(*free++);
          }
          return elements.at(operand, source);
        };
        Val lhs = factor(op.getLhs(), numbers.getLhsBatchingDimensions(),
                         numbers.getLhsContractingDimensions());
        return std::pair(lhs,
                         factor(op.getRhs(), numbers.getRhsBatchingDimensions(),
                                numbers.getRhsContractingDimensions()));
      });
}

Val elementOf(Elemental &elements, stablehlo::ConvolutionOp op,
              ArrayRef<Expr> index) {
  auto numbers = op.getDimensionNumbers();
  Shape input = shapeOf(op.getLhs()), filter = shapeOf(op.getRhs());
  Expr depth = filter[numbers.getKernelInputFeatureDimension()];
  Window window{op.getWindowStrides(), op.getRhsDilation(), op.getPadding()};
  SmallVector<Expr> isInside;
  for (auto [d, axis] : llvm::enumerate(numbers.getInputSpatialDimensions())) {
    const Expr &output = index[numbers.getOutputSpatialDimensions()[d]],
               &taps = filter[numbers.getKernelSpatialDimensions()[d]];
    isInside.append({window.tap(d, output, 0),
                     input[axis] - 1 - window.tap(d, output, taps - 1)});
    depth = depth * taps;
  }
  auto padded = [&](ArrayRef<Expr> at) {
    return convolve(elements, op, at, /*isInside=*/false);
  };
  if (!depth.isConstant() || depth.constantTerm() > mostUnrolledTaps ||
      llvm::any_of(op.getLhsDilation().value_or(ArrayRef<int64_t>()),
                   [](int64_t factor) { return factor != 1; }))
    return padded(index);
  // A short sum, such as a depthwise one, would be mostly tests for padding.
  return elements.branch(
      getElementTypeOrSelf(op.getResult()), isInside, index,
      [&](ArrayRef<Expr> at) {
        return convolve(elements, op, at, /*isInside=*/true);
      },
      padded);
}

} // namespace ferrule::generator

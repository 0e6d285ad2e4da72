#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

#include "llvm/ADT/StringExtras.h"

namespace ferrule::stablehlo {

/// The specification wants one type for both operands, but frameworks mix them.
/// What is left to check is that nothing complex is lost.
static bool checkNumerics(Operation *op, std::optional<ArrayAttr> precision) {
  Checker check(op);
  auto isComplex = [](Value v) { return isa<ComplexType>(elementOf(v)); };
  return check.that(isComplex(op->getResult(0)) ||
                        llvm::none_of(op->getOperands(), isComplex),
                    "needs a complex result for complex operands; got ",
                    op->getResult(0).getType()) &&
         (!precision || precision->empty() ||
          check.count("precisions", precision->size(), 2));
}

static bool checkPairs(const Checker &check, StringRef what, Value lhs,
                       Dims lhsDims, Value rhs, Dims rhsDims) {
  auto agree = [&](int64_t left, int64_t right) {
    return check.that(
        mayEqual(sizesOf(lhs)[left], sizesOf(rhs)[right]), "needs ", what,
        " dimensions of equal size; got dimension ", left, " of ",
        lhs.getType(), " and dimension ", right, " of ", rhs.getType());
  };
  return check.that(lhsDims.size() == rhsDims.size(), "needs as many ", what,
                    " dimensions on each side; got ", lhsDims, " x ",
                    rhsDims) &&
         llvm::all_of_zip(lhsDims, rhsDims, agree);
}

static bool checkAlgorithm(const Checker &check, DotAlgorithmAttr algorithm,
                           ArrayAttr precision) {
  if (!algorithm)
    return true;
  auto isDefault = [](Attribute entry) {
    return cast<PrecisionAttr>(entry).getValue() == Precision::DEFAULT;
  };
  return check.that(!precision || llvm::all_of(precision, isDefault), // (C21)
                    "cannot have both an algorithm and a precision") &&
         check.atLeast("counts in its algorithm", // (C22-C24)
                       {algorithm.getLhsComponentCount(),
                        algorithm.getRhsComponentCount(),
                        algorithm.getNumPrimitiveOperations()},
                       1);
}

LogicalResult DotGeneralOp::verify() {
  Checker check(*this);
  DotDimensionNumbersAttr dims = getDotDimensionNumbers();
  Value lhs = getLhs(), rhs = getRhs();
  Dims lhsBatch = dims.getLhsBatchingDimensions();
  Dims rhsBatch = dims.getRhsBatchingDimensions();
  Dims lhsSum = dims.getLhsContractingDimensions();
  Dims rhsSum = dims.getRhsContractingDimensions();
  DimList lhsPaired = join(lhsBatch, lhsSum),
          rhsPaired = join(rhsBatch, rhsSum);
  return success(
      check.dims("left dimensions", lhsPaired, rankOf(lhs)) &&  // (C3, C5, C6)
      check.dims("right dimensions", rhsPaired, rankOf(rhs)) && // (C4, C7, C8)
      checkPairs(check, "batching", lhs, lhsBatch, rhs, rhsBatch) && // (C1, C9)
      checkPairs(check, "contracting", lhs, lhsSum, rhs, rhsSum) && // (C2, C10)
      check.shape("a result", getResult(),                          // (C12)
                  join(pick(sizesOf(lhs), lhsBatch),
                       omit(sizesOf(lhs), lhsPaired),
                       omit(sizesOf(rhs), rhsPaired))) &&
      checkNumerics(*this, getPrecisionConfig()) && // (C11)
      checkAlgorithm(check, getAlgorithmAttr(), getPrecisionConfigAttr()));
}

LogicalResult DotOp::verify() {
  Checker check(*this);
  Value lhs = getLhs(), rhs = getRhs();
  auto isVectorOrMatrix = [&](Value operand) {
    return check.that(rankOf(operand) == 1 || rankOf(operand) == 2,
                      "needs vectors or matrices; got ", operand.getType());
  };
  return success(
      llvm::all_of(getOperands(), isVectorOrMatrix) &&
      checkPairs(check, "contracting", lhs, rankOf(lhs) - 1, rhs,
                 {int64_t{0}}) &&
      check.shape("a result", getResult(),
                  join(sizesOf(lhs).drop_back(), sizesOf(rhs).drop_front())) &&
      checkNumerics(*this, getPrecisionConfig()));
}

/// `ab,bc->ac`: a letter for each dimension, once in each tensor.
static LogicalResult verifyEinsum(Operation *op, StringRef config) {
  Checker check(op);
  auto [inputs, output] = config.split("->");
  auto terms = llvm::to_vector(llvm::split(inputs, ','));
  if (!check.that(config.contains("->") && terms.size() == op->getNumOperands(),
                  "needs a term for each operand, '->' and the result's; got '",
                  config, "'"))
    return failure();

  llvm::SmallDenseMap<char, int64_t> sizes;
  auto fits = [&](StringRef term, Value value) {
    if (!check.that(std::ssize(term) == rankOf(value) &&
                        llvm::all_of(term,
                                     [&](char letter) {
                                       return llvm::isAlpha(letter) &&
                                              term.count(letter) == 1 &&
                                              inputs.contains(letter);
                                     }),
                    "needs a different letter of the operands for each "
                    "dimension of ",
                    value.getType(), "; got '", term, "'"))
      return false;
    DimList needed;
    for (auto [letter, size] : llvm::zip(term, sizesOf(value)))
      needed.push_back(sizes.try_emplace(letter, size).first->second);
    return check.shape("a tensor", value, needed);
  };
  return success(llvm::all_of_zip(terms, op->getOperands(), fits) &&
                 fits(output, op->getResult(0)) &&
                 checkNumerics(op, std::nullopt));
}

LogicalResult EinsumOp::verify() {
  return verifyEinsum(*this, getEinsumConfig());
}

LogicalResult UnaryEinsumOp::verify() {
  return verifyEinsum(*this, getEinsumConfig());
}

/// The numbers are those of convolution's constraints.
template <typename Op>
static LogicalResult
verifyConvolution(Op op, std::optional<DenseIntElementsAttr> padding,
                  bool isPaddingKnown) {
  Checker check(op);
  ConvDimensionNumbersAttr dims = op.getDimensionNumbers();
  Dims input = sizesOf(op.getLhs()), kernel = sizesOf(op.getRhs());
  int64_t rank = std::ssize(input);
  DimList inputDims =
      join(Dims{dims.getInputBatchDimension(), dims.getInputFeatureDimension()},
           dims.getInputSpatialDimensions());
  DimList kernelDims = join(Dims{dims.getKernelInputFeatureDimension(),
                                 dims.getKernelOutputFeatureDimension()},
                            dims.getKernelSpatialDimensions());
  DimList outputDims = join(
      Dims{dims.getOutputBatchDimension(), dims.getOutputFeatureDimension()},
      dims.getOutputSpatialDimensions());
  auto isLayout = [&](StringRef what, Dims layout) {
    return check.count(what, layout.size(), rank) &&
           check.dims(what, layout, rank);
  };
  int64_t featureGroups = op.getFeatureGroupCount();
  int64_t batchGroups = op.getBatchGroupCount();
  if (!check.rank("a kernel", op.getRhs(), rank) || // (C1)
      !isLayout("input dimensions", inputDims) ||   // (C12, C13)
      !isLayout("kernel dimensions", kernelDims) || // (C17, C18)
      !isLayout("output dimensions", outputDims) || // (C19, C20)
      !check.atLeast("group counts", {featureGroups, batchGroups},
                     1) ||                                // (C21, C22)
      !check.that(featureGroups == 1 || batchGroups == 1, // (C23)
                  "cannot group both features and batches"))
    return failure();

  int64_t batch = input[inputDims[0]], features = input[inputDims[1]];
  int64_t kernelInputs = kernel[kernelDims[0]], outputs = kernel[kernelDims[1]];
  auto splits = [&](StringRef what, int64_t size, int64_t groups) {
    return check.that(size == unknown || size % groups == 0, "cannot split ",
                      size, " ", what, " into ", groups, " groups");
  };
  auto share = [](int64_t size, int64_t groups) {
    return size == unknown ? unknown : size / groups;
  };
  DimList window = pick(kernel, dims.getKernelSpatialDimensions());
  DimList sizes = {share(batch, batchGroups), outputs};
  auto reversal = op.getWindowReversal();
  if (!splits("batch entries", batch, batchGroups) ||       // (C10)
      !splits("input features", features, featureGroups) || // (C11)
      !splits("output features", outputs,
              batchGroups * featureGroups) || // (C15, C16)
      !check.that(
          mayEqual(share(features, featureGroups), kernelInputs), // (C14)
          "has an input of ", share(features, featureGroups),
          " features in each group, but the kernel expects ", kernelInputs) ||
      !check.window({window, op.getWindowStrides(),
                     op.getLhsDilation(), // (C2-C8)
                     op.getRhsDilation(), padding},
                    pick(input, dims.getInputSpatialDimensions()), sizes) ||
      (reversal &&
       !check.count("reversal flags", reversal->size(), rank - 2))) // (C9)
    return failure();

  DimList result(rank, unknown);
  for (int64_t place : llvm::seq<int64_t>(isPaddingKnown ? rank : 2))
    result[outputDims[place]] = sizes[place];
  return success(
      check.shape("a result", op.getResult(), result) && // (C25, C26)
      checkNumerics(op, op.getPrecisionConfig()));       // (C24)
}

LogicalResult ConvolutionOp::verify() {
  return verifyConvolution(*this, getPadding(), /*isPaddingKnown=*/true);
}

LogicalResult DynamicConvOp::verify() {
  return success(
      succeeded(verifyConvolution(*this, {}, /*isPaddingKnown=*/false)) &&
      Checker(*this).shape("padding", getPadding(), {rankOf(getLhs()) - 2, 2}));
}

} // namespace ferrule::stablehlo

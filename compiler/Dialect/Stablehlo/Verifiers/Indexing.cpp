// Ops that read or write at indices which are values.

#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

namespace ferrule::stablehlo {

static bool checkSliceSizes(const Checker &check, Dims sizes, Value operand) {
  return check.that(
      llvm::all_of_zip(sizes, sizesOf(operand),
                       [](int64_t size, int64_t whole) {
                         return mayFitIn(0, size) && mayFitIn(size, whole);
                       }),
      "needs a slice that fits in ", sizesOf(operand), "; got ", sizes);
}

static bool checkStarts(const Checker &check, ValueRange starts, int64_t rank) {
  return check.count("start indices", starts.size(), rank) &&
         llvm::all_of(starts, [&](Value start) {
           return check.tensor("start indices", start, {},
                               elementOf(starts.front()));
         });
}

LogicalResult DynamicSliceOp::verify() {
  Checker check(*this);
  return success(
      checkStarts(check, getStartIndices(), rankOf(getOperand())) && // (C2, C3)
      checkSliceSizes(check, getSliceSizes(), getOperand()) &&       // (C2, C4)
      check.result(getSliceSizes(), getOperand()));                  // (C1, C5)
}

LogicalResult DynamicUpdateSliceOp::verify() {
  Checker check(*this);
  return success(
      check.result(sizesOf(getOperand()), getOperand()) && // (C1)
      check.element("an update", getUpdate(),
                    elementOf(getOperand())) &&                      // (C2)
      checkStarts(check, getStartIndices(), rankOf(getOperand())) && // (C4, C5)
      checkSliceSizes(check, sizesOf(getUpdate()), getOperand()));   // (C3, C6)
}

namespace {

/// Gather and scatter place windows in an operand in the same way. The windows
/// are the result of the one and the updates of the other.
struct Placement {
  Value operand, indices, windows;
  /// The dimensions of `windows` that run along a window.
  Dims windowDims;
  /// The dimensions of the operand in which a window is one element.
  Dims collapsedDims;
  Dims operandBatchingDims, indicesBatchingDims;
  /// The dimension of the operand that each entry of an index vector is for.
  Dims indexedDims;
  int64_t indexVectorDim;

  DimList droppedDims() const {
    return join(collapsedDims, operandBatchingDims);
  }

  /// The numbers are those of gather's constraints.
  bool holds(const Checker &check) const {
    Dims indexSizes = sizesOf(indices);
    int64_t rank = rankOf(operand), indexRank = rankOf(indices);
    if (!check.dims("an index_vector_dim", indexVectorDim,
                    indexRank + 1)) // (C2)
      return false;
    int64_t vectorSize =
        indexVectorDim < indexRank ? indexSizes[indexVectorDim] : 1;
    DimList batch = omit(indexSizes, indexVectorDim);
    return check.count(
               "window, collapsed and batching dimensions in all", // (C1)
               windowDims.size() + droppedDims().size(), rank) &&
           check.that(mayEqual(vectorSize, std::ssize(indexedDims)), // (C3)
                      "needs an operand dimension for each of an index's ",
                      vectorSize, " entries; got ", indexedDims) &&
           check.rank("windows", windows,
                      std::ssize(batch) + std::ssize(windowDims)) &&
           check.dims("window dimensions", windowDims,
                      rankOf(windows)) &&                   // (C5)
           check.sorted("window dimensions", windowDims) && // (C4)
           check.dims("collapsed and batching dimensions", droppedDims(),
                      rank) && // (C6, C8, C11)
           check.sorted("collapsed dimensions", collapsedDims) &&      // (C7)
           check.sorted("batching dimensions", operandBatchingDims) && // (C10)
           check.dims("indexed and batching dimensions", // (C18, C19)
                      join(indexedDims, operandBatchingDims), rank) &&
           batchesAgree(check);
  }

  bool batchesAgree(const Checker &check) const {
    auto agree = [&](int64_t operandDim, int64_t indicesDim) {
      return check.that(indicesDim != indexVectorDim &&            // (C15)
                            mayEqual(sizesOf(operand)[operandDim], // (C17)
                                     sizesOf(indices)[indicesDim]),
                        "cannot batch dimension ", operandDim, " of ",
                        operand.getType(), " with dimension ", indicesDim,
                        " of ", indices.getType());
    };
    return check.dims("batching dimensions of the indices", // (C13, C14)
                      indicesBatchingDims, rankOf(indices)) &&
           check.count("batching dimensions of the indices", // (C16)
                       indicesBatchingDims.size(),
                       operandBatchingDims.size()) &&
           llvm::all_of_zip(operandBatchingDims, indicesBatchingDims, agree);
  }

  /// The shape of `windows`, when each has these sizes.
  DimList shapeFor(Dims windowSizes) const {
    DimList shape = omit(sizesOf(indices), indexVectorDim);
    for (auto [dim, size] : llvm::zip(windowDims, windowSizes))
      shape.insert(shape.begin() + dim, size);
    return shape;
  }
};

template <typename Op> LogicalResult verifyGather(Op op, Dims sliceSizes) {
  Checker check(op);
  GatherDimensionNumbersAttr dims = op.getDimensionNumbers();
  Placement placement{op.getOperand(),
                      op.getStartIndices(),
                      op.getResult(),
                      dims.getOffsetDims(),
                      dims.getCollapsedSliceDims(),
                      dims.getOperandBatchingDims(),
                      dims.getStartIndicesBatchingDims(),
                      dims.getStartIndexMap(),
                      dims.getIndexVectorDim()};
  DimList dropped = placement.droppedDims();
  auto isAtMostOne = [&](int64_t dim) {
    return check.that(mayFitIn(sliceSizes[dim], 1),
                      "cannot collapse dimension ", dim,
                      " of a slice of sizes ", sliceSizes);
  };
  return success(
      placement.holds(check) &&
      checkSliceSizes(check, sliceSizes, op.getOperand()) && // (C20, C21)
      llvm::all_of(dropped, isAtMostOne) &&                  // (C9, C12)
      check.result(placement.shapeFor(omit(sliceSizes, dropped)),
                   op.getOperand())); // (C22, C23)
}

} // namespace

LogicalResult GatherOp::verify() {
  return verifyGather(*this, getSliceSizes());
}

LogicalResult DynamicGatherOp::verify() {
  int64_t rank = rankOf(getOperand());
  if (!Checker(*this).shape("slice sizes", getSliceSizes(), rank))
    return failure();
  return verifyGather(*this, DimList(rank, unknown));
}

LogicalResult ScatterOp::verifyRegions() {
  Checker check(*this);
  if (!check.count("operands", getNumOperands(), 2 * getInputs().size() + 1) ||
      !check.oneShape("inputs", getInputs()) || // (C1, C5)
      !check.oneShape("updates", getUpdates())) // (C3)
    return failure();
  Value input = getInputs()[0], update = getUpdates()[0];
  ScatterDimensionNumbersAttr dims = getScatterDimensionNumbers();
  Placement placement{input,
                      getScatterIndices(),
                      update,
                      dims.getUpdateWindowDims(),
                      dims.getInsertedWindowDims(),
                      dims.getInputBatchingDims(),
                      dims.getScatterIndicesBatchingDims(),
                      dims.getScatterDimsToOperandDims(),
                      dims.getIndexVectorDim()};
  if (!placement.holds(check)) // (C2, C7-C22)
    return failure();

  DimList window = pick(sizesOf(update), placement.windowDims);
  DimList room = omit(sizesOf(input), placement.droppedDims());
  auto hasElementsOf = [&](Value values, Value operand) {
    return check.element("updates", values, elementOf(operand));
  };
  SmallVector<Type> elements;
  return success(
      check.shape("updates", update, placement.shapeFor(window)) && // (C4)
      check.that(llvm::all_of_zip(window, room, mayFitIn),
                 "needs update windows that fit in ", room, "; got ", window) &&
      llvm::all_of_zip(getUpdates(), getInputs(), hasElementsOf) && // (C6)
      check.reducer("update computation", getUpdateComputation(),   // (C23)
                    getInputs(), elements) &&
      check.results(sizesOf(input), elements)); // (C24, C25)
}

LogicalResult TorchIndexSelectOp::verify() {
  Checker check(*this);
  Dims sizes = sizesOf(getOperand()), indexSizes = sizesOf(getIndex());
  int64_t dim = getDim(), batch = getBatchDims();
  dim += dim < 0 ? std::ssize(sizes) : 0;
  batch += batch < 0 ? std::ssize(indexSizes) : 0;
  if (!check.dims("a dim", dim, std::ssize(sizes)) ||
      !check.that(batch >= 0 && batch <= dim && batch <= std::ssize(indexSizes),
                  "cannot have ", batch, " batch dimensions"))
    return failure();
  Dims selected = indexSizes.drop_front(batch);
  return success(check.shape("an index", getIndex(),
                             join(sizes.take_front(batch), selected)) &&
                 check.result(join(sizes.take_front(dim), selected,
                                   sizes.drop_front(dim + 1)),
                              getOperand()));
}

} // namespace ferrule::stablehlo

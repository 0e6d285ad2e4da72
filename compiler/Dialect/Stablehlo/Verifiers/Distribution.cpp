// Constraints on the number of processes wait until that number is known.

#include "compiler/Dialect/Stablehlo/Verifiers/Checker.h"

#include <set>

namespace ferrule::stablehlo {

static bool checkIds(const Checker &check, StringRef what, Dims ids) {
  return check.atLeast(what, ids, 0) &&
         check.that(std::set(ids.begin(), ids.end()).size() == ids.size(),
                    "needs ", what, " without repeats; got ", ids);
}

/// A row for each group. In groups of unequal sizes, -1 fills the short rows.
static bool checkGroups(Operation *op, DenseIntElementsAttr groups) {
  Checker check(op);
  if (!check.that(groups.getType().getRank() == 2 &&
                      (!groups.isSplat() || groups.size() <= 1),
                  "needs a matrix of distinct replica ids; got ", groups))
    return false;
  DimList ids = llvm::to_vector(groups.getValues<int64_t>());
  llvm::erase(ids, -1);
  return checkIds(check, "replica ids", ids);
}

template <typename Op> static bool checkGlobalGroups(Op op) {
  ChannelHandleAttr channel = op.getChannelHandleAttr();
  return checkGroups(op, op.getReplicaGroups()) &&
         Checker(op).that(!op.getUseGlobalDeviceIds() ||
                              (channel && channel.getHandle() > 0),
                          "needs a positive channel to use global device ids");
}

/// The processes in each group. With no groups, all of them form one.
static int64_t groupSize(DenseIntElementsAttr groups) {
  return groups.empty() ? unknown : groups.getType().getDimSize(1);
}

/// With a channel but no global ids, a group also spans every partition.
template <typename Op> static int64_t globalGroupSize(Op op) {
  ChannelHandleAttr channel = op.getChannelHandleAttr();
  return channel && channel.getHandle() > 0 && !op.getUseGlobalDeviceIds()
             ? unknown
             : groupSize(op.getReplicaGroups());
}

/// That each result is its input after dimension `split`, if any, has been cut
/// into `parts`, and as many have been joined along dimension `joined`, if any.
static bool checkExchange(Operation *op, ValueRange inputs,
                          std::optional<int64_t> split,
                          std::optional<int64_t> joined, int64_t parts,
                          Type element = {}) {
  Checker check(op);
  auto fits = [&](Value input, Value result) {
    DimList sizes(sizesOf(input));
    for (std::optional<int64_t> dim : {split, joined})
      if (dim && !check.dims("a dimension", *dim, rankOf(input)))
        return false;
    if (split && sizes[*split] != unknown) {
      int64_t &size = sizes[*split];
      if (!check.that(parts == unknown || size % parts == 0,
                      "cannot split a size of ", size, " in ", parts))
        return false;
      size = parts == unknown ? unknown : size / parts;
    }
    if (joined && sizes[*joined] != unknown) {
      int64_t &size = sizes[*joined];
      size = parts == unknown ? unknown : countOf({size, parts});
    }
    return check.tensor("a result", result, sizes,
                        element ? element : elementOf(input));
  };
  return check.count("results", op->getNumResults(), inputs.size()) &&
         llvm::all_of_zip(inputs, op->getResults(), fits);
}

template <typename Op>
static LogicalResult verifyReducing(Op op, ValueRange inputs,
                                    std::optional<int64_t> split = {}) {
  Checker check(op);
  SmallVector<Type> elements;
  return success(checkGlobalGroups(op) &&
                 check.that(!inputs.empty(), "needs one or more inputs") &&
                 check.reducer("computation", op.getComputation(),
                               inputs.take_front(), elements) &&
                 checkExchange(op, inputs, split, {}, globalGroupSize(op),
                               elements.front()));
}

/// A root that is a value comes after the data.
template <typename Op> static ValueRange dataOf(Op op) {
  OperandRange inputs = op.getInputs();
  return inputs.drop_back(op.getHasDynamicRoot() && !inputs.empty());
}

LogicalResult AllGatherOp::verify() {
  return success(checkGlobalGroups(*this) &&
                 checkExchange(*this, getInputs(), {}, getAllGatherDim(),
                               globalGroupSize(*this)));
}

LogicalResult AllReduceOp::verifyRegions() {
  return verifyReducing(*this, getInputs());
}

LogicalResult CollectiveReduceOp::verifyRegions() {
  return verifyReducing(*this, dataOf(*this));
}

LogicalResult ReduceScatterOp::verifyRegions() {
  return verifyReducing(*this, (*this)->getOperands(), getScatterDimension());
}

LogicalResult AllToAllOp::verify() {
  Checker check(*this);
  int64_t parts = getSplitCount();
  return success(
      check.atLeast("a split count", parts, 1) && // (C4)
      checkGroups(*this, getReplicaGroups()) &&
      check.that(mayEqual(groupSize(getReplicaGroups()), parts), // (C8)
                 "needs replica groups of ", parts, "; got ",
                 getReplicaGroups()) &&
      checkExchange(*this, getInputs(), getSplitDimension(),
                    getConcatDimension(), parts));
}

LogicalResult CollectiveBroadcastOp::verify() {
  return success(checkGroups(*this, getReplicaGroups()) &&
                 checkExchange(*this, dataOf(*this), {}, {}, 1));
}

LogicalResult CrossReplicaSumOp::verify() {
  return success(checkGroups(*this, getReplicaGroups()));
}

LogicalResult CollectivePermuteOp::verify() {
  Checker check(*this);
  DenseIntElementsAttr pairs = getSourceTargetPairs();
  Dims shape = pairs.getType().getShape();
  if (!check.that(shape.size() == 2 && shape[1] == 2 && // (C1)
                      (!pairs.isSplat() || shape[0] <= 1),
                  "needs distinct pairs of a source and a target; got ", pairs))
    return failure();
  std::array<DimList, 2> ends;
  for (auto [index, id] : llvm::enumerate(pairs.getValues<int64_t>()))
    ends[index % 2].push_back(id);
  return success(checkIds(check, "sources", ends[0]) && // (C2, C4)
                 checkIds(check, "targets", ends[1]));  // (C3, C4)
}

LogicalResult AsyncStartOp::verifyRegions() {
  return success(Checker(*this).signature("body", getBody(), getOperandTypes(),
                                          getType().getTypes()));
}

LogicalResult AsyncDoneOp::verify() {
  return success(Checker(*this).types("results", getResultTypes(),
                                      getOperand().getType().getTypes()));
}

static LogicalResult verifyReceived(Operation *op) {
  TypeRange types = op->getResultTypes();
  return success(Checker(op).that(
      !types.empty() && isa<TokenType>(types.back()) &&
          llvm::all_of(types.drop_back(), llvm::IsaPred<RankedTensorType>),
      "needs tensors and then a token as its results; got (", types, ")"));
}

LogicalResult InfeedOp::verify() { return verifyReceived(*this); }
LogicalResult RecvOp::verify() { return verifyReceived(*this); }

} // namespace ferrule::stablehlo

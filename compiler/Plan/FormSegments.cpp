#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Plan/BufferAssignment.h"
#include "compiler/Plan/Fusion.h"
#include "compiler/Plan/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ferrule {
namespace {

/// A group's ops and what they read, in an order that depends only on how they
/// are connected, so that equal groups give equal segments.
struct Contents {
  explicit Contents(const FusionGroup &group)
      : members(group.ops.begin(), group.ops.end()) {}

  void add(Operation *op, unsigned skippedOperands = 0) {
    SetVector<Value> operands(op->operand_begin() + skippedOperands,
                              op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    for (Value operand : operands) {
      if (!members.contains(operand.getDefiningOp()))
        read.insert(operand);
      else if (!ops.contains(operand.getDefiningOp()))
        add(operand.getDefiningOp());
    }
    ops.insert(op);
  }

  DenseSet<Operation *> members;
  SetVector<Operation *> ops;
  SetVector<Value> read;
};

/// Whether each element of `tensor` is used only for the element at the same
/// position of the segment's result. `seen` holds the ops already followed.
bool staysInPosition(Value tensor, DenseSet<Operation *> &seen) {
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    if (isa<plan::YieldOp>(user) || !seen.insert(user).second)
      return true;
    return (isa<stablehlo::ReshapeOp>(user) ||
            stablehlo::isElementwise(user)) &&
           elementCount(user->getResult(0)) == elementCount(tensor) &&
           staysInPosition(user->getResult(0), seen);
  });
}

void markOverwritableInputs(plan::SegmentOp segment) {
  // A segment that transposes may work in tiles, and those at an edge overlap.
  if (!segment.getBlock().getOps<stablehlo::TransposeOp>().empty())
    return;
  SmallVector<int64_t> inputs;
  for (BlockArgument input : segment.getBlock().getArguments()) {
    DenseSet<Operation *> seen;
    if (bytesOf(input) == bytesOf(segment.getResult(0)) &&
        staysInPosition(input, seen))
      inputs.push_back(input.getArgNumber());
  }
  if (!inputs.empty())
    segment->setAttr(overwritesAttrName,
                     DenseI64ArrayAttr::get(segment.getContext(), inputs));
}

/// Copies the group into a segment, just before its root.
plan::SegmentOp outline(const FusionGroup &group) {
  Operation *root = group.ops.front();
  // An updated operand has an argument to itself, even if it is also read.
  unsigned updated = group.inPlace ? root->getNumResults() : 0;
  Contents contents(group);
  contents.add(root, updated);
  SmallVector<Value> inputs = root->getOperands().take_front(updated);
  llvm::append_range(inputs, contents.read);

  OpBuilder builder(root);
  auto segment = plan::SegmentOp::create(
      builder, root->getLoc(), root->getResultTypes(), group.backend->name(),
      inputs, group.inPlace, ArrayRef<int64_t>());
  Block *body =
      builder.createBlock(&segment.getBody(), {}, ValueRange(inputs).getTypes(),
                          SmallVector<Location>(inputs.size(), root->getLoc()));
  IRMapping mapping;
  mapping.map(contents.read, body->getArguments().drop_front(updated));
  Operation *clone = nullptr;
  for (Operation *op : contents.ops) {
    clone = builder.clone(*op, mapping);
    clone->removeAttr(backendAttrName);
  }
  clone->setOperands(0, updated, body->getArguments().take_front(updated));
  plan::YieldOp::create(builder, root->getLoc(), clone->getResults());
  if (group.isElementwise)
    markOverwritableInputs(segment);
  return segment;
}

} // namespace

LogicalResult formSegments(ModuleOp module, const Backends &backends) {
  for (auto function : module.getOps<func::FuncOp>()) {
    std::vector<FusionGroup> groups = fuse(function, backends);
    // A root may also be a member of other groups, so all are copied first.
    auto segments = llvm::map_to_vector(groups, outline);
    for (auto [group, segment] : llvm::zip_equal(groups, segments))
      group.ops.front()->replaceAllUsesWith(segment);

    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<plan::MaterializeOp>(op))
        op->replaceAllUsesWith(op->getOperands());
      op->removeAttr(backendAttrName);
      if (isOpTriviallyDead(op))
        op->erase();
    });
  }
  return success();
}

} // namespace ferrule

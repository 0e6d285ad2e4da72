// Each collective becomes one of the runtime's few exchanges, with reshapes and
// transposes around it. A reducer that the engines lack runs as ordinary ops on
// what was exchanged, in the order of the group, so all members agree.

#include "compiler/Import/Distribution/Exchange.h"
#include "compiler/Import/Passes.h"
#include "compiler/Support/Target.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::importer {

#define GEN_PASS_DEF_LOWERCOLLECTIVESPASS
#include "compiler/Import/Passes.h.inc"

using namespace stablehlo;

namespace {

/// Whether the op adds, in a type that MPI or NCCL can add.
bool isEngineSum(Operation *op, Type element) {
  if (op->getNumRegions() > 0) {
    Block &body = op->getRegion(0).front();
    auto add = body.getTerminator()->getOperand(0).getDefiningOp<AddOp>();
    if (!add || !std::ranges::is_permutation(
                    llvm::to_vector_of<Value>(add->getOperands()),
                    llvm::to_vector_of<Value>(body.getArguments())))
      return false;
  }
  return element.isF32() || element.isF64() || element.isInteger(32) ||
         element.isInteger(64) ||
         (Target::of(op).isCuda() && (element.isBF16() || element.isF16()));
}

/// Combines the parts of a stack with the op's reducer.
Value combine(GraphBuilder &g, Operation *op, Value stack) {
  Shape one = shapeOf(stack), part(ArrayRef<Expr>(one).drop_front());
  int64_t count = std::exchange(one.front(), 1).constantTerm();
  Axes start(one.size(), 0);
  Value total = g.reshape(g.slice(stack, start, one), part);
  while (++start.front() < count) {
    Value next = g.reshape(g.slice(stack, start, one), part);
    if (op->getNumRegions() == 0) {
      total = g.add(total, next);
      continue;
    }
    total = g.create<MapOp>(total.getType(), {total, next},
                            {{"dimensions", g.getBuilder().getDenseI64ArrayAttr(
                                                axesUpTo(part.size()))}});
    IRMapping none;
    op->getRegion(0).cloneInto(&total.getDefiningOp()->getRegion(0), none);
  }
  return total;
}

/// Lowers one op, a result at a time.
class Collective {
public:
  Collective(Operation *op, const ProcessGrid &grid, const Groups &groups)
      : op(op), builder(op), g(builder, op->getLoc()),
        exchange(g, grid.size(), groups) {}

  Value lower(OpResult result) {
    Value x = g.convert(op->getOperand(result.getResultNumber()),
                        getElementTypeOrSelf(result));
    return TypeSwitch<Operation *, Value>(op)
        .Case([&](AllGatherOp gather) {
          return exchange.join(exchange.gather(x), gather.getAllGatherDim());
        })
        .Case([&](AllToAllOp all) {
          return exchange.join(
              exchange.scatter(exchange.split(x, all.getSplitDimension())),
              all.getConcatDimension());
        })
        .Case([&](ReduceScatterOp scatter) {
          Value stack = exchange.split(x, scatter.getScatterDimension());
          return isEngineSum(op, getElementTypeOrSelf(x))
                     ? exchange.sumOwnPart(stack)
                     : combine(g, op, exchange.scatter(stack));
        })
        .Case([&](CollectiveBroadcastOp broadcast) {
          Value value = broadcast.getHasDynamicRoot()
                            ? exchange.pick(exchange.gather(x), rootOf(result))
                            : exchange.broadcast(x);
          return keepIf(ComparisonDirection::GE, number(0), value);
        })
        .Case([&](CollectiveReduceOp) {
          return keepIf(ComparisonDirection::EQ, rootOf(result), reduce(x));
        })
        .Case([&](CollectivePermuteOp) { return exchange.permute(x); })
        .Default([&](Operation *) { return reduce(x); });
  }

private:
  Value reduce(Value x) {
    return isEngineSum(op, getElementTypeOrSelf(x))
               ? exchange.sum(x)
               : combine(g, op, exchange.gather(x));
  }

  Value number(int64_t value) {
    return g.splat({}, builder.getI32Type(), static_cast<double>(value));
  }

  /// The root's place in its group.
  Value rootOf(OpResult result) {
    if (!op->hasAttr("has_dynamic_root"))
      return number(0);
    Value roots = g.convert(op->getOperands().back(), builder.getI32Type());
    return exchange.pick(g.reshape(roots, {elementCount(roots)}),
                         number(result.getResultNumber()));
  }

  Value keepIf(ComparisonDirection direction, Value place, Value x) {
    return exchange.keepIf(g.compare(direction, exchange.position(), place), x);
  }

  Operation *op;
  OpBuilder builder;
  GraphBuilder g;
  Exchange exchange;
};

LogicalResult checkGroups(Operation *op, const Groups &groups,
                          int64_t processes) {
  auto sizes = llvm::map_to_vector(
      groups, [](ArrayRef<int64_t> group) { return std::ssize(group); });
  if (isa<CollectivePermuteOp, RecvOp, SendOp>(op)) {
    for (size_t end : {0, 1}) {
      DenseSet<int64_t> seen;
      for (ArrayRef<int64_t> pair : groups)
        if (pair.size() != 2 || !seen.insert(pair[end]).second)
          return op->emitOpError("needs distinct sources and distinct targets");
    }
    return success();
  }
  if (!isa<CollectiveBroadcastOp, CollectiveReduceOp>(op) &&
      llvm::sum_of(sizes) != processes)
    return op->emitOpError()
           << "needs its groups to hold all " << processes << " processes";
  if (!llvm::all_equal(sizes) &&
      !(isa<AllReduceOp, CrossReplicaSumOp>(op) &&
        llvm::all_of(op->getResults(), [&](Value result) {
          return isEngineSum(op, getElementTypeOrSelf(result));
        })))
    return op->emitOpError("needs groups of one size");
  return success();
}

/// Leaves the token for a later pass.
void lowerTransfer(Operation *op, const ProcessGrid &grid,
                   const Groups &pairs) {
  OpBuilder builder(op);
  GraphBuilder g(builder, op->getLoc());
  Exchange exchange(g, grid.size(), pairs);
  int64_t channel =
      op->getAttrOfType<ChannelHandleAttr>("channel_handle").getHandle();
  for (Value x : op->getOperands().drop_back())
    exchange.send(x, channel);
  for (Value result : op->getResults().drop_back())
    result.replaceAllUsesWith(exchange.receive(result.getType(), channel));
  op->getResults().back().replaceAllUsesWith(op->getOperands().back());
}

LogicalResult lowerCollective(Operation *op, const ProcessGrid &grid) {
  FailureOr<Groups> groups = grid.groupsOf(op);
  if (failed(groups) || failed(checkGroups(op, *groups, grid.size())))
    return failure();
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (auto tensor = dyn_cast<TensorType>(value.getType());
        tensor && !tensor.hasStaticShape())
      return op->emitOpError() << "needs static sizes; got " << tensor;

  if (isa<RecvOp, SendOp>(op)) {
    if (groups->empty())
      return op->emitOpError("needs source_target_pairs or is_host_transfer");
    lowerTransfer(op, grid, *groups);
  } else {
    Collective collective(op, grid, *groups);
    for (OpResult result : op->getResults()) {
      Value lowered = collective.lower(result);
      if (lowered.getType() != result.getType())
        return op->emitOpError()
               << "gives " << lowered.getType() << " on " << grid.size()
               << " processes; got " << result.getType();
      result.replaceAllUsesWith(lowered);
    }
  }
  op->erase();
  return success();
}

void lowerProcessId(Operation *op, const ProcessGrid &grid) {
  OpBuilder builder(op);
  GraphBuilder g(builder, op->getLoc());
  SmallVector<int32_t> ids;
  for (int64_t process : llvm::seq(grid.size()))
    ids.push_back(static_cast<int32_t>(isa<ReplicaIdOp>(op)
                                           ? process / grid.partitions
                                           : process % grid.partitions));
  Value id = op->getResult(0);
  id.replaceAllUsesWith(g.convert(Exchange(g, grid.size(), {}).own(ids),
                                  getElementTypeOrSelf(id)));
  op->erase();
}

/// The specification lets an asynchronous op finish at once.
void finishAtOnce(AsyncDoneOp done) {
  auto start = done.getOperand().getDefiningOp<AsyncStartOp>();
  if (!start || !start->hasOneUse())
    return;
  IRRewriter rewriter(done.getContext());
  Operation *yield = start.getBody().front().getTerminator();
  rewriter.inlineBlockBefore(yield->getBlock(), start, start.getInputs());
  rewriter.replaceOp(done, yield->getOperands());
  rewriter.eraseOp(yield);
  rewriter.eraseOp(start);
}

bool isBetweenProcesses(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<RecvOp, SendOp>(
          [](auto transfer) { return !transfer.getIsHostTransfer(); })
      .Default(isa<AllGatherOp, AllReduceOp, AllToAllOp, CollectiveBroadcastOp,
                   CollectivePermuteOp, CollectiveReduceOp, CrossReplicaSumOp,
                   ReduceScatterOp>(op));
}

struct LowerCollectivesPass
    : impl::LowerCollectivesPassBase<LowerCollectivesPass> {
  void runOnOperation() override {
    getOperation().walk(finishAtOnce);
    FailureOr<ProcessGrid> grid = ProcessGrid::of(getOperation());
    if (failed(grid))
      return signalPassFailure();
    getOperation().walk([&](Operation *op) {
      if (isa<PartitionIdOp, ReplicaIdOp>(op))
        lowerProcessId(op, *grid);
      else if (isBetweenProcesses(op) && failed(lowerCollective(op, *grid)))
        signalPassFailure();
    });
  }
};

} // namespace
} // namespace ferrule::importer

#include "compiler/Plan/BufferAssignment.h"

#include "compiler/Calls/Calls.h"
#include "compiler/Dialect/Plan/PlanOps.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ferrule {

using Kind = Storage::Kind;

Expr bytesOf(Value tensor) {
  return elementCount(tensor) * bytesOf(getElementTypeOrSelf(tensor));
}

BufferAssignment::BufferAssignment(func::FuncOp function) {
  number(function);
  for (Value argument : function.getArguments())
    place(argument, create(Kind::Given, argument, 0));
  assign(function.front());

  SmallVector<ArenaBlock *> temporaries;
  for (Storage &storage : storages)
    if (storage.kind == Kind::Temporary)
      temporaries.push_back(&storage);
  arena = packArena(temporaries);
}

void BufferAssignment::number(Operation *op) {
  int64_t start = nextStep++;
  if (!isa<plan::SegmentOp>(op))
    for (Region &region : op->getRegions())
      for (Operation &inner : region.front())
        number(&inner);
  steps[op] = {start, nextStep++};
}

int64_t BufferAssignment::lastUse(Value tensor) const {
  int64_t last = 0;
  for (Operation *user : tensor.getUsers()) {
    last = std::max(last, steps.at(user).first);
    // A loop needs what it reads from outside until its last turn.
    for (Operation *op = user; op->getBlock() != tensor.getParentBlock();)
      if (op = op->getParentOp(); isa<stablehlo::WhileOp>(op))
        last = std::max(last, steps.at(op).second);
  }
  return last;
}

Storage &BufferAssignment::create(Kind kind, Value tensor, int64_t step) {
  return storages.emplace_back(
      Storage{{tensor ? bytesOf(tensor) : 0, step, step}, kind, tensor});
}

void BufferAssignment::place(Value tensor, Storage &storage) {
  homes[tensor] = &storage;
  storage.last = std::max(storage.last, lastUse(tensor));
}

/// Storage that holds `tensor` and that `op` may overwrite.
Storage &BufferAssignment::makeWritable(Value tensor, Operation *op) {
  Storage &current = *homes.at(tensor);
  int64_t step = steps.at(op).first;
  bool dies = current.last == step &&
              llvm::count_if(op->getOperands(), [&](Value operand) {
                return homes.at(operand) == &current;
              }) == 1;
  if (dies && current.kind == Kind::Temporary)
    return current;

  Storage &copy = create(Kind::Temporary, tensor, step);
  copies[op].push_back({&copy, &current});
  auto argument = dyn_cast<BlockArgument>(current.tensor);
  if (dies && argument &&
      op->getParentOfType<func::FuncOp>().getArgAttr(argument.getArgNumber(),
                                                     donatedAttrName))
    copy.donor = argument;
  return copy;
}

void BufferAssignment::assign(Block &block) {
  for (Operation &op : block) {
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](plan::SegmentOp segment) {
          assignLaunch(&op, segment.getInPlace(), 0);
        })
        .Case([&](plan::DispatchOp dispatch) {
          assignLaunch(&op, dispatch.getInPlace(),
                       static_cast<int64_t>(dispatch.getWorkspaceBytes()));
        })
        .Case([&](stablehlo::CustomCallOp call) {
          for (OpResult result : op.getResults()) {
            auto alias = aliasOf(call, result.getResultNumber());
            place(result,
                  alias ? makeWritable(op.getOperand(*alias), &op)
                        : create(Kind::Temporary, result, steps.at(&op).first));
          }
        })
        .Case([&](stablehlo::ReshapeOp reshape) {
          place(reshape.getResult(), *homes.at(reshape.getOperand()));
        })
        .Case([&](stablehlo::WhileOp) { assignLoop(&op); })
        .Case<stablehlo::CaseOp, stablehlo::IfOp>(
            [&](auto) { assignBranches(&op); })
        .Case([&](func::ReturnOp) { assignResults(&op); })
        .Default([&](Operation *) {
          for (Value result : op.getResults())
            place(result, create(Kind::Given, result, 0));
        });
  }
}

void BufferAssignment::assignLaunch(Operation *op, bool inPlace,
                                    int64_t workspaceBytes) {
  int64_t step = steps.at(op).first;
  for (OpResult result : op->getResults())
    place(result,
          inPlace ? makeWritable(op->getOperand(result.getResultNumber()), op)
                  : create(Kind::Temporary, result, step));
  if (workspaceBytes > 0) {
    Storage &workspace = create(Kind::Temporary, Value(), step);
    workspace.bytes = workspaceBytes;
    workspaces[op] = &workspace;
  }
}

void BufferAssignment::assignLoop(Operation *loop) {
  Block &condition = loop->getRegion(0).front(),
        &body = loop->getRegion(1).front();
  Operation *yield = body.getTerminator();
  auto [start, end] = steps.at(loop);
  auto changes = [&](unsigned i) {
    return yield->getOperand(i) != body.getArgument(i);
  };
  auto indices = llvm::seq(loop->getNumOperands());

  SmallVector<Storage *> state;
  for (unsigned i : indices)
    state.push_back(changes(i) ? &makeWritable(loop->getOperand(i), loop)
                               : homes.at(loop->getOperand(i)));
  for (unsigned i : indices) {
    state[i]->last = std::max(state[i]->last, end);
    place(condition.getArgument(i), *state[i]);
  }
  assign(condition);
  // The body may update the state in place once it has read it.
  for (unsigned i : indices) {
    if (changes(i))
      state[i]->last = start;
    place(body.getArgument(i), *state[i]);
  }
  assign(body);

  // The next state is written all at once, so old state that moves goes by way
  // of a temporary.
  SmallVector<Copy> writes;
  for (unsigned i : indices) {
    const Storage *from = homes.at(yield->getOperand(i));
    if (from == state[i])
      continue;
    if (llvm::is_contained(state, from)) {
      Storage &staged =
          create(Kind::Temporary, yield->getOperand(i), steps.at(yield).first);
      copies[yield].push_back({&staged, std::exchange(from, &staged)});
    }
    writes.push_back({state[i], from});
  }
  llvm::append_range(copies[yield], writes);
  for (unsigned i : indices) {
    state[i]->last = std::max(state[i]->last, end);
    place(loop->getResult(i), *state[i]);
  }
}

void BufferAssignment::assignBranches(Operation *op) {
  auto [start, end] = steps.at(op);
  for (Value result : op->getResults()) {
    place(result, create(Kind::Temporary, result, start));
    homes.at(result)->last = std::max(homes.at(result)->last, end);
  }
  for (Region &branch : op->getRegions()) {
    assign(branch.front());
    Operation *yield = branch.front().getTerminator();
    for (auto [result, value] :
         llvm::zip_equal(op->getResults(), yield->getOperands()))
      copies[yield].push_back({homes.at(result), homes.at(value)});
  }
}

void BufferAssignment::assignResults(Operation *terminator) {
  for (OpOperand &result : terminator->getOpOperands()) {
    Storage *storage = homes.at(result.get());
    if (storage->kind != Kind::Temporary) {
      Storage &copy = create(Kind::Output, result.get(), 0);
      copies[terminator].push_back({&copy, std::exchange(storage, &copy)});
    }
    storage->kind = Kind::Output;
    storage->output = result.getOperandNumber();
    results.push_back(storage);
  }
}

} // namespace ferrule

// Decides where each tensor of a planned function lies.

#pragma once

#include "compiler/Plan/Arena.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <deque>

namespace ferrule {

/// Memory that holds one tensor after another: a reshape shares its operand's,
/// and an elementwise segment, an update in place or a loop takes over that of
/// an operand that dies.
struct Storage : ArenaBlock {
  enum class Kind : uint8_t {
    /// An argument, or the result of an op that names memory. It is only read.
    Given,
    Output,
    Temporary,
  };

  Kind kind;
  /// The first tensor in it, if any.
  Value tensor;
  /// For an output: which one.
  unsigned output = 0;
  /// A donated argument that dies as this is first written, or before: the two
  /// may be the same memory.
  BlockArgument donor;
};

class BufferAssignment {
public:
  explicit BufferAssignment(func::FuncOp function);

  struct Copy {
    const Storage *to, *from;
  };

  const Storage &storageOf(Value tensor) const { return *homes.at(tensor); }
  /// Null for an op that has none.
  const Storage *workspaceOf(Operation *op) const {
    return workspaces.lookup(op);
  }
  /// What to copy just before the op, in order.
  SmallVector<Copy, 1> copiesBefore(Operation *op) const {
    return copies.lookup(op);
  }
  /// The branch of a fork that a launch is on, from 1; 0 for any other op.
  int64_t branchOf(Operation *op) const { return branches.lookup(op); }
  bool endsFork(Operation *op) const { return forkEnds.contains(op); }
  ArrayRef<const Storage *> outputs() const { return results; }
  const std::deque<Storage> &all() const { return storages; }
  const Expr &arenaBytes() const { return arena; }

private:
  void number(Operation *op);
  int64_t lastUse(Value tensor) const;
  Storage &create(Storage::Kind kind, Value tensor, int64_t step);
  void place(Value tensor, Storage &storage);
  BlockArgument donorIn(const Storage &storage) const;
  Storage &makeWritable(Value tensor, Operation *op);
  bool mayOverwrite(Operation *op, const Storage &storage) const;
  Storage &chooseStorage(OpResult result);
  void prefer(Value tensor, Storage &storage);

  void assign(Block &block);
  void assignLaunch(Operation *op, bool inPlace, int64_t workspaceBytes);
  void assignLoop(Operation *loop);
  void assignBranches(Operation *op);
  void assignResults(Operation *terminator);
  void assignDonors(func::FuncOp function);
  void assignForks(func::FuncOp function);

  /// The steps at which each op starts, and at which its regions have ended.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> steps;
  int64_t nextStep = 0;

  std::deque<Storage> storages;
  DenseMap<Value, Storage *> homes;
  /// Where a tensor will be copied to, unless it is computed there.
  DenseMap<Value, Storage *> destinations;
  DenseMap<Operation *, Storage *> workspaces;
  DenseMap<Operation *, SmallVector<Copy, 1>> copies;
  DenseMap<Operation *, int64_t> branches;
  DenseSet<Operation *> forkEnds;
  SmallVector<const Storage *> results;
  Expr arena;
};

Expr bytesOf(Value tensor);

} // namespace ferrule

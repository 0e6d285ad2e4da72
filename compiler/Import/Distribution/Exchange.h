// Builds the runtime's calls that move tensors between processes.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::importer {

/// Sets of processes, each in the order of its members.
using Groups = SmallVector<SmallVector<int64_t>>;

/// The rows of a matrix of ids, without the -1 that fills the short ones.
Groups rowsOf(DenseIntElementsAttr matrix);

/// Process `replica * partitions + partition` has that rank in MPI.
struct ProcessGrid {
  /// As the module states it. What it leaves out is as small as its ops allow.
  static FailureOr<ProcessGrid> of(ModuleOp module);

  int64_t size() const { return replicas * partitions; }
  /// The groups of a collective, or the pairs of a transfer, as processes.
  FailureOr<Groups> groupsOf(Operation *op) const;

  int64_t replicas = 1, partitions = 1;
};

/// A process that is in none of the groups gets results of no meaning.
class Exchange {
public:
  Exchange(GraphBuilder &g, int64_t processes, Groups groups);

  int64_t groupSize() const { return std::ssize(groups.front()); }

  /// This process's entry of a table, as an i32.
  Value own(ArrayRef<int32_t> table);
  /// This process's place in its group; -1 if it has none.
  Value position();
  /// `x`, or zeros where `keeps` is false.
  Value keepIf(Value keeps, Value x);

  /// Stacks every member's `x` along a new first dimension.
  Value gather(Value x);
  /// Sends member i the part `stack[i]`, and stacks the parts received.
  Value scatter(Value stack);
  Value sum(Value x);
  /// Gives member i the sum of every `stack[i]`.
  Value sumOwnPart(Value stack);
  /// The first member's `x`.
  Value broadcast(Value x);

  // These take each group as a source and a target, and give zeros to a process
  // that is no target.
  Value permute(Value x);
  void send(Value x, int64_t channel);
  Value receive(Type type, int64_t channel);

  /// Cuts dimension `axis` into a part for each member, and stacks those.
  Value split(Value x, int64_t axis);
  /// The inverse of `split`.
  Value join(Value stack, int64_t axis);
  /// `stack[index]`.
  Value pick(Value stack, Value index);

private:
  Value callInGroup(StringRef name, Value x, const Shape &shape);
  ValueRange callInPairs(StringRef name, TypeRange results, ValueRange operands,
                         int64_t channel);
  Value keepIfTarget(Value x);

  GraphBuilder &g;
  int64_t processes;
  Groups groups;
};

} // namespace ferrule::importer

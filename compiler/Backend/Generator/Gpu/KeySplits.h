// Attention whose keys are divided up. Each part takes a softmax of its own
// keys, and the parts are merged afterwards.

#pragma once

#include "compiler/Backend/Generator/Gpu/Attention.h"

namespace ferrule::generator {

/// A row's softmax over some of the keys, and some columns of its result.
struct Partial {
  /// The greatest score, to which the weights are relative.
  Val peak;
  /// The sums of the weights, and of the weighted values.
  Val total, mixed;
};

/// Partials in memory.
struct PartialArray {
  void store(Kernel &k, const Expr &slot, const Expr &column,
             const Partial &partial) const;
  Partial load(Kernel &k, const Expr &slot, const Expr &column) const;

  Buffer statistics, mixed;
  int64_t columns;
};

/// The columns of a result that one thread merges.
int64_t mergedWidth(const Attention &a);

/// Calls `use` with each of `rows` x `valueDepth` merged from `count` partials,
/// which each aligned group of `sharers` threads divides up. `thread` is this
/// one's number among all that do so.
void mergeRows(GpuKernel &k, const Attention &a, const Expr &rows,
               const Expr &thread, int64_t count, int64_t sharers,
               const PartialArray &partials,
               function_ref<void(Expr row, Expr column, Partial)> use);

/// The blocks that share a key head. Several leave their partials in the
/// workspace, for a second kernel to merge.
class KeySplits {
public:
  /// As many as are worth their workspace and their merging.
  static int64_t most(const Attention &a);
  /// No more than `wanted`, which share `steps` evenly and leave none idle.
  static int64_t evenOut(int64_t steps, int64_t wanted);

  /// Reserves the workspace.
  KeySplits(Job &job, const Attention &a, int64_t count);

  /// Takes what a block found for a row that `rowAt` gave.
  void store(Kernel &k, ArrayRef<Expr> row, const Expr &split,
             const Expr &column, const Partial &partial) const;
  /// Emits the second kernel, if there is need of one.
  void emitMerge() const;

private:
  int64_t slots() const;
  int64_t statisticsOffset() const;
  PartialArray inWorkspace(Kernel &k) const;
  void finish(Kernel &k, ArrayRef<Expr> row, const Expr &column,
              const Partial &whole) const;

  Job &job;
  const Attention &a;
  const int64_t count;
};

} // namespace ferrule::generator

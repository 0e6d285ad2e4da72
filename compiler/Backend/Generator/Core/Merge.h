// Merging sorted runs, for the templates that sort.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

/// One array for each operand of a sort.
using Arrays = SmallVector<Buffer>;

Arrays offset(Kernel &k, ArrayRef<Buffer> arrays, const Expr &position);
Vals loadRecord(Kernel &k, ArrayRef<Buffer> arrays, const Expr &position);
void copyRecord(Kernel &k, ArrayRef<Buffer> from, const Expr &source,
                ArrayRef<Buffer> to, const Expr &destination);
/// Runs a comparator, which may have further arguments that it never reads.
Val applyToPair(Kernel &k, Region &comparator, ArrayRef<Val> a,
                ArrayRef<Val> b);

/// One stable pass over a row of `length` elements, whose runs of 2^`level` are
/// sorted. Each chunk of the output finds its place in its two runs by binary
/// search, so chunks are independent. Positions are bounded by lengths alone: a
/// comparator that is not an order gives a meaningless result, but no stray
/// access.
struct Merge {
  /// Writes `count` elements from `start` on, all within one pair of runs.
  void emitChunk(const Expr &start, const Expr &count) const;

  Kernel &k;
  Region &comparator;
  Arrays from, to;
  Expr length, level;

private:
  /// How far the left run is used up by the outputs before `first`.
  Val findSplit(Val first, Val left, Val middle, Val end) const;
  Expr position(Val value) const;
  Val precedes(Val a, Val b) const;
};

/// The threads that sort a tile together, and their memory.
struct Team {
  /// Sorts the first `count` elements of `memory`, and says where they end up.
  Arrays sort(Region &comparator, const Expr &count) const;

  Kernel &k;
  /// A power of two.
  int64_t tile;
  /// Twice the tile, for the two sides of a merge.
  Arrays memory;
  /// The most elements that one thread merges at a time.
  int64_t chunk;
  /// Shares out [0, count), and waits until all of it is done.
  function_ref<void(const Expr &count, function_ref<void(Expr)>)> share;
};

/// Roughly what one element costs in one pass on a CPU.
inline constexpr int64_t cyclesPerMergeStep = 16;

} // namespace ferrule::generator

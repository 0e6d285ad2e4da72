// Attention on tensor cores: the order of its tiles, and the softmax of scores
// that lie in the accumulators of a matrix instruction.

#pragma once

#include "compiler/Backend/Generator/Gpu/KeySplits.h"

#include <array>

namespace ferrule::generator {

/// The rows that one block works on at a time.
struct RowTile {
  Expr sequence, head;
  /// Which of the head's tiles it is. Later ones hold later queries.
  Expr number;
};

/// The numbers of heads, least first, whose tiles may be sorted together: their
/// keys and values fit in the L2 cache.
SmallVector<int64_t> sectionSizes(const Attention &a);

/// The tile that comes `position`th, when each head has `tiles`. Causal tiles
/// differ in length, so the longest come first in each `section` of heads.
RowTile tileInOrder(const Attention &a, const Expr &heads, const Expr &tiles,
                    int64_t section, const Expr &position);

/// The keys that a query sees, which are the first so many.
Expr keysSeenBy(Kernel &k, const Attention &a, const Expr &query);

/// wgmma's accumulators are a list of scalars; the softmax takes 16x8 blocks.
Vals asBlocks(ArrayRef<Val> scalars);

/// One warp's softmax of 16 rows. Scores and sums are lists of 16x8 blocks,
/// laid out as `multiplyFragments` leaves them, so a thread has a part of two
/// rows.
class FragmentSoftmax {
public:
  /// What a loop over the keys carries: for each of the thread's two rows, the
  /// greatest score so far and the thread's share of the sum of the weights.
  static constexpr size_t stateSize = 4;
  static Vals initialState(GpuKernel &k);

  /// The warp has the rows from `firstRow` on, out of `rowCount`.
  FragmentSoftmax(GpuKernel &k, const Attention &a, const Expr &firstRow,
                  const Expr &rowCount,
                  function_ref<Index(const Expr &row)> rowAt);

  /// Applies the bias and the mask to the products with the keys from
  /// `firstKey` on.
  Vals score(ArrayRef<Val> products, const Expr &firstKey) const;
  /// Hides the keys past the end, and those that `causal` hides.
  Vals hideUnseen(ArrayRef<Val> scores, const Expr &firstKey) const;
  /// Turns scores into weights, and updates `state`. Gives the factor for each
  /// block of the sums so far.
  Val absorb(MutableArrayRef<Val> scores, MutableArrayRef<Val> state) const;
  /// Normalises the sums, runs the epilogue and stores the result.
  void finish(ArrayRef<Val> sums, ArrayRef<Val> state) const;
  /// In place of `finish`, where the warp saw only one split of the keys.
  void finishSplit(ArrayRef<Val> sums, ArrayRef<Val> state,
                   const KeySplits &splits, const Expr &split) const;

private:
  /// The sum of the weights of one of the thread's rows.
  Val totalOf(ArrayRef<Val> state, int64_t half) const;
  /// Whether scores are left as plain products, and scaled on the way to
  /// `exp2`.
  bool defersScale() const;

  GpuKernel &k;
  const Attention &a;
  /// A row past the end stands in for the last one, and is not stored.
  std::array<Index, 2> rows;
  std::array<Val, 2> exists;
};

} // namespace ferrule::generator

// What the GPU's attention templates share: the sizes, and a softmax that sees
// the keys a few at a time.

#pragma once

#include "compiler/Backend/Generator/Core/AttentionScores.h"
#include "compiler/Backend/Generator/Gpu/GpuKernel.h"

namespace ferrule::generator {

struct Attention {
  /// Fails unless `op` is an attention on a GPU that is not empty, and whose
  /// head sizes are static.
  static std::optional<Attention> match(Operation *op, const Target &target);

  /// The queries of all the heads that share a key head are that head's rows.
  Expr rows() const { return queries * group; }
  /// The key heads of all the sequences, at the greatest sizes.
  int64_t mostKeyHeads() const {
    return std::max<int64_t>((batch * keyHeads).bounds().max, 1);
  }
  /// Where a row is in the query and in the result: [batch, query, head].
  Index rowAt(const Expr &sequence, const Expr &keyHead,
              const Expr &row) const {
    return {sequence, row / group, keyHead * group + row % group};
  }

  /// `scoreOf`, for a row that `rowAt` gave.
  Val score(Kernel &k, Val product, ArrayRef<Expr> row, const Expr &key) const;
  /// What turns a row's weighted sum into its result. Where every score is
  /// `unseen` that is NaN, as in a plain softmax.
  Val normalizer(Kernel &k, Val total) const;

  mutable fused::AttentionOp op;
  Type element;
  Expr batch, queries, keys, keyHeads;
  /// The query heads for each key head.
  Expr group;
  int64_t depth, valueDepth;
};

/// Whether keys or values are a cache that is joined to new ones.
bool isConcatenation(Value tensor);

/// `row` followed by `column`.
Index elementIn(ArrayRef<Expr> row, const Expr &column);

/// The greater of two scores. It ignores a NaN, which still reaches the result
/// through its own weight.
Val higher(Val a, Val b);
/// e^(score - baseline). Subtracting first keeps the largest finite scores,
/// which masks are made of, from overflowing.
Val weigh(Kernel &k, Val score, Val baseline);

} // namespace ferrule::generator

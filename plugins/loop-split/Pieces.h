// Where, among a loop's iterations, a test of its induction variable holds.

#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace loop_split {

using namespace mlir;

/// The iterations from the end of the piece before, or the loop's lower bound,
/// up to `end`. There may be none.
struct Piece {
  Value end;
  bool holds;
};

/// At most this many.
inline constexpr int64_t mostPieces = 4;

/// Cuts all of the loop's iterations by `iv predicate bound`, and builds the
/// ends before the loop. Nothing that it computes overflows.
SmallVector<Piece> cutIntoPieces(scf::ForOp loop,
                                 arith::CmpIPredicate predicate, Value bound);

} // namespace loop_split

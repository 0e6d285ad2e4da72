// Products of f32 on the bf16 tensor cores of sm_90, as accurate as those of
// f32 multiply-adds.
//
// The 24 bits of an f32 are three bf16 pieces of 8, whose products are exact.
// Of the nine products of two numbers' pieces, the three least lie below an
// f32's last bit but two, and are left out. Tensor cores cut a sum short where
// f32 rounds it, so they take only a short run of terms, the least first, and
// ordinary additions join the runs.
//
// Pieces are cut towards zero, so all have one sign, and the first two are
// finite. An infinity is the last piece, which meets only the other number's
// first. So it is never multiplied by the zero of a short number's later piece.

#pragma once

#include "compiler/Backend/Generator/Gpu/Hopper.h"

#include <array>

namespace ferrule::generator {

inline constexpr int64_t pieceCount = 3;

/// Each register holds the pieces of two neighbours.
class PieceRegisters {
public:
  /// Adds the pieces of a vector of f32 with an even number of lanes.
  void append(GpuKernel &kernel, Val values);
  /// The greatest piece is the first.
  ArrayRef<Val> operator[](int64_t piece) const { return words[piece]; }

private:
  std::array<Vals, pieceCount> words;
};

/// As `startProduct` with no sums, where the pieces of a factor in shared
/// memory are three stages of its tile.
Vals startProductOfPieces(GpuKernel &kernel, const PieceRegisters &a,
                          const SharedTile &b);
Vals startProductOfPieces(GpuKernel &kernel, const SharedTile &a,
                          const SharedTile &b);

/// The same f32 tensor, as the sum of pieces that are stored with their
/// dimensions in `order`. The kernel that reads it takes that sum over.
Value storeAsPieces(OpBuilder &builder, Value value, ArrayRef<int64_t> order);
/// The pieces, if `value` came from `storeAsPieces`, and otherwise nothing.
SmallVector<Value, pieceCount> storedPieces(Value value);

/// As `storeInOrder`, with each innermost line padded to whole chunks.
Value storeInChunks(OpBuilder &builder, Value value, ArrayRef<int64_t> order);

} // namespace ferrule::generator

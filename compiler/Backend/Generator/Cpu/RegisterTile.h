// The innermost matrix product, whose sums stay in registers.

#pragma once

#include "compiler/Backend/Generator/Core/Choices.h"
#include "compiler/Backend/Generator/Cpu/CpuKernel.h"

namespace ferrule::generator {

/// out[rows, columns] (+)= lhs[rows, depth] * rhs[depth, columns]. The left
/// operand has any strides, as its elements are broadcast one by one; the right
/// one is a dense panel.
struct RegisterTile {
  /// The largest tile that fills the registers, or one of a single vector.
  static RegisterTile of(const Target &target, Type accumulator,
                         bool narrow = false);
  /// This tile, or the schedule's if it fits in the registers and its columns
  /// divide `extent`.
  RegisterTile orScheduled(Choices &choices, const Target &target,
                           Type accumulator, const Expr &extent = 0) const;
  static constexpr Parameter vectorsParameter{
      "tile_vectors", "The width of the register tile, in vectors"};
  static constexpr Parameter rowsParameter{"tile_rows",
                                           "The rows of the register tile"};

  struct Operands {
    Buffer lhs;
    int64_t lhsRowStride, lhsDepthStride;
    Buffer rhs;
    Buffer out;
    int64_t outRowStride;
    Expr depth;
    /// Whether to add to `out`.
    Val accumulate;
    /// Optional: `upcomingBytes` at this address are fetched meanwhile.
    Val upcoming;
    int64_t upcomingBytes = 0;
  };

  /// Wraps the multiplication of the `height` rows from `first`.
  using Around = function_ref<void(const Expr &first, const Expr &height,
                                   function_ref<void()> multiply)>;

  /// Multiplies `count` rows, tile by tile. `leftover` is what `count` leaves
  /// over from whole tiles when it leaves any, if that is known.
  void multiply(CpuKernel &kernel, const Operands &operands, const Expr &count,
                std::optional<int64_t> leftover, Around around = {}) const;

  int64_t rows, columns;
};

} // namespace ferrule::generator

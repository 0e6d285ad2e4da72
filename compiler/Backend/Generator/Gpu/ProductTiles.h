// What the GPU's matmul templates share: the order of the result's tiles, and
// the way from a tile of sums, through the epilogue, to memory.

#pragma once

#include "compiler/Backend/Generator/Core/Contraction.h"
#include "compiler/Backend/Generator/Gpu/GpuKernel.h"

namespace ferrule::generator {

/// The size that heuristics plan for, when it is known only at run time.
inline int64_t typicalSize(const Expr &size) {
  constexpr int64_t large = 4096;
  return size.constant().value_or(std::min(size.bounds().max, large));
}

/// Whether tiles serve it better than a thread for each element of the result.
bool isWorthTiling(const Contraction &product);

/// The first element of a tile of the result.
struct TileOrigin {
  TileOrigin below(const Expr &rows) const {
    return {batch, row + rows, column, firstOwnRow, firstOwnColumn, endRow};
  }

  TileOrigin transposed() const {
    return {batch, column, row, firstOwnColumn, firstOwnRow};
  }

  Expr batch, row, column;
  /// Where tiles overlap, the elements before these are another's to store.
  Expr firstOwnRow, firstOwnColumn;
  /// For a tile that may start at any row: the rows from here on are not its
  /// own.
  std::optional<Expr> endRow;
};

/// The result, cut into tiles that may overhang it.
class TileGrid {
public:
  /// With `isStacked`, neighbours in the batch are likely to have one right
  /// factor, so their tiles are ordered as those of one tall matrix.
  TileGrid(const Contraction &product, int64_t rows, int64_t columns,
           bool isStacked = false);

  Expr count() const { return batch * rowTiles * columnTiles; }
  /// Tiles with near numbers share their operands in the cache.
  TileOrigin origin(GpuKernel &kernel, const Expr &number) const;

  const int64_t rows, columns;
  const Expr batch, rowTiles, columnTiles;
  const bool isStacked;
};

/// Sums on their way from the tensor cores' layout to that of memory.
class StagedSums {
public:
  /// Takes new shared memory. Padding keeps the rows out of each other's banks.
  StagedSums(GpuKernel &kernel, Type element, int64_t rows, int64_t columns)
      : buffer(kernel.shared(element, rows * pitch(columns))), kernel(kernel),
        columns(columns) {}

  static int64_t pitch(int64_t columns) { return columns + 8; }
  /// The narrowest type that loses nothing of the product's result.
  static Type elementFor(const Contraction &product);

  Expr position(const Expr &row, const Expr &column) const {
    return row * pitch(columns) + column;
  }
  /// Writes two f32 that are neighbours in a row, or in a column.
  void storePair(const Expr &row, const Expr &column, Val first, Val second,
                 bool isVertical = false) const;
  Val load(const Expr &row, const Expr &column) const {
    return kernel.load(buffer, position(row, column));
  }

  const Buffer buffer;

private:
  GpuKernel &kernel;
  int64_t columns;
};

/// Some threads' work of running the epilogue on a tile, and storing it.
struct TileFinisher {
  GpuKernel &kernel;
  const Contraction &product;
  int64_t rows, columns;
  /// The type of the sums.
  Type element;
  /// This thread's number among those that take part.
  Expr thread;
  int64_t threads;

  /// `sums` gives a vector of them, by its place in the tile. `waitForSums` is
  /// called before it, but after the epilogue's other operands are requested.
  void run(const TileOrigin &origin,
           function_ref<Val(const Expr &row, const Expr &column)> sums,
           function_ref<void()> waitForSums = {}) const;
};

} // namespace ferrule::generator

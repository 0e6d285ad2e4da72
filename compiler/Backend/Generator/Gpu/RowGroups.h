// The groups of rows of a ragged product, each cut into tiles of its own. Their
// sizes are data, so every block first makes a table of them.

#pragma once

#include "compiler/Backend/Generator/Gpu/ProductTiles.h"

namespace ferrule::generator {

/// A last group, after those that are given, has the rows that they leave.
class RowGroups {
public:
  static int64_t sharedBytes(int64_t count);

  /// All the block's threads take part, and wait for the kernel's inputs.
  RowGroups(GpuKernel &kernel, Value sizes, int64_t rows, int64_t tileRows);

  /// Moves a tile of the padded rows to its place. Its `batch` is its group.
  TileOrigin place(const TileOrigin &padded) const;

  const int64_t count;
  /// The rows of all the tiles.
  Expr paddedRows;

private:
  GpuKernel &kernel;
  int64_t rows, tileRows;
  /// For each group, and for the end.
  Buffer firstRows, firstTiles;
};

} // namespace ferrule::generator

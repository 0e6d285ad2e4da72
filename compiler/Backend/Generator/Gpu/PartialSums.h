// A long sum that blocks share by way of the workspace. Each stores its part of
// a tile, and a second kernel adds the parts in one order, so results repeat.

#pragma once

#include "compiler/Backend/Generator/Gpu/ProductTiles.h"

namespace ferrule::generator {

class PartialSums {
public:
  /// The result's sizes must be static.
  PartialSums(const Contraction &product, const TileGrid &grid, int64_t parts);

  /// Comes before the job's first kernel.
  void reserveWorkspace(Job &job) const;
  /// Stores sums that are neighbours in a row of a tile.
  void store(GpuKernel &kernel, const Expr &part, const TileOrigin &origin,
             const Expr &row, const Expr &column, Val sums) const;
  /// Adds the second kernel, which also runs the epilogue.
  void emitTotal(Job &job) const;

private:
  const Contraction &product;
  /// It holds whole tiles, so no store is tested.
  Shape shape;
};

} // namespace ferrule::generator

// Loads by the bulk tensor copy engine (TMA) of sm_90, which fills a whole
// SharedTile for one instruction and writes zeros beyond a tensor's edges.

#pragma once

#include "compiler/Backend/Generator/Gpu/Hopper.h"

namespace ferrule::generator {

/// A tensor, as a stack of matrices that the engine can read.
struct BulkSource {
  /// Counted in elements.
  struct Axis {
    Expr size, stride;
  };
  /// The taps of a convolution along one axis of its input.
  struct Window {
    int64_t stride, paddingLow, paddingHigh;
    /// From the first tap to the last.
    int64_t reach;

    /// Whether the engine can walk it.
    bool fits() const;
  };

  /// Dimensions [first, first + count) of `tensor` number the rows, the next
  /// one the columns, and all the others the matrices.
  static std::optional<BulkSource> ofMatrices(Value tensor, size_t first,
                                              size_t count = 1);
  /// An [N, H, W, C] tensor has a matrix for each tap, with a row for each
  /// position of the window and a column for each channel.
  static std::optional<BulkSource> ofWindows(Value tensor, Window vertical,
                                             Window horizontal);

  /// A source of bytes as one of pairs of them, if its lines run in this order.
  std::optional<BulkSource> inPairs(Order wanted) const;

  /// A source of f32 as one of their halves, likewise.
  std::optional<BulkSource> inHalves(Order wanted) const;

  /// The condition (see Variants.h) that the engine takes its sizes.
  Expr fits() const;

  /// Null unless `base` is in memory.
  BlockArgument input() const { return dyn_cast<BlockArgument>(base); }

  /// The tensor that it is a view of.
  Value base;
  Expr offset;
  Order order = Order::RowMajor;
  /// Along a line, across lines, and then through the stack, innermost first.
  SmallVector<Axis, 4> axes;
  /// Horizontal and vertical, or empty.
  SmallVector<Window, 2> windows;
};

/// A kernel's parameter that describes a source and the tiles to read from it.
class TensorMap {
public:
  /// `sharers` blocks of a cluster want the same tile at the same time. Each
  /// loads a part of it, for all of them.
  TensorMap(GpuKernel &kernel, BulkSource source, const SharedTile &tile,
            int64_t sharers = 1);

  /// Which tile to read. With windows, `matrix` is the tap's distance down and
  /// across from the first.
  struct Corner {
    Index matrix;
    Expr row, column;
  };

  /// These are for one thread. The tile's bytes arrive at `barrier`.
  void load(const SharedTile &tile, const Corner &corner, Val barrier,
            const Expr &sharer = 0) const;
  void prefetchDescription() const;

  bool isStable() const {
    return kernel.inputs[source.input().getArgNumber()].stable;
  }

private:
  Index coordinates(const Corner &corner, int64_t along,
                    const Expr &across) const;
  void issue(const Twine &instruction, ArrayRef<Val> operands) const;

  GpuKernel &kernel;
  BulkSource source;
  int64_t sharers;
  Val parameter;
};

} // namespace ferrule::generator

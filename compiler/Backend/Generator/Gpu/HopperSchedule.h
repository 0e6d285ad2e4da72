// How a matmul or a convolution is laid out on an sm_90 GPU.

#pragma once

#include "compiler/Backend/Generator/Core/Choices.h"
#include "compiler/Backend/Generator/Gpu/Pieces.h"

namespace ferrule::generator {

/// What a schedule is chosen for.
struct HopperProblem {
  int64_t work() const { return batch * rows * columns * steps; }

  int64_t batch, rows, columns;
  /// The sum takes this many steps, each this deep.
  int64_t steps, depth;
  /// Whatever sizes the kernel is given, it takes no fewer.
  int64_t fewestSteps;
  /// Whether the lines of the right factor run along its columns.
  bool hasLinesAcross;
  /// Of a sum that waits for the epilogue.
  int64_t stagedBytes;
  /// Roughly, for one element of the result.
  int64_t epilogueInstructions, epilogueBytes;
  /// Whether the factors are f32, which are multiplied as pieces.
  bool inPieces;
  /// Whether its sizes are known, as those of a workspace must be.
  bool isStatic;
  /// Those of a ragged product, or else 0. Its batch is then the groups that
  /// have rows, and `rows` is their average.
  int64_t groups = 0;
  /// If the kernel may work on the transpose: `hasLinesAcross` of that.
  std::optional<bool> transposeHasLinesAcross;
};

struct HopperSchedule {
  /// A schedule for each problem. They are the same few, since each is a kernel
  /// to compile. Any of them is right for any number of tiles.
  static std::vector<HopperSchedule> choose(ArrayRef<HopperProblem> problems,
                                            const Target &target);
  /// This, or the best that has the parameters which the op's schedule gives.
  HopperSchedule orScheduled(Choices &choices, ArrayRef<HopperProblem> problems,
                             const Target &target) const;

  bool operator==(const HopperSchedule &) const = default;

  /// A slab is the 64 rows of a tile that one warpgroup multiplies at a time.
  int64_t slabs() const { return rows / warpgroupRows; }
  int64_t multipliers() const { return slabs() % 2 == 0 ? 2 : slabs(); }
  int64_t sumsPerThread() const {
    return rows * columns / (multipliers() * warpgroupSize);
  }
  int64_t threads() const {
    return multipliers() * warpgroupSize + (finishers + 1) * warpSize;
  }
  /// 512 threads start with 128 registers each, too few for 128 sums. Pieces
  /// need a second set of sums, and registers of their own.
  bool reallocates() const {
    return threads() == 512 && sumsPerThread() >= (pieces > 1 ? 48 : 128);
  }
  int64_t cluster() const { return splits * sharers; }
  /// The 16-bit words in a step of one row of the left factor.
  int64_t leftWidth() const { return pieces > 1 ? 2 * depth : depth; }
  int64_t stageBytes() const {
    return 2 * (rows * leftWidth() + pieces * columns * depth);
  }

  /// Of a tile of the result.
  int64_t rows, columns;
  /// The warps that run the epilogue.
  int64_t finishers;
  /// Of a step.
  int64_t depth = 0;
  /// Blocks of a cluster that each take a part of one tile's depth.
  int64_t splits = 1;
  /// Or that take tiles one above the other, and load the right factor once.
  int64_t sharers = 1;
  /// Clusters that each take a part of one tile's depth, and leave their sums
  /// to a second kernel. It excludes `splits`.
  int64_t parts = 1;
  /// Of the right factor.
  int64_t pieces = 1;
  /// If 1, the rows of a tile are columns of the result. A tile's columns come
  /// in finer sizes, which may fit the result's rows better.
  int64_t transposed = 0;
  /// Shared memory holds this many steps of the factors, and slabs of sums.
  int64_t stages = 0, slots = 0;
  /// The most that run at once. Each works through its tiles in turn, but a
  /// split has a cluster for every tile.
  int64_t clusters = 0;
};

} // namespace ferrule::generator

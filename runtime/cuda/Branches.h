// Spreads the branches of a fork over streams, so that a graph captured from
// them runs the branches side by side.

#pragma once

#include "runtime/cuda/Driver.h"
#include "runtime/cuda/Recording.h"

#include <array>

namespace ferrule::runtime::cuda {

/// Lives for one capture of `trunk`, within a GpuScope. The first branch of a
/// fork stays on the trunk.
class Branches {
public:
  explicit Branches(CUstream trunk) : trunk(trunk) {}

  /// The stream for the next launch. It waits for all that the launch follows.
  CUstream streamOf(const Launch &launch);
  /// Makes the trunk wait for every branch.
  void join();

private:
  struct Side {
    OwnedStream stream;
    bool isBusy = false;
  };

  CUstream trunk;
  /// The fork in progress, or 0.
  uint32_t fork = 0;
  OwnedEvent forked, ended;
  std::array<Side, FERRULE_MOST_BRANCHES - 1> sides;
};

} // namespace ferrule::runtime::cuda

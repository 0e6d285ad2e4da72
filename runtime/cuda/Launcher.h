// Hands recorded launches to the driver and the libraries.

#pragma once

#include "runtime/cuda/Loops.h"
#include "runtime/cuda/Program.h"
#include "runtime/cuda/Recording.h"

namespace ferrule::runtime::cuda {

/// Belongs to one context, and is made, used and destroyed in a GpuScope.
class Launcher {
public:
  explicit Launcher(const Program &program);
  ~Launcher();
  Launcher(const Launcher &) = delete;
  Launcher &operator=(const Launcher &) = delete;

  /// Enqueues the launch at `position` of the recording, which is no loop's.
  /// With `afterKernels`, the recording's first launches follow only kernels.
  void enqueue(const Recording &recording, size_t position, CUstream stream,
               bool afterKernels = false);

  /// A kernel launch as a graph's node. Valid until the next use of this.
  CUDA_KERNEL_NODE_PARAMS kernelNode(const Recording &recording,
                                     const Launch &launch);

  /// Graphs are captured on this, because the caller's stream may not allow it.
  CUstream captureStream() const { return privateStream.get(); }
  CUcontext context() const { return program.gpu.context; }

  Loops loops;

private:
  CUdeviceptr workspaceOf(size_t branch);

  const Program &program;
  OwnedStream privateStream;
  /// The libraries' scratch memory, for each branch that has needed some.
  std::array<CUdeviceptr, FERRULE_MOST_BRANCHES> workspaces{};
  ParameterBuffer buffer;
};

} // namespace ferrule::runtime::cuda

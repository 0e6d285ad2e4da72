// `while` loops as conditional nodes of a graph, which repeat with no host.

#pragma once

#include "runtime/core/Device.h"
#include "runtime/cuda/Kernel.h"

namespace ferrule::runtime::cuda {

struct LoopNode {
  CUgraphNode node;
  /// Empty at first, and owned by the node.
  CUgraph body;
  CUgraphConditionalHandle condition;
};

/// Used within a GpuScope. A `flag` is the address of one byte on the GPU.
class Loops {
public:
  Loops();

  /// Adds a loop to what `stream` is capturing. It starts if the flag is set.
  LoopNode begin(Word flag, CUcontext context, CUstream stream);
  /// Ends a turn in the stream that captures the body. Another follows if the
  /// flag is set.
  void test(CUgraphConditionalHandle condition, Word flag, CUstream stream);

private:
  Module module;
};

} // namespace ferrule::runtime::cuda

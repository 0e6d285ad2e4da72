// A recording as an instantiated CUDA graph.

#pragma once

#include "runtime/cuda/Launcher.h"

namespace ferrule::runtime::cuda {

using OwnedGraph = Owned<CUgraph, &Driver::cuGraphDestroy>;

/// Whether the next launch on a stream that is being captured will wait for
/// kernels and nothing else.
bool endsInKernels(CUstream stream);

class Graph {
public:
  /// Null if the launches cannot be captured.
  static std::unique_ptr<Graph> build(Launcher &launcher,
                                      const Recording &recording);

  ~Graph();

  /// The words that the graph now runs with.
  const std::vector<Word> &words() const { return currentWords; }

  /// Takes the words of a recording of the same structure, touching only the
  /// nodes whose words differ. After a failure the graph must not be launched.
  bool update(const Recording &recording);

  void launch(CUstream stream);

private:
  Graph(Launcher &launcher, const Recording &recording);
  bool updateLaunch(const Recording &recording, size_t position);
  bool copyParameters(CUgraphNode to, CUgraphNode from);

  Launcher &launcher;
  std::vector<Word> currentWords;
  /// Kept because its nodes name those of `instance`.
  OwnedGraph captured;
  Owned<CUgraphExec, &Driver::cuGraphExecDestroy> instance;
  /// Each launch's nodes; none if they do not form a chain.
  std::vector<std::vector<CUgraphNode>> nodes;
};

} // namespace ferrule::runtime::cuda

#include "runtime/cuda/Graph.h"

#include "runtime/cuda/Branches.h"

#include <algorithm>
#include <utility>

namespace ferrule::runtime::cuda {
namespace {

/// Held while any graph is made, changed or destroyed, as a precaution: the
/// driver does not synchronise its graph functions. Replaying takes no lock.
std::mutex editing;

constexpr std::string_view action = "capture a graph";

/// The nodes that the stream's next launch will wait for.
std::vector<CUgraphNode> frontierOf(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode *frontier = nullptr;
  const CUgraphEdgeData *edges = nullptr;
  size_t count = 0;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr,
                                        &frontier, &edges, &count),
        action);
  return {frontier, frontier + count};
}

std::vector<CUgraphNode> dependenciesOf(CUgraphNode node) {
  size_t count = 0;
  check(driver().cuGraphNodeGetDependencies(node, nullptr, nullptr, &count),
        action);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0)
    check(driver().cuGraphNodeGetDependencies(node, nodes.data(), edges.data(),
                                              &count),
          action);
  return nodes;
}

/// Captures launches, and tells which nodes each one added.
class Capture {
public:
  explicit Capture(Launcher &launcher)
      : launcher(launcher), stream(launcher.captureStream()),
        branches(std::in_place, stream) {
    check(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
          action);
  }
  /// Captures the body of a loop, whose branches run one after another.
  Capture(Launcher &launcher, const LoopNode &loop)
      : launcher(launcher), bodyStream(createStream()),
        stream(bodyStream.get()), condition(loop.condition) {
    check(driver().cuStreamBeginCaptureToGraph(stream, loop.body, nullptr,
                                               nullptr, 0,
                                               CU_STREAM_CAPTURE_MODE_RELAXED),
          action);
  }
  ~Capture() {
    CUgraph abandoned = nullptr;
    if (stream &&
        driver().cuStreamEndCapture(stream, &abandoned) == CUDA_SUCCESS &&
        !bodyStream)
      driver().cuGraphDestroy(abandoned);
  }
  Capture(const Capture &) = delete;
  Capture &operator=(const Capture &) = delete;

  /// Returns the launch's nodes, last first; none if they do not form a chain.
  std::vector<CUgraphNode> add(const Recording &recording, size_t position) {
    CUstream own =
        branches ? branches->streamOf(recording.launches[position]) : stream;
    std::vector<CUgraphNode> before = frontierOf(own), chain;
    launcher.enqueue(recording, position, own);
    auto isEarlier = [&](CUgraphNode node) {
      return std::ranges::find(before, node) != before.end();
    };
    for (std::vector<CUgraphNode> nodes = frontierOf(own);
         !std::ranges::all_of(nodes, isEarlier);
         nodes = dependenciesOf(chain.back())) {
      if (nodes.size() > 1)
        return {};
      chain.push_back(nodes.front());
    }
    return chain;
  }

  LoopNode beginLoop(Word flag) {
    join();
    return launcher.loops.begin(flag, launcher.context(), stream);
  }

  void finishBody(Word flag) {
    launcher.loops.test(condition, flag, stream);
    end();
  }
  OwnedGraph finish() { return OwnedGraph(end()); }

private:
  void join() {
    if (branches)
      branches->join();
  }

  CUgraph end() {
    join();
    CUgraph graph = nullptr;
    check(driver().cuStreamEndCapture(std::exchange(stream, nullptr), &graph),
          action);
    return graph;
  }

  Launcher &launcher;
  OwnedStream bodyStream;
  CUstream stream;
  CUgraphConditionalHandle condition = 0;
  std::optional<Branches> branches;
};

CUgraphNodeType typeOf(CUgraphNode node) {
  CUgraphNodeType type{};
  check(driver().cuGraphNodeGetType(node, &type), "inspect a graph");
  return type;
}

} // namespace

bool endsInKernels(CUstream stream) {
  std::vector<CUgraphNode> nodes = frontierOf(stream);
  return !nodes.empty() && std::ranges::all_of(nodes, [](CUgraphNode node) {
    return typeOf(node) == CU_GRAPH_NODE_TYPE_KERNEL;
  });
}

std::unique_ptr<Graph> Graph::build(Launcher &launcher,
                                    const Recording &recording) {
  std::scoped_lock lock(editing);
  // An error that is not the graph's own comes again from the direct launches.
  try {
    return std::unique_ptr<Graph>(new Graph(launcher, recording));
  } catch (const Error &) {
    return nullptr;
  }
}

Graph::Graph(Launcher &launcher, const Recording &recording)
    : launcher(launcher), currentWords(recording.words) {
  Capture capture(launcher);
  nodes.resize(recording.launches.size());
  // Adds launches up to the end of a body, and gives the position of that.
  auto addFrom = [&](auto &self, Capture &into, size_t i) -> size_t {
    auto flag = [&] {
      return recording.words[recording.launches[i].firstWord];
    };
    for (; i < nodes.size() &&
           recording.launches[i].kind != Launch::Kind::LoopEnd;
         ++i) {
      if (recording.launches[i].kind != Launch::Kind::LoopBegin) {
        nodes[i] = into.add(recording, i);
        continue;
      }
      Capture body(launcher, into.beginLoop(flag()));
      i = self(self, body, i + 1);
      body.finishBody(flag());
    }
    return i;
  };
  addFrom(addFrom, capture, 0);
  captured = capture.finish();
  CUgraphExec instantiated = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&instantiated, captured.get(), 0),
        "instantiate a graph");
  instance.reset(instantiated);
}

Graph::~Graph() {
  std::scoped_lock lock(editing);
  instance.reset();
  captured.reset();
}

bool Graph::update(const Recording &recording) {
  std::scoped_lock lock(editing);
  try {
    for (size_t i = 0; i < recording.launches.size(); ++i) {
      const Launch &launch = recording.launches[i];
      std::span<const Word> words = recording.wordsOf(launch);
      auto current = currentWords.begin() + launch.firstWord;
      if (std::equal(words.begin(), words.end(), current))
        continue;
      if (nodes[i].empty() || !updateLaunch(recording, i))
        return false;
      std::ranges::copy(words, current);
    }
    return true;
  } catch (const Error &) {
    return false;
  }
}

bool Graph::updateLaunch(const Recording &recording, size_t position) {
  const Launch &launch = recording.launches[position];
  const std::vector<CUgraphNode> &chain = nodes[position];
  if (launch.kind == Launch::Kind::Kernel) {
    CUDA_KERNEL_NODE_PARAMS node = launcher.kernelNode(recording, launch);
    return driver().cuGraphExecKernelNodeSetParams(
               instance.get(), chain.front(), &node) == CUDA_SUCCESS;
  }

  // Only a library knows where it puts the addresses, so the launch is captured
  // again by itself.
  Capture capture(launcher);
  std::vector<CUgraphNode> fresh = capture.add(recording, position);
  OwnedGraph owner = capture.finish();
  return std::ranges::equal(chain, fresh,
                            [&](CUgraphNode to, CUgraphNode from) {
                              return copyParameters(to, from);
                            });
}

bool Graph::copyParameters(CUgraphNode to, CUgraphNode from) {
  const Driver &cu = driver();
  CUgraphNodeType type = typeOf(from);
  if (type != typeOf(to))
    return false;
  switch (type) {
  case CU_GRAPH_NODE_TYPE_KERNEL: {
    // Another function could need other attributes, which cannot be updated.
    CUDA_KERNEL_NODE_PARAMS before{}, after{};
    return !cu.cuGraphKernelNodeGetParams(to, &before) &&
           !cu.cuGraphKernelNodeGetParams(from, &after) &&
           before.func == after.func &&
           !cu.cuGraphExecKernelNodeSetParams(instance.get(), to, &after);
  }
  case CU_GRAPH_NODE_TYPE_MEMCPY: {
    CUDA_MEMCPY3D copy;
    return !cu.cuGraphMemcpyNodeGetParams(from, &copy) &&
           !cu.cuGraphExecMemcpyNodeSetParams(instance.get(), to, &copy,
                                              launcher.context());
  }
  case CU_GRAPH_NODE_TYPE_MEMSET: {
    CUDA_MEMSET_NODE_PARAMS fill{};
    return !cu.cuGraphMemsetNodeGetParams(from, &fill) &&
           !cu.cuGraphExecMemsetNodeSetParams(instance.get(), to, &fill,
                                              launcher.context());
  }
  default:
    return type == CU_GRAPH_NODE_TYPE_EMPTY;
  }
}

void Graph::launch(CUstream stream) {
  check(driver().cuGraphLaunch(instance.get(), stream), "launch a graph");
}

} // namespace ferrule::runtime::cuda

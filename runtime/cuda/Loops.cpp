#include "runtime/cuda/Loops.h"

#include <array>

namespace ferrule::runtime::cuda {
namespace {

constexpr std::string_view action = "capture a loop";

/// The driver supplies the function that this calls.
constexpr std::string_view testPtx = R"(
.version 8.3
.target sm_75
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);
.visible .entry ferrule_test_flag(.param .u64 condition, .param .u64 flag) {
  .reg .b64 %condition, %flag;
  .reg .b32 %value;
  ld.param.u64 %condition, [condition];
  ld.param.u64 %flag, [flag];
  ld.global.u8 %value, [%flag];
  {
    .param .b64 first;
    .param .b32 second;
    st.param.b64 [first], %condition;
    st.param.b32 [second], %value;
    call.uni cudaGraphSetConditional, (first, second);
  }
  ret;
}
)";

} // namespace

Loops::Loops() : module(testPtx) {}

LoopNode Loops::begin(Word flag, CUcontext context, CUstream stream) {
  const Driver &cu = driver();
  CUgraph graph = nullptr;
  const CUgraphNode *frontier = nullptr;
  const CUgraphEdgeData *edges = nullptr;
  size_t count = 0;
  auto inspect = [&] {
    CUstreamCaptureStatus status{};
    check(cu.cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, &frontier,
                                    &edges, &count),
          action);
  };

  LoopNode loop{};
  inspect();
  check(
      cu.cuGraphConditionalHandleCreate(&loop.condition, graph, context, 0, 0),
      action);
  test(loop.condition, flag, stream);
  inspect();
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {.handle = loop.condition,
                            .type = CU_GRAPH_COND_TYPE_WHILE,
                            .size = 1,
                            .ctx = context};
  check(
      cu.cuGraphAddNode(&loop.node, graph, frontier, edges, count, &parameters),
      action);
  check(cu.cuStreamUpdateCaptureDependencies(
            stream, &loop.node, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
        action);
  loop.body = parameters.conditional.phGraph_out[0];
  return loop;
}

void Loops::test(CUgraphConditionalHandle condition, Word flag,
                 CUstream stream) {
  CUlaunchConfig oneThread{1, 1, 1, 1, 1, 1, 0, stream};
  std::array<void *, 2> arguments = {&condition, &flag};
  check(driver().cuLaunchKernelEx(&oneThread,
                                  module.prepare({.name = "ferrule_test_flag"}),
                                  arguments.data(), nullptr),
        action);
}

} // namespace ferrule::runtime::cuda

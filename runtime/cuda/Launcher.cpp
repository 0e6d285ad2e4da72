#include "runtime/cuda/Launcher.h"

namespace ferrule::runtime::cuda {
namespace {

/// Whether all that the launch waits for directly is a kernel. A fork holds
/// nothing else, so its branches look to what came before it.
bool followsKernels(const Recording &recording, size_t position, bool atStart) {
  const std::vector<Launch> &launches = recording.launches;
  const Launch &launch = launches[position];
  while (launch.fork != 0 && position > 0 &&
         launches[position - 1].fork == launch.fork &&
         launches[position - 1].branch != launch.branch)
    --position;
  return position == 0 ? atStart
                       : launches[position - 1].kind <= Launch::Kind::Library;
}

} // namespace

Launcher::Launcher(const Program &program)
    : program(program), privateStream(createStream()) {
  workspaceOf(0);
}

Launcher::~Launcher() {
  for (CUdeviceptr workspace : workspaces)
    if (workspace)
      driver().cuMemFree(workspace);
}

CUdeviceptr Launcher::workspaceOf(size_t branch) {
  if (!workspaces[branch])
    if (size_t bytes = program.workspaceBytes())
      workspaces[branch] = allocateMemory(bytes);
  return workspaces[branch];
}

void Launcher::enqueue(const Recording &recording, size_t position,
                       CUstream stream, bool afterKernels) {
  const Launch &launch = recording.launches[position];
  std::span<const Word> words = recording.wordsOf(launch);
  switch (launch.kind) {
  case Launch::Kind::Kernel: {
    program.kernel(launch.index)
        .launch(words, buffer,
                followsKernels(recording, position, afterKernels), stream);
    break;
  }
  case Launch::Kind::Library:
    program.plan(launch.index)
        ->launch(words, workspaceOf(launch.branch), stream);
    break;
  case Launch::Kind::Copy:
    check(driver().cuMemcpyDtoDAsync(words[0], words[1], words[2], stream),
          "copy on the GPU");
    break;
  case Launch::Kind::LoopBegin:
  case Launch::Kind::LoopEnd:
    break;
  }
}

CUDA_KERNEL_NODE_PARAMS Launcher::kernelNode(const Recording &recording,
                                             const Launch &launch) {
  return program.kernel(launch.index)
      .parameters(recording.wordsOf(launch), buffer);
}

} // namespace ferrule::runtime::cuda

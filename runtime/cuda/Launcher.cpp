#include "runtime/cuda/Launcher.h"

namespace ferrule::runtime::cuda {

Launcher::Launcher(const Program &program)
    : program(program), privateStream(createStream()) {
  if (size_t bytes = program.workspaceBytes())
    workspace = allocateMemory(bytes);
}

Launcher::~Launcher() {
  if (workspace)
    driver().cuMemFree(workspace);
}

void Launcher::enqueue(const Recording &recording, size_t position,
                       CUstream stream) {
  const Launch &launch = recording.launches[position];
  std::span<const Word> words = recording.wordsOf(launch);
  switch (launch.kind) {
  case Launch::Kind::Kernel: {
    bool afterKernel = position > 0 && recording.launches[position - 1].kind <=
                                           Launch::Kind::Library;
    program.kernel(launch.index).launch(words, buffer, afterKernel, stream);
    break;
  }
  case Launch::Kind::Library:
    program.plan(launch.index)->launch(words, workspace, stream);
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

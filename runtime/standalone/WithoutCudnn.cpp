// Takes the place of cuda/Cudnn.cpp where cuDNN's headers are missing. With no
// plan, a program runs the kernel that was generated for the operation.

#include "runtime/cuda/Library.h"

namespace ferrule::runtime::cuda {

std::unique_ptr<LibraryPlan> planConvolution(const Gpu &,
                                             const LibraryOperation &) {
  return nullptr;
}

std::unique_ptr<LibraryPlan> planAttention(const Gpu &,
                                           const LibraryOperation &) {
  return nullptr;
}

} // namespace ferrule::runtime::cuda

// An executable's kernels and library plans, loaded on a GPU.

#pragma once

#include "runtime/cuda/Kernel.h"
#include "runtime/cuda/Library.h"

namespace ferrule::runtime::cuda {

class Program final : public DeviceProgram {
public:
  /// Compiles the kernels and builds the plans, on several threads.
  Program(const Gpu &gpu, const Manifest &manifest,
          const format::Container &container);
  ~Program() override;

  std::unique_ptr<DeviceContext> createContext() override;

  Kernel &kernel(size_t index) const { return *kernels[index]; }
  /// Null if no library takes the operation.
  LibraryPlan *plan(size_t index) const { return plans[index].get(); }
  /// Enough for any one plan.
  size_t workspaceBytes() const;

  const Gpu &gpu;
  const Manifest &manifest;

private:
  std::vector<std::unique_ptr<Kernel>> kernels;
  /// Identical operations share a plan.
  std::vector<std::shared_ptr<LibraryPlan>> plans;
};

} // namespace ferrule::runtime::cuda

// The CUDA driver, as a table of symbols, and scopes for its thread state.

#pragma once

#include "runtime/core/Loader.h"

#include <cuda.h>

#include <memory>
#include <string_view>

#define FERRULE_DRIVER_SYMBOLS(X)                                              \
  X(cuCtxGetCurrent)                                                           \
  X(cuCtxPopCurrent)                                                           \
  X(cuCtxPushCurrent)                                                          \
  X(cuDeviceGet)                                                               \
  X(cuDeviceGetAttribute)                                                      \
  X(cuDeviceGetCount)                                                          \
  X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuEventCreate)                                                             \
  X(cuEventDestroy)                                                            \
  X(cuEventElapsedTime)                                                        \
  X(cuEventRecord)                                                             \
  X(cuEventSynchronize)                                                        \
  X(cuFuncSetAttribute)                                                        \
  X(cuGetErrorName)                                                            \
  X(cuGetErrorString)                                                          \
  X(cuGraphAddNode)                                                            \
  X(cuGraphConditionalHandleCreate)                                            \
  X(cuGraphDestroy)                                                            \
  X(cuGraphExecDestroy)                                                        \
  X(cuGraphExecKernelNodeSetParams)                                            \
  X(cuGraphExecMemcpyNodeSetParams)                                            \
  X(cuGraphExecMemsetNodeSetParams)                                            \
  X(cuGraphInstantiateWithFlags)                                               \
  X(cuGraphKernelNodeGetParams)                                                \
  X(cuGraphLaunch)                                                             \
  X(cuGraphMemcpyNodeGetParams)                                                \
  X(cuGraphMemsetNodeGetParams)                                                \
  X(cuGraphNodeGetDependencies)                                                \
  X(cuGraphNodeGetType)                                                        \
  X(cuInit)                                                                    \
  X(cuLaunchHostFunc)                                                          \
  X(cuLaunchKernelEx)                                                          \
  X(cuMemAlloc)                                                                \
  X(cuMemAllocHost)                                                            \
  X(cuMemFree)                                                                 \
  X(cuMemFreeHost)                                                             \
  X(cuMemcpyDtoDAsync)                                                         \
  X(cuMemcpyDtoH)                                                              \
  X(cuMemcpyDtoHAsync)                                                         \
  X(cuMemcpyHtoD)                                                              \
  X(cuModuleGetFunction)                                                       \
  X(cuModuleLoadDataEx)                                                        \
  X(cuModuleUnload)                                                            \
  X(cuStreamBeginCapture)                                                      \
  X(cuStreamBeginCaptureToGraph)                                               \
  X(cuStreamCreate)                                                            \
  X(cuStreamDestroy)                                                           \
  X(cuStreamEndCapture)                                                        \
  X(cuStreamGetCaptureInfo)                                                    \
  X(cuStreamIsCapturing)                                                       \
  X(cuStreamQuery)                                                             \
  X(cuStreamSynchronize)                                                       \
  X(cuStreamUpdateCaptureDependencies)                                         \
  X(cuStreamWaitEvent)                                                         \
  X(cuTensorMapEncodeIm2col)                                                   \
  X(cuTensorMapEncodeTiled)                                                    \
  X(cuThreadExchangeStreamCaptureMode)

namespace ferrule::runtime::cuda {

struct Driver {
  FERRULE_DRIVER_SYMBOLS(FERRULE_DECLARE_SYMBOL)
};

/// Throws ErrorCode::Unavailable if there is no driver, or it is too old.
const Driver &driver();

/// Throws "cannot <action>: <the driver's reason>", then any `detail`.
[[noreturn]] void fail(CUresult result, std::string_view action,
                       std::string_view detail = {});

inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) [[unlikely]]
    fail(result, action);
}

/// A GPU and its primary context, whose memory JAX and PyTorch share.
struct Gpu {
  /// Throws ErrorCode::Unavailable if there is no such GPU.
  static Gpu open(int ordinal);

  CUcontext context = nullptr;
  /// 90 for sm_90.
  int computeCapability = 0;
};

/// Lets this thread use a GPU, and then restores what the thread had before.
/// It also allows allocating and loading while the caller captures a graph.
class GpuScope {
public:
  explicit GpuScope(const Gpu &gpu) noexcept;
  ~GpuScope();
  GpuScope(const GpuScope &) = delete;
  GpuScope &operator=(const GpuScope &) = delete;

private:
  bool pushed = false;
  CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Owns one of the driver's objects, which knows its own context.
template <auto Destroy> struct Destroyer {
  template <typename T> void operator()(T *object) const {
    (driver().*Destroy)(object);
  }
};
template <typename Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using OwnedEvent = Owned<CUevent, &Driver::cuEventDestroy>;
OwnedEvent createEvent(CUevent_flags flags);

using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;
OwnedStream createStream();

/// Throws ErrorCode::OutOfMemory, after which the GPU is still usable.
CUdeviceptr allocateMemory(size_t bytes);

} // namespace ferrule::runtime::cuda

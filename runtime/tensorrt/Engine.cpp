// Runs an engine on the caller's buffers and stream. The library is opened at
// run time, since the headers need only its entry point.

#include "runtime/core/Engines.h"
#include "runtime/cuda/Driver.h"

#include <NvInferRuntime.h>

#include <mutex>
#include <utility>

namespace ferrule::runtime {
namespace {

using cuda::check;
using cuda::driver;

/// `setTensorAddress` asks for this.
constexpr size_t tensorAlignment = 256;

/// The two products have different C++ interfaces, so a runtime serves the one
/// whose headers it was built with.
#ifdef TRT_MAJOR_RTX
constexpr std::string_view product = "tensorrt_rtx",
                           stem = "libtensorrt_rtx.so.";
#else
constexpr std::string_view product = "tensorrt", stem = "libnvinfer.so.";
#endif

/// Keeps TensorRT's first error on each thread, for the failure that follows.
class Logger final : public nvinfer1::ILogger {
public:
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kERROR && firstError.empty())
      firstError = message;
  }

  static void require(bool succeeded, std::string_view action) {
    std::string reason = std::exchange(firstError, {});
    if (!succeeded)
      throw Error(ErrorCode::Failed,
                  "TensorRT cannot " + std::string(action) + ": " + reason);
  }

private:
  static inline thread_local std::string firstError;
};

struct Library {
  static const Library &get() {
    static const Library opened;
    return opened;
  }

  Library() {
    std::string file = std::string(stem) + std::to_string(NV_TENSORRT_MAJOR);
    SharedLibrary library =
        SharedLibrary::find({file, std::string(product) + "_libs/" + file});
    if (!library || !library.bind(createRuntime, "createInferRuntime_INTERNAL"))
      throw Error(ErrorCode::Unavailable,
                  "cannot open " + file + "; install " + std::string(product) +
                      ", or add its folder to FERRULE_LIBRARY_PATH");
    name = product;
    char separator = ' ';
    for (std::string part : {"Major", "Minor", "Patch", "Build"}) {
      decltype(&getInferLibMajorVersion) number = nullptr;
      if (library.bind(number, ("getInferLib" + part + "Version").c_str()))
        name += std::exchange(separator, '.') + std::to_string(number());
    }
  }

  void *(*createRuntime)(void *logger, int32_t version) noexcept = nullptr;
  /// With its version.
  std::string name;
};

/// One execution context serves every call, so calls take turns: on the host by
/// a lock, and on the GPU by an event.
class Engine {
public:
  Engine(const CustomCallSpec &spec, std::string_view bytes, int ordinal)
      : gpu(cuda::Gpu::open(ordinal)) {
    const Library &library = Library::get();
    requirePlatform(
        spec, {library.name, "sm_" + std::to_string(gpu.computeCapability)});
    // It must outlive every runtime, and TensorRT keeps the first for good.
    static auto *logger = new Logger;
    cuda::GpuScope scope(gpu);
    runtime.reset(static_cast<nvinfer1::IRuntime *>(library.createRuntime(
        static_cast<nvinfer1::ILogger *>(logger), NV_TENSORRT_VERSION)));
    Logger::require(runtime != nullptr, "start");
    engine.reset(runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    Logger::require(engine != nullptr, "load an engine");
    context.reset(engine->createExecutionContext());
    Logger::require(context != nullptr, "make an execution context");
    lastRunEnded = cuda::createEvent(CU_EVENT_DISABLE_TIMING);
    for (size_t i = 0; i < spec.operands.size(); ++i)
      names.push_back("input" + std::to_string(i));
    for (size_t i = 0; i < spec.results.size(); ++i)
      names.push_back("output" + std::to_string(i));
  }

  ~Engine() {
    cuda::GpuScope scope(gpu);
    driver().cuEventSynchronize(lastRunEnded.get());
    context.reset();
    engine.reset();
    runtime.reset();
  }
  Engine(const Engine &) = delete;
  Engine &operator=(const Engine &) = delete;

  void run(const CustomCall &call) {
    std::scoped_lock lock(mutex);
    auto *stream = static_cast<CUstream>(call.stream);
    bool isCaptured = waitForLastRun(stream);
    tensors.assign(call.operands.begin(), call.operands.end());
    tensors.insert(tensors.end(), call.results.begin(), call.results.end());
    placeTensors(call);

    size_t inputs = call.operands.size();
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (i < inputs) {
        copy(addresses[i], tensors[i].data, tensors[i], stream);
        Logger::require(
            context->setInputShape(names[i].c_str(), dimsOf(tensors[i])),
            "take an input's shape");
      }
      Logger::require(context->setTensorAddress(names[i].c_str(), addresses[i]),
                      "bind a tensor");
    }
    Logger::require(context->enqueueV3(stream), "run an engine");
    for (size_t i = inputs; i < tensors.size(); ++i)
      copy(tensors[i].data, addresses[i], tensors[i], stream);
    if (!isCaptured)
      check(driver().cuEventRecord(lastRunEnded.get(), stream),
            "record the end of an engine's run");
  }

private:
  /// Gives whether the stream is being captured. A capture cannot depend on
  /// work outside it, so there the host waits.
  bool waitForLastRun(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream)
      check(driver().cuStreamIsCapturing(stream, &status),
            "use the given stream");
    bool isCaptured = status != CU_STREAM_CAPTURE_STATUS_NONE;
    check(isCaptured
              ? driver().cuEventSynchronize(lastRunEnded.get())
              : driver().cuStreamWaitEvent(stream, lastRunEnded.get(), 0),
          "wait for an engine's last run");
    return isCaptured;
  }

  /// A tensor whose address TensorRT would not take gets one in scratch memory.
  /// Even an empty one needs an address.
  void placeTensors(const CustomCall &call) {
    auto roomFor = [](const FerruleTensor &tensor) -> size_t {
      if (tensor.data &&
          reinterpret_cast<uintptr_t>(tensor.data) % tensorAlignment == 0)
        return 0;
      return (bytesOf(tensor) / tensorAlignment + 1) * tensorAlignment;
    };
    size_t total = 0;
    for (const FerruleTensor &tensor : tensors)
      total += roomFor(tensor);
    auto *spare = static_cast<char *>(total ? call.scratch(total) : nullptr);
    addresses.clear();
    for (const FerruleTensor &tensor : tensors) {
      size_t room = roomFor(tensor);
      addresses.push_back(room ? std::exchange(spare, spare + room)
                               : tensor.data);
    }
  }

  static void copy(void *to, void *from, const FerruleTensor &tensor,
                   CUstream stream) {
    if (size_t bytes = bytesOf(tensor); bytes > 0 && to != from)
      check(driver().cuMemcpyDtoDAsync(reinterpret_cast<CUdeviceptr>(to),
                                       reinterpret_cast<CUdeviceptr>(from),
                                       bytes, stream),
            "align a tensor for TensorRT");
  }

  static nvinfer1::Dims dimsOf(const FerruleTensor &tensor) {
    if (tensor.rank > nvinfer1::Dims::MAX_DIMS)
      throw Error(ErrorCode::InvalidFile,
                  "an engine's input has a rank above 8");
    nvinfer1::Dims dims{static_cast<int32_t>(tensor.rank), {}};
    std::copy_n(tensor.shape, tensor.rank, dims.d);
    return dims;
  }

  cuda::Gpu gpu;
  // Each must outlive those after it.
  std::unique_ptr<nvinfer1::IRuntime> runtime;
  std::unique_ptr<nvinfer1::ICudaEngine> engine;
  std::unique_ptr<nvinfer1::IExecutionContext> context;
  cuda::OwnedEvent lastRunEnded;

  std::mutex mutex;
  /// The inputs, then the outputs.
  std::vector<std::string> names;
  std::vector<FerruleTensor> tensors;
  std::vector<void *> addresses;
};

} // namespace

Handler loadEngine(const CustomCallSpec &spec, std::string_view bytes,
                   int gpu) {
  auto engine = std::make_shared<Engine>(spec, bytes, gpu);
  return {[engine](const CustomCall &call) { engine->run(call); },
          FERRULE_DEVICE_MEMORY};
}

} // namespace ferrule::runtime

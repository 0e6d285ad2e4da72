// What the runtime asks of a device. A function that is not noexcept reports
// failure by throwing Error.

#pragma once

#include "ferrule/program.h"
#include "runtime/core/Error.h"
#include "runtime/core/Manifest.h"
#include "runtime/format/Container.h"

#include <functional>
#include <memory>

namespace ferrule::runtime {

using Word = FerruleWord;

/// A CUstream. Null is CUDA's legacy default stream. A CPU ignores it.
using Stream = void *;

/// Runs one call at a time: `begin`, any number of operations, then `finish`,
/// or `abandon` once anything has failed. Contexts are pooled, and each call
/// may come from another thread.
///
/// Operations take effect in order, but may be held back until `read` or
/// `finish`. That lets a device record a call and replay it as a graph.
class DeviceContext {
public:
  /// The `function` that stands for `initialize`, which runs only once.
  static constexpr int initializer = -1;

  virtual ~DeviceContext() = default;

  /// Starts a call of an entry point, counted as in the manifest. It is ordered
  /// after the work already on `stream`, and after this context's last call.
  virtual void begin(int function, Stream stream) = 0;

  // These do as FerruleRuntimeTable says. The caller has checked the indices
  // and dropped empty launches and copies. `arguments` and `addresses` are
  // valid only until the function returns.
  virtual void launchCpu(FerruleCpuKernel kernel, Word tasks, Word work,
                         Word scratchBytes, const Word *arguments) {
    throw Error(ErrorCode::Failed, "a CPU kernel cannot run on this device");
  }
  virtual void launchKernel(size_t kernel, Word blocks, const Word *arguments) {
    throw Error(ErrorCode::Failed, "a GPU kernel cannot run on this device");
  }
  virtual bool launchLibrary(size_t operation, const Word *addresses) {
    return false;
  }
  virtual void branch(size_t /*number*/) {}
  virtual void copy(Word to, Word from, Word bytes) = 0;
  virtual Word read(Word address, Word bytes) = 0;
  virtual bool testLoop(Word flag, bool /*first*/) {
    return read(flag, 1) != 0;
  }

  /// Submits what was held back, then lets `enqueue` add to the call's stream.
  virtual void lendStream(const std::function<void(Stream)> &enqueue) {
    enqueue(nullptr);
  }
  /// Submits what was held back, and waits for it.
  virtual void synchronize() {}

  /// Submits what was held back and, if `wait`, waits for all of it.
  virtual void finish(bool wait) = 0;
  /// Drops what was held back and waits for the rest. The context is reused.
  virtual void abandon() noexcept = 0;
};

/// An executable's kernels and library operations, loaded on a device. Threads
/// share it, and it outlives its contexts.
class DeviceProgram {
public:
  virtual ~DeviceProgram() = default;

  virtual std::unique_ptr<DeviceContext> createContext() = 0;
};

/// Lives as long as the process. Any thread may call any function.
class Device {
public:
  static constexpr size_t alignment = 256;

  virtual ~Device() = default;

  /// `bytes` is positive. The caller recycles blocks, so this may be slow.
  virtual void *allocate(size_t bytes) = 0;
  /// Work that uses the block may still be running.
  virtual void release(void *block, size_t bytes) noexcept = 0;

  // Each copy is ordered after the work on the null stream, and has finished
  // when it returns. `bytes` is positive.
  virtual void upload(void *to, const void *fromHost, size_t bytes) = 0;
  virtual void download(void *toHost, const void *from, size_t bytes) = 0;

  /// Both arguments outlive the result.
  virtual std::unique_ptr<DeviceProgram>
  load(const Manifest &manifest, const format::Container &container) = 0;
};

/// Defined in runtime/cpu.
Device &cpuDevice();

/// Defined in runtime/cuda. Throws ErrorCode::Unavailable, with the reason, if
/// there is no driver or no GPU of that number.
Device &cudaDevice(int ordinal);

} // namespace ferrule::runtime

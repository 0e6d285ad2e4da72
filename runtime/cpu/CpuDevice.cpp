// The CPU as a device. Every operation has finished when it returns.

#include "runtime/core/Profiling.h"
#include "runtime/cpu/ThreadPool.h"

#include <cstdlib>
#include <cstring>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ferrule::runtime {
namespace {

constexpr size_t hugePageBytes = 2 << 20;

size_t roundUp(size_t value, size_t step) {
  return (value + step - 1) / step * step;
}

/// Maps memory that starts on a huge page, which spares page faults and TLB
/// misses. Null if there is none.
void *mapHugePages(size_t bytes) {
  size_t length = roundUp(bytes, sysconf(_SC_PAGESIZE));
  void *pages = mmap(nullptr, length + hugePageBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return nullptr;
  size_t lead = -reinterpret_cast<uintptr_t>(pages) % hugePageBytes;
  char *block = static_cast<char *>(pages) + lead;
  if (lead > 0)
    munmap(pages, lead);
  munmap(block + length, hugePageBytes - lead);
  madvise(block, length, MADV_HUGEPAGE);
  return block;
}

/// An executable exports its kernels. The only other one is this file's own.
const char *nameOf(FerruleCpuKernel kernel) {
  void *address = reinterpret_cast<void *>(kernel);
  Dl_info symbol{};
  return dladdr(address, &symbol) && symbol.dli_saddr == address
             ? symbol.dli_sname
             : "copy";
}

class CpuContext final : public DeviceContext {
public:
  void begin(int function, Stream stream) override {
    observer = LaunchObserver::ofThisThread();
  }
  void finish(bool wait) override {}
  void abandon() noexcept override {}

  void launchCpu(FerruleCpuKernel kernel, Word tasks, Word work,
                 Word scratchBytes, const Word *arguments) override {
    if (scratchBytes < 0)
      throw Error(ErrorCode::OutOfMemory,
                  "the size of a kernel's temporary memory overflows");
    Launch launch{kernel, arguments, tasks, work,
                  static_cast<size_t>(scratchBytes)};
    void *memory = scratch.reserve(cpuDevice(), launch.scratchBytes);
    if (!observer)
      return ThreadPool::run(launch, memory);
    auto start = LaunchObserver::Clock::now();
    ThreadPool::run(launch, memory);
    auto time = LaunchObserver::Clock::now() - start;
    observer->record(nameOf(kernel), start, time);
  }

  /// One core cannot use all of the memory's bandwidth, so this is a kernel
  /// too.
  void copy(Word to, Word from, Word bytes) override {
    static constexpr Word taskBytes = 64 << 10, bytesPerCycle = 16;
    auto kernel = [](const Word *words, Word begin, Word end, void *) {
      Word offset = begin * taskBytes;
      std::memcpy(reinterpret_cast<void *>(words[0] + offset),
                  reinterpret_cast<void *>(words[1] + offset),
                  std::min(end * taskBytes, words[2]) - offset);
    };
    if (std::abs(to - from) < bytes) {
      std::memmove(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from),
                   bytes);
      return;
    }
    Word words[] = {to, from, bytes};
    launchCpu(kernel, (bytes - 1) / taskBytes + 1, bytes / bytesPerCycle, 0,
              words);
  }

  Word read(Word address, Word bytes) override {
    uint64_t bits = 0;
    std::memcpy(&bits, reinterpret_cast<void *>(address), bytes);
    Word spare = 64 - 8 * bytes;
    return static_cast<Word>(bits << spare) >> spare;
  }

private:
  LaunchObserver *observer = nullptr;
  Block scratch;
};

class CpuProgram final : public DeviceProgram {
public:
  std::unique_ptr<DeviceContext> createContext() override {
    return std::make_unique<CpuContext>();
  }
};

class CpuDevice final : public Device {
public:
  void *allocate(size_t bytes) override {
    void *block =
        bytes >= hugePageBytes
            ? mapHugePages(bytes)
            : std::aligned_alloc(alignment, roundUp(bytes, alignment));
    if (!block)
      throw Error(ErrorCode::OutOfMemory, "out of memory: cannot allocate " +
                                              std::to_string(bytes) + " bytes");
    return block;
  }

  void release(void *block, size_t bytes) noexcept override {
    if (bytes >= hugePageBytes)
      munmap(block, bytes);
    else
      std::free(block);
  }

  void upload(void *to, const void *fromHost, size_t bytes) override {
    std::memcpy(to, fromHost, bytes);
  }

  void download(void *toHost, const void *from, size_t bytes) override {
    std::memcpy(toHost, from, bytes);
  }

  std::unique_ptr<DeviceProgram> load(const Manifest &,
                                      const format::Container &) override {
    return std::make_unique<CpuProgram>();
  }
};

} // namespace

Device &cpuDevice() {
  static Device &device = *new CpuDevice;
  return device;
}

} // namespace ferrule::runtime

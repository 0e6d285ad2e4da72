#include "runtime/core/Code.h"

#include "runtime/core/Error.h"
#include "runtime/cpu/Features.h"

#include <atomic>
#include <cerrno>
#include <system_error>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace ferrule::runtime {
namespace {

/// A file that exists only in memory.
class MemoryFile {
public:
  MemoryFile() : descriptor(memfd_create("ferrule-code", MFD_CLOEXEC)) {
    if (descriptor < 0)
      fail();
  }
  MemoryFile(const MemoryFile &) = delete;
  MemoryFile &operator=(const MemoryFile &) = delete;
  ~MemoryFile() { close(descriptor); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      ssize_t written = write(descriptor, bytes.data(), bytes.size());
      if (written >= 0)
        bytes.remove_prefix(written);
      else if (errno != EINTR)
        fail();
    }
  }

  /// dlopen returns the library that it has under the same path, and descriptor
  /// numbers are reused. So each path spells a counter, in "/" and "./".
  std::string freshPath() const {
    static std::atomic<uint64_t> counter;
    while (true) {
      std::string path = "/proc/self/fd/";
      for (uint64_t bits = ++counter; bits; bits >>= 1)
        path += bits & 1 ? "./" : "/";
      path += std::to_string(descriptor);
      // Another copy of the runtime in this process may have used it.
      void *loaded = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
      if (!loaded)
        return path;
      dlclose(loaded);
    }
  }

private:
  [[noreturn]] static void fail() {
    throw Error(ErrorCode::Failed, "cannot hold the executable's code: " +
                                       std::generic_category().message(errno));
  }

  int descriptor;
};

} // namespace

Code::Code(std::string_view image, std::span<const std::string> cpuFeatures) {
  requireInstructionSet(image);
  requireFeatures(cpuFeatures);
  MemoryFile file;
  file.append(image);
  std::string path = file.freshPath();
  handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle)
    return;
  std::string reason = dlerror();
  if (reason.starts_with(path + ": "))
    reason.erase(0, path.size() + 2);
  throw Error(ErrorCode::InvalidFile,
              "cannot load the executable's code: " + reason);
}

Code::Code(std::span<const FerruleLinkedFunction> linked,
           std::span<const std::string> cpuFeatures)
    : linked(linked) {
  requireFeatures(cpuFeatures);
}

Code::~Code() {
  if (handle)
    dlclose(handle);
}

FerruleProgramFunction Code::function(const std::string &symbol) const {
  for (const FerruleLinkedFunction &function : linked)
    if (function.symbol == symbol)
      return function.address;
  if (void *address = handle ? dlsym(handle, symbol.c_str()) : nullptr)
    return reinterpret_cast<FerruleProgramFunction>(address);
  throw Error(ErrorCode::InvalidFile,
              "the executable's code has no function '" + symbol + "'");
}

} // namespace ferrule::runtime

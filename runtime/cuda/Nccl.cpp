// Exchanges between GPUs. The few types of NCCL 2's interface are declared
// here, so that building needs none of its headers.

#include "runtime/core/Group.h"
#include "runtime/cuda/Driver.h"

#include <algorithm>
#include <mutex>

namespace ferrule::runtime {
namespace {

struct UniqueId {
  std::array<char, 128> bytes;
};

/// In the order of ncclDataType_t.
constexpr std::string_view dataTypes[] = {"i8",   "ui8", "i32", "ui32", "i64",
                                          "ui64", "f16", "f32", "f64",  "bf16"};
constexpr int byteType = 1, sum = 0;

int dataTypeOf(const ElementType &type) {
  return static_cast<int>(std::ranges::find(dataTypes, type.name) - dataTypes);
}

template <typename... Arguments>
void call(const char *name, Arguments... arguments) {
  static const SharedLibrary library = SharedLibrary::find({"libnccl.so.2"});
  int (*function)(Arguments...) = nullptr;
  const char *(*explain)(int) = nullptr;
  if (!library.bind(function, name) ||
      !library.bind(explain, "ncclGetErrorString"))
    throw Error(ErrorCode::Unavailable,
                "libnccl.so.2, of version 2.7 or later, was not found; install "
                "it, or add its folder to FERRULE_LIBRARY_PATH");
  if (int code = function(arguments...))
    throw Error(ErrorCode::Failed,
                std::string(name) + " failed: " + explain(code));
}

class NcclGroup final : public Group {
public:
  NcclGroup(int place, int size, Group *onHost) : size(size) {
    UniqueId id{};
    if (place == 0)
      call("ncclGetUniqueId", &id);
    if (onHost)
      onHost->broadcast({&id, &id, sizeof id, nullptr});
    call("ncclCommInitRank", &members, size, id, place);
  }

  void allGather(const Buffers &b) override {
    enqueue("ncclAllGather", b, b.from, b.to, b.bytes, byteType);
  }

  void allToAll(const Buffers &b) override {
    together([&] {
      for (int peer = 0; peer < size; ++peer)
        transfer({static_cast<const char *>(b.from) + peer * b.bytes,
                  static_cast<char *>(b.to) + peer * b.bytes, b.bytes,
                  b.stream},
                 peer, peer);
    });
  }

  void broadcast(const Buffers &b) override {
    enqueue("ncclBroadcast", b, b.from, b.to, b.bytes, byteType, 0);
  }

  void permute(const Buffers &b, int source, int target) override {
    together([&] { transfer(b, source, target); });
  }

  void allReduce(const Buffers &b, const ElementType &type) override {
    enqueue("ncclAllReduce", b, b.from, b.to, b.bytes / type.bytes,
            dataTypeOf(type), sum);
  }

  void reduceScatter(const Buffers &b, const ElementType &type) override {
    enqueue("ncclReduceScatter", b, b.from, b.to, b.bytes / type.bytes,
            dataTypeOf(type), sum);
  }

private:
  template <typename... Arguments>
  void enqueue(const char *name, const Buffers &b, Arguments... arguments) {
    std::scoped_lock lock(mutex);
    call(name, arguments..., members, b.stream);
  }

  void transfer(const Buffers &b, int source, int target) {
    if (target != nobody)
      enqueue("ncclSend", b, b.from, b.bytes, byteType, target);
    if (source != nobody)
      enqueue("ncclRecv", b, b.to, b.bytes, byteType, source);
  }

  /// Sends and receives that start as one cannot wait for each other.
  template <typename Body> void together(Body body) {
    std::scoped_lock lock(mutex);
    call("ncclGroupStart");
    try {
      body();
    } catch (const Error &) {
      call("ncclGroupEnd");
      throw;
    }
    call("ncclGroupEnd");
  }

  std::recursive_mutex mutex;
  void *members = nullptr;
  int size;
};

} // namespace

std::unique_ptr<Group> createNcclGroup(int ordinal, int place, int size,
                                       Group *onHost) {
  cuda::Gpu gpu = cuda::Gpu::open(ordinal);
  cuda::GpuScope scope(gpu);
  return std::make_unique<NcclGroup>(place, size, onHost);
}

} // namespace ferrule::runtime

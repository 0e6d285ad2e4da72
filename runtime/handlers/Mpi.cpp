#include "runtime/handlers/Mpi.h"

#include "runtime/core/Loader.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <list>
#include <mutex>

namespace ferrule::runtime::mpi {
namespace {

/// A pointer in Open MPI and an int in MPICH. As an argument each takes a word,
/// and as a result the int fills the low half of a zeroed one.
using Handle = intptr_t;
/// Larger than either library's MPI_Status.
using Status = std::array<int64_t, 8>;

/// Only one thread at a time enters the library.
constexpr int threadsSerialized = 2;
/// The largest tag that the standard promises.
constexpr int64_t largestTag = 32767;

bool wasLaunched() {
  return std::ranges::any_of(
      std::array{"OMPI_COMM_WORLD_SIZE", "PMI_RANK", "PMIX_RANK"},
      [](const char *name) { return std::getenv(name); });
}

int count(size_t elements) {
  if (elements > INT_MAX)
    throw Error(ErrorCode::Failed, "MPI moves fewer than 2^31 items at once; "
                                   "got " +
                                       std::to_string(elements));
  return static_cast<int>(elements);
}

class Library {
public:
  /// Never destroyed, since a model may run until the process ends.
  static Library &get() {
    static Library &library = *new Library;
    return library;
  }

  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) {
    int (*function)(Arguments...) = nullptr;
    if (!library.bind(function, name))
      throw Error(ErrorCode::Unavailable,
                  library.path().string() + " lacks " + name);
    std::scoped_lock lock(mutex);
    if (int code = function(arguments...))
      throw Error(ErrorCode::Failed, std::string(name) + " failed with error " +
                                         std::to_string(code));
  }

  Handle constant(const char *inOpenMpi, Handle inMpich) const {
    return isOpenMpi
               ? reinterpret_cast<Handle>(dlsym(library.handle(), inOpenMpi))
               : inMpich;
  }

  /// Unsigned sums wrap, which gives signed ones their bits too.
  Handle sumType(const ElementType &type) const {
    if (type.name == "f32")
      return constant("ompi_mpi_float", 0x4c00040a);
    if (type.name == "f64")
      return constant("ompi_mpi_double", 0x4c00080b);
    if (type.name == "i32" || type.name == "ui32")
      return constant("ompi_mpi_uint32_t", 0x4c00043d);
    if (type.name == "i64" || type.name == "ui64")
      return constant("ompi_mpi_uint64_t", 0x4c00083e);
    throw Error(ErrorCode::Failed, "MPI cannot add " + std::string(type.name));
  }

  int peer(int member) const {
    return member != Group::nobody ? member : isOpenMpi ? -2 : -1;
  }

  void send(std::span<const char> bytes, int target, int tag) {
    std::scoped_lock lock(mutex);
    outbox.remove_if([&](Message &message) {
      int isSent = 0;
      call("MPI_Test", &message.request, &isSent, Status().data());
      return isSent;
    });
    Message &message =
        outbox.emplace_back(std::vector(bytes.begin(), bytes.end()));
    call("MPI_Isend", message.bytes.data(), count(bytes.size()), byte, target,
         tag, world, &message.request);
  }

private:
  /// The launcher says whose library it belongs to.
  SharedLibrary library =
      std::getenv("PMI_RANK") && !std::getenv("OMPI_COMM_WORLD_SIZE")
          ? SharedLibrary::find({"libmpich.so.12", "libmpi.so.12"})
          : SharedLibrary::find(
                {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"});
  bool isOpenMpi = library && dlsym(library.handle(), "ompi_mpi_comm_world");

public:
  const Handle byte = constant("ompi_mpi_byte", 0x4c00010d),
               sum = constant("ompi_mpi_op_sum", 0x58000003);
  /// A copy of MPI_COMM_WORLD, which keeps our messages from the application's.
  Handle world = 0;
  int rank = 0, size = 0;

private:
  Library() {
    if (!library)
      throw Error(ErrorCode::Unavailable,
                  "neither Open MPI's libmpi.so.40 nor MPICH's library was "
                  "found; install one, or add its folder to "
                  "FERRULE_LIBRARY_PATH");
    int isInitialized = 0, provided = 0;
    call("MPI_Initialized", &isInitialized);
    if (!isInitialized) {
      call("MPI_Init_thread", nullptr, nullptr, threadsSerialized, &provided);
      on_exit(finalize, this);
    }
    call("MPI_Comm_dup", constant("ompi_mpi_comm_world", 0x44000000), &world);
    call("MPI_Comm_set_errhandler", world,
         constant("ompi_mpi_errors_return", 0x54000001));
    call("MPI_Comm_rank", world, &rank);
    call("MPI_Comm_size", world, &size);
  }

  /// A process that fails just leaves, and the launcher then ends the others.
  /// Finalizing would wait for them while they wait for it.
  static void finalize(int status, void *self) noexcept try {
    if (status != 0)
      return;
    auto &mpi = *static_cast<Library *>(self);
    for (Message &message : mpi.outbox)
      mpi.call("MPI_Wait", &message.request, Status().data());
    int isFinalized = 0;
    mpi.call("MPI_Finalized", &isFinalized);
    if (!isFinalized)
      mpi.call("MPI_Finalize");
  } catch (const std::exception &) {
    std::_Exit(EXIT_FAILURE);
  }

  struct Message {
    std::vector<char> bytes;
    Handle request = 0;
  };
  std::recursive_mutex mutex;
  std::list<Message> outbox;
};

class MpiGroup final : public Group {
public:
  MpiGroup(int leader, int place) : isFirst(place == 0) {
    mpi.call("MPI_Comm_split", mpi.world, leader, place, &members);
  }

  void allGather(const Buffers &b) override { exchange("MPI_Allgather", b); }
  void allToAll(const Buffers &b) override { exchange("MPI_Alltoall", b); }

  void broadcast(const Buffers &b) override {
    if (isFirst && b.to != b.from)
      std::memcpy(b.to, b.from, b.bytes);
    mpi.call("MPI_Bcast", b.to, count(b.bytes), mpi.byte, 0, members);
  }

  void permute(const Buffers &b, int source, int target) override {
    mpi.call("MPI_Sendrecv", b.from, count(b.bytes), mpi.byte, mpi.peer(target),
             0, b.to, count(b.bytes), mpi.byte, mpi.peer(source), 0, members,
             Status().data());
  }

  void allReduce(const Buffers &b, const ElementType &type) override {
    add("MPI_Allreduce", b, type);
  }
  void reduceScatter(const Buffers &b, const ElementType &type) override {
    add("MPI_Reduce_scatter_block", b, type);
  }

private:
  void exchange(const char *function, const Buffers &b) {
    mpi.call(function, b.from, count(b.bytes), mpi.byte, b.to, count(b.bytes),
             mpi.byte, members);
  }

  void add(const char *function, const Buffers &b, const ElementType &type) {
    mpi.call(function, b.from, b.to, count(b.bytes / type.bytes),
             mpi.sumType(type), mpi.sum, members);
  }

  Library &mpi = Library::get();
  Handle members = 0;
  bool isFirst;
};

int tagOf(int64_t channel) {
  if (channel < 0 || channel > largestTag)
    throw Error(ErrorCode::Failed, "a channel must be 0 to " +
                                       std::to_string(largestTag) + "; got " +
                                       std::to_string(channel));
  return static_cast<int>(channel);
}

} // namespace

int join(int64_t processes) {
  int64_t size = wasLaunched() ? Library::get().size : 0;
  if (size != processes)
    throw Error(ErrorCode::Unavailable,
                "the program is for " + std::to_string(processes) +
                    (processes == 1 ? " process" : " processes") +
                    ", so start it with 'mpirun -n " +
                    std::to_string(processes) + "'" +
                    (size ? "; got " + std::to_string(size) : ""));
  return Library::get().rank;
}

std::unique_ptr<Group> split(int leader, int place) {
  return std::make_unique<MpiGroup>(leader, place);
}

void send(std::span<const char> bytes, int target, int64_t channel) {
  Library::get().send(bytes, target, tagOf(channel));
}

void receive(std::span<char> bytes, int source, int64_t channel) {
  Library &mpi = Library::get();
  mpi.call("MPI_Recv", bytes.data(), count(bytes.size()), mpi.byte, source,
           tagOf(channel), mpi.world, Status().data());
}

} // namespace ferrule::runtime::mpi

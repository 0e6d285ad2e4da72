// Processes that exchange tensors: through MPI for the host's memory, and
// through NCCL for a GPU's.

#pragma once

#include "runtime/core/Device.h"

namespace ferrule::runtime {

/// Every member makes the same calls in the same order. Members are numbered by
/// their place in the group. A group lives as long as the process.
class Group {
public:
  /// What a call reads and writes. `bytes` is the size of one member's part.
  struct Buffers {
    const void *from;
    void *to;
    size_t bytes;
    Stream stream;
  };
  static constexpr int nobody = -1;

  virtual ~Group() = default;

  virtual void allGather(const Buffers &buffers) = 0;
  virtual void allToAll(const Buffers &buffers) = 0;
  /// From the first member.
  virtual void broadcast(const Buffers &buffers) = 0;
  /// Sends to `target` while it receives from `source`.
  virtual void permute(const Buffers &buffers, int source, int target) = 0;
  // These two add.
  virtual void allReduce(const Buffers &buffers, const ElementType &type) = 0;
  virtual void reduceScatter(const Buffers &buffers,
                             const ElementType &type) = 0;
};

/// Defined in runtime/cuda. The same processes as `onHost`, which introduces
/// them to each other and may be null for a group of one.
std::unique_ptr<Group> createNcclGroup(int ordinal, int place, int size,
                                       Group *onHost);

} // namespace ferrule::runtime

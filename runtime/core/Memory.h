// Owning, recycling and moving the memory of any device.

#pragma once

#include "ferrule/ferrule.h"
#include "runtime/core/Device.h"

#include <mutex>

namespace ferrule::runtime {

/// Guards every free list in the runtime, for a few instructions at a time. It
/// is held across a fork, so the child finds it free and the lists whole.
std::mutex &freeListMutex();

/// Throws if there is no such device.
Device &findDevice(FerruleDevice id);

inline bool isSameDevice(FerruleDevice a, FerruleDevice b) {
  return a.kind == b.kind && (a.kind == FERRULE_CPU || a.ordinal == b.ordinal);
}

/// Copies between any two devices, and waits for the copy.
void transfer(FerruleDevice toDevice, void *to, FerruleDevice fromDevice,
              const void *from, size_t bytes);

/// Owns memory on a device.
class Block {
public:
  Block() = default;
  /// Even an empty block has an address.
  Block(Device &device, size_t bytes);
  Block(Block &&other) noexcept { swap(other); }
  Block &operator=(Block &&other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  /// A block that an earlier result of about that size has left, or a new one.
  /// This spares a call its page faults, or a call into the GPU's driver.
  static Block recycled(Device &device, size_t bytes);
  /// Leaves this block for `recycled`, dropping the oldest if too many wait.
  void recycle() &&;
  /// Lets enough blocks wait to serve calls whose results take this much.
  static void expectResults(size_t bytes);
  /// Frees all the blocks that wait.
  static void dropRecycled();

  /// Grows to at least `bytes`, without keeping the content.
  void *reserve(Device &owner, size_t bytes) {
    if (!memory || bytes > capacity) {
      *this = Block();
      *this = Block(owner, bytes);
    }
    return memory;
  }

  void *data() const { return memory; }
  size_t bytes() const { return capacity; }

private:
  void swap(Block &other) noexcept {
    std::swap(device, other.device);
    std::swap(memory, other.memory);
    std::swap(capacity, other.capacity);
  }

  Device *device = nullptr;
  void *memory = nullptr;
  size_t capacity = 0;
};

} // namespace ferrule::runtime

/// What a tensor that the runtime filled in owns.
struct FerruleBuffer {
  /// Empty if the tensor lives in a donated input.
  ferrule::runtime::Block block;
  std::vector<int64_t> shape;

  ~FerruleBuffer() { std::move(block).recycle(); }
};

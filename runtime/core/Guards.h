// Stand-ins for a launch's operands, each between two runs of guard bytes. A
// program that was compiled with --guard-buffers launches on these.

#pragma once

#include "runtime/core/Memory.h"

namespace ferrule::runtime {

class Guards {
public:
  Guards(Device &device, DeviceContext &context)
      : device(device), context(context) {}

  /// The address of a stand-in for `bytes` at `address`. All but what is `read`
  /// starts as bytes of 255, which are a NaN in most types.
  Word add(Word address, Word bytes, bool read, bool written);
  /// Waits for the launches, and copies back what they wrote. Gives the number,
  /// from 1, of the first stand-in whose guards have changed; 0 if none has.
  Word remove();
  void clear() { standIns.clear(); }

private:
  struct StandIn {
    Block block;
    Word original, bytes;
    bool written;
  };

  Device &device;
  DeviceContext &context;
  std::vector<StandIn> standIns;
};

} // namespace ferrule::runtime

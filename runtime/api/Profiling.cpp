#include "runtime/api/Profiling.h"

#include <exception>

using namespace ferrule::runtime;

void ferrule_internal_observe(LaunchObserver *observer) {
  LaunchObserver::ofThisThread() = observer;
}

void ferrule_internal_find_limits(FerruleDevice device, DeviceLimits *limits) {
  try {
    *limits =
        device.kind == FERRULE_CUDA ? cudaLimits(device.ordinal) : cpuLimits();
  } catch (const std::exception &) {
    *limits = {};
  }
}

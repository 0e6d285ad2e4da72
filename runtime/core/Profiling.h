// The time that each launch takes, and the least that it could.

#pragma once

#include <chrono>
#include <cstdint>

namespace ferrule::runtime {

class LaunchObserver {
public:
  using Clock = std::chrono::steady_clock;
  using Microseconds = std::chrono::duration<double, std::micro>;

  /// Null unless this thread's calls are being profiled.
  static LaunchObserver *&ofThisThread() {
    thread_local LaunchObserver *observer = nullptr;
    return observer;
  }

  /// `name` is a kernel's, or `library_N`, or `copy`.
  virtual void record(const char *name, Clock::time_point start,
                      Microseconds time) = 0;

protected:
  ~LaunchObserver() = default;
};

/// The two sides of a device's roofline. Zero stands for a rate that is
/// unknown.
struct DeviceLimits {
  double bytesPerSecond = 0;
  /// For factors of 1, 2, 4 and 8 bytes.
  double flopsPerSecond[4] = {};
};

/// Defined in runtime/cpu. It takes a fraction of a second.
DeviceLimits cpuLimits();
/// Defined in runtime/cuda, from the GPU's clocks and widths.
DeviceLimits cudaLimits(int ordinal);

} // namespace ferrule::runtime

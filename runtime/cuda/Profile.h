// Times each launch.

#pragma once

#include "runtime/core/Profiling.h"
#include "runtime/cuda/Launcher.h"

namespace ferrule::runtime::cuda {

/// Runs the launches one by one with events between them, and waits. Nothing
/// overlaps, and each time includes an event's own few microseconds.
void timeLaunches(Launcher &launcher, const Manifest &manifest,
                  const Recording &recording, CUstream stream,
                  LaunchObserver &observer);

} // namespace ferrule::runtime::cuda

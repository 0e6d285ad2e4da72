// What `ferrule-run --profile` needs of the runtime. It is internal.

#pragma once

#include "ferrule/ferrule.h"
#include "runtime/core/Profiling.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Has this thread's calls time their launches, until it is given null.
FERRULE_API void
ferrule_internal_observe(ferrule::runtime::LaunchObserver *observer);

/// Takes a fraction of a second.
FERRULE_API void
ferrule_internal_find_limits(FerruleDevice device,
                             ferrule::runtime::DeviceLimits *limits);
}
// NOLINTEND(readability-identifier-naming)

// What `ferrule.runner` needs of the runtime. It is internal.

#pragma once

#include "ferrule/ferrule.h"

/// Opens a library as a model would, and gives its file, or "". The text lasts
/// until this thread's next call.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" FERRULE_API const char *
ferrule_internal_find_library(const char *name);

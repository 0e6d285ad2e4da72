// Which loops run sooner as one kernel than as a launch for each segment.

#pragma once

#include "compiler/Support/LLVM.h"
#include "compiler/Support/Target.h"

namespace ferrule::generator {

/// The most threads of a GPU that run such a loop.
inline constexpr int64_t loopThreads = 512;

bool isSmallLoop(Operation *op, const Target &target);

/// The elements that a static op writes: for an update, only those it changes.
int64_t elementsWritten(Operation *op);

} // namespace ferrule::generator

// The families of built-in handlers. Each is asked once for every call in a
// program, as the program is initialized, and gives nothing for a name that is
// not its own. That is when it opens its library.

#pragma once

#include "runtime/core/Handler.h"

namespace ferrule::runtime {

std::optional<Handler> findCheck(const CustomCallSpec &spec,
                                 FerruleDevice device);
std::optional<Handler> findKernelLog(const CustomCallSpec &spec,
                                     FerruleDevice device);
std::optional<Handler> findSolver(const CustomCallSpec &spec,
                                  FerruleDevice device);
std::optional<Handler> findCollective(const CustomCallSpec &spec,
                                      FerruleDevice device);

} // namespace ferrule::runtime

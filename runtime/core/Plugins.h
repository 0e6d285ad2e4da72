// The handlers that plugins have given this process.

#pragma once

#include "runtime/core/Handler.h"

namespace ferrule::runtime {

/// Gives false, and loads nothing, for a plugin of the compiler.
bool loadPlugin(const std::string &path);

/// Looks among those loaded, then on FERRULE_PLUGIN_PATH, and never anywhere
/// that the executable names. Throws if the call needs a plugin that is absent.
std::optional<Handler> findPluginHandler(const CustomCallSpec &spec);

} // namespace ferrule::runtime

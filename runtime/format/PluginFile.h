// Finds and opens plugins, for the compiler and for the runtime.

#pragma once

#include "runtime/format/Result.h"

#include <cstdint>
#include <span>
#include <vector>

struct FerruleOffer;
struct FerrulePlugin;

namespace ferrule::format {

/// The files that FERRULE_PLUGIN_PATH names, and the `.so` files of its
/// folders.
std::vector<std::string> pluginsOnPath();

/// A plugin of this API's version, none of whose code has run. Errors name it.
struct PluginFile {
  static Result<PluginFile> inspect(const std::string &path);
  /// The library stays loaded for the life of the process.
  Result<const FerrulePlugin *> open() const;
  Failure refuse(const std::string &cause) const;

  /// Absolute.
  std::string path;
  /// Zero for a plugin of the runtime.
  uint32_t mlirVersion = 0;
};

/// Each has a name and a function.
Result<std::span<const FerruleOffer>> offersOf(const FerrulePlugin &plugin);

} // namespace ferrule::format

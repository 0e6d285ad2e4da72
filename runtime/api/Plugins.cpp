#include "runtime/core/Plugins.h"

#include "ferrule/plugin.h"
#include "runtime/api/Boundary.h"

using namespace ferrule::runtime;

FerruleStatus ferrule_load_plugin(const char *path) {
  return guard([&] {
    if (!loadPlugin(given(path, "path")))
      throw Error(ErrorCode::InvalidArgument,
                  std::string("cannot load the plugin '") + path +
                      "': it extends the compiler, not the runtime");
  });
}

#include "python/bindings/Plugins.h"

#include "compiler/Driver/Plugins.h"
#include "python/bindings/Unwrap.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ferrule::python {

void bindPlugins(nb::module_ &module) {
  module.def("load_plugins", [](const std::vector<nb::bytes> &given) {
    std::vector<std::string> paths;
    paths.reserve(given.size());
    for (const nb::bytes &path : given)
      paths.emplace_back(path.c_str(), path.size());
    unwrap(loadPlugins(paths));
  });
  module.def("plugins", [] {
    nb::list plugins;
    for (const Plugin &plugin : loadedPlugins()) {
      nb::list offers;
      for (const auto &[kind, name, description] : plugin.offers)
        offers.append(nb::make_tuple(kind, name, toPython(description)));
      plugins.append(nb::make_tuple(toPython(plugin.name),
                                    nb::bytes(plugin.path.c_str()), offers));
    }
    return plugins;
  });
  module.def("describe_plugins", [] { return toPython(describePlugins()); });
  module.def("digest_of_plugins", digestOfPlugins);
}

void loadInstalledPlugins() {
  nb::module_::import_("ferrule._plugins").attr("load_installed")();
}

} // namespace ferrule::python

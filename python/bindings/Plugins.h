// The functions of `ferrule._compiler` that load and list plugins.

#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void bindPlugins(nanobind::module_ &module);

/// Each way into the compiler first loads what Python's entry points name.
void loadInstalledPlugins();

} // namespace ferrule::python

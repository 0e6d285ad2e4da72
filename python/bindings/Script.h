// `ferrule._compiler.Script`, with which a front end in Python builds a module.

#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void bindScript(nanobind::module_ &module);

} // namespace ferrule::python

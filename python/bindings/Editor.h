// The class of `ferrule._compiler` that `ferrule.ir` is made from.

#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void bindEditor(nanobind::module_ &module);

} // namespace ferrule::python

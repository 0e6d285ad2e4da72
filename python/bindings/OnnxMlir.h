// The functions of `ferrule._compiler` that ONNX-MLIR's toolkit is made from.

#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void bindOnnxMlir(nanobind::module_ &module);

} // namespace ferrule::python

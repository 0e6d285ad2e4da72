// Runs Python functions as the handlers of custom calls.

#pragma once

#include "ferrule/handler.h"
#include "python/bindings/Common.h"

namespace ferrule::python {

/// A FerruleHandler for host memory. `function` is a Python object, to be
/// called with the operands, the results to fill, and the attributes.
void runPythonHandler(const FerruleCustomCall *call, void *function) noexcept;

/// As `check`, for a model's call: a handler's exception is the error's cause.
void checkCall(FerruleStatus status);

} // namespace ferrule::python

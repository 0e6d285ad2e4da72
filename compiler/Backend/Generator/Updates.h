// The ops that change part of a tensor in place.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

bool isUpdate(Operation *op);
/// Applies a `dynamic_update_slice` or a `scatter` to the kernel's outputs.
void emitUpdate(Kernel &k, Operation *op);

} // namespace ferrule::generator

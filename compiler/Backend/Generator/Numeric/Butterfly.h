// Fourier transforms that fit in registers.

#pragma once

#include "compiler/Backend/Generator/Numeric/Number.h"

namespace ferrule::generator {

/// Writes the forward transform of `n` complex numbers as straight-line code.
/// It reads each input once and late, and gives up each result early.
void emitButterfly(int64_t n, function_ref<Number(int64_t)> read,
                   function_ref<void(int64_t, Number)> write);

} // namespace ferrule::generator

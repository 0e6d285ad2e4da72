// The kernel of a matmul or a convolution on sm_90.

#pragma once

#include "compiler/Backend/Generator/Gpu/HopperFactors.h"
#include "compiler/Backend/Generator/Gpu/HopperSchedule.h"

namespace ferrule::generator {

void emitHopperKernel(Job &job, const Contraction &product,
                      const HopperFactors &factors,
                      const HopperSchedule &schedule);

} // namespace ferrule::generator

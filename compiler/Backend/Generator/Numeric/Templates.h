// The templates of the `numeric` dialect, which serve both devices.

#pragma once

#include "compiler/Backend/Generator/Core/Template.h"

namespace ferrule::generator {

extern const Template fourierTransform;
extern const Template smallSolver;

/// If the segment ends by joining the two parts of complex numbers, emits a
/// loop with whole vectors of each part, and says so.
bool emitInterleavingLoop(Job &job);

} // namespace ferrule::generator

// The templates of the `numeric` dialect, which serve both devices.

#pragma once

#include "compiler/Backend/Generator/Core/Template.h"

namespace ferrule::generator {

extern const Template fourierTransform;
extern const Template smallSolver;

} // namespace ferrule::generator

// Runs the body of a reduction, a scatter or a sort in registers.

#pragma once

#include "compiler/Backend/Generator/Core/Elemental.h"

namespace ferrule::generator {

/// See `Elemental::apply`.
Vals applyRegion(Elemental &elements, Region &region, ArrayRef<Val> arguments);

} // namespace ferrule::generator

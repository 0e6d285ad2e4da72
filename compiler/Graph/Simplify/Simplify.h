// The families of rules that the simplifier applies. None of them changes an
// infinity, a NaN or the sign of a zero.

#pragma once

#include "compiler/Graph/Rewriting.h"

namespace ferrule::graph {

void addFoldingRules(Rules &rules);
void addMovementRules(Rules &rules);
void addArithmeticRules(Rules &rules);

/// Takes out of each loop's state what never changes.
void simplifyLoops(Operation *root);

} // namespace ferrule::graph

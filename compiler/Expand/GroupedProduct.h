#pragma once

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {

/// `lhs` is [M, K], `rhs` is [G, K, N] and `sizes` is [G], all static.
Value multiplyInGroups(Graph &g, Value lhs, Value rhs, Value sizes,
                       Type element);

} // namespace ferrule::expand

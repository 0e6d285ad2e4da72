#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

namespace ferrule {

/// Bounds on every element of a tensor of integers, from the ops that compute
/// it: a count of booleans is at most their number, a clamp has its limits.
Bounds boundsOfElements(Value integers);

} // namespace ferrule

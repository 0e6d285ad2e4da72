#pragma once

#include "llvm/ADT/StringRef.h"

namespace ferrule {

/// On a `stablehlo.rng`: an integer that is mixed into the model's seed.
inline constexpr llvm::StringLiteral seedAttrName = "ferrule.seed";

} // namespace ferrule

// Products of floats of 8 bits or fewer, on tensor cores.

#pragma once

#include "compiler/Backend/Generator/Core/Contraction.h"

namespace ferrule::generator {

inline bool isByteFloat(Type element) {
  return isa<FloatType>(element) && element.getIntOrFloatBitWidth() <= 8;
}

/// Whether sm_90's FP8 instructions may compute it. Their sums keep only about
/// 14 bits, so the op's `algorithm` must allow imprecise accumulation.
bool suitsFp8Cores(Operation *op, const Target &target);

/// Those instructions read both factors with the depth innermost.
void storeFactorsByDepth(Operation *op, RewriterBase &rewriter);

/// Converts both factors to bf16, which holds all their values.
void widenFactors(Operation *op, RewriterBase &rewriter);

} // namespace ferrule::generator

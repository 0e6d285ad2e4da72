// A few vectors times a matrix that is computed from weights of 8 bits or
// fewer. Reading the matrix is all the cost, so the weights stay packed, and
// the kernel computes each element as it goes.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

/// Whether a matmul's right factor is an elementwise function of such weights.
bool hasNarrowWeights(Operation *op);
void packNarrowWeights(Operation *op, RewriterBase &rewriter);

/// Emits the segment if its weights were packed, and says whether it did.
bool emitWithNarrowWeights(Job &job, Operation *anchor);

} // namespace ferrule::generator

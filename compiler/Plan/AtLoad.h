// Which work can be done once, when a model is loaded.

#pragma once

#include "compiler/Support/LLVM.h"

namespace ferrule {

/// Whether each call must run the op, even if its operands are the same in all.
bool belongsToCall(Operation *op);

} // namespace ferrule

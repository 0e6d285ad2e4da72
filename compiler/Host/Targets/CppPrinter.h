// Prints a host program as C++. Upstream's EmitC gives every constant and cast
// a variable of its own; here a launch is one statement.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule::deploy {

/// Prints the kernels' declarations, and each function as a
/// FerruleProgramFunction. The symbols must be identifiers already.
LogicalResult printHostProgram(ModuleOp module, raw_ostream &out);

} // namespace ferrule::deploy

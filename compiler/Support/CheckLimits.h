// Holds a module to the limits in runtime/format/Limits.h.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace ferrule {

/// Refuses a module that is past a limit, or would be with its calls inlined.
/// The module need not be valid, since verifiers too rely on the limits. The
/// time taken follows the size of the module as it is written.
LogicalResult checkLimits(ModuleOp module);

/// What every reader says of these.
std::string tooManyOperations();
std::string tooManyDimensions(uint64_t rank);

/// Whether sizes in bytes and strides stay far from overflow. Empty and dynamic
/// dimensions count as 1, because strides are products of the others.
bool isAddressable(ArrayRef<int64_t> shape);

/// The elements of a tensor, and its size with a whole byte for each narrow
/// one. Both saturate.
uint64_t countOf(ShapedType type);
uint64_t bytesWrittenOut(ShapedType type);

} // namespace ferrule

// How a complex tensor crosses the boundary of a program that has only real
// ones: as the same memory, with the two parts along a last dimension.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace ferrule {

/// On an argument, a result or a weight of the type `tensor<...x2xT>`: users
/// know it as `tensor<...xcomplex<T>>`. On a custom call it has a flag for each
/// operand, and then for each result.
inline constexpr llvm::StringLiteral complexAttrName = "ferrule.complex";

} // namespace ferrule

// The values of a tensor's elements.

#pragma once

#include "runtime/format/Tensor.h"

namespace ferrule::format {

/// Booleans count.
bool isInteger(const ElementType &type);
/// The type of a complex number's parts; any other type is its own.
const ElementType &partOf(const ElementType &type);
/// The bits that a real type uses of its bytes.
int bitsOf(const ElementType &type);

// The first element in `bytes`.
int64_t readInteger(const ElementType &type, std::string_view bytes);
double readReal(const ElementType &type, std::string_view bytes);

/// Nested lists: "[[1, 2], [3, 4]]". A large tensor shows only its edges.
std::string printElements(const TensorView &tensor);

/// Rounds f32 elements to the nearest bf16, ties to even.
std::string roundToBf16(std::string_view f32Bytes);

} // namespace ferrule::format

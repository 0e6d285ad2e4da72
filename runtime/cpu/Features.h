// Whether this CPU can run a program's code. Each check throws an Error that
// says what is lacking, where the code would have died of an illegal
// instruction.

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ferrule::runtime {

/// What is not an ELF file passes, for the loader to refuse.
void requireInstructionSet(std::string_view image);
/// The names are LLVM's.
void requireFeatures(std::span<const std::string> features);

} // namespace ferrule::runtime

// Links ELF objects with the embedded lld, so that no toolchain is needed.

#pragma once

#include "compiler/Support/LLVM.h"
#include "runtime/format/File.h"

#include <vector>

namespace ferrule {

/// The content of a file, in parts that are never copied together.
using Pieces = std::vector<std::string_view>;

uint64_t sizeOf(const Pieces &pieces);
std::string join(const Pieces &pieces);

/// The inputs are objects and shared libraries. `flags` are lld's.
format::Result<format::MappedFile> linkObjects(ArrayRef<Pieces> inputs,
                                               ArrayRef<std::string> flags);

} // namespace ferrule

// Users' names, made safe for generated C, C++ and CMake.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/ADT/StringSet.h"

namespace ferrule::deploy {

/// The identifier that a model's exported names start with.
std::string modelName(StringRef text);

/// In double quotes, with nothing that could end a line or a comment.
std::string quoted(StringRef text);

/// Gives out identifiers that differ from each other and from the keywords.
class Identifiers {
public:
  Identifiers();

  /// `text` starts with a letter.
  std::string make(const Twine &text);

private:
  llvm::StringSet<> taken;
};

} // namespace ferrule::deploy

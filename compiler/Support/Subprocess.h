// Runs another program, with no shell.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <string>

namespace ferrule {

struct Finished {
  /// "exited with status 3", or empty if all went well.
  std::string failure;
  std::string output, errors;
};

/// Gives `input` to the program in `folder`, or here if that is empty, and
/// waits for it. A name without a slash is looked for on the PATH.
llvm::Expected<Finished> runProgram(ArrayRef<std::string> words,
                                    const std::string &folder, StringRef input);

/// The words as a shell would need them, for a message.
std::string quoteCommand(ArrayRef<std::string> words);

} // namespace ferrule

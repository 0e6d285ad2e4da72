// The generator's templates, as a schedule sees them.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/Operation.h"

#include <string>

namespace ferrule {

/// The names of those that can run an op which takes a schedule.
SmallVector<StringRef> templatesFor(Operation *op);

/// A table, in Markdown, of every template's parameters.
std::string listTemplates();

} // namespace ferrule

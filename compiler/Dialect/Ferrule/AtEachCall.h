// Keeps work on weights from being done once, at load.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/Operation.h"

namespace ferrule {

/// On an op that widens a weight. Its result is computed by each call that
/// reads it, so that only the narrow weight stays in memory.
inline constexpr llvm::StringLiteral atEachCallAttrName =
    "ferrule.at_each_call";

inline bool runsAtEachCall(Operation *op) {
  return op->hasAttr(atEachCallAttrName);
}

/// Marks the op that defines `value`.
inline Value atEachCall(Value value) {
  value.getDefiningOp()->setAttr(atEachCallAttrName,
                                 UnitAttr::get(value.getContext()));
  return value;
}

} // namespace ferrule

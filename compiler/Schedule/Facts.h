// What a schedule can know of an op, and so match it by.

#pragma once

#include "compiler/Schedule/Fields.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

/// Ops of the graph that a schedule cannot tell apart, but by their names.
struct OpClass {
  /// The first is `op`: matmul, convolution, attention or reduction. A size
  /// that varies is a string.
  Fields facts;
  SmallVector<Operation *> ops;

  StringRef kind() const { return cast<StringAttr>(facts.front().getValue()); }
};

inline constexpr llvm::StringLiteral opKinds[] = {"matmul", "convolution",
                                                  "attention", "reduction"};

/// The ops that can have a schedule, in the order of the first of each class.
std::vector<OpClass> classifyOps(ModuleOp graph);

} // namespace ferrule

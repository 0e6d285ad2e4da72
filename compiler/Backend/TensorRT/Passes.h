// From the graph level to a network that TensorRT's builder accepts. Each step
// is also a pass of `ferrule-opt`.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

namespace ferrule::tensorrt {

struct ConversionOptions {
  /// The ops of the dialect that the library has no layer for: "attention".
  std::set<std::string> missingLayers;
  /// Whether a network may hold constants other than one repeated number, and
  /// so compute with them when it is built.
  bool holdsConstants = true;
  /// The values of the weights that a network may hold, by name; or null.
  DictionaryAttr weights;
};

/// Why an op of the graph level cannot become layers; empty if it can.
std::string objectionTo(Operation *op, const ConversionOptions &options);
/// Replaces each op that can become layers, and leaves the others.
void convertToLayers(func::FuncOp function, const ConversionOptions &options);

/// Removes the transposes, reshapes and broadcasts that layers can do without.
LogicalResult eliminateMovement(Operation *root);
/// Finds activations and normalisations in simpler layers.
LogicalResult raiseLayers(Operation *root);
/// Rewrites what TensorRT would refuse, or compute less exactly than it should.
LogicalResult applyWorkarounds(Operation *root);

/// Leaves only what can be translated: expands shorthands, applies workarounds.
LogicalResult legalize(Operation *root);
/// All the steps after the conversion.
LogicalResult optimizeAndLegalize(Operation *root);

} // namespace ferrule::tensorrt

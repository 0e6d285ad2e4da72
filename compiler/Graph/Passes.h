// The graph phase: from any StableHLO to one flat, simplified function whose
// contractions, norms and attention are ops of the `fused` dialect.

#pragma once

#include "compiler/Dialect/Fused/FusedOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace ferrule {

struct GraphOptions {
  /// Whether small constants are computed at compile time.
  bool fold = true;
};

/// The start of the phase, which leaves one function whose types hold all its
/// sizes, and then the rest. Both are for a pass manager of modules.
void buildShapePipeline(OpPassManager &passes);
void buildGraphPipeline(OpPassManager &passes, const GraphOptions &options);
/// Registers each pass, and the whole phase as `graph`.
void registerGraphPasses();

namespace graph {
#define GEN_PASS_DECL
#include "compiler/Graph/Passes.h.inc"
} // namespace graph

} // namespace ferrule

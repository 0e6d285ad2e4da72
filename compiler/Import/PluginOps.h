// The elementwise ops that plugins add to every front end. Each is one formula
// on scalars, which is lifted to whatever the front end computes on.

#pragma once

#include "compiler/Support/LLVM.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ferrule {

struct PluginOp {
  /// "domain.op". It lasts as long as the process.
  StringRef name;
  uint32_t operands;
  Value (*formula)(OpBuilder &, Location, ValueRange);
};

void addPluginOp(const PluginOp &op);
std::vector<PluginOp> pluginOps();

/// Replaces each `stablehlo.custom_call` and `tt.extern_elementwise` that names
/// such an op with its formula.
LogicalResult expandPluginOps(ModuleOp module);
std::unique_ptr<Pass> createExpandPluginOpsPass();

} // namespace ferrule

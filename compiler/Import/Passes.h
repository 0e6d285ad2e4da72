// The passes of the import phase. Others than the driver use Import.h.

#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"
#include "compiler/Import/Import.h"
#include "mlir/Pass/Pass.h"

namespace ferrule::importer {

#define GEN_PASS_DECL
#include "compiler/Import/Passes.h.inc"

/// Replaces the requested arguments of the entry point by `ferrule.weight` ops.
std::unique_ptr<Pass> createBindWeightsPass(ArrayRef<WeightRequest> weights);

/// Adds as much of Shardy's `sdy` dialect as it takes to read JAX's modules.
void registerShardingDialect(DialectRegistry &registry);
/// Enough of StableHLO's `check` dialect to read self-checking programs.
void registerCheckDialect(DialectRegistry &registry);

} // namespace ferrule::importer

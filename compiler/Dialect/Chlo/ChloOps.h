// The `chlo` dialect: functions that frameworks emit beside StableHLO.

#pragma once

#include "compiler/Dialect/Stablehlo/StablehloOps.h"

#include "compiler/Dialect/Chlo/ChloDialect.h.inc"

#define GET_OP_CLASSES
#include "compiler/Dialect/Chlo/ChloOps.h.inc"

namespace ferrule::chlo {

/// The result's dimensions that those of a `broadcast_` op's operand become:
/// the last ones, unless `broadcast_dimensions` places an operand of a lower
/// rank.
SmallVector<int64_t, 4> broadcastAxes(Operation *op, Value operand);
LogicalResult verifyBroadcast(Operation *op);

} // namespace ferrule::chlo

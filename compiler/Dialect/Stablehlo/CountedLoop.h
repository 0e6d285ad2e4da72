// Loops that work through tensors of static shape, a part in each turn.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"

namespace ferrule {

/// for (i = 0; i < count; ++i) state = step(i, state), where `i` is of i64.
SmallVector<Value>
countedLoop(GraphBuilder &g, const Expr &count, ValueRange initial,
            function_ref<SmallVector<Value>(Value, ValueRange)> step);

/// `count` elements of `x` along `axis`, from a scalar `start`.
Value readPart(GraphBuilder &g, Value x, int64_t axis, Value start,
               int64_t count);
/// `x`, with `part` written along `axis` from a scalar `start`.
Value writePart(GraphBuilder &g, Value x, int64_t axis, Value start,
                Value part);

} // namespace ferrule

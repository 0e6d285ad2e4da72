// Intel's matrix unit, which multiplies tiles of 16 rows by 64 bytes.

#pragma once

#include "compiler/Backend/Generator/Cpu/RegisterTile.h"

namespace ferrule::generator::amx {

/// Two tiles by two of sums.
inline constexpr RegisterTile sums = {32, 32};
/// One instruction takes this much of each left row.
inline constexpr int64_t rowBytes = 64;

bool multiplies(const Target &target, Type element, Type accumulator);

/// Brackets a kernel's use of the unit.
void acquire(CpuKernel &kernel);
void release(CpuKernel &kernel);

/// out[32, 32] = lhs[32, depth] * rhs. The right operand is a panel in which
/// the steps that make up four bytes lie side by side. `depth` is whole tiles.
void multiply(CodeBuilder &code, const Buffer &lhs, int64_t lhsRowStride,
              const Buffer &rhs, const Buffer &out, int64_t outRowStride,
              int64_t depth);

} // namespace ferrule::generator::amx

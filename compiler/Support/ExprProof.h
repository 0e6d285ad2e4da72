// Proves inequalities that an Expr's bounds alone do not show.

#pragma once

#include "compiler/Support/Expr.h"

#include <map>

namespace ferrule {

/// Whether `expr` is provably at least 0 within its symbols' bounds.
bool isNonNegative(const Expr &expr);

std::map<unsigned, Bounds> symbolsOf(const Expr &expr);
/// The bounds of `t`, where `s = times * t + offset`.
Bounds unscale(Bounds s, int64_t times, int64_t offset = 0);

} // namespace ferrule

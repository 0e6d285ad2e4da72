#include "compiler/Support/ExprProof.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

namespace ferrule {

std::map<unsigned, Bounds> symbolsOf(const Expr &expr) {
  std::map<unsigned, Bounds> symbols;
  expr.forEachSymbol([&](unsigned id, Bounds bounds) { symbols[id] = bounds; });
  return symbols;
}

Bounds unscale(Bounds s, int64_t times, int64_t offset) {
  return {llvm::divideCeilSigned(s.min - offset, times),
          s.max >= Bounds::unbounded
              ? s.max
              : llvm::divideFloorSigned(s.max - offset, times)};
}

/// Bounds forget that two terms share a symbol. Counting each symbol from its
/// least value recovers `a * b - a >= 0`, and trying each remainder of a symbol
/// recovers `a - a / 2 >= 0`.
static bool prove(const Expr &expr, int splits) {
  if (expr.bounds().min >= 0)
    return true;
  // Counting from further away than this could overflow a coefficient.
  constexpr int64_t furthest = 1 << 15;
  Expr shifted = expr;
  for (auto [id, bounds] : symbolsOf(expr))
    if (bounds.min != 0 && std::abs(bounds.min) <= furthest)
      shifted = shifted.substitute(
          id, Expr::symbol(id, unscale(bounds, 1, bounds.min)) + bounds.min);
  if (shifted.bounds().min >= 0)
    return true;

  constexpr int64_t mostCases = 32;
  for (const Expr::Term &term : expr.terms()) {
    for (const auto &atom : term.factors) {
      int64_t cases = atom->divisor.constant().value_or(0);
      std::map<unsigned, Bounds> symbols = symbolsOf(atom->dividend);
      if (splits == 0 || cases < 2 || cases > mostCases || symbols.empty())
        continue;
      auto [id, bounds] = *symbols.begin();
      return llvm::all_of(llvm::seq(cases), [&](int64_t remainder) {
        Bounds part = unscale(bounds, cases, remainder);
        return part.min > part.max ||
               prove(expr.substitute(id, Expr::symbol(id, part) * cases +
                                             remainder),
                     splits - 1);
      });
    }
  }
  return false;
}

bool isNonNegative(const Expr &expr) { return prove(expr, /*splits=*/2); }

} // namespace ferrule

#include "compiler/Graph/Shapes/Signature.h"

#include <numeric>

namespace ferrule::graph {
namespace {

using Atom = Expr::Atom;

/// The atom of `term`, if it has just one and that is of this kind.
const Atom *soleAtom(const Expr::Term &term, Atom::Kind kind) {
  bool matches = term.factors.size() == 1 && term.factors[0]->kind == kind;
  return matches ? term.factors[0].get() : nullptr;
}

/// The first value from `bad` towards `good` that passes, given that `good`
/// does and `bad` does not.
int64_t bisect(int64_t bad, int64_t good, function_ref<bool(int64_t)> passes) {
  while (std::abs(good - bad) > 1) {
    int64_t middle = std::midpoint(bad, good);
    (passes(middle) ? good : bad) = middle;
  }
  return good;
}

/// Whether `expr` is sure to be negative for these values of its one symbol.
bool isNegativeWithin(const Expr &expr, unsigned id, Bounds range,
                      int halvings = 8) {
  if (range.min > range.max)
    return true;
  if (range.min == range.max)
    return isNonNegative(expr.substitute(id, range.min) * -1 - 1);
  if (isNonNegative(expr.substitute(id, Expr::symbol(id, range)) * -1 - 1))
    return true;
  int64_t middle = std::midpoint(range.min, range.max);
  return halvings > 0 &&
         isNegativeWithin(expr, id, {range.min, middle}, halvings - 1) &&
         isNegativeWithin(expr, id, {middle + 1, range.max}, halvings - 1);
}

} // namespace

Signature::Signature(ArrayRef<Shape> arguments) : shapes(arguments) {
  for (const Shape &shape : shapes)
    for (const Expr &size : shape)
      size.forEachSymbol(
          [&](unsigned id, Bounds) { symbols = std::max(symbols, id + 1); });
}

bool Signature::requireZero(const Expr &expr) {
  ArrayRef<Expr::Term> terms = expr.terms();
  if (isNonNegative(expr) && isNonNegative(expr * -1))
    return true;

  // x == m * (x / m), or a multiple of that: x % m == 0.
  for (const Expr::Term &term : terms) {
    const Atom *quotient = soleAtom(term, Atom::Kind::Quotient);
    if (!quotient || !quotient->divisor.isConstant())
      continue;
    Expr remainder = quotient->dividend % quotient->divisor;
    Expr lost = quotient->dividend -
                quotient->dividend / quotient->divisor * quotient->divisor;
    int64_t times = -term.coefficient / quotient->divisor.constantTerm();
    if (expr == lost * times)
      return requireZero(remainder);
  }

  // (k * s) % m == 0: s is a multiple of what k lacks.
  if (terms.size() == 1 && expr.constantTerm() == 0) {
    const Atom *remainder = soleAtom(terms[0], Atom::Kind::Remainder);
    if (remainder && remainder->divisor.isConstant() &&
        symbolsOf(remainder->dividend).size() == 1) {
      auto [id, bounds] = *symbolsOf(remainder->dividend).begin();
      int64_t modulus = remainder->divisor.constantTerm();
      int64_t times =
          modulus / std::gcd(modulus, remainder->dividend.divisor());
      Bounds reduced = unscale(bounds, times);
      Expr multiple = Expr::symbol(id, reduced) * times;
      if (reduced.min > reduced.max || expr.substitute(id, multiple) != 0)
        return false;
      replace(id, multiple);
      return true;
    }
  }

  const Atom *s =
      terms.empty() ? nullptr : soleAtom(terms[0], Atom::Kind::Symbol);
  if (!s)
    return false;

  // a * s + c == 0: s is a constant.
  if (terms.size() == 1) {
    auto [value, rest] = std::div(-expr.constantTerm(), terms[0].coefficient);
    if (rest != 0 || value < s->bounds.min || value > s->bounds.max)
      return false;
    replace(s->symbol, value);
    return true;
  }

  // a * s == b * t: both are multiples of one symbol.
  const Atom *t = soleAtom(terms[1], Atom::Kind::Symbol);
  int64_t a = terms[0].coefficient, b = -terms[1].coefficient;
  if (!t || terms.size() != 2 || expr.constantTerm() != 0 || (a < 0) != (b < 0))
    return false;
  int64_t sTimes = std::abs(b) / std::gcd(a, b);
  int64_t tTimes = std::abs(a) / std::gcd(a, b);
  Bounds first = unscale(s->bounds, sTimes),
         second = unscale(t->bounds, tTimes);
  Bounds both = {std::max(first.min, second.min),
                 std::min(first.max, second.max)};
  if (both.min > both.max)
    return false;
  Expr common = Expr::symbol(s->symbol, both);
  replace(s->symbol, common * sTimes);
  replace(t->symbol, common * tTimes);
  return true;
}

bool Signature::requireNonNegative(const Expr &expr) {
  if (isNonNegative(expr))
    return true;
  std::map<unsigned, Bounds> symbols = symbolsOf(expr);
  if (symbols.size() != 1)
    return false;

  auto [id, bounds] = *symbols.begin();
  auto holdsWithin = [&](int64_t min, int64_t max) {
    return isNonNegative(expr.substitute(id, Expr::symbol(id, {min, max})));
  };
  auto from = [&](int64_t min) { return holdsWithin(min, bounds.max); };
  auto upTo = [&](int64_t max) { return holdsWithin(bounds.min, max); };
  int64_t far = std::min<int64_t>(bounds.max, INT32_MAX);
  Bounds kept = bounds;
  if (far > bounds.min && from(far))
    kept.min = bisect(bounds.min, far, from);
  else if (far > bounds.min && upTo(bounds.min))
    kept.max = upTo(far) ? far : bisect(far, bounds.min, upTo);
  else
    return false;
  // A size is not wrong just because no proof was found for it.
  if (!isNegativeWithin(expr, id, {bounds.min, kept.min - 1}) ||
      (kept.max < far && !isNegativeWithin(expr, id, {kept.max + 1, far})))
    return false;
  replace(id, Expr::symbol(id, kept));
  return true;
}

void Signature::replace(unsigned symbol, const Expr &value) {
  for (Shape &shape : shapes)
    for (Expr &size : shape)
      size = size.substitute(symbol, value);
  ++narrowings;
}

void Signature::renumber() {
  std::map<unsigned, unsigned> numbers;
  for (Shape &shape : shapes) {
    for (Expr &size : shape) {
      for (auto [id, bounds] : symbolsOf(size)) {
        unsigned number = numbers.try_emplace(id, numbers.size()).first->second;
        size = size.substitute(id, Expr::symbol(number, bounds));
      }
    }
  }
}

} // namespace ferrule::graph

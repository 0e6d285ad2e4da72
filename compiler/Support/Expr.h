// The one algebra of sizes and indices.

#pragma once

#include "compiler/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <bit>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>

namespace ferrule {

/// Inclusive bounds. Arithmetic on them saturates at `unbounded`.
struct Bounds {
  static constexpr int64_t unbounded = int64_t{1} << 62;

  int64_t min = 0;
  int64_t max = unbounded;

  auto operator<=>(const Bounds &) const = default;
};

/// An integer expression: a polynomial over symbols, floored quotients and
/// remainders, kept in a normal form so that `==` proves two of them equal.
///
/// A tensor's dimension is an Expr over the program's size symbols, and a
/// static one is the constant case. An index inside a kernel is an Expr over
/// those and the loop variables. Divisibility is a coefficient: a size known to
/// be a multiple of 8 is `8 * s`.
class Expr {
public:
  struct Atom;
  /// `coefficient` times the product of `factors`.
  struct Term {
    int64_t coefficient;
    SmallVector<std::shared_ptr<const Atom>, 1> factors;
  };

  Expr(int64_t constant = 0) : offset(constant) {}
  static Expr symbol(unsigned id, Bounds bounds = {});

  std::optional<int64_t> constant() const;
  bool isConstant() const { return !sum; }
  /// The part that depends on no symbol: the whole value if `isConstant`.
  int64_t constantTerm() const { return offset; }
  ArrayRef<Term> terms() const;

  Bounds bounds() const;
  /// The largest integer known to divide this; 0 if this is 0.
  int64_t divisor() const;
  bool isMultipleOf(int64_t factor) const { return divisor() % factor == 0; }

  bool dependsOn(unsigned symbol) const;
  /// Visits each occurrence of a symbol.
  void forEachSymbol(function_ref<void(unsigned, Bounds)> visit) const;
  Expr substitute(unsigned symbol, const Expr &value) const;
  /// `c`, if this is `c * symbol` plus terms that do not depend on the symbol.
  std::optional<Expr> strideOf(unsigned symbol) const;

  friend Expr operator+(const Expr &a, const Expr &b);
  friend Expr operator*(const Expr &a, const Expr &b);
  friend Expr operator-(const Expr &a, const Expr &b) { return a + b * -1; }
  /// Division rounds down, and the divisor must be positive.
  friend Expr operator/(const Expr &a, const Expr &b);
  friend Expr operator%(const Expr &a, const Expr &b);

  /// An arbitrary but repeatable order; it says nothing about values.
  static std::strong_ordering order(const Expr &a, const Expr &b);
  friend bool operator==(const Expr &a, const Expr &b) {
    return order(a, b) == 0;
  }

  friend raw_ostream &operator<<(raw_ostream &out, const Expr &expr);

private:
  friend struct ExprAlgebra;

  std::shared_ptr<const SmallVector<Term, 2>> sum;
  int64_t offset;
};

struct Expr::Atom {
  enum class Kind : uint8_t { Symbol, Quotient, Remainder };

  Kind kind;
  Bounds bounds;
  unsigned symbol = 0;
  Expr dividend;
  Expr divisor;
};

inline Expr ceilDiv(const Expr &a, const Expr &b) { return (a + b - 1) / b; }
inline Expr roundUp(const Expr &a, int64_t b) { return ceilDiv(a, b) * b; }
/// The least power of two that is at least `n`.
inline int64_t powerOfTwoAbove(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(n));
}

/// The sizes of a tensor, or one position in it.
using Shape = SmallVector<Expr, 4>;
using Index = SmallVector<Expr, 4>;

Expr product(ArrayRef<Expr> sizes);
/// The row-major position of `index` in `shape`, and its inverse.
Expr linearize(ArrayRef<Expr> index, ArrayRef<Expr> shape);
Index delinearize(const Expr &position, ArrayRef<Expr> shape);

} // namespace ferrule

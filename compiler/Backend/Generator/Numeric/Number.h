// Real and complex numbers in registers, for the `numeric` dialect's kernels.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"

namespace ferrule::generator {

/// One part if it is real, and two if it is complex. The operands of a function
/// are of one kind.
struct Number {
  Number() = default;
  Number(Val re, Val im) : parts{re, im} {}
  explicit Number(ArrayRef<Val> parts) : parts(parts) {}

  bool isComplex() const { return parts.size() == 2; }
  Val re() const { return parts[0]; }
  Val im() const { return parts[1]; }
  Number map(function_ref<Val(Val)> function) const;
  /// The real `x`, as a number of this kind.
  Number like(Val x) const;

  SmallVector<Val, 2> parts;
};

using Numbers = SmallVector<Number, 4>;

Number operator+(const Number &a, const Number &b);
Number operator-(const Number &a, const Number &b);
Number operator*(const Number &a, const Number &b);
Number operator/(const Number &a, const Number &b);
Number conjugate(const Number &z);
/// c - a b.
Number subtractProduct(const Number &c, const Number &a, const Number &b);
Number select(Val condition, const Number &ifTrue, const Number &ifFalse);
/// |re| + |im|, by which LAPACK chooses pivots.
Val sizeOf(const Number &z);

/// `CodeBuilder::fold` on numbers of one kind.
Numbers foldNumbers(CodeBuilder &code, const Expr &count,
                    ArrayRef<Number> initial,
                    function_ref<Numbers(Expr, ArrayRef<Number>)> body);

/// `index` leaves out the dimension of parts. The number has all its lanes.
Number loadNumber(Kernel &k, Value tensor, ArrayRef<Expr> index);
/// Accesses to interleaved parts, at a position that counts numbers.
Number loadNumber(CodeBuilder &code, const Buffer &buffer, int64_t parts,
                  const Expr &position);
void storeNumber(CodeBuilder &code, const Buffer &buffer, const Expr &position,
                 const Number &z);

/// Lane `i` of result `j` is lane `j` of `rows[i]`.
Numbers transposeLanes(ArrayRef<Number> rows);

/// Covers [0, count) by spans of `size`, which is no more than `count`, and
/// gives `body` their starts. The last span may overlap the one before it.
void forEachSpan(CodeBuilder &code, int64_t count, int64_t size,
                 function_ref<void(Expr)> body);

} // namespace ferrule::generator

// Linear algebra on tensors of the shape [batch, rows, columns], in a form that
// suits either device. docs/linear-algebra.md says what runs where.

#pragma once

#include "compiler/Expand/Expansions.h"

namespace ferrule::expand {

struct SolveFlags {
  bool leftSide, lower, unitDiagonal;
  stablehlo::Transpose transpose;
};

/// A status is LAPACK's `info` for each matrix: 0 if all went well.
class Matrices {
public:
  explicit Matrices(Graph &g) : g(g) {}

  Value transpose(Value x) { return g.transpose(x, {0, 2, 1}); }
  Value multiply(Value a, Value b);
  /// Whether each element is in that triangle, or on the diagonal.
  Term isInTriangle(Value a, bool lower);

  /// The factor in that triangle, with zeros in the other, and a status.
  Values cholesky(Value a, bool lower);
  /// The factors, `steps` pivots that count from one, and a status.
  Values lu(Value a, const Expr &steps);
  Value solve(Value a, Value b, SolveFlags flags);
  /// The solution, and a status.
  Values solveTridiagonal(ValueRange bandsAndSides, bool perturb);

  /// Calls a routine of runtime/handlers/Solver.h. It gives the `overwritten`
  /// operands, the `others`, and a status.
  Values call(StringRef routine, ValueRange overwritten, ValueRange read,
              TypeRange others, ArrayRef<NamedAttribute> options = {});
  NamedAttribute flag(StringRef name, bool value) {
    return {name, g.builder.getBoolAttr(value)};
  }

private:
  Value factorByBlocks(Value a);
  Value solveByBlocks(Value a, Value b, bool lower, bool unitDiagonal);
  Value block(Value x, int64_t row, int64_t column, int64_t rows,
              int64_t columns);
  Term diagonal(Value a);
  /// The first place in each row where `fails`, counted from one; else 0.
  Value firstFailure(const Term &fails);
  Value soundStatus(Value a);

  Graph &g;
};

} // namespace ferrule::expand

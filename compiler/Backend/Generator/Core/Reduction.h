// What the row templates of both devices know about reductions.

#pragma once

#include "compiler/Backend/Generator/Core/Kernel.h"
#include "compiler/Dialect/Stablehlo/StablehloOps.h"

namespace ferrule::generator {

/// The one element of a constant, seen through views; null if there are more.
TypedAttr splatConstant(Value tensor);
/// The one commutative op that the body of a reduce, a reduce_window or a
/// scatter is, or null.
Operation *soleCombiner(Operation *op);
/// The identity of that op, or null.
TypedAttr identityOf(stablehlo::ReduceOp op);
inline constexpr int64_t shortestRow = 8;
/// Whether `op` reduces trailing dimensions of some length with such an op, so
/// that the elements may be combined in any order.
bool reducesRows(Operation *op);

/// A segment of row reductions. It runs as one pass over a row for each of
/// them, and a last one that stores the result.
class RowProgram {
public:
  explicit RowProgram(plan::SegmentOp segment);

  /// The index in a tensor with an element for each row and column.
  Index indexIn(Value tensor, const Expr &row, const Expr &column) const;
  /// The index in a tensor with an element for each row.
  Index indexIn(Value tensor, const Expr &row) const;

  SmallVector<stablehlo::ReduceOp> reductions;
  Expr rows, columns;
  Value result;
  /// Whether the result has whole rows, and not just an element for each.
  bool resultHasColumns;
};

/// The steps of one row reduction, on scalars or on vectors.
class Reducer {
public:
  Reducer(Kernel &kernel, const RowProgram &program, stablehlo::ReduceOp op)
      : kernel(kernel), program(program), op(op) {}

  Type element() const;
  Val identity(int64_t width) const;
  /// The input at a column, with the identity in the lanes that it lacks.
  Val input(const Expr &row, const Expr &column, int64_t width) const;
  Val combine(Val a, Val b) const;
  /// Combines the lanes of a vector whose width is a power of two.
  Val combineLanes(Val value) const;
  /// Gives the op its result for the rest of this row.
  void finish(Val total) const;

private:
  Kernel &kernel;
  const RowProgram &program;
  mutable stablehlo::ReduceOp op;
};

} // namespace ferrule::generator

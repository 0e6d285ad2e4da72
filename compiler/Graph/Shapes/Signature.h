// The sizes that an entry point accepts.

#pragma once

#include "compiler/Dialect/Ferrule/FerruleOps.h"
#include "compiler/Support/ExprProof.h"

namespace ferrule::graph {

/// The shapes of the arguments, in which each dimension is a constant or a
/// multiple of one bounded symbol. That much the runtime checks at each call,
/// so a requirement is met by narrowing the signature until it implies it.
class Signature {
public:
  explicit Signature(ArrayRef<Shape> arguments);

  const Shape &shapeOfArgument(unsigned position) const {
    return shapes[position];
  }

  /// No symbol of the arguments has this number, or a greater one.
  unsigned symbolLimit() const { return symbols; }

  /// Each returns whether the signature now implies the requirement.
  bool requireZero(const Expr &expr);
  bool requireNonNegative(const Expr &expr);

  /// Counts the times that it has narrowed. Each makes every Expr that was
  /// derived from it stale.
  unsigned version() const { return narrowings; }

  /// Numbers the symbols from 0, in order of appearance.
  void renumber();

private:
  void replace(unsigned symbol, const Expr &value);

  SmallVector<Shape> shapes;
  unsigned symbols = 0, narrowings = 0;
};

} // namespace ferrule::graph

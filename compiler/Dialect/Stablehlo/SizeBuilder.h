// Builds what the algebra of sizes cannot settle at compile time: sizes that
// the host program reads or chooses, and the checks that it makes.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Support/ExprProof.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <set>

namespace ferrule {

/// Owns the size symbols of one function, whose ops must be built in order. It
/// builds nothing for what it can prove, and nothing twice.
///
/// A requirement that can never hold is an error at the builder's location, and
/// sets `hasFailed`; inside a branch or a loop it fails only a call that gets
/// there. Either way the results are well formed, so building may go on.
class SizeBuilder {
public:
  using Values = SmallVector<Value>;

  /// No size, and no integer that is read as one, is further from zero.
  static constexpr int64_t largest = int64_t{1} << 46;
  static constexpr Bounds anySize = {0, largest},
                          anyInteger = {-largest, largest};

  explicit SizeBuilder(unsigned firstSymbol = 0) : nextSymbol(firstSymbol) {}

  bool hasFailed() const { return failed; }
  /// Whether every call runs the ops that are being built.
  bool isUnconditional() const { return depth == 0; }
  /// Whether `expr >= 0` follows from the bounds and the checks so far.
  bool proves(const Expr &expr) const;
  bool provesEqual(const Expr &a, const Expr &b) const;

  //===--- Sizes ----------------------------------------------------------===//

  /// A symbol for the type of an argument, where it, or a constant multiple of
  /// it, must be a whole dimension.
  Expr newSymbol(Bounds bounds = {}) {
    return Expr::symbol(nextSymbol++, bounds);
  }
  /// The element at row-major `position` of a tensor of integers, which the
  /// host waits for. A call fails if it lies outside `bounds`.
  Expr read(GraphBuilder &g, Value integers, int64_t position = 0,
            Bounds bounds = anySize);

  /// `test >= 0 ? a : b`. `decide` gives it only if that needs no new symbol.
  Expr choose(GraphBuilder &g, const Expr &test, const Expr &a, const Expr &b);
  std::optional<Expr> decide(const Expr &test, const Expr &a,
                             const Expr &b) const;
  Expr maximum(GraphBuilder &g, const Expr &a, const Expr &b) {
    return choose(g, a - b, a, b);
  }
  Expr minimum(GraphBuilder &g, const Expr &a, const Expr &b) {
    return choose(g, b - a, a, b);
  }
  /// `a == b ? ifSo : otherwise`.
  Expr ifEqual(GraphBuilder &g, const Expr &a, const Expr &b, const Expr &ifSo,
               const Expr &otherwise);
  /// `value`, checked to lie in [0, `most`], in a form whose bounds say so.
  Expr asSize(GraphBuilder &g, const Expr &value,
              int64_t most = Bounds::unbounded);
  /// `asSize` of each, checked also to have a number of elements that fits.
  Shape asShape(GraphBuilder &g, const Shape &sizes);
  /// The size to which NumPy broadcasts two sizes. `broadcast` checks them.
  Expr broadcastSize(GraphBuilder &g, const Expr &a, const Expr &b);

  //===--- Requirements ---------------------------------------------------===//

  // Each returns whether it may hold. The message is "`what` must be ...".
  bool requireEqual(GraphBuilder &g, const Expr &value, const Expr &wanted,
                    const Twine &what);
  bool requireAtLeast(GraphBuilder &g, const Expr &value, const Expr &least,
                      const Twine &what);
  bool requireAtMost(GraphBuilder &g, const Expr &value, const Expr &most,
                     const Twine &what);
  /// Requires `test >= 0`, or `test == 0`. The message is `pieces`, with one of
  /// `values` between each two.
  bool require(GraphBuilder &g, const Expr &test, bool isEquality,
               ArrayRef<std::string> pieces, ArrayRef<Expr> values);

  //===--- Tensors --------------------------------------------------------===//

  // These are GraphBuilder's, for sizes that are not provably right, and each
  // checks its own. The result has exactly the shape that was asked for.

  /// `x`, with its dimensions spelled as in `shape`, which they must equal.
  Value conform(GraphBuilder &g, Value x, const Shape &shape);
  /// `x`, checked against the static sizes and the bounds of a type.
  Value conformToDeclared(GraphBuilder &g, Value x, Type declared);
  Value reshape(GraphBuilder &g, Value x, const Shape &shape);
  /// Each dimension of `x` must be 1 or that of the result, at run time.
  Value broadcast(GraphBuilder &g, Value x, const Shape &shape,
                  ArrayRef<int64_t> axes);
  /// Element `i` is `x[starts + i * strides]`. A stride may be negative.
  Value slice(GraphBuilder &g, Value x, const Shape &starts, const Shape &shape,
              const Shape &strides);
  /// Either edge may be negative. `interior` may not.
  Value pad(GraphBuilder &g, Value x, Value padding, const Shape &low,
            const Shape &interior, const Shape &shape);

  //===--- Control flow ---------------------------------------------------===//

  // The callbacks build with `g`, and give what their region returns. Ranks
  // and element types must agree; a size that does not becomes a new symbol.

  /// An `if` for a boolean `selector`, whose branch 0 is the true one, and
  /// otherwise a `case`.
  FailureOr<Values> branch(GraphBuilder &g, Value selector, unsigned count,
                           function_ref<FailureOr<Values>(unsigned)> build);

  using LoopRegion = function_ref<FailureOr<Values>(ValueRange state)>;
  /// A `while`. Each time that a size turns out to change, what the callbacks
  /// built is dropped and they are called again. `declared` may give a type for
  /// each part of the state, whose static sizes and bounds are then checked.
  FailureOr<Values> loop(GraphBuilder &g, ValueRange initial,
                         LoopRegion condition, LoopRegion body,
                         TypeRange declared = {});

private:
  struct ShapeOrder {
    bool operator()(const Shape &a, const Shape &b) const;
  };
  /// What holds from some op to the end of its region.
  struct Knowledge {
    /// Each of these is at least 0.
    std::set<Shape, ShapeOrder> facts;
    SmallVector<Expr> latestFacts;
    /// The symbol for each `{test, a, b, least, most}`.
    std::map<Shape, Expr, ShapeOrder> choices;
    /// For the symbol of `min(a, n)` with `n > 1`: `a`, which is 1 when it is.
    std::map<Shape, Expr, ShapeOrder> capped;
    DenseMap<std::pair<Value, int64_t>, Expr> reads;
  };

  Expr define(GraphBuilder &g, const Expr &test, const Expr &a, const Expr &b,
              Bounds bounds);
  void learn(const Expr &fact);
  Expr uncapped(const Expr &size) const;
  LogicalResult buildRegion(GraphBuilder &g, Region &region,
                            TypeRange arguments, LoopRegion build);

  unsigned nextSymbol;
  unsigned depth = 0;
  bool failed = false;
  Knowledge known;
  /// Loops that were built again. Keeping them lets callers remember values.
  SmallVector<OwningOpRef<Operation *>> abandoned;
};

/// The greatest size that `#stablehlo.bounds` allows a dimension of `type`.
int64_t declaredBound(Type type, size_t axis);

} // namespace ferrule

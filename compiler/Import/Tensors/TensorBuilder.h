// What a front end builds one of its ops with.

#pragma once

#include "compiler/Import/Tensors/Tensor.h"
#include "compiler/Import/Tensors/Translation.h"

namespace ferrule::tensors {

/// Besides building, it knows which values are known at compile time, and what
/// is required of the sizes.
///
/// Nothing here returns an error. The first one is recorded, and building goes
/// on with results of the right rank that nobody will use. So check
/// `hasFailed()` only before code that would index or divide by bad input.
class TensorBuilder : public GraphBuilder {
public:
  TensorBuilder(OpBuilder &builder, Location loc, Translation &translation)
      : GraphBuilder(builder, loc), translation(translation) {}

  Tensor wrap(Value value) { return {*this, value}; }
  SmallVector<Tensor> wrapAll(ValueRange values);
  Translation &getTranslation() { return translation; }
  /// For what the functions below do not cover.
  SizeBuilder &sizes() { return translation.sizes; }

  Type f32() { return getBuilder().getF32Type(); }
  Type f64() { return getBuilder().getF64Type(); }
  Type i32() { return getBuilder().getI32Type(); }
  Type i64() { return getBuilder().getI64Type(); }
  Type boolean() { return getBuilder().getI1Type(); }

  //===--- Making tensors -------------------------------------------------===//

  /// A number or size as a scalar; a tensor is left as it is.
  Tensor scalar(const Operand &value, Type element);
  Tensor full(const Shape &shape, Type element, const Operand &value);
  /// The least or greatest value of a type: an infinity if it has one.
  Tensor lowest(Type element);
  Tensor highest(Type element);
  /// 0, 1, ..., `count - 1`.
  Tensor arange(const Expr &count, Type element);
  /// Each element's position along `axis`.
  Tensor positions(const Shape &shape, Type element, int64_t axis);
  /// A vector of i64.
  Tensor vectorOfSizes(ArrayRef<Expr> sizes);
  Tensor vectorOfNumbers(ArrayRef<double> numbers, Type element);

  /// Fills the empty `region` with what `body` builds from these arguments,
  /// and returns its results by `stablehlo.return`.
  void fillRegion(Region &region, TypeRange arguments,
                  function_ref<SmallVector<Tensor>(ArrayRef<Tensor>)> body);
  /// Runs `step(i, state)`, where `i` is an i64 scalar, `count` times. The
  /// state keeps its types.
  SmallVector<Tensor>
  forLoop(const Expr &count, ArrayRef<Tensor> initial,
          function_ref<SmallVector<Tensor>(Tensor, ArrayRef<Tensor>)> step);
  /// Runs `step` while the boolean scalar `holds`.
  SmallVector<Tensor>
  whileLoop(ArrayRef<Tensor> initial,
            function_ref<Tensor(ArrayRef<Tensor>)> holds,
            function_ref<SmallVector<Tensor>(ArrayRef<Tensor>)> step);

  //===--- Values at compile time -----------------------------------------===//
  // In row-major order, whatever ops computed them.

  /// The elements of a small tensor, if they are the same at every call.
  std::optional<Axes> knownIntegers(Value x);
  std::optional<SmallVector<double>> knownNumbers(Value x);
  /// The elements of a small integer tensor, if they follow from the sizes.
  std::optional<Shape> knownSizes(Value x);
  /// The same for any short integer tensor: an element that depends on data
  /// becomes a new symbol, which is checked to be within `bounds` at run time.
  Shape sizesFrom(Value x, Bounds bounds = SizeBuilder::anySize);
  /// The same for positions, where one beyond every size may stand for another.
  Shape saturatedSizesFrom(Value x);

  //===--- Sizes ----------------------------------------------------------===//

  /// Whether `a <= b` for all sizes.
  bool isAtMost(const Expr &a, const Expr &b);
  Expr min(const Expr &a, const Expr &b);
  Expr max(const Expr &a, const Expr &b);

  /// A requirement that is false is an error: "`what` must be 3, but is 4". One
  /// that depends on symbols is checked at run time.
  void requireEqual(const Expr &found, const Expr &needed, const Twine &what);
  void requireAtMost(const Expr &found, const Expr &limit, const Twine &what);
  void requireAtLeast(const Expr &found, const Expr &limit, const Twine &what);
  /// Requires `test >= 0`, with a message that needs no numbers.
  void require(const Expr &test, const Twine &message);
  /// Requires `x` to have this shape, and gives it that very type. Use it
  /// before building an op whose operands' sizes must agree.
  Tensor conform(Tensor x, const Shape &shape, const Twine &what);
  /// NumPy's rule. `broadcastTo` checks that each fits the result.
  Shape broadcastShapes(const Shape &a, const Shape &b);

  //===--- Errors ---------------------------------------------------------===//

  /// Records an error at this builder's location, unless there is one already.
  void fail(const Twine &message);
  bool hasFailed() const;

private:
  Shape resolve(Value x, function_ref<Expr(const Element &)> read);

  Translation &translation;
};

SmallVector<Value> valuesOf(ArrayRef<Tensor> tensors);

/// "[2, s0]", for messages.
std::string describe(ArrayRef<Expr> shape);

} // namespace ferrule::tensors

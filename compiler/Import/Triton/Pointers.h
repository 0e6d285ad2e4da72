// Pointer analysis. It runs as a kernel is translated: beside each tile of
// integers, pointers or booleans it keeps a description in scalars, from which
// an access takes its strides and its bounds. What does not fit the description
// stays a tile, so nothing is refused.

#pragma once

#include "compiler/Dialect/Tile/TileOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace ferrule::triton {

using Scalars = SmallVector<Value, 4>;
using tile::Sizes;

/// What is known of one of Triton's values. The scalars here are i64.
struct Known {
  Known() = default;
  Known(Value value) : shape(tile::sizesOf(value)), value(value) {}

  Sizes shape;
  /// The numbers themselves. Pointers have none.
  Value value;

  /// If there is an `offset`, element `i` of a tile of integers or pointers is
  /// `offset + strides · i + scattered[i]`, in elements of `buffer` for these.
  /// Offsets are taken not to wrap around.
  Value buffer, offset;
  Scalars strides;
  Value scattered;

  /// If there are `highs`, element `i` of a tile of booleans is
  /// `lows <= i < highs && rest[i]`.
  Scalars lows, highs;
  Value rest;

  /// A block pointer or a descriptor also has the sizes of its whole tensor,
  /// and a boolean for whether NaNs lie around that. A block starts at
  /// `starts`.
  Scalars sizes, starts;
  Value padsWithNan;

  bool isPointer() const { return buffer != nullptr; }
  /// Whether it is a tile of integers that its scalars describe wholly.
  bool isLinear() const { return offset && !buffer && !scattered; }
};

/// Builds a tile program, and what is known of its values.
class Pointers : public ImplicitLocOpBuilder {
public:
  /// Constants go at the start of `program`, so equal ones are one value.
  Pointers(Location loc, Block &program);

  Value constant(TypedAttr value);
  /// A scalar or a tile of any type.
  Value number(Type type, double value);
  Value word(int64_t value) { return constant(getI64IntegerAttr(value)); }

  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return unique(createOrFold<Op>(operands...));
  }
  /// Sign-extends or truncates integers.
  Value resize(Value x, Type element);
  Value widen(Value x) { return resize(x, getI64Type()); }
  Value spread(Value x, ArrayRef<int64_t> shape);
  /// Either may be null, for nothing.
  Value plus(Value a, Value b);
  Value both(Value a, Value b);
  Value times(Value a, Value b);

  /// Each element's index along `axis`, as an i32.
  Known positions(ArrayRef<int64_t> shape, size_t axis);
  Known splat(const Known &scalar, ArrayRef<int64_t> shape);
  Known broadcast(Known x, ArrayRef<int64_t> shape);
  Known reshape(Known x, ArrayRef<int64_t> shape);
  Known transpose(Known x, ArrayRef<int64_t> order);

  /// Says what is known of `result`, which an op of `arith` gave for
  /// `operands`.
  Known describe(Value result, Operation *op, ArrayRef<Known> operands);
  Known advance(const Known &pointers, const Known &steps);
  Known intersect(const Known &a, const Known &b);

  Known pointerTo(Value buffer);
  /// Integers whose scalars are those of `form`.
  Known integers(Known form, Type element);
  /// Pointers as i64 addresses, and back.
  Value addressesOf(const Known &pointers);
  Known atAddresses(Value addresses, Type pointee);

  /// `x` with an `offset`, or with `highs`, even if they say nothing.
  Known asLinear(Known x);
  Known asBox(Known x);

private:
  Value unique(Value value);
  Value offsetsOf(const Known &x, Type element);
  Known add(const Known &a, Known b, int64_t sign);
  Known scale(Known x, Value factor);
  Known below(Value result, const Known &a, const Known &b, int64_t slack);

  Block &program;
  DenseMap<Attribute, Value> constants;
};

} // namespace ferrule::triton

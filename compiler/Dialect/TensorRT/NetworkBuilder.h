// Builds layers from values and shapes, and rewrites them by rules.

#pragma once

#include "compiler/Dialect/Stablehlo/GraphBuilder.h"
#include "compiler/Dialect/TensorRT/TensorRTOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

namespace ferrule::tensorrt {

/// Whether a network can have an input with elements of this type.
bool isInputElement(Type element);

/// Infers result types from operands of known shape, and builds nothing for a
/// layer that would change nothing. The first failure is recorded, and building
/// goes on.
class NetworkBuilder {
public:
  /// Symbolic sizes are read from the shapes of `inputs`.
  NetworkBuilder(OpBuilder &builder, Location loc, ValueRange inputs)
      : builder(builder), loc(loc), inputs(inputs) {}

  /// An absent operand is null, and so may an attribute be.
  template <typename Op>
  Value add(TypeRange types, ArrayRef<Value> operands,
            ArrayRef<std::pair<StringRef, Attribute>> attributes = {}) {
    return add(Op::getOperationName(), types, operands, attributes,
               Op::template hasTrait<OpTrait::AttrSizedOperandSegments>());
  }
  Attribute list(ArrayRef<int64_t> numbers) {
    return builder.getDenseI64ArrayAttr(numbers);
  }
  Attribute number(int64_t value) { return builder.getI64IntegerAttr(value); }
  template <typename Attr, typename Case> Attribute choice(Case value) {
    return Attr::get(loc.getContext(), value);
  }

  Value constant(ElementsAttr value);
  Value splat(const Shape &shape, Type element, double value);
  /// One element of the type of `x`, at its rank.
  Value scalarFor(Value x, double value);
  /// A shape tensor, of i64.
  Value sizes(ArrayRef<Expr> list);
  /// One size, with the element type and the rank of `x`.
  Value sizeFor(Value x, const Expr &size);
  /// The size of one axis, even of a tensor of unknown shape, as a vector.
  Value dimension(Value x, int64_t axis);
  /// 0, 1, ..., `count - 1`, along `axis` of a tensor of this rank.
  Value positions(const Expr &count, Type element, int64_t axis, int64_t rank);

  Value unary(UnaryOperation kind, Value x);
  Value activate(ActivationType kind, Value x, std::optional<double> alpha = {},
                 std::optional<double> beta = {});
  Value binary(ElementWiseOperation kind, Value a, Value b);
  Value binary(ElementWiseOperation kind, Value a, double b) {
    return binary(kind, a, scalarFor(a, b));
  }
  Value select(Value condition, Value ifTrue, Value ifFalse);
  /// Takes a tensor of unknown shape too, as `transpose` and `align` do.
  Value cast(Value x, Type element);

  Value reshape(Value x, const Shape &shape);
  Value transpose(Value x, ArrayRef<int64_t> order);
  /// Axis `d` of `x` becomes axis `axes[d]`, and the others have size 1.
  Value align(Value x, ArrayRef<int64_t> axes, int64_t rank);
  Value broadcast(Value x, const Shape &shape, ArrayRef<int64_t> axes);
  Value concatenate(ArrayRef<Value> parts, int64_t axis);
  /// With a scalar `fill`, it may reach outside `x`.
  Value slice(Value x, const Shape &starts, const Shape &shape,
              ArrayRef<int64_t> strides = {}, Value fill = {});
  Value gather(Value x, Value indices, int64_t axis);
  Value reduce(ReduceOperation kind, Value x, ArrayRef<int64_t> axes,
               bool keep = false);

  /// Gives null.
  Value fail(const Twine &reason);

  OpBuilder &builder;
  const Location loc;
  std::string failure;

private:
  Value add(StringRef name, TypeRange types, ArrayRef<Value> operands,
            ArrayRef<std::pair<StringRef, Attribute>> attributes,
            bool hasSegments);
  Value size(const Expr &expr);
  Value size(const Expr::Atom &atom);

  ValueRange inputs;
};

/// The shape to which operands of one rank repeat.
Shape commonShape(ValueRange operands);

/// Rules, each of which is given an op and a builder just before it, and gives
/// the replacement of the op's one result, or null.
class LayerRules {
public:
  enum class Shapes : uint8_t { Known, Any };

  /// With `Known`, the rules see only ops whose tensors have known shapes.
  LayerRules(Operation *root, Shapes shapes)
      : patterns(root->getContext()), root(root), shapes(shapes) {}

  template <typename Op> void add(Value (*rule)(NetworkBuilder &, Op)) {
    add(Op::getOperationName(), [rule](NetworkBuilder &n, Operation *op) {
      return rule(n, cast<Op>(op));
    });
  }
  void add(StringRef name,
           std::function<Value(NetworkBuilder &, Operation *)> rule);

  /// Until none applies. Unused layers are erased.
  LogicalResult apply();

  RewritePatternSet patterns;

private:
  Operation *root;
  Shapes shapes;
  bool hasFailed = false;
};

/// Replaces the dialect's shorthands by the layers that they stand for.
LogicalResult expandShorthands(Operation *root);

} // namespace ferrule::tensorrt

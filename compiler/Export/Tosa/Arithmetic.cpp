// Elementwise ops. TOSA's integers are signed, so an unsigned one is widened or
// has its top bit flipped where the sign matters.

#include "compiler/Export/Tosa/TosaWriter.h"

#include "llvm/ADT/TypeSwitch.h"

namespace ferrule::exporter {
namespace {

using namespace stablehlo;
using namespace tensors;

/// TOSA's op for each kind of element. An empty name says that there is none.
struct Row {
  StringRef name, real, integer = {}, boolean = {};
};

constexpr Row rows[] = {
    {"abs", "abs", "abs"},
    {"add", "add", "add", "logical_or"},
    {"and", "", "bitwise_and", "logical_and"},
    {"ceil", "ceil"},
    {"cosine", "cos"},
    {"count_leading_zeros", "", "clz"},
    {"erf", "erf"},
    {"exponential", "exp"},
    {"floor", "floor"},
    {"log", "log"},
    {"logistic", "sigmoid"},
    {"maximum", "maximum", "maximum", "logical_or"},
    {"minimum", "minimum", "minimum", "logical_and"},
    {"multiply", "mul", "mul", "logical_and"},
    {"negate", "negate"},
    {"not", "", "bitwise_not", "logical_not"},
    {"or", "", "bitwise_or", "logical_or"},
    {"power", "pow"},
    {"rsqrt", "rsqrt"},
    {"select", "select", "select", "select"},
    {"sine", "sin"},
    {"subtract", "sub", "sub"},
    {"tanh", "tanh"},
    {"xor", "", "bitwise_xor", "logical_xor"},
};

StringRef nameFor(Operation *op, Type element) {
  const Row *row = llvm::find_if(rows, [&](const Row &row) {
    return row.name == op->getName().stripDialect();
  });
  return row == std::end(rows)     ? ""
         : isa<FloatType>(element) ? row->real
         : element.isInteger(1)    ? row->boolean
                                   : row->integer;
}

unsigned widthOf(Tensor x) { return x.element().getIntOrFloatBitWidth(); }

/// Signed numbers in the same order as `x`.
Tensor ordered(Tensor x) {
  if (x.element().isInteger(1))
    return x.to(x.builder().i32());
  if (!x.element().isUnsignedInteger())
    return x;
  Type type = signless(x.element());
  return x.to(type) ^ x.builder().lowest(type);
}

} // namespace

/// TOSA repeats an axis of size 1 by itself.
Tensor TosaWriter::elementwise(StringRef name, Type element,
                               ArrayRef<Tensor> operands, ValueRange extra,
                               ArrayRef<NamedAttribute> attributes) {
  Values inputs;
  Shape shape(operands.front().rank(), 1);
  for (Tensor x : operands) {
    inputs.push_back(unrepeated(x));
    shape = graph().broadcastShapes(shape, shapeOf(inputs.back()));
  }
  llvm::append_range(inputs, extra);
  return broadcastTo(build(name, shape, element, inputs, attributes),
                     operands.front().shape());
}

Tensor TosaWriter::arithmetic(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return {};
  SmallVector<Tensor> operands = graph().wrapAll(op->getOperands());
  Tensor x = operands.front(), y = operands.back();
  Type element = getElementTypeOrSelf(op->getResult(0));
  bool isUnsigned = element.isUnsignedInteger();
  // TOSA leaves a shift from the width on undefined.
  auto fits = [&] { return (y >= 0) & (y < widthOf(x)); };
  auto shifted = [&](StringRef name, ArrayRef<NamedAttribute> attributes = {}) {
    return elementwise(name, element, {x, where(fits(), y, widthOf(x) - 1)}, {},
                       attributes);
  };
  Tensor special =
      TypeSwitch<Operation *, Tensor>(op)
          .Case([&](ShiftLeftOp) {
            return where(fits(), shifted("logical_left_shift"), 0);
          })
          .Case([&](ShiftRightLogicalOp) {
            return where(fits(), shifted("logical_right_shift"), 0);
          })
          .Case([&](ShiftRightArithmeticOp) {
            return shifted("arithmetic_right_shift",
                           NamedAttribute("round", builder.getBoolAttr(false)));
          })
          .Case([&](NegOp) { return x.isFloat() ? Tensor() : 0 - x; })
          .Case(
              [&](MaxOp) { return isUnsigned ? where(x > y, x, y) : Tensor(); })
          .Case(
              [&](MinOp) { return isUnsigned ? where(x < y, x, y) : Tensor(); })
          .Case([&](BitcastConvertOp) {
            bool keepsBits = !x.isFloat() && isa<IntegerType>(element) &&
                             x.rank() == rankOf(op->getResult(0));
            return keepsBits ? x.to(element) : Tensor();
          })
          .Case([&](DivOp) {
            if (x.isFloat())
              return (x.widened() * elementwise("reciprocal",
                                                y.widened().element(),
                                                y.widened()))
                  .to(element);
            if (isUnsigned && widthOf(x) == 64)
              return Tensor();
            Type wide = widthOf(x) + (isUnsigned ? 1 : 0) > 32 ? graph().i64()
                                                               : graph().i32();
            Tensor divisor = where(equal(y, 0), 1, y).to(wide);
            return where(equal(y, 0), -1,
                         elementwise("intdiv", wide, {x.to(wide), divisor}))
                .to(element);
          })
          .Default(Tensor());
  StringRef name = nameFor(op, element);
  if (special || name.empty())
    return special;
  Values extra;
  if (name == "mul")
    extra = {zeroOf(builder.getI8Type())};
  if (name == "negate")
    extra.assign(2, zeroOf(element));
  return elementwise(name, element, operands, extra);
}

Tensor TosaWriter::rule(CompareOp op) {
  using enum ComparisonDirection;
  if (op.getCompareType() == ComparisonType::TOTALORDER)
    return {};
  Tensor x = ordered(graph().wrap(op.getLhs())),
         y = ordered(graph().wrap(op.getRhs()));
  ComparisonDirection direction = op.getComparisonDirection();
  if (direction == LT || direction == LE)
    std::swap(x, y);
  Tensor holds =
      elementwise(direction == EQ || direction == NE   ? "equal"
                  : direction == GT || direction == LT ? "greater"
                                                       : "greater_equal",
                  graph().boolean(), {x, y});
  return direction == NE ? ~holds : holds;
}

Tensor TosaWriter::rule(ConvertOp op) {
  Tensor x = graph().wrap(op.getOperand());
  Type to = op.getType().getElementType();
  bool isReal = isa<FloatType>(to);
  if (signless(x.element()) == signless(to))
    return standIn(at(x), x.shape(), to);
  if (to.isInteger(1))
    return unequal(x, 0);
  if (x.element().isInteger(1))
    return where(x, graph().scalar(1, to), 0);
  if (x.isFloat() && isReal && widthOf(x) == to.getIntOrFloatBitWidth())
    return x.widened().to(to);
  if (x.element().isUnsignedInteger() &&
      (isReal || widthOf(x) < to.getIntOrFloatBitWidth())) {
    if (widthOf(x) == 64)
      return {};
    Tensor wide = x.to(signless(x.element())).to(graph().i64());
    return (wide & ((int64_t{1} << widthOf(x)) - 1)).to(to);
  }
  if (x.isFloat() && to.isUnsignedInteger())
    return to.getIntOrFloatBitWidth() == 64 ? Tensor()
                                            : x.to(graph().i64()).to(to);
  // TOSA rounds to the nearest integer.
  if (x.isFloat() && !isReal)
    x = where(x < 0, ceil(x), floor(x)).widened();
  return elementwise("cast", to, x);
}

} // namespace ferrule::exporter

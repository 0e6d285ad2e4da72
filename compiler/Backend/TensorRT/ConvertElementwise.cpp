#include "compiler/Backend/TensorRT/Conversion.h"

#include "llvm/ADT/StringMap.h"

namespace ferrule::tensorrt {
namespace {

using enum ElementWiseOperation;
using enum UnaryOperation;

/// An op, and its operands at the rank of its result.
struct Call {
  Operation *op;
  Value a, b, c;

  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(a)); }
  bool isBoolean() const { return getElementTypeOrSelf(a).isInteger(1); }
};
using Rule = Value (*)(Conversion &, Call);

template <UnaryOperation Kind> Value unary(Conversion &n, Call x) {
  return n.unary(Kind, x.a);
}
template <ActivationType Kind> Value activation(Conversion &n, Call x) {
  return n.activate(Kind, x.a);
}
template <ElementWiseOperation Kind, ElementWiseOperation OfBooleans = Kind>
Value binary(Conversion &n, Call x) {
  return n.binary(x.isBoolean() ? OfBooleans : Kind, x.a, x.b);
}

Value negate(Conversion &n, Call x) {
  return x.isFloat() ? n.unary(kNEG, x.a)
                     : n.binary(kSUB, n.scalarFor(x.a, 0), x.a);
}

Value complement(Conversion &n, Call x) {
  return x.isBoolean() ? n.unary(kNOT, x.a)
                       : n.binary(kSUB, n.scalarFor(x.a, -1), x.a);
}

/// The layer promises nothing for a NaN, nor for the sign of a zero.
Value sign(Conversion &n, Call x) {
  Value plain = n.unary(kSIGN, x.a);
  if (!x.isFloat())
    return plain;
  return n.select(n.binary(kGREATER, n.unary(kABS, x.a), 0.0), plain, x.a);
}

Value power(Conversion &n, Call x) {
  return x.isFloat() ? n.binary(kPOW, x.a, x.b)
                     : n.fail("a negative power of an integer is not defined");
}

Value remainder(Conversion &n, Call x) {
  if (x.isFloat())
    return n.fail("no layer gives the exact remainder of floats");
  return n.binary(kSUB, x.a, n.binary(kPROD, n.binary(kDIV, x.a, x.b), x.b));
}

/// `a >= b` is not `!(a < b)`, since either may be a NaN.
Value compare(Conversion &n, Call x) {
  using enum stablehlo::ComparisonDirection;
  auto op = cast<stablehlo::CompareOp>(x.op);
  if (op.getCompareType() == stablehlo::ComparisonType::TOTALORDER)
    return n.fail("no layer compares in the total order");
  if (x.isBoolean()) {
    x.a = n.cast(x.a, n.builder.getI32Type());
    x.b = n.cast(x.b, n.builder.getI32Type());
  }
  auto is = [&](ElementWiseOperation kind) { return n.binary(kind, x.a, x.b); };
  switch (auto direction = op.getComparisonDirection()) {
  case EQ:
    return is(kEQUAL);
  case NE:
    return n.unary(kNOT, is(kEQUAL));
  case GT:
  case LT:
    return is(direction == GT ? kGREATER : kLESS);
  case GE:
  case LE:
    Value strictly = is(direction == GE ? kGREATER : kLESS);
    return n.binary(kOR, strictly, is(kEQUAL));
  }
  return {};
}

Value convert(Conversion &n, Call x) {
  Type element = getElementTypeOrSelf(x.op->getResult(0));
  if (!element.isInteger(1) || x.isBoolean())
    return n.cast(x.a, element);
  Value wide = getElementTypeOrSelf(x.a).isInteger(8)
                   ? n.cast(x.a, n.builder.getI32Type())
                   : x.a;
  return n.unary(kNOT, n.binary(kEQUAL, wide, 0.0));
}

const llvm::StringMap<Rule> rules = {
    {"chlo.erf", unary<kERF>},
    {"stablehlo.abs", unary<kABS>},
    {"stablehlo.ceil", unary<kCEIL>},
    {"stablehlo.cosine", unary<kCOS>},
    {"stablehlo.exponential", unary<kEXP>},
    {"stablehlo.floor", unary<kFLOOR>},
    {"stablehlo.log", unary<kLOG>},
    {"stablehlo.round_nearest_even", unary<kROUND>},
    {"stablehlo.sine", unary<kSIN>},
    {"stablehlo.sqrt", unary<kSQRT>},
    {"stablehlo.tan", unary<kTAN>},
    {"stablehlo.logistic", activation<ActivationType::kSIGMOID>},
    {"stablehlo.tanh", activation<ActivationType::kTANH>},
    {"stablehlo.add", binary<kSUM, kOR>},
    {"stablehlo.and", binary<kAND>},
    {"stablehlo.divide", binary<kDIV>},
    {"stablehlo.maximum", binary<kMAX, kOR>},
    {"stablehlo.minimum", binary<kMIN, kAND>},
    {"stablehlo.multiply", binary<kPROD, kAND>},
    {"stablehlo.or", binary<kOR>},
    {"stablehlo.subtract", binary<kSUB>},
    {"stablehlo.xor", binary<kXOR>},
    {"stablehlo.compare", compare},
    {"stablehlo.convert", convert},
    {"stablehlo.negate", negate},
    {"stablehlo.not", complement},
    {"stablehlo.power", power},
    {"stablehlo.remainder", remainder},
    {"stablehlo.sign", sign},
    {"stablehlo.clamp",
     [](Conversion &n, Call x) {
       return n.binary(kMIN, n.binary(kMAX, x.b, x.a), x.c);
     }},
    {"stablehlo.is_finite",
     [](Conversion &n, Call x) {
       return n.binary(kLESS, n.unary(kABS, x.a), HUGE_VAL);
     }},
    {"stablehlo.rsqrt",
     [](Conversion &n, Call x) {
       return n.unary(kRECIP, n.unary(kSQRT, x.a));
     }},
    {"stablehlo.select",
     [](Conversion &n, Call x) { return n.select(x.a, x.b, x.c); }},
};

} // namespace

Value convertElementwise(Conversion &n, Operation *op) {
  Rule rule = rules.lookup(op->getName().getStringRef());
  if (!rule)
    return {};
  auto operand = [&](unsigned i) {
    if (i >= op->getNumOperands())
      return Value();
    Value x = op->getOperand(i);
    return n.align(x, axesUpTo(rankOf(x)), rankOf(op->getResult(0)));
  };
  return rule(n, {op, operand(0), operand(1), operand(2)});
}

} // namespace ferrule::tensorrt

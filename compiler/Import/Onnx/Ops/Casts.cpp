// Conversions between element types.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Tensors/Quantization.h"

#include <cmath>

namespace ferrule::onnx {
namespace {

Tensor reinterpret(Tensor x, Type element) {
  if (x.element() == element)
    return x;
  return x.with(x.builder().create<stablehlo::BitcastConvertOp>(
      tensorOf(x.shape(), element), x.value()));
}

/// To the type that is only an exponent, from 2^-127 to 2^127.
Tensor toPowerOfTwo(Node &node, Tensor input, Type element) {
  constexpr int64_t unit = int64_t{1} << 52, bias = 1023 - 127, invalid = 255;
  StringRef mode = node.choice("round_mode", {"up", "down", "nearest"});
  Tensor x = abs(input.to(node.f64()));
  double least = std::ldexp(1, -127), most = std::ldexp(1, 127);
  if (node.flag("saturate", true))
    x = clamp(x, least, most);
  int64_t carry = mode == "up" ? unit - 1 : mode == "nearest" ? unit / 2 : 0;
  Tensor exponent = (reinterpret(x, node.i64()) + carry) / unit - bias;
  Tensor code = where((x >= least) & (x <= most), exponent, invalid);
  return reinterpret(code.to(node.getBuilder().getI8Type()), element);
}

Results castTo(Node &node, Type element) {
  Tensor x = node.input(0);
  if (node.hasFailed())
    return {};
  if (x.element() == element)
    return {x};
  if (isa<Float8E8M0FNUType>(element))
    return {toPowerOfTwo(node, x, element)};
  if (isa<FloatType>(element) && element.getIntOrFloatBitWidth() == 8 &&
      node.flag("saturate", true)) {
    // Before opset 24, an infinity does not saturate in a type with one zero.
    if (node.opset() < 24 && x.isFloat() &&
        isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(element))
      x = where(equal(abs(x.widened()), HUGE_VAL), NAN, x.widened());
    return {saturate(x, element)};
  }
  // ONNX leaves a float that does not fit undefined. As in its reference, a
  // NumPy integer keeps the low bits, and a narrower one is zero.
  if (x.isFloat() && isa<IntegerType>(element) && !element.isInteger(1) &&
      element.getIntOrFloatBitWidth() < 32) {
    x = x.to(node.i32());
    if (element.getIntOrFloatBitWidth() < 8)
      x = where(equal(x.to(element).to(node.i32()), x), x, 0);
  }
  return {x.to(element)};
}

Results bitCast(Node &node) {
  Tensor x = node.input(0);
  Type element = node.elementType("to");
  if (node.hasFailed())
    return {};
  // A boolean is a byte.
  Type byte = node.getBuilder().getI8Type();
  Tensor source = x.element().isInteger(1) ? x.to(byte) : x;
  Type target = element.isInteger(1) ? byte : element;
  if (!source.element().isIntOrFloat() || !target.isIntOrFloat() ||
      source.element().getIntOrFloatBitWidth() !=
          target.getIntOrFloatBitWidth())
    return node.error("the two types must be real and equally wide, but are " +
                      spell(x.element()) + " and " + spell(element));
  return {reinterpret(source, target).to(element)};
}

} // namespace

void addCasts(Operators &ops) {
  ops.add("BitCast", 1, bitCast);
  ops.add("Cast", 1, [](Node &n) { return castTo(n, n.elementType("to")); });
  ops.add("CastLike", 2,
          [](Node &n) { return castTo(n, n.input(1).element()); });
}

} // namespace ferrule::onnx

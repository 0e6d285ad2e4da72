// Quantisation in the default domain.

#include "compiler/Import/Onnx/Ops/Quantization.h"

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"

namespace ferrule::onnx {
namespace {

/// Input `index` of a QuantizeLinear or DequantizeLinear, as it broadcasts to
/// the first: per tensor, per axis or per block.
Tensor parameterOf(Node &node, size_t index) {
  Tensor x = node.input(0), parameter = node.input(index);
  if (!parameter || parameter.count() == 1)
    return parameterAlong(parameter, x, 0);
  int64_t axis = node.axis(node.integer("axis", 1), x.rank());
  int64_t block = sizeAttribute(node, "block_size", 0, 0);
  StringRef what = index == 1 ? "the scale" : "the zero point";
  if (node.hasFailed())
    return node.scalar(1, parameter.element());
  if (block == 0)
    return parameterAlong(node.conform(parameter, {x.size(axis)}, what), x,
                          axis);
  Shape blocks = x.shape();
  blocks[axis] = ceilDiv(blocks[axis], block);
  return repeatBlocks(node.conform(parameter, blocks, what), axis, block,
                      x.size(axis));
}

/// A type attribute, for which zero means the default.
Type typeOr(Node &node, StringRef name, Type fallback) {
  return node.integer(name, 0) == 0 ? fallback
                                    : node.elementType(name, fallback);
}

Results quantizeLinear(Node &node) {
  Tensor scale = parameterOf(node, 1), zero = parameterOf(node, 2);
  Type element =
      typeOr(node, "output_dtype",
             zero ? zero.element()
                  : node.getBuilder().getIntegerType(8, /*isSigned=*/false));
  if (zero && zero.element() != element)
    return node.error("the zero point must be of type " + spell(element) +
                      ", but is " + spell(zero.element()));
  bool divides = isa<Float16Type, BFloat16Type>(scale.element());
  Type precision =
      typeOr(node, "precision", divides ? scale.element() : node.f32());
  if (!isa<FloatType>(precision))
    return node.error("'precision' must name a type of floats");
  Tensor x = node.input(0).to(precision) / scale.to(precision);
  if (isa<FloatType>(element) && !node.flag("saturate", true))
    return {
        (zero ? x.widened() + zero.to(x.widened().element()) : x).to(element)};
  return {roundToQuantized(x, zero, element)};
}

Results dequantizeLinear(Node &node) {
  Quantized q = {node.input(0), parameterOf(node, 1), parameterOf(node, 2)};
  bool isUsual = isa<Float16Type, BFloat16Type>(q.scale.element());
  return {q.dequantize(
      typeOr(node, "output_dtype", isUsual ? q.scale.element() : node.f32()))};
}

Results dynamicQuantizeLinear(Node &node) {
  if (!node.requireFloat(node.input(0), "the input"))
    return {};
  Quantized q = quantizeDynamically(node.input(0));
  return {q.values, q.scale, q.zero};
}

Results matMulInteger(Node &node) {
  Tensor a = node.input(0), b = node.input(1);
  return {integerMatmul({a, {}, parameterAlong(node.input(2), a, -2)},
                        {b, {}, parameterAlong(node.input(3), b, -1)})};
}

Results qLinearMatMul(Node &node) {
  Tensor y = realProduct(quantizedInput(node, 0, -2), quantizedInput(node, 3));
  return {quantizeOutput(node, y, 6, node.input(0).element())};
}

/// Null after an error.
Tensor convolveIntegers(Node &node, const Quantized &x, const Quantized &w) {
  Window window =
      readWindow(node, x.values, filterSizes(node, x.values, w.values));
  int64_t groups = sizeAttribute(node, "group", 1, 1);
  return node.hasFailed() ? Tensor() : integerConvolve(x, w, window, groups);
}

Results convInteger(Node &node) {
  Tensor w = node.input(1), zero = node.input(2);
  if (zero)
    zero = node.asScalar(zero, "the zero point of the input");
  return {convolveIntegers(node, {node.input(0), {}, zero},
                           {w, {}, parameterAlong(node.input(3), w, 0)})};
}

Results qLinearConv(Node &node) {
  Quantized x = {node.input(0),
                 node.asScalar(node.input(1), "the input's scale"),
                 node.asScalar(node.input(2), "the input's zero point")};
  Tensor y = convolveIntegers(node, x, quantizedInput(node, 3, 0));
  if (!y)
    return {};
  if (Tensor bias = node.input(8))
    y = y + perChannel(bias, y, "the bias");
  Tensor scale = x.scale * parameterAlong(node.input(4), y, 1) /
                 node.asScalar(node.input(6), "the result's scale");
  Tensor zero = node.asScalar(node.input(7), "the result's zero point");
  return {
      roundToQuantized(y.to(scale.element()) * scale, zero, zero.element())};
}

} // namespace

Tensor parameterAlong(Tensor parameter, Tensor values, int64_t axis) {
  if (parameter && parameter.count() == 1)
    return reshape(parameter, {});
  if (!parameter || parameter.rank() != 1 || values.rank() == 0)
    return parameter;
  Shape shape(values.rank(), 1);
  axis = axis < 0 ? std::max<int64_t>(axis + values.rank(), 0) : axis;
  shape[axis] = values.size(axis);
  return reshape(values.builder().conform(parameter, {shape[axis]},
                                          "a scale or zero point"),
                 shape);
}

Quantized quantizedInput(Node &node, size_t index, int64_t axis) {
  Tensor values = node.input(index), scale = node.input(index + 1);
  if (!values || !scale) {
    node.fail("input " + Twine(index) + " or its scale is missing");
    return {node.input(0), node.scalar(1, node.f32()), {}};
  }
  return {values, parameterAlong(scale, values, axis),
          parameterAlong(node.input(index + 2), values, axis)};
}

Tensor quantizeOutput(Node &node, Tensor x, size_t index, Type element) {
  Tensor scale = node.input(index), zero = node.input(index + 1);
  if (!scale) {
    node.fail("the scale of the result is missing");
    return x;
  }
  return roundToQuantized(x / parameterAlong(scale, x, -2).to(x.element()),
                          parameterAlong(zero, x, -2),
                          zero ? zero.element() : element);
}

Tensor realProduct(const Quantized &a, const Quantized &b) {
  Type f32 = a.values.builder().f32();
  if (a.values.isFloat() || b.values.isFloat() || a.values.rank() < 2 ||
      b.values.rank() < 2)
    return multiplyMatrices(a.dequantize(f32), b.dequantize(f32));
  return integerMatmul(a, b).to(f32) * (a.scale.to(f32) * b.scale.to(f32));
}

void addQuantization(Operators &ops) {
  ops.add("ConvInteger", 2, convInteger);
  ops.add("DequantizeLinear", 2, dequantizeLinear);
  ops.add("DynamicQuantizeLinear", 1, dynamicQuantizeLinear);
  ops.add("MatMulInteger", 2, matMulInteger);
  ops.add("QLinearConv", 8, qLinearConv);
  ops.add("QLinearMatMul", 8, qLinearMatMul);
  ops.add("QuantizeLinear", 2, quantizeLinear);
  ops.add("com.microsoft.DequantizeLinear", 2, dequantizeLinear);
  ops.add("com.microsoft.QuantizeLinear", 2, quantizeLinear);
}

} // namespace ferrule::onnx

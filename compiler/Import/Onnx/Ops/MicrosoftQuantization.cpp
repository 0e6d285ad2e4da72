// The ops that ONNX Runtime's quantisers write.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Quantization.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Layers.h"
#include "compiler/Import/Tensors/Products.h"

namespace ferrule::onnx {
namespace {

Tensor realInput(Node &node, size_t index) {
  return quantizedInput(node, index).dequantize(node.f32());
}

/// An op that dequantises its inputs, applies `function`, and quantises.
struct Requantizing {
  StringRef name;
  size_t inputs;
  Tensor (*function)(Node &, ArrayRef<Tensor>);
};

Tensor pool(Node &node, StringRef type, Tensor x) {
  bool channelsLast = node.flag("channels_last") && x.rank() > 2;
  int64_t last = x.rank() - 1;
  Tensor y =
      callWithAttributes(node, type, channelsLast ? moveAxis(x, last, 1) : x,
                         {"auto_pad", "ceil_mode", "count_include_pad",
                          "kernel_shape", "pads", "strides"});
  return channelsLast ? moveAxis(y, 1, last) : y;
}

Tensor softmaxOfVersion(Node &node, ArrayRef<Tensor> x) {
  int64_t axis = node.axis(node.integer("axis", -1), x[0].rank());
  if (node.hasFailed())
    return x[0];
  if (node.integer("opset") >= 13)
    return softmax(x[0], axis);
  return onJoinedAxes(x[0], axis,
                      [&](Tensor rows) { return softmax(rows, axis); });
}

using Inputs = ArrayRef<Tensor>;
const Requantizing requantizing[] = {
    {"QLinearAdd", 2, [](Node &, Inputs x) { return x[0] + x[1]; }},
    {"QLinearAveragePool", 1,
     [](Node &n, Inputs x) { return pool(n, "AveragePool", x[0]); }},
    {"QLinearGlobalAveragePool", 1,
     [](Node &n, Inputs x) { return pool(n, "GlobalAveragePool", x[0]); }},
    {"QLinearLeakyRelu", 1,
     [](Node &n, Inputs x) {
       return callWithAttributes(n, "LeakyRelu", x, {"alpha"});
     }},
    {"QLinearMul", 2, [](Node &, Inputs x) { return x[0] * x[1]; }},
    {"QLinearSigmoid", 1, [](Node &, Inputs x) { return logistic(x[0]); }},
    {"QLinearSoftmax", 1, softmaxOfVersion},
};

Results requantize(Node &node, const Requantizing &op) {
  SmallVector<Tensor> inputs;
  for (size_t i : llvm::seq(op.inputs))
    inputs.push_back(realInput(node, 3 * i));
  return {quantizeOutput(node, op.function(node, inputs), 3 * op.inputs,
                         node.input(0).element())};
}

Results qLinearConcat(Node &node) {
  SmallVector<Tensor> parts;
  for (size_t index = 2; index < node.inputCount(); index += 3)
    parts.push_back(realInput(node, index));
  return {quantizeOutput(node,
                         callWithAttributes(node, "Concat", parts, {"axis"}), 0,
                         node.input(2).element())};
}

Results qLinearWhere(Node &node) {
  Tensor y = where(node.input(0), realInput(node, 1), realInput(node, 4));
  return {quantizeOutput(node, y, 7, node.input(1).element())};
}

Results qGemm(Node &node) {
  auto factor = [&](size_t index, StringRef transposed, int64_t axis) {
    Tensor x = node.input(index);
    if (node.requireRank(x, 2, "a factor") && node.flag(transposed))
      x = transpose(x, {1, 0});
    return Quantized{x, parameterAlong(node.input(index + 1), x, axis),
                     parameterAlong(node.input(index + 2), x, axis)};
  };
  Quantized a = factor(0, "transA", -2), b = factor(3, "transB", -1);
  Tensor sums = integerMatmul(a, b);
  if (Tensor c = node.input(6))
    sums = sums + broadcastTo(c, sums.shape());
  Tensor y =
      sums.to(node.f32()) * (a.scale * b.scale * node.number("alpha", 1));
  return {node.input(7) ? quantizeOutput(node, y, 7, a.values.element()) : y};
}

Results withBias(Tensor y, Tensor bias, Type element) {
  return {(bias ? y + broadcastTo(bias.to(y.element()), y.shape()) : y)
              .to(element)};
}

Results dynamicQuantizeMatMul(Node &node) {
  Tensor a = node.input(0);
  if (!node.requireFloat(a, "A"))
    return {};
  return withBias(realProduct(quantizeDynamically(a), quantizedInput(node, 1)),
                  node.input(4), a.element());
}

Results matMulIntegerToFloat(Node &node) {
  auto factor = [&](size_t index) {
    Tensor x = node.input(index);
    return Quantized{x, parameterAlong(node.input(2 + index), x, -1),
                     parameterAlong(node.input(4 + index), x, -1)};
  };
  return withBias(realProduct(factor(0), factor(1)), node.input(6),
                  node.input(2).element());
}

int64_t bitsOf(Node &node) {
  int64_t bits = node.integer("bits", 4);
  if (bits == 2 || bits == 4 || bits == 8)
    return bits;
  node.fail("'bits' must be 2, 4 or 8, but is " + Twine(bits));
  return 8;
}

Results matMulNBits(Node &node) {
  Tensor a = node.input(0), bytes = node.input(1), zero = node.input(3);
  int64_t depth = sizeAttribute(node, "K", 1),
          columns = sizeAttribute(node, "N", 1);
  int64_t block = sizeAttribute(node, "block_size", 8), bits = bitsOf(node);
  int64_t blocks = llvm::divideCeilSigned(depth, block);
  if (node.flag("weight_prepacked"))
    return node.error("weights that are packed for one device cannot be read");
  if (!bytes.element().isUnsignedInteger(8) || block % 8 != 0)
    return node.error("B must hold blocks of whole unsigned bytes");
  auto rows = [&](Tensor x, int64_t length, StringRef what) {
    node.requireEqual(x.count(), columns * length, "the size of " + what);
    return reshape(x, {columns, length});
  };
  bytes = rows(bytes, blocks * block * bits / 8, "B");
  Tensor scale = rows(node.input(2), blocks, "the scales");
  if (zero && zero.isFloat())
    zero = rows(zero, blocks, "the zero points");
  else if (zero && zero.element().isUnsignedInteger(8))
    zero = slice(unpackBits(rows(zero, llvm::divideCeilSigned(blocks * bits, 8),
                                 "the zero points"),
                            bits),
                 1, 0, blocks);
  else if (zero)
    return node.error("the zero points must be floats or unsigned bytes");
  if (!node.requireFloat(a, "A") || node.hasFailed())
    return {};

  Tensor groups = node.input(4);
  auto perWeight = [&](Tensor perBlock) {
    return groups ? take(perBlock,
                         slice(node.conform(groups, {groups.count()},
                                            "the group indices"),
                               0, 0, depth),
                         1)
                  : repeatBlocks(perBlock, 1, block, depth);
  };
  Quantized weights = {
      slice(unpackBits(bytes, bits), 1, 0, depth), perWeight(scale),
      zero ? perWeight(zero) : node.scalar(1 << (bits - 1), node.f32())};
  Tensor y =
      matmul(a, transpose(weights.dequantizeAtEachCall(a.element()), {1, 0}));
  return withBias(y, node.input(5), a.element());
}

Results gatherBlockQuantized(Node &node) {
  Tensor data = node.input(0), indices = node.input(1), scale = node.input(2);
  Tensor zero = node.input(3);
  int64_t axis = node.axis(node.integer("gather_axis", 0), data.rank());
  int64_t blocked = node.axis(node.integer("quantize_axis", 1), data.rank());
  int64_t block = sizeAttribute(node, "block_size", 1, 128),
          bits = bitsOf(node);
  if (!node.requireInteger(indices, "the indices") ||
      !node.requireInteger(data, "the data") ||
      !node.requireRank(scale, data.rank(), "the scales") || node.hasFailed())
    return {};
  if (zero && (zero.element() != data.element() || zero.rank() != data.rank()))
    return node.error("the zero points must have the data's type and rank");
  if (data.element().isInteger(8)) {
    data = unpackBits(data, bits);
    zero =
        zero ? slice(unpackBits(zero, bits), data.rank() - 1, 0, scale.size(-1))
             : node.full(scale.shape(), node.f32(), 1 << (bits - 1));
  }
  Shape blocks = data.shape();
  blocks[blocked] = ceilDiv(blocks[blocked], block);
  indices = wrapIndices(indices, data.size(axis));
  auto gathered = [&](Tensor perBlock) {
    return take(
        repeatBlocks(node.conform(perBlock, blocks, "a block's parameters"),
                     blocked, block, data.size(blocked)),
        indices, axis);
  };
  return {Quantized{take(data, indices, axis), gathered(scale),
                    zero ? gathered(zero) : zero}
              .dequantize(scale.element())};
}

} // namespace

void addMicrosoftQuantization(Operators &ops) {
  for (const Requantizing &op : requantizing)
    ops.add(("com.microsoft." + op.name).str(), 2,
            [&op](Node &node) { return requantize(node, op); });
  ops.add("com.microsoft.DynamicQuantizeMatMul", 3, dynamicQuantizeMatMul);
  ops.add("com.microsoft.GatherBlockQuantized", 3, gatherBlockQuantized);
  ops.add("com.microsoft.MatMulIntegerToFloat", 4, matMulIntegerToFloat);
  ops.add("com.microsoft.MatMulNBits", 3, matMulNBits);
  ops.add("com.microsoft.QGemm", 5, qGemm);
  ops.add("com.microsoft.QLinearConcat", 5, qLinearConcat);
  ops.add("com.microsoft.QLinearWhere", 9, qLinearWhere);
}

} // namespace ferrule::onnx

// Attention in the default domain.

#include "compiler/Dialect/Onnx/OnnxOps.h"
#include "compiler/Import/Onnx/Converter.h"
#include "compiler/Import/Onnx/Core/Loop.h"
#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Layers.h"
#include "compiler/Import/Tensors/Products.h"

#include <cmath>

namespace ferrule::onnx {
namespace {

/// An input of rank 4 has its heads first; one of rank 3 has them joined.
Tensor withHeads(Node &node, size_t index, StringRef heads, const Twine &what) {
  Tensor x = node.input(index);
  if (x.rank() == 4)
    return swapHeads(x);
  return splitHeads(x, sizeAttribute(node, heads, 1), what);
}

Tensor likeInput(Node &node, Tensor y) {
  return node.input(0).rank() == 4 ? swapHeads(y) : joinHeads(y);
}

/// The keys past the end of a short mask are hidden.
void addGivenMask(Node &node, Attention &a, Tensor mask) {
  if (mask.rank() > 4)
    return node.fail(
        "the mask must have a rank of at most 4, but has the shape " +
        describe(mask.shape()));
  bool isBoolean = mask.element().isInteger(1);
  if (!isBoolean && !mask.isFloat())
    mask = mask.to(a.query.element());
  if (Expr keys = a.key.size(1); mask.rank() > 0 && mask.size(-1) != keys) {
    node.requireAtMost(mask.size(-1), keys, "the last size of the mask");
    Shape low(mask.rank(), 0), high = low;
    high.back() = keys - mask.size(-1);
    // Before opset 24 a mask only broadcasts.
    if (node.opset() >= 24 || mask.size(-1) != 1)
      mask = pad(mask, isBoolean ? 0 : -HUGE_VAL, low, high);
  }
  isBoolean ? a.addMask(mask) : a.addBias(mask);
}

Results attention(Node &node) {
  Attention a = {withHeads(node, 0, "q_num_heads", "the query"),
                 withHeads(node, 1, "kv_num_heads", "the key"),
                 withHeads(node, 2, "kv_num_heads", "the value")};
  Tensor pastKey = node.input(4), pastValue = node.input(5),
         lengths = node.input(6);
  if (!pastKey != !pastValue || (pastKey && lengths))
    return node.error("the past key and value must be given together, and "
                      "without the lengths of the keys");
  if (node.hasFailed() ||
      (pastKey && !node.requireRank(pastKey, 4, "the past key")) ||
      (pastValue && !node.requireRank(pastValue, 4, "the past value")))
    return {};

  // The position of the first query among the keys.
  Operand offset = 0;
  if (pastKey) {
    offset = pastKey.size(2);
    a.key = swapHeads(concatenate({pastKey, swapHeads(a.key)}, 2));
    a.value = swapHeads(concatenate({pastValue, swapHeads(a.value)}, 2));
  } else if (lengths) {
    lengths = node.conform(lengths, {a.query.size(0)}, "the lengths");
    lengths = unsqueeze(lengths.to(node.i32()), {1, 2, 3});
    offset = lengths - a.query.size(1);
    a.addMask(a.keyPositions() < lengths);
  }
  if (Tensor mask = node.input(3))
    addGivenMask(node, a, mask);
  auto lead = [&] { return a.keyPositions() - a.queryPositions() - offset; };
  if (int64_t left = sizeAttribute(node, "left_window_size", -1, -1); left >= 0)
    a.addMask(lead() >= -left);
  if (int64_t right = sizeAttribute(node, "right_window_size", -1, -1);
      right >= 0)
    a.addMask(lead() <= right);
  // By itself, the causal mask leaves each query the first key.
  a.guardsEmptyRows = a.mask || a.bias;
  if (node.flag("is_causal"))
    a.hideFuture(offset);

  if (node.has("scale"))
    a.scale = node.number("scale");
  a.cap = std::max(node.number("softcap", 0), 0.0);
  a.precision = node.elementType("softmax_precision", node.f32());
  int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3)
    return node.error("'qk_matmul_output_mode' must be from 0 to 3, but is " +
                      Twine(mode));
  if (!node.hasOutput(3))
    return {likeInput(node, a.result()), swapHeads(a.key), swapHeads(a.value)};
  Attention::Steps steps = a.steps();
  return {likeInput(node, steps.result), swapHeads(a.key), swapHeads(a.value),
          std::array{steps.scaled, steps.capped, steps.biased,
                     steps.weights}[mode]};
}

/// `x` after the node's graph `name`, if it has one.
Tensor modify(Node &node, StringRef name, Tensor x) {
  Block *graph = is_contained(node.strings(graphsAttrName), name)
                     ? graphOf(node, name, 1)
                     : nullptr;
  if (!graph)
    return x;
  FailureOr<Data> results = node.getConverter().convertGraph(*graph, Datum(x));
  if (succeeded(results) && results->size() == 1 && results->front().isTensor())
    return node
        .conform(node.wrap(results->front().values.front()), x.shape(),
                 "the result of '" + name + "'")
        .to(x.element());
  node.fail("the graph '" + name + "' must give one tensor");
  return x;
}

Results flexAttention(Node &node) {
  for (size_t index : {0, 1, 2})
    if (!node.requireRank(node.input(index), 4, "input " + Twine(index)))
      return {};
  auto wide = [&](size_t index) {
    return swapHeads(node.input(index).widened());
  };
  Attention a = {wide(0), wide(1), wide(2)};
  if (node.has("scale"))
    a.scale = node.number("scale");
  Tensor scores = a.steps().scaled.to(
      node.elementType("softmax_precision", a.query.element()));
  if (node.hasFailed())
    return {};
  Tensor weights = softmax(modify(node, "score_mod", scores), 3);
  return {swapHeads(a.mix(modify(node, "prob_mod", weights)))
              .to(node.input(0).element())};
}

Results rotaryEmbedding(Node &node) {
  Tensor x = withHeads(node, 0, "num_heads", "the input");
  Tensor positions = node.input(3);
  int64_t rotated = sizeAttribute(node, "rotary_embedding_dim", 0, 0);
  auto table = [&](size_t index) {
    Tensor given = node.input(index);
    node.requireEqual(given.size(-1), (rotated == 0 ? x.size(3) : rotated) / 2,
                      "the last size of the cosines and sines");
    if (!positions || !node.requireRank(given, 2, "the cosines and sines") ||
        !node.requireInteger(positions, "the positions"))
      return given;
    return take(given, positions, 0);
  };
  Tensor cosines = table(1), sines = table(2);
  if (node.hasFailed())
    return {};
  return {likeInput(node, rotate(x, cosines, sines, node.flag("interleaved")))};
}

/// The recurrence, a token at a time. The state is [batch, heads, key, value].
Results linearAttention(Node &node) {
  int64_t heads = sizeAttribute(node, "q_num_heads", 1);
  int64_t keyHeads = sizeAttribute(node, "kv_num_heads", 1);
  StringRef rule =
      node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  Tensor past = node.input(3), decay = node.input(4), rate = node.input(5);
  if (rule.starts_with("gated") != static_cast<bool>(decay) ||
      rule.ends_with("delta") != static_cast<bool>(rate))
    return node.error("the rule '" + rule +
                      "' takes a decay only if it is "
                      "gated, and a beta only if it is a delta rule");
  node.requireEqual(heads % keyHeads, 0, "'q_num_heads' modulo 'kv_num_heads'");
  Tensor q = splitHeads(node.input(0).widened(), heads, "the query");
  Tensor k = splitHeads(node.input(1).widened(), keyHeads, "the key");
  Tensor v = splitHeads(node.input(2).widened(), keyHeads, "the value");
  Expr batch = q.size(0), length = q.size(1), keySize = q.size(3);
  k = node.conform(k, {batch, length, keyHeads, keySize}, "the key");
  v = node.conform(v, {batch, length, keyHeads, v.size(3)}, "the value");
  if (decay)
    decay = broadcastTo(exp(splitHeads(decay.widened(), keyHeads, "the decay")),
                        k.shape());
  if (rate)
    rate = broadcastTo(rate.widened(), {batch, length, keyHeads});
  if (!node.requireFloat(q, "the query") || node.hasFailed())
    return {};

  q = reshape(q, {batch, length, keyHeads, heads / keyHeads, keySize});
  Shape shape = {batch, keyHeads, keySize, v.size(3)};
  Shape outputs = q.shape();
  outputs.back() = v.size(3);
  auto step = [&](Tensor t, ArrayRef<Tensor> carried) -> SmallVector<Tensor> {
    auto now = [&](Tensor x) { return squeeze(sliceAt(x, 1, t, 1), 1); };
    Tensor state = carried[0], key = unsqueeze(now(k), 3), value = now(v);
    if (decay)
      state = state * unsqueeze(now(decay), 3);
    if (rate)
      value = unsqueeze(now(rate), 2) * (value - sum(state * key, 2));
    state = state + key * unsqueeze(value, 2);
    Tensor read = contract(now(q), {{0, 1}, {3}}, state, {{0, 1}, {2}});
    return {state, updateAt(carried[1], 1, t, unsqueeze(read, 1))};
  };
  SmallVector<Tensor> last =
      node.forLoop(length,
                   {past ? node.conform(past.widened(), shape, "the past state")
                         : node.full(shape, q.element(), 0),
                    node.full(outputs, q.element(), 0)},
                   step);
  double scale = node.number("scale", 0);
  Tensor y = scale == 0 ? last[1] * rsqrt(node.scalar(keySize, q.element()))
                        : last[1] * scale;
  Type element = node.input(0).element();
  return {reshape(y, {batch, length, v.size(3) * heads}).to(element),
          last[0].to(past ? past.element() : element)};
}

} // namespace

void addAttention(Operators &ops) {
  ops.add("Attention", 3, attention);
  ops.add("LinearAttention", 3, linearAttention);
  ops.add("RotaryEmbedding", 3, rotaryEmbedding);
  ops.add("ai.onnx.preview.FlexAttention", 3, flexAttention);
}

} // namespace ferrule::onnx

// ONNX Runtime's attention ops.

#include "compiler/Import/Onnx/Ops/Families.h"
#include "compiler/Import/Onnx/Ops/Quantization.h"
#include "compiler/Import/Onnx/Ops/Shared.h"
#include "compiler/Import/Tensors/Indexing.h"
#include "compiler/Import/Tensors/Layers.h"

namespace ferrule::onnx {
namespace {

/// Whether none of these flags is set.
bool lacks(Node &node, ArrayRef<StringRef> flags) {
  for (StringRef flag : flags)
    if (node.flag(flag))
      node.fail("the attribute '" + flag + "' is not supported");
  return !node.hasFailed();
}

/// A scale of zero means the default.
std::optional<double> scaleOf(Node &node) {
  double scale = node.number("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Cuts the last axis into three.
SmallVector<Tensor, 3> splitWidth(Tensor x, const Shape &widths) {
  x.builder().requireEqual(x.size(-1), widths[0] + widths[1] + widths[2],
                           "the width of the query, key and value together");
  if (x.builder().hasFailed())
    return {x, x, x};
  Expr start = 0;
  return llvm::map_to_vector<3>(widths, [&](const Expr &width) {
    return slice(x, x.rank() - 1, std::exchange(start, start + width), width);
  });
}

/// A mask of keys is their lengths, their ends and then their starts, or a flag
/// for each. It adds a large negative number, and not minus infinity.
void addKeyMask(Node &node, Attention &a, Tensor mask) {
  if (!mask || !node.requireInteger(mask, "the mask"))
    return;
  Expr batch = a.query.size(0);
  Tensor seen;
  if (mask.rank() == 1) {
    bool hasStarts = mask.size(0) == batch * 2 && batch != 0;
    mask = node.conform(mask, {hasStarts ? batch * 2 : batch}, "the mask");
    auto bound = [&](const Expr &first) {
      return reshape(slice(mask, 0, first, batch), {batch, 1, 1, 1})
          .to(node.i32());
    };
    seen = a.keyPositions() < bound(0);
    if (hasStarts)
      seen = seen & (a.keyPositions() >= bound(batch));
  } else if (mask.rank() == 2 || mask.rank() == 3) {
    seen = unsqueeze(mask > 0, mask.rank() == 2 ? Axes{1, 2} : Axes{1});
  } else {
    return node.fail(
        "the mask must have a rank from 1 to 3, but has the shape " +
        describe(mask.shape()));
  }
  a.addBias(where(seen, node.scalar(0, a.query.element()),
                  node.number("mask_filter_value", -10000)));
}

/// Puts a cache, which has its heads first and may be null, before the keys and
/// values, and applies the node's masks.
void addPastAndMasks(Node &node, Attention &a, Tensor pastKey, Tensor pastValue,
                     Tensor mask, Tensor bias) {
  Expr past = 0;
  if (pastKey && pastValue) {
    past = pastKey.size(2);
    a.key = swapHeads(concatenate({pastKey, swapHeads(a.key)}, 2));
    a.value = swapHeads(concatenate({pastValue, swapHeads(a.value)}, 2));
  } else if (pastKey || pastValue) {
    node.fail("the past key and value must be given together");
  }
  a.scale = scaleOf(node);
  addKeyMask(node, a, mask);
  if (bias)
    a.addBias(bias);
  if (node.flag("unidirectional"))
    a.hideFuture(past);
}

/// Attention on the query, key and value side by side in `projected`.
Results attendPacked(Node &node, Tensor projected, Tensor mask, Tensor past,
                     Tensor bias) {
  int64_t heads = sizeAttribute(node, "num_heads", 1);
  Shape widths(3, projected.size(-1) / 3);
  if (!node.integers("qkv_hidden_sizes").empty())
    llvm::copy(sizeAttributes(node, "qkv_hidden_sizes", 3, 1), widths.begin());
  if (!node.requireRank(projected, 3, "the input") ||
      !lacks(node, {"do_rotary", "past_present_share_buffer"}) ||
      (past && !node.requireRank(past, 5, "the past state")))
    return {};
  SmallVector<Tensor, 3> parts = splitWidth(projected, widths);
  Attention a = {splitHeads(parts[0], heads, "the query"),
                 splitHeads(parts[1], heads, "the key"),
                 splitHeads(parts[2], heads, "the value")};
  if (past)
    node.requireEqual(past.size(0), 2, "size 0 of the past state");
  if (node.hasFailed())
    return {};
  auto half = [&](int64_t i) {
    return past ? squeeze(slice(past, 0, i, 1), 0) : past;
  };
  addPastAndMasks(node, a, half(0), half(1), mask, bias);
  Tensor y = joinHeads(a.result());
  if (!node.hasOutput(1))
    return {y};
  return {y, stack({swapHeads(a.key), swapHeads(a.value)}, 0)};
}

Results attention(Node &node) {
  Tensor projected = multiplyMatrices(node.input(0), node.input(1));
  if (Tensor bias = node.input(2))
    projected = projected + broadcastTo(bias, projected.shape());
  return attendPacked(node, projected, node.input(3), node.input(4),
                      node.input(5));
}

Results qAttention(Node &node) {
  auto factor = [&](size_t index) {
    Tensor x = node.input(index);
    return Quantized{x, parameterAlong(node.input(3 + index), x, -1),
                     parameterAlong(node.input(6 + index), x, -1)};
  };
  Tensor bias = node.input(2);
  Tensor projected = realProduct(factor(0), factor(1)).to(bias.element());
  return attendPacked(node, projected + broadcastTo(bias, projected.shape()),
                      node.input(5), node.input(8), {});
}

Results multiHeadAttention(Node &node) {
  Tensor q = node.input(0), k = node.input(1), v = node.input(2);
  int64_t heads = sizeAttribute(node, "num_heads", 1);
  if (node.input(8) || node.input(9))
    return node.error("a cache that is updated in place is not supported");
  auto unpack = [&](Tensor packed, int64_t i, int64_t count) {
    node.requireEqual(packed.size(3), count, "size 3 of a packed input");
    return node.hasFailed() ? packed
                            : joinHeads(squeeze(slice(packed, 3, i, 1), 3));
  };
  if (q.rank() == 5)
    std::tie(q, k, v) =
        std::tuple(unpack(q, 0, 3), unpack(q, 1, 3), unpack(q, 2, 3));
  else if (k && k.rank() == 5)
    std::tie(k, v) = std::pair(unpack(k, 0, 2), unpack(k, 1, 2));
  if (!k || !v)
    return node.error("the key or the value is missing");

  // A key and value that have heads already have their bias too.
  bool isProjected = k.rank() == 4 && v.rank() == 4;
  if (Tensor bias = node.input(3);
      bias && node.requireRank(bias, 1, "the bias")) {
    SmallVector<Tensor, 3> parts = splitWidth(
        bias, {q.size(-1), q.size(-1), v.size(-1) * (isProjected ? heads : 1)});
    q = q + parts[0];
    k = isProjected ? k : k + parts[1];
    v = isProjected ? v : v + parts[2];
  }
  Attention a = {splitHeads(q, heads, "the query"),
                 isProjected ? swapHeads(k) : splitHeads(k, heads, "the key"),
                 isProjected ? swapHeads(v)
                             : splitHeads(v, heads, "the value")};
  for (Tensor past : {node.input(6), node.input(7)})
    if (past)
      node.requireRank(past, 4, "a past state");
  if (node.hasFailed())
    return {};
  addPastAndMasks(node, a, node.input(6), node.input(7), node.input(4),
                  node.input(5));
  return {joinHeads(a.result()), swapHeads(a.key), swapHeads(a.value),
          node.hasOutput(3) ? a.steps().biased : Tensor()};
}

/// Rotates by the rows of the two tables in inputs `first` and `first + 1`.
Tensor rotateAt(Node &node, Tensor x, Tensor positions, size_t first,
                bool interleaved) {
  Tensor cosines = node.input(first), sines = node.input(first + 1);
  if (!cosines || !sines)
    node.fail("the table of cosines or of sines is missing");
  if (node.hasFailed() || !node.requireRank(cosines, 2, "the cosines") ||
      !node.requireInteger(positions, "the positions"))
    return x;
  sines = node.conform(sines, cosines.shape(), "the sines");
  auto rows = [&](Tensor table) {
    int64_t pairs = sizeAttribute(node, "rotary_embedding_dim", 0, 0) / 2;
    return take(pairs == 0 ? table : slice(table, 1, 0, pairs), positions, 0);
  };
  return rotate(x, rows(cosines), rows(sines), interleaved);
}

Results rotaryEmbedding(Node &node) {
  Tensor input = node.input(0), positions = node.input(1);
  int64_t heads = sizeAttribute(node, "num_heads", 0, 0);
  if (int64_t size = 2 * node.input(2).size(-1).constantTerm();
      heads == 0 && size > 0)
    heads = (input.size(-1) / size).constantTerm();
  Tensor x = input.rank() == 4 ? swapHeads(input)
                               : splitHeads(input, heads, "the input");
  if (positions.rank() < 2)
    positions = node.asScalar(positions, "the first position") +
                node.arange(x.size(1), positions.element());
  x = rotateAt(node, x, positions, 2, node.flag("interleaved"));
  return {input.rank() == 4 ? swapHeads(x) : joinHeads(x)};
}

/// A cache of `length` places: in each batch the first `kept` of `past`, which
/// may be null, then `fresh`, then zeros. Heads are first in the two caches.
Tensor updateCache(Node &node, Tensor past, Tensor fresh, Tensor kept,
                   const Expr &length) {
  fresh = swapHeads(fresh);
  Expr batch = fresh.size(0), heads = fresh.size(1), size = fresh.size(3);
  Tensor place =
      node.positions({batch, heads, length, 1}, node.i32(), 2) - kept;
  Tensor cache =
      where(place < fresh.size(2), takeAtVectors(fresh, place, 2), 0);
  if (!past)
    return cache;
  past = node.conform(past, {batch, heads, past.size(2), size}, "a past state");
  return where(place < 0,
               pad(past, 0, {0, 0, 0, 0}, {0, 0, length - past.size(2), 0}),
               cache);
}

Results groupQueryAttention(Node &node) {
  int64_t heads = sizeAttribute(node, "num_heads", 1);
  int64_t keyHeads = sizeAttribute(node, "kv_num_heads", 1);
  if (!node.input(5) || !node.input(6))
    return node.error("the lengths of the sequences are missing");
  if (node.input(12) || node.input(13))
    return node.error("a quantised cache is not supported");
  if (!lacks(node, {"sliding_window_cache"}) ||
      !node.requireRank(node.input(0), 3, "the query"))
    return {};
  SmallVector<Tensor, 3> parts = {node.input(0), node.input(1), node.input(2)};
  if (!parts[1] || !parts[2]) {
    Expr size = parts[0].size(2) / (heads + 2 * keyHeads);
    parts =
        splitWidth(parts[0], {size * heads, size * keyHeads, size * keyHeads});
  }
  Attention a = {splitHeads(parts[0], heads, "the query"),
                 splitHeads(parts[1], keyHeads, "the key"),
                 splitHeads(parts[2], keyHeads, "the value")};
  Expr batch = a.query.size(0), queries = a.query.size(1);
  Expr total = sizeInput(node, 6, "the total length");
  node.requireEqual(node.input(5).count(), batch, "the number of lengths");
  if (node.hasFailed())
    return {};

  // A first prompt may be padded on the right, and has no past.
  Tensor lengths = reshape(node.input(5), {batch, 1, 1, 1}).to(node.i32()) + 1;
  Tensor kept = maximum(lengths - queries, 0);
  for (auto [x, gain] :
       {std::pair(&a.query, node.input(14)), std::pair(&a.key, node.input(15))})
    if (gain)
      *x = applyGain(rmsNorm(*x, 3, node.number("qk_norm_epsilon", 1e-6F)),
                     gain, {});
  if (node.flag("do_rotary")) {
    Tensor positions = node.input(9) ? node.input(9)
                                     : reshape(kept, {batch, 1}) +
                                           node.arange(queries, node.i32());
    for (Tensor *x : {&a.query, &a.key})
      *x = rotateAt(node, *x, positions, 7, node.flag("rotary_interleaved"));
  }
  Expr length = node.input(3) ? node.max(total, node.input(3).size(2)) : total;
  Tensor keys = updateCache(node, node.input(3), a.key, kept, length);
  Tensor values = updateCache(node, node.input(4), a.value, kept, length);
  a.key = swapHeads(slice(keys, 2, 0, total));
  a.value = swapHeads(slice(values, 2, 0, total));

  Tensor key = a.keyPositions(), own = a.queryPositions() + kept;
  a.addMask(node.flag("causal", true) ? key <= minimum(own, lengths - 1)
                                      : key < lengths);
  if (node.integer("local_window_size", -1) >= 0)
    a.addMask(key > own - sizeAttribute(node, "local_window_size", 0));
  a.scale = scaleOf(node);
  a.cap = node.number("softcap", 0);
  if (Tensor bias = node.input(10);
      bias && node.requireRank(bias, 4, "the bias"))
    a.bias = slice(bias, 3, 0, total);
  if (Tensor sinks = node.input(11))
    a.sink = unsqueeze(node.conform(sinks, {heads}, "the sinks"), {1, 2});
  else if (node.integer("smooth_softmax", 0) == 1)
    a.sink = node.scalar(0, node.f32());
  if (node.hasOutput(3))
    return node.error("the scores of the queries and keys cannot be an output");
  return {joinHeads(a.result()), keys, values};
}

} // namespace

void addMicrosoftAttention(Operators &ops) {
  ops.add("com.microsoft.Attention", 2, attention);
  ops.add("com.microsoft.GroupQueryAttention", 1, groupQueryAttention);
  ops.add("com.microsoft.MultiHeadAttention", 1, multiHeadAttention);
  ops.add("com.microsoft.QAttention", 5, qAttention);
  ops.add("com.microsoft.RotaryEmbedding", 4, rotaryEmbedding);
}

} // namespace ferrule::onnx

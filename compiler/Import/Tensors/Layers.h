// The layers that backends have kernels for, built as their fused ops.

#pragma once

#include "compiler/Import/Tensors/TensorBuilder.h"

namespace ferrule::tensors {

Tensor gelu(Tensor x, bool approximate);

/// Applies `function` to `x` with the axes from `first` on joined into one.
Tensor onJoinedAxes(Tensor x, int64_t first,
                    function_ref<Tensor(Tensor)> function);

Tensor softmax(Tensor x, int64_t axis);
Tensor logSoftmax(Tensor x, int64_t axis);
/// These normalise over the axes from `first` on, with no gain or bias.
Tensor layerNorm(Tensor x, int64_t first, double epsilon);
Tensor rmsNorm(Tensor x, int64_t first, double epsilon);

/// [batch, length, heads * size]  <=>  [batch, length, heads, size].
Tensor splitHeads(Tensor x, int64_t heads, const Twine &what);
Tensor joinHeads(Tensor x);
/// [batch, length, heads, size]  <=>  [batch, heads, length, size].
inline Tensor swapHeads(Tensor x) { return transpose(x, {0, 2, 1, 3}); }

/// Rotates pairs of the leading features of each head: neighbours if
/// `interleaved`, and else one from each half. `x` is [batch, length, heads,
/// size], and the others broadcast to [batch, length, pairs].
Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved);

/// Scaled dot-product attention. Heads are as `splitHeads` leaves them, and
/// several of the query's may share one of the key's. Scores are [batch, heads,
/// queries, keys].
struct Attention {
  Tensor query, key, value;
  /// By default, one over the root of the head's size.
  std::optional<double> scale;
  /// Unless it is zero, scores become `cap * tanh(score / cap)`.
  double cap = 0;
  /// Optional, and added to the scores.
  Tensor bias;
  /// Optional: where it is false, a query does not see a key.
  Tensor mask;
  /// Query `i` sees only keys 0 to `i`.
  bool causal = false;
  /// A query that sees no key gives zeros, and not NaNs.
  bool guardsEmptyRows = false;
  /// Optional: a score that takes its share of the softmax, and has no value.
  Tensor sink;
  /// Optional: the type in which the softmax is computed.
  Type precision;

  void addBias(Tensor term) { bias = bias ? bias + term : term; }
  void addMask(Tensor seen) { mask = mask ? mask & seen : seen; }
  /// [queries, 1] and [keys], of i32.
  Tensor queryPositions() const;
  Tensor keyPositions() const;
  /// Query `i` sees only keys 0 to `i + offset`.
  void hideFuture(const Operand &offset);

  /// One fused op where that can be, and else the steps.
  Tensor result() const;

  struct Steps {
    Tensor scaled, capped, biased, weights, result;
  };
  Steps steps() const;
  /// The last step: the values, mixed by these weights and in their type.
  Tensor mix(Tensor weights) const;
};

} // namespace ferrule::tensors

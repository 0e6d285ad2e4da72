"""Attention, as JAX spells it and as people write it out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferrule
from benchmarks.models_jax import widen

from .cases import case, mask, normal
from .harness import differential


def library(name, batch, queries, keys, heads, size, *extra, groups=None, keyword=None, **options):
    """`jax.nn.dot_product_attention`; an extra operand is passed as `keyword`."""

    def attend(query, key, value, *rest):
        return jax.nn.dot_product_attention(query, key, value, **dict(zip([keyword], rest)), **options)

    memory = (batch, keys, groups or heads, size)
    return case(name, attend, (batch, queries, heads, size), memory, memory, *extra)


def probabilities(query, key, adjust=lambda scores: scores, axis=-1):
    scores = widen(query @ key.swapaxes(-1, -2)) * query.shape[-1] ** -0.5
    return jax.nn.softmax(adjust(scores), axis).astype(query.dtype)


def written(name, adjust, *extra, queries=48, keys=80, axis=-1):
    """Heads come first, and `adjust(scores, *extra)` stands between the product and the softmax."""

    def attend(query, key, value, *rest):
        return probabilities(query, key, lambda scores: adjust(scores, *rest), axis) @ value

    return case(name, attend, (2, 3, queries, 32), (2, 3, keys, 32), (2, 3, keys, 32), *extra)


def band(offset, hidden=-jnp.inf, flipped=False):
    def adjust(scores):
        seen = jnp.tri(*scores.shape[-2:], offset, dtype=bool)
        return jnp.where(~seen if flipped else seen, scores, hidden)

    return adjust


def with_a_blind_query(*shape):
    def draw(rng, dtype):
        seen = mask(*shape)(rng, dtype)
        seen[..., 5, :] = False
        return seen

    return draw


def decode(query, past_keys, past_values, key, value):
    keys, values = jnp.concatenate([past_keys, key], 1), jnp.concatenate([past_values, value], 1)
    return probabilities(query, keys) @ values


def with_vast_scores(query, key, value):
    """Whole numbers times a power of two, so that any order of summing picks the same keys."""
    query, key = jnp.round(query * 2) * 2048, jnp.round(key * 2) * 2048
    return jax.nn.dot_product_attention(*(x[:, :, None] for x in (query, key, value)), scale=8.0)


def packed(qkv):
    return jax.nn.dot_product_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2]).reshape(2, 40, -1)


LIBRARY = [
    *(library(f"head-{size}", 2, 64, 64, 2, size) for size in (32, 64, 80, 128, 7, 33)),
    *(library(f"causal-{length}", 1, length, length, 2, 64, is_causal=True) for length in (1, 17, 128, 203, 512)),
    library("causal-head-128", 2, 256, 256, 2, 128, is_causal=True),
    library("causal-fewer-queries", 1, 24, 100, 2, 32, is_causal=True),
    library("causal-fewer-keys", 1, 100, 24, 2, 32, is_causal=True),
    library("ragged", 3, 37, 53, 3, 40),
    library("one-key", 2, 9, 1, 2, 16),
    library("long", 1, 16, 3000, 2, 64),
    library("scaled", 1, 40, 40, 2, 32, scale=0.3),
    library("negative-scale", 1, 40, 40, 2, 32, scale=-0.2, is_causal=True),
    library("grouped", 2, 48, 48, 8, 64, groups=2),
    library("grouped-causal", 1, 70, 70, 6, 32, groups=3, is_causal=True),
    library("one-group", 2, 33, 65, 4, 32, groups=1),
    library("decode", 2, 1, 257, 4, 64),
    library("decode-grouped", 1, 1, 2049, 8, 128, groups=2),
    library("decode-one-group", 1, 1, 1500, 32, 64, groups=1),
    library("decode-a-few-queries", 2, 3, 777, 10, 40, (2, 10, 3, 777), groups=2, keyword="bias"),
    library("bias", 2, 48, 64, 2, 32, (2, 2, 48, 64), keyword="bias"),
    library("shared-bias-causal", 2, 45, 45, 2, 32, (1, 2, 45, 45), keyword="bias", is_causal=True),
    library("mask", 2, 48, 64, 2, 32, mask(2, 1, 48, 64), keyword="mask"),
    library("key-mask", 2, 33, 70, 2, 32, mask(2, 1, 1, 70), keyword="mask"),
    library("mask-hides-a-whole-row", 1, 32, 64, 2, 32, with_a_blind_query(1, 1, 32, 64), keyword="mask"),
    library("lengths", 2, 32, 64, 2, 32, np.int32([50, 3]), keyword="key_value_seq_lengths"),
    library("window", 1, 150, 150, 2, 32, local_window_size=(20, 3)),
]

WRITTEN_OUT = [
    written("plain", lambda scores: scores),
    written("causal", band(0), queries=80),
    written("causal-from-the-end", band(32)),
    written("causal-by-a-large-number", band(0, hidden=-1e9), queries=80),
    written("causal-by-a-small-number", band(0, hidden=-2.0), queries=80),
    written("strictly-causal-has-a-nan-row", band(-1), queries=80),
    written("anticausal", band(-1, flipped=True), queries=80),
    written("row-hidden-by-infinity", lambda scores, m: jnp.where(m, scores, -jnp.inf), with_a_blind_query(48, 80)),
    written("additive-mask", lambda scores, m: scores + jnp.where(m, 0, -jnp.inf), mask(2, 1, 1, 80)),
    written("scaled-after-the-bias", lambda scores, bias: (scores + bias) * 0.5, (3, 48, 80)),
    written("capped", lambda scores: 2 * jnp.tanh(scores / 2)),
    written("sharp", lambda scores: scores * 8 + 200),
    written("softmax-over-queries", lambda scores: scores, queries=64, keys=64, axis=-2),
    case("no-batch", lambda q, k, v: probabilities(q, k) @ v, (50, 24), (70, 24), (70, 24)),
    case("wider-values", lambda q, k, v: probabilities(q, k) @ v, (4, 40, 32), (4, 56, 32), (4, 56, 96)),
    case("with-its-probabilities", lambda q, k, v: (p := probabilities(q, k), p @ v), *3 * [(2, 32, 32)]),
    case("of-itself", lambda x: probabilities(x, x) @ x, normal(2, 70, 64, deviation=0.5)),
    *(
        case(f"vast-scores-{size}", with_vast_scores, *3 * [(2, 150, size)], dtypes=("bf16", "f32"))
        for size in (32, 64)
    ),
    case("packed", packed, (2, 40, 3, 4, 64)),
    case("decode-with-a-cache", decode, (3, 4, 64), (3, 512, 64), (3, 512, 64), (3, 1, 64), (3, 1, 64)),
    case("decode-with-a-ragged-cache", decode, (2, 3, 40), (2, 77, 40), (2, 77, 40), (2, 1, 40), (2, 1, 40)),
]

test_attention = differential(LIBRARY)
test_written_attention = differential(WRITTEN_OUT)


@pytest.mark.parametrize("queries", [1, 50])
def test_no_keys_give_an_empty_sum(queries):
    rows = f"tensor<2x{queries}x4x16xf32>"
    keys = "tensor<2x?x4x16xf32, #ferrule.sizes<()[s0] -> (2, s0, 4, 16), [0, 99]>>"
    model = ferrule.compile(f"""func.func @main(%q: {rows}, %k: {keys}) -> {rows} {{
      %0 = fused.attention %q, %k, %k {{scale = 0.25 : f64}} : ({rows}, {keys}, {keys}) -> {rows}
      return %0 : {rows}
    }}""")
    result = model(np.ones((2, queries, 4, 16), np.float32), np.ones((2, 0, 4, 16), np.float32))
    np.testing.assert_array_equal(result, np.zeros((2, queries, 4, 16)))

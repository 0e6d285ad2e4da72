"""Attention whose sizes reach the edges of the GPU's splits, tiles and pipelines."""

import jax
import jax.numpy as jnp
import pytest
from jax import export

from .cases import case, mask, normal
from .compare import assert_matches
from .harness import compile_to_file, differential, evaluate, evaluate_in_f64
from .sandbox import compile_and_run
from .test_attention import decode, library, probabilities, with_a_blind_query


def hiding_the_first_keys(hidden):
    def attend(query, key, value):
        is_early = jnp.arange(key.shape[-2]) < key.shape[-2] * 2 // 3
        return probabilities(query, key, lambda scores: jnp.where(is_early, hidden, scores)) @ value

    return attend


def with_an_epilogue(query, key, value, residual):
    return (jax.nn.dot_product_attention(query, key, value) + residual).swapaxes(1, 2)


def with_keys_in_columns(query, key, value):
    return probabilities(query, key.swapaxes(-1, -2)) @ value.swapaxes(-1, -2)


def decode_rotated(qkv, cos, sin, past_keys, past_values):
    def rotate(x):
        low, high = jnp.split(x, 2, -1)
        return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

    query, key, value = jnp.split(qkv, [8, 10])
    return decode(rotate(query).reshape(2, 4, -1), past_keys, past_values, rotate(key)[:, None], value[:, None])


def decode_with_the_newest_first(query, past_keys, past_values, key, value):
    return decode(query, key, value, past_keys, past_values)


TURN = normal(32, deviation=0.7)
DECODING = [
    library("one-block", 2, 1, 100, 4, 64, groups=2),
    library("many-steps", 1, 1, 20000, 8, 32, groups=1),
    library("many-heads", 40, 1, 300, 16, 32, groups=8),
    library("idle-lanes", 3, 2, 777, 8, 80, (3, 8, 2, 777), groups=2, keyword="bias"),
    library("odd-head", 1, 2, 333, 2, 7),
    library("widest-head", 1, 1, 600, 2, 256, groups=1),
    library("blind-row", 1, 8, 900, 2, 64, with_a_blind_query(1, 1, 8, 900), keyword="mask"),
    case("first-splits-hidden", hiding_the_first_keys(-jnp.inf), (2, 3, 64), (2, 900, 64), (2, 900, 64)),
    case("rotated", decode_rotated, (12, 64), TURN, TURN, (2, 300, 64), (2, 300, 64)),
    case("newest-first", decode_with_the_newest_first, (2, 4, 64), *2 * [(2, 300, 64)], *2 * [(2, 1, 64)]),
    case("epilogue", with_an_epilogue, (2, 2, 4, 64), (2, 700, 2, 64), (2, 700, 2, 64), (2, 2, 4, 64)),
]

SPLIT = [
    library("one-key-head", 1, 1, 5000, 32, 128, groups=1),
    library("most-splits", 1, 1, 20001, 16, 32, groups=1),
    library("several-tiles-of-rows", 2, 70, 1501, 4, 64, groups=2),
    library("padded-head", 1, 9, 1100, 4, 40, (1, 4, 9, 1100), groups=2, keyword="bias"),
    library("widest-head", 1, 5, 1030, 4, 256, groups=1),
    library("blind-row", 1, 20, 1200, 2, 64, with_a_blind_query(1, 1, 20, 1200), keyword="mask"),
    case("first-splits-hidden", hiding_the_first_keys(-jnp.inf), (2, 30, 64), (2, 1300, 64), (2, 1300, 64)),
    case("first-splits-nearly-hidden", hiding_the_first_keys(-3e38), (2, 20, 64), (2, 1300, 64), (2, 1300, 64)),
    case("keys-in-columns", with_keys_in_columns, (3, 17, 64), (3, 64, 1203), (3, 40, 1203)),
    case("epilogue", with_an_epilogue, (2, 11, 4, 64), (2, 1400, 2, 64), (2, 1400, 2, 64), (2, 11, 4, 64)),
]

TILED = [
    library("several-tiles-for-a-block", 9, 300, 300, 12, 32),
    library("several-causal-tiles-for-a-block", 7, 420, 420, 8, 64, groups=4, is_causal=True),
    library("more-queries-than-causal-keys", 5, 700, 150, 8, 24, is_causal=True),
    library("one-step-for-a-tile", 20, 500, 3, 4, 16),
    library("wide-head", 2, 130, 131, 2, 256, is_causal=True),
    library("rows-from-many-heads", 2, 3, 500, 16, 128, groups=2),
    library("odd-keys-with-a-mask", 4, 300, 301, 8, 32, mask(4, 1, 300, 301), keyword="mask"),
    case("first-tiles-hidden", hiding_the_first_keys(-jnp.inf), (2, 70, 64), (2, 600, 64), (2, 600, 64)),
    case("first-tiles-nearly-hidden", hiding_the_first_keys(-3e38), (2, 20, 64), (2, 600, 64), (2, 600, 64)),
    case("keys-in-columns", with_keys_in_columns, (3, 100, 64), (3, 64, 200), (3, 40, 200)),
    case("unaligned-keys-in-columns", with_keys_in_columns, (3, 100, 64), (3, 64, 77), (3, 64, 77)),
    case("with-a-cache", decode, (2, 20, 64), *2 * [(2, 130, 64)], *2 * [(2, 20, 64)]),
    case("epilogue", with_an_epilogue, (2, 150, 4, 48), (2, 200, 2, 48), (2, 200, 2, 48), (2, 150, 4, 48)),
]

test_decoding = differential(DECODING)
test_split = differential(SPLIT)
test_tiled = differential(TILED)


# A function, its operands' shapes in terms of `b` and `n`, and the constraints on those.
SYMBOLIC = {
    "causal": (lambda q, k: jax.nn.dot_product_attention(q, k, k, is_causal=True), ("b, n, 4, 64", "b, n, 2, 64"), ()),
    "many-heads": (lambda q, k: jax.nn.dot_product_attention(q, k, k), ("b, n, 96, 16", "b, n, 96, 16"), ()),
    "bounded": (lambda q, k: probabilities(q, k) @ k, ("b, 40, 32", "b, n, 32"), ("b <= 4", "n <= 700")),
    "decode": (lambda q, k, new: decode(q, k, k, new, new), ("b, 4, 64", "b, n, 64", "b, 1, 64"), ()),
    "split-decode": (lambda q, k: probabilities(q, k) @ k, ("b, 4, 64", "b, n, 64"), ("b <= 4",)),
    "split-tiles": (lambda q, k: probabilities(q, k) @ k, ("b, 40, 64", "b, n, 64"), ("b <= 4", "n <= 8192")),
}


@pytest.mark.parametrize(("b", "n"), [(1, 3), (1, 70), (3, 601), (4, 500)])
@pytest.mark.parametrize("name", SYMBOLIC)
def test_symbolic_lengths(name, b, n, configuration, sandbox, tmp_path):
    if not configuration.is_cuda:
        pytest.skip("the subject is the GPU's kernels")
    function, shapes, constraints = SYMBOLIC[name]
    scope = export.SymbolicScope(constraints)
    specs = [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), jnp.bfloat16) for shape in shapes]
    text = export.export(jax.jit(function))(*specs).mlir_module()
    if not configuration.runs:
        assert b"_attention_" in compile_to_file(text, configuration.options, {}, tmp_path).read_bytes()
        return
    sizes = [tuple({"b": b, "n": n}.get(size) or int(size) for size in shape.split(", ")) for shape in shapes]
    operands = case(name, function, *sizes).draw("bf16")
    (result,) = sandbox.call(compile_and_run, text, configuration.options, {}, operands)
    assert_matches(result, evaluate_in_f64(function, operands)[0], False, lambda: evaluate(function, operands)[0])

"""Tensors that outgrow a CPU's cache: layers run on a slice of the batch at a time, and results bypass the cache."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ferrule

from .cases import normal
from .harness import lower


def convolve(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def gated_image(x, wide):
    y = jax.nn.relu(convolve(x, wide))
    y = y * jax.nn.sigmoid(y.mean((1, 2), keepdims=True))
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 8, 8, 1), (1, 8, 8, 1), "VALID")


def two_results(x, up, down):
    hidden = jax.nn.softmax(x @ up)
    return jnp.concatenate([hidden @ down, x], -1), hidden.max(-1)


def across_the_batch(x, up, down):
    """The mean needs every row, so only what follows it can be sliced."""
    centred = x - x.mean(0)
    return (jax.nn.gelu(centred @ up) @ down + centred)[::-1]


def transposed(x, up, down):
    return jnp.tanh(x @ up).reshape(8, 512, 16, 64).transpose(0, 2, 1, 3) @ down


def by_columns(x, up):
    return (x @ up).T.max(1)


SLICED = [
    (gated_image, (6, 64, 64, 3), (3, 3, 3, 176)),
    (two_results, (4100, 8), (8, 1024), (1024, 12)),
    (across_the_batch, (4096, 8), (8, 1024), (1024, 8)),
    (transposed, (8, 512, 8), (8, 1024), (64, 4)),
]
WHOLE = [
    (by_columns, (4096, 8), (8, 1024)),
    (two_results, (4099, 8), (8, 1024), (1024, 12)),
]


@pytest.mark.parametrize(
    ("function", "shapes", "is_sliced"), [(row[0], row[1:], rows is SLICED) for rows in (SLICED, WHOLE) for row in rows]
)
def test_answers(function, shapes, is_sliced):
    rng = np.random.default_rng(0)
    operands = [normal(*shape, deviation=0.5)(rng, np.float32) for shape in shapes]
    text, weights = lower(function, *operands).as_text(), dict(enumerate(operands[1:], start=1))
    assert ("stablehlo.while" in ferrule.compile(text, weights=weights, stop_after="plan")) == is_sliced
    found = jax.tree.leaves(ferrule.compile(text, weights=weights)(operands[0]))
    for result, wanted in zip(found, jax.tree.leaves(function(*map(jnp.asarray, operands))), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("function", [jax.nn.softmax, lambda x: x[:, :1] * x[:1]], ids=["rows", "loop"])
def test_streamed_results(function):
    x = normal(4100, 1040)(np.random.default_rng(0), np.float32)
    text = lower(function, x).as_text()
    assert "nontemporal" in ferrule.compile(text, target="cpu:x86-64-v3", stop_after="kernel")
    np.testing.assert_allclose(ferrule.compile(text, target="cpu:x86-64-v3")(x), function(x), rtol=1e-5)

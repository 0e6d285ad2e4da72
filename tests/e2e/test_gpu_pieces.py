"""f32 products on tensor cores must lose nothing to the pieces that their factors are cut into."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from .cases import exact_case, mask, special, spell, whole
from .compare import assert_matches
from .harness import differential, lower
from .sandbox import compile_and_run
from .test_attention import library
from .test_convolution import convolve

F32 = {"dtypes": ("f32",), "weights": (1,)}


def full_width(*shape):
    """Every one of the 24 bits counts, over a wide range of exponents."""
    return lambda rng, dtype: np.ldexp(rng.standard_normal(shape), rng.integers(-60, 60, shape)).astype(dtype)


def permutation(size):
    return lambda rng, dtype: rng.permutation(np.eye(size, dtype=dtype))


def product(m, k, n, layouts="mk,kn", **settings):
    """One factor has two pieces, and so has the other, yet the sums are exact."""
    sizes = {"m": m, "k": k, "n": n}
    operands = [whole(*(sizes[letter] for letter in layout), limit=300) for layout in layouts.split(",")]
    name = f"{layouts.replace(',', '.')}-{spell((m, k, n))}"
    return exact_case(name, lambda a, b: jnp.einsum(f"{layouts}->mn", a, b), *operands, **F32, **settings)


def conv(name, image, kernel, *arguments):
    operands = whole(*image, limit=300), whole(*kernel)
    return exact_case(name, lambda x, w: convolve(x, w, *arguments), *operands, **F32)


PRODUCTS = [
    exact_case("all-bits-on-the-left", jnp.matmul, full_width(150, 72), permutation(72), **F32),
    exact_case("all-bits-on-the-right", jnp.matmul, permutation(72), full_width(72, 150), **F32),
    *(product(200, 136, 280, layouts) for layouts in ("mk,kn", "mk,nk", "km,kn")),
    product(9, 2051, 77),
    product(2500, 100, 2200, slow=True),
    product(1030, 520, 1027, "mk,nk", slow=True),
    exact_case("batches", jnp.matmul, whole(5, 72, 136), whole(5, 136, 88), **F32),
    conv("windows-cross-images", (3, 13, 11, 72), (3, 3, 72, 40)),
    conv("unaligned-channels", (2, 9, 8, 21), (3, 2, 21, 35), (2, 1)),
    conv("patches", (2, 48, 32, 3), (16, 16, 3, 40), (16, 16)),
    conv("three-channels", (2, 64, 64, 3), (7, 7, 3, 64), (2, 2)),
]
test_pieces = differential(PRODUCTS)

ATTENTION = [
    library("ragged-tiles", 2, 131, 197, 3, 64),
    library("causal-groups", 2, 150, 150, 4, 128, groups=2, is_causal=True),
    library("padded-head", 1, 70, 21, 2, 40, mask(1, 1, 70, 21), keyword="mask"),
]
test_attention_in_pieces = differential([dataclasses.replace(each, dtypes=("f32",)) for each in ATTENTION])


@pytest.fixture
def multiply(main_configuration, sandbox):
    def run(x, w):
        text = lower(jnp.matmul, x, w).as_text()
        return sandbox.call(compile_and_run, text, main_configuration.options, {1: w}, [x])[0]

    return run


def test_infinities_and_overflows_keep_their_signs(multiply):
    rng = np.random.default_rng(0)
    x, w = (special(*shape, share=0.01)(rng, np.float32) for shape in [(100, 40), (40, 90)])
    x[:50], w[:, :50] = x[:50].round(), w[:, :50].round()  # their later pieces are zero
    x[-1], w[:, -1] = 1, 1
    x[-1, 0], w[0, -1] = 0.999e30, -0.999e30
    x[0, 1], w[1, 0] = np.inf, -np.inf
    with np.errstate(all="ignore"):
        truth = (x[:, :, None].astype(np.float64) * w).sum(1)
    got = multiply(x, w)
    assert_matches(got[:-1, :-1], truth[:-1, :-1], exact=False)
    assert got[-1, -1] == -np.inf


@pytest.mark.parametrize("mean", [0, 3])
def test_a_long_sum_is_as_accurate_as_a_plain_loop(mean, multiply):
    """Terms of one sign would show a bias."""
    rng = np.random.default_rng(0)
    x, w = (rng.normal(mean, 1, shape).astype(np.float32) for shape in [(64, 2048), (2048, 64)])
    truth = x.astype(np.float64) @ w
    plain = (x[:, :, None] * w).cumsum(1, dtype=np.float32)[:, -1]
    assert np.linalg.norm(multiply(x, w) - truth) <= np.linalg.norm(plain - truth)

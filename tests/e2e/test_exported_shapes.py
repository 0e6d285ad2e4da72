"""The ops that `jax.export` spells differently when a size is symbolic. JAX at each size gives the answers."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

from .many_sizes import assert_outcomes, run_calls

SIZES = [{"b": 1, "n": 4}, {"b": 3, "n": 37}]
PROGRAMS = {}


def program(name, function, *shapes, constraints=(), sizes=SIZES, slow=False):
    PROGRAMS[name] = pytest.param(function, shapes, constraints, sizes, id=name, marks=[pytest.mark.slow] * slow)


def pool(x, window, strides, padding, **options):
    return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, padding, **options)


def definite(x):
    return x @ x.mT + x.shape[-1] * jnp.eye(x.shape[-1])


def windowed_argmax(x):
    def better(a, b):
        return tuple(lax.select(a[0] >= b[0], p, q) for p, q in zip(a, b, strict=True))

    places = lax.broadcasted_iota(np.int32, x.shape, 1)
    return lax.reduce_window((x, places), (-jnp.inf, 0), better, (1, x.shape[1] - 2), (1, 1), "VALID")


def raw_bits(x):
    return lax.rng_bit_generator(np.uint32([1, 2, 3, 4]), x.shape, algorithm=lax.RandomAlgorithm.RNG_PHILOX)


def hashes_of_a_size(x):
    seed = jnp.int32(x.shape[1]) * 1103515245
    return seed + 12345, lax.div(seed, 7) + 1, lax.rem(seed, 1000) * 3, lax.max(seed, 5) - 2, x


LONG = [*SIZES, {"b": 2, "n": 5000}]
program(
    "roll-by-the-least-size", lambda x: jnp.roll(x, -2, 0), "n, 9", constraints=["n >= 2"], sizes=[{"n": 2}, {"n": 5}]
)
program("cumsum", lambda x: (jnp.cumsum(x, 1), lax.cummax(x, 1, reverse=True)), "b, n", sizes=LONG)
program("size-that-wraps", hashes_of_a_size, "b, n")
program("cumsum-batch", lambda x: (jnp.cumsum(x, 0), jnp.cumsum(x > 0, 1)), "n, 5")
program("same-pool", lambda x: pool(x, (1, 3), (1, 2), "SAME"), "b, n")
program("whole-window", lambda x: pool(x, (1, x.shape[1] - 1), (1, 1), "VALID"), "b, n", constraints=["n >= 2"])
program("symbolic-stride", lambda x: pool(x, (2, 2), (1, x.shape[0]), [(1, 0), (0, 3)], base_dilation=(1, 2)), "b, n")
program("window-of-pairs", windowed_argmax, "b, n", constraints=["n >= 3"])
program("pool-gradient", jax.grad(lambda x: pool(x, (1, 2), (1, 2), "VALID").sum()), "b, 2*n", slow=True)
program("same-convolution", lambda x, w: lax.conv(x, w, (2,), "SAME"), "b, 3, n", "5, 3, 4")
program("top-k", lambda x: (*lax.top_k(x, 2), *lax.top_k(x, x.shape[0])), "b, n", constraints=["n >= b", "n >= 2"])
program("approximate-top-k", lambda x: lax.approx_max_k(x, x.shape[0]), "b, n", constraints=["n >= b"])
program("solve", lambda x, y: jnp.linalg.solve(definite(x), y), "b, 6, 6", "b, 6, n", slow=True)
program("eigenvalues", lambda x: jnp.linalg.eigvalsh(definite(x)), "b, n, n", slow=True)
program("sort", lambda x: (jnp.sort(x, 1), jnp.argsort(x, 0), jnp.argmax(x, 1)), "b, n", sizes=LONG)
program("raw-bits", raw_bits, "b, 4*n")
program("threefry", lambda x: jax.random.uniform(jax.random.key(3), x.shape), "b, n", slow=True)
program("fft-batch", lambda x: (jnp.fft.fft(x), jnp.fft.irfft(jnp.fft.rfft(x))), "n, 12")
program("cholesky", lambda x: jnp.linalg.cholesky(definite(x)), "b, n, n")
program("triangular", lambda x, y: jax.scipy.linalg.solve_triangular(definite(x), y), "n, n", "n, b")
program("scatter", lambda x, y: x.at[jnp.argmax(y, 1) * 2].add(y), "n, 4", "b, 4")
program(
    "dynamic-slice",
    lambda x: lax.dynamic_slice_in_dim(x, jnp.argmax(x[0]), x.shape[1] - 2, 1),
    "b, n",
    constraints=["n >= 3"],
)
program("related-sizes", lambda x, y: x[: y.size] * y + x[x.size - y.size :], "n", "b", constraints=["n >= b"])
program("affine-sizes", lambda x, y: x[1:].reshape(-1, 2) + y[:, None], "2*n + 1", "n")
program("sum-of-sizes", lambda x, y, z: jnp.concatenate([x, y]) * z, "b", "n", "b + n")
program("clamped-size", lambda x: x[:, :8].sum(1) + x[:, -6:].sum(1), "b, n")
program("gradient", jax.grad(lambda w, x: jax.nn.log_softmax(jnp.tanh(x @ w))[:, 0].mean()), "n, 5", "b, n")


def exported_text(function, shapes, constraints):
    scope = export.SymbolicScope(constraints)
    specs = [jax.ShapeDtypeStruct(export.symbolic_shape(shape, scope=scope), np.float32) for shape in shapes]
    return export.export(jax.jit(function))(*specs).mlir_module()


def draw(shapes, sizes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(eval(f"[{shape}]", {}, sizes), np.float32) for shape in shapes]


@pytest.mark.parametrize(("function", "shapes", "constraints", "sizes"), PROGRAMS.values())
def test_exported(function, shapes, constraints, sizes, main_configuration, sandbox):
    calls = [draw(shapes, each) for each in sizes]
    text = exported_text(function, shapes, constraints)
    outcomes = sandbox.call(run_calls, text, main_configuration.options, True, calls)
    assert_outcomes(outcomes, calls, lambda *x: tuple(jax.tree.leaves(jax.jit(function)(*x))), 1e-4)


@pytest.mark.parametrize(
    ("function", "shapes", "constraints", "sizes"),
    [PROGRAMS[name] for name in ("same-pool", "same-convolution", "raw-bits", "cholesky", "sum-of-sizes", "gradient")],
)
def test_empty_tensors(function, shapes, constraints, sizes, main_configuration, sandbox):
    """JAX asserts that no size is 0. Without that, its programs must still be right."""
    calls = [draw(shapes, {"b": b, "n": n}) for b, n in [(2, 5), (0, 5), (2, 0)]]
    text = re.sub(r".*@shape_assertion.*", "", exported_text(function, shapes, constraints))
    outcomes = sandbox.call(run_calls, text, main_configuration.options, True, calls)
    assert_outcomes(outcomes, calls, lambda *x: tuple(jax.tree.leaves(jax.jit(function)(*x))), 1e-4)


@pytest.mark.parametrize(
    ("shapes", "constraints", "given", "message"),
    [
        (["n", "b"], ["n >= b"], ["3", "5"], "Expected 'n - b' to be greater or equal to 0, but found -2"),
        (["2*n + 1", "n"], [], ["6", "2"], "Division had remainder 1 when computing the value of 'n'"),
        (["n, 8", "n"], ["n <= 16"], ["32, 8", "32"], "of 'main' must be f32[1..16, 8]; got f32[32, 8]"),
        (["n, 8", "n"], [], ["3, 8", "4"], "with dimension 0 equal to 3, to agree with input 0; got f32[4]"),
    ],
)
def test_broken_assumptions_are_refused(shapes, constraints, given, message, sandbox):
    text = exported_text(lambda x, y: x.sum() + y.sum(), shapes, constraints)
    (outcome,) = sandbox.call(run_calls, text, {}, True, [draw(given, {})])
    assert message in outcome

"""Products of FP8 factors, and of weights that a GPU keeps packed. NumPy gives the exact answers."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from .compare import assert_matches
from .harness import compile_to_file, lower
from .sandbox import compile_and_run


@pytest.fixture
def check(configuration, sandbox, tmp_path):
    if not configuration.is_cuda:
        pytest.skip("the subject is the GPU's kernels")

    def run(function, inputs, weights, expected):
        text = lower(function, *inputs, *weights, platform="cuda").as_text()
        bound = dict(enumerate(weights, start=len(inputs)))
        if configuration.runs:
            (result,) = sandbox.call(compile_and_run, text, configuration.options, bound, inputs)
            assert_matches(result, expected + 0.0, exact=True)
        else:
            assert compile_to_file(text, configuration.options, {}, tmp_path).stat().st_size > 0

    return run


def whole(seed, shape, low, high):
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True).astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "result", "sizes", "layouts"),
    [
        (jnp.float8_e4m3fn, jnp.bfloat16, (328, 208, 280), "mk,nk"),
        (jnp.float8_e5m2, jnp.float32, (100, 2320, 136), "mk,kn"),
        (jnp.float8_e4m3fn, jnp.float16, (2100, 48, 1300), "km,kn"),
        (jnp.float8_e4m3fn, jnp.float32, (70, 67, 40), "mk,kn"),
    ],
)
@pytest.mark.parametrize("algorithm", [None, "ANY_F8_ANY_F8_F32_FAST_ACCUM"])
def test_fp8(dtype, result, sizes, layouts, algorithm, check):
    size = dict(zip("mkn", sizes))
    a, b = (whole(seed, [size[letter] for letter in layout], -2, 2) for seed, layout in enumerate(layouts.split(",")))

    def multiply(a, b):
        return jnp.einsum(f"{layouts}->mn", a, b, precision=algorithm, preferred_element_type=result)

    check(multiply, [a.astype(dtype), b.astype(dtype)], [], np.einsum(f"{layouts}->mn", a, b, optimize=True))


def test_fp8_sums_are_f32_unless_asked(check):
    """FP8 instructions would lose the ones beside these large products, which then cancel."""
    a = np.ones((64, 128))
    a[:, :2] = 448
    b = a.T.copy()
    b[1] = -448
    operands = [x.astype(jnp.float8_e4m3fn) for x in (a, b)]
    check(lambda a, b: lax.dot(a, b, preferred_element_type=jnp.float32), operands, [], a @ b)


@pytest.mark.parametrize(
    ("codes", "rows", "depth", "columns", "group"),
    [
        (jnp.int8, 1, 4096, 70, 4096),
        (jnp.uint8, 3, 48, 333, 16),
        (jnp.int4, 1, 17536, 9, 128),
        (jnp.uint4, 4, 1184, 130, 32),
        (jnp.int2, 2, 192, 40, 4),
        (jnp.int4, 2, 72, 40, 8),
    ],
)
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_packed_weights(codes, rows, depth, columns, group, dtype, check):
    limits = jnp.iinfo(codes)
    x, w = whole(0, (rows, depth), -2, 2), whole(1, (depth, columns), limits.min, limits.max)
    scales, zeros = 2 ** whole(2, (depth // group, 1, columns), -1, 1), whole(3, (depth // group, 1, columns), 0, 3)

    def multiply(x, w, scales, zeros):
        return x @ ((w.astype(x.dtype).reshape(-1, group, columns) - zeros) * scales).reshape(w.shape)

    weights = [w.astype(np.int32).astype(codes), scales.astype(dtype), zeros.astype(dtype)]
    check(multiply, [x.astype(dtype)], weights, multiply(x, w, scales, zeros))

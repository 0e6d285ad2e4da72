"""Ragged products whose groups end at the edges of the GPU's tiles. NumPy gives the exact answers."""

import numpy as np
from jax import lax

from .cases import exact_case
from .harness import differential


def ragged(name, rows, sizes, depth=72, columns=264, transposed=False):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-2, 3, (rows, depth)), rng.integers(-2, 3, (len(sizes), depth, columns))
    expected = np.zeros((rows, columns))
    for matrix, end, size in zip(w, np.cumsum(sizes), sizes):
        expected[end - size : end] = x[end - size : end] @ matrix
    operands = lambda _, dtype: x.astype(dtype), lambda _, dtype: w.astype(dtype), np.array(sizes, np.int32)
    function, expected = (lambda *x: lax.ragged_dot(*x).T, expected.T) if transposed else (lax.ragged_dot, expected)
    heavy = rows * w.size > 10**9  # A CPU multiplies every row by every matrix.
    return exact_case(name, function, *operands, dtypes=("bf16",), expected=(expected,), weights=(1,), heavy=heavy)


GROUPS = [
    ragged("most-padding", 516, [129, 129, 129, 129]),
    ragged("empty-groups", 800, [0, 256, 0, 1, 543, 0]),
    ragged("rows-left-over", 150, [64, 3, 65]),
    ragged("fewer-rows-than-groups", 3, [0, 1, 0, 0, 1, 0, 1, 0]),
    ragged("many-groups", 3000, [7 * i % 11 for i in range(520)], columns=72),
    ragged("several-tiles-for-a-block", 9000, [1500, 1, 0, 4097, 3300], columns=1032),
    ragged("transposed-afterwards", 304, [65, 130, 109], transposed=True),
    ragged("unaligned", 70, [30, 40], depth=21, columns=19),
]
test_groups = differential(GROUPS)

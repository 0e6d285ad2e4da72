"""LU and Cholesky factors and solves, against LAPACK. A triangle that must not be read holds NaNs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from .expanded import by_jax, check_program, normal, text_of, widened
from .sandbox import compile_and_run
from .test_expansions import type_of

SLOW = pytest.mark.slow


def positive_definite(shape, dtype):
    root = normal(shape, dtype)
    return (root @ root.conj().mT / shape[-1] + np.eye(shape[-1])).astype(dtype)


def triangle(n, lower, strict=False):
    return np.tri(n, k=-strict, dtype=bool) if lower else np.tri(n, k=-strict, dtype=bool).T


@pytest.mark.parametrize(
    ("shape", "dtype", "lower"),
    [
        ((2, 3, 5, 5), np.float32, True),
        pytest.param((6, 6), np.complex64, False, marks=SLOW),
        ((1, 1), np.float64, True),
        pytest.param((2, 37, 37), np.complex128, True, marks=SLOW),
        pytest.param((150, 150), np.float32, False, marks=SLOW),
        pytest.param((21, 64, 64), np.float32, True, marks=SLOW),
        pytest.param((2, 70, 70), np.complex64, False, marks=SLOW),
        pytest.param((2, 520, 520), np.complex64, False, marks=SLOW),
        ((513, 513), np.float32, True),
    ],
)
def test_cholesky(shape, dtype, lower, main_configuration, sandbox, tmp_path):
    a = positive_definite(shape, dtype)
    text = f"""func.func @main(%a: {type_of(a)}) -> {type_of(a)} {{
      %0 = stablehlo.cholesky %a, lower = {str(lower).lower()} : {type_of(a)}
      return %0 : {type_of(a)}
    }}"""
    truth = np.linalg.cholesky(widened(a), upper=not lower)
    given = np.where(triangle(shape[-1], lower), a, np.nan)
    check_program(text, [given], [truth], main_configuration, sandbox, tmp_path)


FLAGS = list(itertools.product([True, False], [True, False], [False, True], ["none", "transpose", "adjoint"]))


@pytest.mark.parametrize(
    ("flags", "n", "dtype", "platform"),
    [
        *(
            pytest.param(flags, 5, np.complex64, platform, marks=[SLOW] * (index != 22))
            for index, (flags, platform) in enumerate(itertools.product(FLAGS, ["cuda", "cpu"]))
        ),
        pytest.param(FLAGS[7], 35, np.float32, "cuda", marks=SLOW),
        pytest.param(FLAGS[15], 131, np.float64, "cpu", marks=SLOW),
        pytest.param(FLAGS[6], 67, np.float32, "cpu", marks=SLOW),
        pytest.param(FLAGS[2], 515, np.complex64, "cuda", marks=SLOW),
        pytest.param(FLAGS[15], 515, np.float64, "cpu", marks=SLOW),
    ],
    ids=str,
)
def test_triangular_solve(flags, n, dtype, platform, main_configuration, sandbox, tmp_path):
    left, lower, unit, transpose = flags
    a, b = positive_definite((2, n, n), dtype), normal((2, n, 3) if left else (2, 3, n), dtype, 1)
    read = triangle(n, lower, strict=unit)
    matrix = np.where(read, widened(a), np.eye(n))
    matrix = {"none": matrix, "transpose": matrix.mT, "adjoint": matrix.conj().mT}[transpose]
    truth = np.linalg.solve(matrix, b) if left else np.linalg.solve(matrix.mT, b.mT).mT
    settings = {"transpose_a": transpose != "none", "conjugate_a": transpose == "adjoint", "unit_diagonal": unit}
    text = text_of(
        lambda a, b: lax.linalg.triangular_solve(a, b, left_side=left, lower=lower, **settings), [a, b], platform
    )
    check_program(text, [np.where(read, a, np.nan), b], [truth], main_configuration, sandbox, tmp_path, roundings=32)


@pytest.mark.parametrize(("platform", "n"), [("cpu", 4), *(pytest.param("cuda", n, marks=SLOW) for n in (4, 70, 513))])
def test_only_the_indefinite_matrix_gives_nans(platform, n, main_configuration, sandbox):
    a = positive_definite((2, n, n), np.float32)
    a[1, 3, 3] = -1
    text = text_of(jnp.linalg.cholesky, [a], platform)
    (got,) = sandbox.call(compile_and_run, text, main_configuration.options, {}, [a])
    np.testing.assert_allclose(got[0], np.linalg.cholesky(a[0]), atol=2e-6)
    assert np.isnan(got[1][triangle(n, lower=True)]).all()


@pytest.mark.parametrize(
    ("shape", "dtype", "platform"),
    [
        ((19, 7, 7), np.float32, "cpu"),
        ((3, 5, 9), np.complex128, "cuda"),
        ((70, 66), np.float64, "cuda"),
        *(pytest.param((b, n, n), np.float64, "cuda", marks=SLOW) for b, n in ((1, 1), (37, 2), (9, 33), (5, 64))),
        pytest.param((70, 16, 16), np.float32, "cuda", marks=SLOW),
        pytest.param((2, 3, 40, 3), np.complex64, "cpu", marks=SLOW),
        pytest.param((2, 64, 64), np.complex128, "cuda", marks=SLOW),
        pytest.param((2, 65, 80), np.complex128, "cpu", marks=SLOW),
    ],
)
def test_lu(shape, dtype, platform, main_configuration, sandbox, tmp_path):
    a = normal(shape, dtype)
    a[(0,) * (a.ndim - 2)][:, shape[-1] // 2] = 0  # a pivot of zero is no error
    factors, pivots, order = by_jax(lax.linalg.lu, [a])
    text = text_of(lax.linalg.lu, [a], platform)
    check_program(text, [a], [factors, pivots, order], main_configuration, sandbox, tmp_path, roundings=256)


@pytest.mark.parametrize(("n", "sides"), [(16, 1), pytest.param(5, 37, marks=SLOW), pytest.param(64, 64, marks=SLOW)])
def test_solve(n, sides, main_configuration, sandbox, tmp_path):
    a, b = positive_definite((13, n, n), np.float32)[:, ::-1].copy(), normal((13, n, sides), np.float32, 1)
    text = text_of(jnp.linalg.solve, [a, b], "cuda")
    check_program(text, [a, b], [np.linalg.solve(widened(a), b)], main_configuration, sandbox, tmp_path)


@pytest.mark.parametrize(
    ("n", "dtype", "platform"),
    [
        (9, np.float32, "cpu"),
        pytest.param(200, np.complex128, "cuda", marks=SLOW),
        pytest.param(1, float, "cpu", marks=SLOW),
    ],
)
def test_tridiagonal_solve(n, dtype, platform, main_configuration, sandbox, tmp_path):
    """The diagonal starts with a zero, so it must pivot."""
    below, diagonal, above = normal((3, 2, n), dtype)
    below[:, 0] = above[:, -1] = diagonal[:, : n > 1] = 0
    b = normal((2, n, 11), dtype, 1)
    a = sum(widened(band)[..., None] * np.eye(n, k=k) for k, band in enumerate([below, diagonal, above], -1))
    operands = [below, diagonal, above, b]
    text = text_of(lax.linalg.tridiagonal_solve, operands, platform)
    check_program(text, operands, [np.linalg.solve(a, b)], main_configuration, sandbox, tmp_path, roundings=512)


@SLOW
def test_every_target(configuration, sandbox, tmp_path):
    a, b = positive_definite((2, 40, 40), np.float32), normal((2, 40, 3), np.float32, 1)
    text = text_of(lambda a, b: jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b), [a, b], "cuda")
    check_program(text, [a, b], [np.linalg.solve(widened(a), b)], configuration, sandbox, tmp_path)
    text = text_of(jnp.linalg.solve, [a, b], "cuda")
    check_program(text, [a, b], [np.linalg.solve(widened(a), b)], configuration, sandbox, tmp_path)

"""Checks for programs on complex, f64 and 64-bit operands, which the differential harness does not draw."""

import jax
import numpy as np
import pytest

from .harness import check_without_running, compile_to_file, evaluate, lower
from .sandbox import compile_and_run


def normal(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def text_of(function, operands, platform="cpu"):
    with jax.enable_x64():
        return lower(function, *operands, platform=platform).as_text()


def widened(x):
    return x.astype({"c": np.complex128, "f": np.float64}.get(x.dtype.kind, x.dtype))


def by_jax(function, operands):
    with jax.enable_x64():
        return evaluate(function, [widened(x) for x in operands])


def assert_near(got, truth, roundings=16):
    """Within so many roundings of the element's size plus a typical element's."""
    assert got.shape == truth.shape
    if got.dtype.kind in "biu" or not got.size:
        np.testing.assert_array_equal(got, truth)
        return
    tolerance = roundings * float(np.finfo(got.dtype).eps)
    typical = np.sqrt(np.mean(np.abs(truth) ** 2))
    np.testing.assert_allclose(widened(got), truth, rtol=tolerance, atol=tolerance * typical, equal_nan=False)


def check_program(text, operands, truths, configuration, sandbox, folder, roundings=16):
    if not configuration.can_run(text):
        check_without_running(compile_to_file(text, configuration.options, {}, folder), operands, truths)
        return
    results = sandbox.call(compile_and_run, text, configuration.options, {}, operands)
    for result, truth in zip(results, truths, strict=True):
        assert_near(result, truth, roundings)


def sample(values, *quick):
    """Parameters, of which all but the `quick` are slow."""
    return [pytest.param(value, marks=[pytest.mark.slow] * (value not in quick)) for value in values]

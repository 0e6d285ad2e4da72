"""PyTorch's OpInfo database: a seeded choice of ops and samples, and with the slow tests all of those in f32."""

import random

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from . import opinfo  # noqa: E402


def check(name, settings):
    """A sample that PyTorch cannot trace never reaches a compiler."""
    outcomes = opinfo.run_op(name, settings)
    if all(kind == opinfo.UNTRACEABLE for kind, _ in outcomes):
        pytest.skip("no sample reaches a compiler")
    assert [reason for kind, reason in outcomes if kind in (opinfo.REFUSED, opinfo.WRONG)] == []


def some(count, dtype, seed):
    """A choice that depends only on the names, so a new op leaves the rest alone."""
    return sorted(opinfo.names(dtype), key=lambda name: random.Random(f"{name} {dtype} {seed}").random())[:count]


@pytest.mark.parametrize("name", some(70, "float32", "fixed"))
def test_opinfo_sampled(name, main_configuration):
    check(name, opinfo.Settings(target=main_configuration.options["target"], samples=3))


@pytest.mark.parametrize("name", some(20, "float32", "dynamic"))
def test_opinfo_dynamic(name, main_configuration):
    check(name, opinfo.Settings(target=main_configuration.options["target"], samples=1, dynamic=True))


WITH_BACKWARD_OPS = [
    "cdist",
    *(
        f"nn.functional.{name}"
        for name in ("embedding_bag", "grid_sample", "interpolate.bicubic", "pad.reflect", "pdist")
    ),
]


@pytest.mark.parametrize("name", WITH_BACKWARD_OPS)
def test_opinfo_gradients(name, main_configuration):
    check(name, opinfo.Settings(target=main_configuration.options["target"], samples=3, gradients=True))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for dtype in ("bool", "uint8", "int64", "bfloat16", "complex64") for name in some(10, dtype, "")],
)
def test_opinfo_types(name, dtype, main_configuration):
    check(name, opinfo.Settings(dtype, main_configuration.options["target"], samples=2))


@pytest.mark.slow
@pytest.mark.parametrize("name", opinfo.names())
def test_opinfo_whole(name, main_configuration):
    check(name, opinfo.Settings(target=main_configuration.options["target"]))

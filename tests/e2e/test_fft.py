"""Fourier transforms against NumPy's, in 80-bit floats."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import commands
from .expanded import assert_near, check_program, normal, sample, text_of
from .sandbox import compile_and_run


def transform(name, shape, lengths, dtype, slow=False):
    marks = [pytest.mark.slow] * slow
    return pytest.param(name, shape, lengths, dtype, id=f"{name}-{shape}-{np.dtype(dtype)}", marks=marks)


TRANSFORMS = [
    transform("fftn", (3, 360), (360,), np.complex64),
    transform("ifftn", (2, 131), (131,), np.complex128, slow=True),
    transform("rfftn", (2, 6, 9), (6, 9), np.float32, slow=True),
    transform("irfftn", (3, 4, 5), (3, 4, 8), np.complex64, slow=True),
    transform("irfftn", (2, 4), (7,), np.complex128),
    transform("fftn", (0, 4), (4,), np.complex64),
    transform("fftn", (3, 300, 600), (300, 600), np.complex64, slow=True),
    transform("rfftn", (3, 96), (96,), np.float32),
    transform("irfftn", (11, 6, 11), (6, 20), np.complex64),
    *(transform("fftn", (n,), (n,), np.complex64, slow=True) for n in (1, 2, 37, 74, 786, 10007, 1 << 18, 30030)),
    *(transform("fftn", (19, n), (n,), np.complex64, slow=True) for n in (7, 16, 18, 31, 62, 1000, 4096, 7203, 8192)),
    *(transform("ifftn", (3, n), (n,), np.complex128, slow=True) for n in (12, 225, 4096, 8192)),
    *(transform("rfftn", (9, n), (n,), np.float32, slow=True) for n in (2, 4, 30, 45, 74, 400, 1 << 15)),
    *(transform("irfftn", (9, n // 2 + 1), (n,), np.complex64, slow=True) for n in (1, 2, 3, 4, 30, 400, 1 << 14)),
    *(transform("fftn", (2, *shape), shape, np.complex64, slow=True) for shape in ((64, 48), (2048, 9), (4096, 3))),
    transform("rfftn", (5, 4096), (4096,), np.float64, slow=True),
    transform("ifftn", (2, 33, 1, 50), (33, 1, 50), np.complex128, slow=True),
]


@pytest.mark.parametrize(("name", "shape", "lengths", "dtype"), TRANSFORMS)
def test_transform(name, shape, lengths, dtype, main_configuration, sandbox, tmp_path):
    x, axes = normal(shape, dtype), range(-len(lengths), 0)
    truth = getattr(np.fft, name)(x.astype(np.promote_types(dtype, np.longdouble)), lengths, axes)
    text = text_of(lambda x: getattr(jnp.fft, name)(x, lengths, tuple(axes)), [x])
    check_program(text, [x], [truth], main_configuration, sandbox, tmp_path)


@pytest.mark.slow
def test_every_target(configuration, sandbox, tmp_path):
    x = normal((3, 2 * 131), np.complex64)
    check_program(text_of(jnp.fft.fft, [x]), [x], [np.fft.fft(x.astype(complex))], configuration, sandbox, tmp_path)


@pytest.mark.slow
def test_the_graph_grows_with_the_logarithm(tmp_path):
    def ops(n):
        (tmp_path / "fft.mlir").write_text(text_of(jnp.fft.fft, [np.zeros(n, np.complex64)]))
        return commands.succeed("ferrule-compile", tmp_path / "fft.mlir", "--stop-after=graph", "-o", "-").count("\n")

    assert ops(1 << 24) < 3 * ops(1 << 14)


@pytest.mark.parametrize("length", sample([12, 64], 12))
def test_any_number_of_rows(length, main_configuration, sandbox):
    shape = jax.export.symbolic_shape(f"rows, {length}")
    text = jax.export.export(jax.jit(jnp.fft.fft))(jax.ShapeDtypeStruct(shape, np.complex64)).mlir_module()
    x = normal((19, length), np.complex64)
    (got,) = sandbox.call(compile_and_run, text, main_configuration.options, {}, [x])
    assert_near(got, np.fft.fft(x.astype(complex)))

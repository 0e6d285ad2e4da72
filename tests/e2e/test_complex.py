"""Complex numbers: functions against NumPy in 80-bit floats, and the other ops against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from .expanded import assert_near, by_jax, check_program, normal, sample, text_of
from .sandbox import compile_and_run
from .test_expansions import type_of

BOTH = sample([np.complex64, np.complex128], np.complex64)


def log1p(z):
    shifted = z.copy()
    shifted.real += 1  # adding a complex 1 would lose the sign of an imaginary zero
    return np.where(abs(z) < 1e-2, 2 * np.arctanh(z / (2 + z)), np.log(shifted))


FUNCTIONS = {
    "abs": np.abs,
    "cbrt": lambda z: np.exp(np.log(z) / 3),
    "cosine": np.cos,
    "divide": np.divide,
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "log": np.log,
    "log_plus_one": log1p,
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "sign": np.sign,
    "sine": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}


def whole_range(dtype):
    """Ordinary numbers, parts of every size, and both sides of each axis."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(-1, 1, (2, 500)), rng.integers(info.minexp, info.maxexp, (2, 500)))
    edges = [0.0, -0.0, 0.5, 1.0, -1.0, -4.0, 89.0, 710.0, 0.6 * float(info.max), -float(info.tiny)]
    grid = [complex(x, y) for x in edges for y in edges]
    return np.concatenate([normal((500,), dtype) * 3, sizes[0] + 1j * sizes[1], grid]).astype(dtype)


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("name", sample(FUNCTIONS, "divide", "sqrt"))
def test_function(name, dtype, main_configuration, sandbox):
    z, info = whole_range(dtype), np.finfo(dtype)
    operands = [z, np.roll(z, 37)] if name == "divide" else [z]
    names, result = ["%a", "%b"][: len(operands)], type_of(z.real if name == "abs" else z)
    text = f"""func.func @main({", ".join(f"{x}: {type_of(z)}" for x in names)}) -> {result} {{
      %0 = "stablehlo.{name}"({", ".join(names)}) : ({", ".join(map(type_of, operands))}) -> {result}
      return %0 : {result}
    }}"""
    (got,) = sandbox.call(compile_and_run, text, main_configuration.options, {}, operands)
    with np.errstate(all="ignore"):
        truth = FUNCTIONS[name](*(x.astype(np.clongdouble) for x in operands))
        held = np.isfinite(truth.astype(got.dtype))
        wrong = held & ~(abs(got - truth) <= 8 * (info.eps * abs(truth) + info.smallest_subnormal))
    assert held.sum() > 700
    assert not wrong.any(), f"{name} of {z[wrong][:3]} gave {got[wrong][:3]}, not {truth[wrong][:3]}"


def loop(a, b):
    return lax.scan(lambda state, row: (state * 0.5j + row, abs(state)), b[0], a)


PROGRAMS = {
    "unchanged": lambda a, b: (b, a.real, b, a[:0], a[1, 2]),
    "arithmetic": lambda a, b: (a * b - a.conj() + 2j, a**b, lax.logistic(a), lax.atan2(a, b), (0 * a) ** 2.5),
    "order": lambda a, b: (a == b, a != a.real + 1j * b.imag, lax.max(a, b), jnp.where(a.real > 0, a, b)),
    "conversions": lambda a, b: (a.real.astype(a.dtype), a.astype(np.complex64) * 0, lax.iota(a.dtype, 5)),
    "views": lambda a, b: (jnp.concatenate([a.T[::-1], b.reshape(7, 5)]), jnp.pad(a, 1, constant_values=1 - 2j)),
    "constants": lambda a, b: (a + normal((5, 7), a.dtype, 5), b[0, 0] * normal((300,), a.dtype, 6)),
    "reductions": lambda a, b: (a.sum(0), a.prod(1), lax.reduce_window(b, 0j, lax.add, (2, 3), (1, 2), "SAME")),
    "short-products": lambda a, b: (
        a[:, :3] @ b[:, :3].T,
        jnp.einsum("ibk,kbj->bji", a[:4, :4].reshape(4, 2, 2), b[:3, :4].reshape(2, 2, 3)),
        jnp.tensordot(a[:3, :4].reshape(2, 3, 2), b[:2, :2], ((2, 0), (0, 1))),
    ),
    "products": lambda a, b: (a @ b.T, lax.conv(a[None], b[:3, None, :2].repeat(5, 1), (2,), "SAME")),
    "indexing": lambda a, b: (
        a[abs(b[0]).astype(int)],
        a.at[abs(b[:, 0]).astype(int)].add(b),
        a.at[abs(b[:, 0]).astype(int)].multiply(b),
        lax.dynamic_update_slice(a, b[:2, :2], (abs(b[0, 0]).astype(int), 1)),
    ),
    "control": lambda a, b: (loop(a, b), lax.cond(a[0, 0].real > 0, lambda: a * b, lambda: a - b)),
    "sort": lambda a, b: (jnp.sort(a.real.round() + 1j * b.imag), lax.sort_key_val(a.real, b)),
    "gradient": jax.grad(lambda a, b: abs(jnp.exp(a) @ b.T).sum()),
}


@pytest.mark.parametrize("dtype", BOTH)
@pytest.mark.parametrize("name", sample(PROGRAMS, "unchanged", "reductions", "control", "short-products"))
def test_program(name, dtype, main_configuration, sandbox, tmp_path):
    function, operands = PROGRAMS[name], [normal((5, 7), dtype, seed) for seed in (1, 2)]
    text = text_of(function, operands)
    check_program(text, operands, by_jax(function, operands), main_configuration, sandbox, tmp_path)


def test_weights_and_symbolic_sizes(main_configuration, sandbox):
    x, w = normal((6, 4), np.complex64), normal((4, 3), np.complex64, 1)
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), x.dtype)
    text = jax.export.export(jax.jit(lambda x, w: jnp.fft.fft(x) @ w))(rows, w).mlir_module()
    (got,) = sandbox.call(compile_and_run, text, main_configuration.options, {1: w}, [x])
    assert got.dtype == np.complex64
    assert_near(got, np.fft.fft(x.astype(np.complex128)) @ w)


def test_clamp_and_bitcasts(main_configuration, sandbox):
    z = normal((6, 2), np.complex64)
    text = """
    !z = tensor<6x2xcomplex<f32>>
    !bound = tensor<complex<f32>>
    func.func @main(%z: !z) -> (!z, tensor<6xcomplex<f64>>, !z) {
      %low = stablehlo.constant dense<(-0.5, 1.0)> : !bound
      %high = stablehlo.constant dense<(0.25, 2.0)> : !bound
      %clamped = stablehlo.clamp %low, %z, %high : (!bound, !z, !bound) -> !z
      %wide = stablehlo.bitcast_convert %z : (!z) -> tensor<6xcomplex<f64>>
      %back = stablehlo.bitcast_convert %wide : (tensor<6xcomplex<f64>>) -> !z
      return %clamped, %wide, %back : !z, tensor<6xcomplex<f64>>, !z
    }"""
    results = sandbox.call(compile_and_run, text, main_configuration.options, {}, [z])
    truths = [np.minimum(np.maximum(z, -0.5 + 1j), 0.25 + 2j), z.view(np.complex128)[:, 0], z]
    for result, truth in zip(results, truths, strict=True):
        np.testing.assert_array_equal(result, truth, strict=True)


def test_a_long_elementwise_result(configuration, sandbox, tmp_path):
    """Whole vectors and a tail, of a broadcast, a reversed and a transposed operand."""
    a, b = normal((5, 37), np.complex64), normal((37, 5), np.complex64, 1)

    def program(a, b):
        return a * a[0] + a[:, ::-1] * b.T

    check_program(text_of(program, [a, b]), [a, b], by_jax(program, [a, b]), configuration, sandbox, tmp_path)


def test_remainder_truncates_each_part_of_the_quotient(main_configuration, sandbox, tmp_path):
    a, b = np.complex64([7 + 3j, -7, 5 - 9j, 1j]), np.complex64([2, 2, 2j, 1 + 1j])
    text = """!z = tensor<4xcomplex<f32>>
    func.func @main(%a: !z, %b: !z) -> !z {
      %rest = stablehlo.remainder %a, %b : !z
      return %rest : !z
    }"""
    check_program(text, [a, b], [np.array([1 + 1j, -1, 1 - 1j, 1j])], main_configuration, sandbox, tmp_path)

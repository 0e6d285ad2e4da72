"""What TensorRT's networks mean, with no TensorRT and no GPU: they are lowered back, and run on the CPU."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ferrule

from . import commands, conformance, harness
from .cases import case, indices, mask, normal, special, whole
from .configurations import Configuration
from .tensorrt_layers import NETWORKS

ROUND_TRIP = Configuration("round-trip", {"target": "cpu", "tensorrt_round_trip": True}, True, 1)


@pytest.mark.parametrize("network", [n for n in NETWORKS if not n.is_opaque], ids=lambda network: network.name)
def test_layer(network):
    results = ferrule.compile(network.text())(*network.operands)
    for result, expected in zip(results if isinstance(results, tuple) else [results], network.expected, strict=True):
        np.testing.assert_allclose(np.asarray(result), expected, rtol=2e-5, atol=2e-5, strict=True)


def test_text_is_read_as_it_is_printed(tmp_path):
    (tmp_path / "first.mlir").write_text("".join(network.text(network.name) for network in NETWORKS))
    printed = commands.succeed("ferrule-opt", tmp_path / "first.mlir")
    (tmp_path / "second.mlir").write_text(printed)
    assert printed.count("func.func") == len(NETWORKS)
    assert commands.succeed("ferrule-opt", tmp_path / "second.mlir") == printed


def test_random_layers_have_their_distributions():
    model = ferrule.compile("""func.func @main() -> (tensor<20000xf32>, tensor<20000xf32>) {
      %0 = tensorrt.random_uniform {static_low = 2.0, static_high = 8.0} -> tensor<20000xf32>
      %1 = tensorrt.random_normal {static_mean = -1.0, static_std = 3.0} -> tensor<20000xf32>
      return %0, %1 : tensor<20000xf32>, tensor<20000xf32>
    }""")
    moments = [(np.mean(y), np.std(y)) for y in map(np.asarray, model())]
    np.testing.assert_allclose(moments, [(5, 3**0.5), (-1, 3)], atol=0.1)


def test_called_network_with_a_dynamic_batch():
    model = ferrule.compile("""
    func.func @main(%x: tensor<?x2x3xf32>) -> tensor<?x6xf32> {
      %0 = tensorrt.reshape %x : tensor<?x2x3xf32> to tensor<?x6xf32>
      %k = tensorrt.constant dense<4.0> : tensor<1x1xf32>
      %1 = tensorrt.call_alloc @engines::@root(%k : tensor<1x1xf32>) -> tensor<1x1xf32>
      %2 = tensorrt.element_wise <kPROD>(%0, %1 : tensor<?x6xf32>, tensor<1x1xf32>) -> tensor<?x6xf32>
      return %2 : tensor<?x6xf32>
    }
    tensorrt.module @engines {
      func.func @root(%x: tensor<1x1xf32>) -> tensor<1x1xf32> {
        %0 = tensorrt.unary {unaryOperation = #tensorrt.unary_operation<kSQRT>} %x : tensor<1x1xf32>
        return %0 : tensor<1x1xf32>
      }
    }""")
    for batch in (1, 5):
        x = np.arange(batch * 6, dtype=np.float32).reshape(batch, 2, 3)
        np.testing.assert_array_equal(model(x), 2 * x.reshape(batch, 6))


def convolve(x, w, strides=(1, 1), padding="SAME", layouts=("NHWC", "HWIO", "NHWC"), **settings):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layouts, **settings)


def residual_block(x, w, bias, v):
    y = jax.nn.relu(convolve(x, w) + bias)
    y = lax.reduce_window(y + x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return convolve(y, v, feature_group_count=2, rhs_dilation=(2, 1)).mean((1, 2))


def layer_norm(x, gain, bias):
    return jax.nn.standardize(x, epsilon=1e-5, algorithm="stable") * gain + bias


def windows(x, at):
    numbers = lax.GatherDimensionNumbers((0, 2, 3), (), (2, 0))
    return lax.gather(x, at, numbers, (2, 3, 4), mode="clip")


def comparisons(a, b):
    return a < b, a <= b, a == b, a != b, a >= b, a > b, jnp.isfinite(a), jnp.sign(a), a.astype(bool)


HEADS = (2, 6, 4, 8), (2, 6, 2, 8), (2, 6, 2, 8)
# TensorRT takes the whole of each of these.
CASES = [
    case("residual-block", residual_block, (2, 9, 9, 4), (3, 3, 4, 4), (4,), (2, 2, 2, 6)),
    case("transposed-convolution", lambda x, w: lax.conv_transpose(x, w, (2, 3), "SAME"), (1, 4, 3, 2), (3, 3, 2, 3)),
    case("cropped-convolution", lambda x, w: convolve(x, w, padding=((-1, 2), (0, -2))), (1, 6, 6, 2), (2, 2, 2, 3)),
    case("volume", lambda x, w: convolve(x, w, (1, 2, 1), layouts=None), (1, 2, 4, 5, 3), (3, 2, 2, 2, 2)),
    case("window-sum", lambda x: lax.reduce_window(x, 0.0, lax.add, (3, 1), (2, 1), ((4, 1), (0, 0))), (7, 3)),
    case("running-sums", lambda x: (lax.cumsum(x, 1), lax.cumsum(x, 0, reverse=True)), whole(4, 6)),
    case("mlp", lambda x, w, b: jax.nn.gelu(x @ w + b) @ w.T, (2, 3, 8), (8, 16), (16,)),
    case("activations", lambda x: (jax.nn.gelu(x, False), jax.nn.silu(x), jnp.clip(x, -1, 1), jax.nn.relu6(x)), (5, 7)),
    case(
        "norms", lambda x, g, b: (layer_norm(x, g, b), x * lax.rsqrt((x * x).mean(-1)[:, None] + 1)), (3, 8), (8,), (8,)
    ),
    case("softmax", lambda x: jax.nn.softmax(x, 0), (5, 7)),
    case("attention", jax.nn.dot_product_attention, *HEADS),
    case("causal-attention", lambda *xs: jax.nn.dot_product_attention(*xs, is_causal=True), *HEADS),
    case("biased-attention", jax.nn.dot_product_attention, *HEADS, (1, 4, 6, 6)),
    case(
        "masked-attention", lambda q, k, v, m: jax.nn.dot_product_attention(q, k, v, mask=m), *HEADS, mask(2, 1, 6, 6)
    ),
    case(
        "embedding",
        lambda table, at: jnp.take(table, at, axis=0),
        (9, 4),
        indices(2, 5, below=12, lowest=-3),
        exact=True,
    ),
    case("along-axis", lambda x, at: jnp.take_along_axis(x, at, 1), (3, 5, 2), indices(3, 4, 2, below=5), exact=True),
    case("windows", windows, (5, 4, 6), indices(7, 2, below=8, lowest=-2), exact=True),
    case("dynamic-slice", lambda x, at: lax.dynamic_slice(x, at, (2, 3)), (5, 4), np.int32([9, 1]), exact=True),
    case("dynamic-update", lax.dynamic_update_slice, (5, 4, 3), (2, 1, 3), np.int32([9, 1, 0]), exact=True),
    case("padding", lambda x, v: lax.pad(x, v, ((1, -1, 2), (-2, 3, 0))), (3, 4), (), exact=True),
    case(
        "views",
        lambda x: jnp.concatenate([x.T[::-1, ::2], jnp.broadcast_to(x[0, :, None], (4, 5))], 1),
        (3, 4),
        exact=True,
    ),
    case("comparisons", comparisons, special(40, share=0.5), special(40, share=0.5), exact=True),
    case(
        "reductions", lambda x, m: (x.max(0), x.min(), x.prod(1), m.any(0), m.all(1)), whole(3, 4, limit=2), mask(3, 4)
    ),
    case("integers", lambda a, b: (a // (b + 9), a % (b - 9), -a, ~a, abs(a)), normal(9), whole(9), dtypes=("i32",)),
    case("bytes", lambda x: jnp.concatenate([x, jnp.zeros(3, x.dtype)]).astype(np.float32), (5,), dtypes=("i8",)),
    case("loop", lambda x, w: lax.fori_loop(0, 3, lambda i, y: jnp.tanh(y @ w) + i, x), (2, 4), (4, 4)),
    case("scan", lambda xs: lax.scan(lambda total, x: (total + x, total * x), xs[0], xs), whole(5, 3)),
    case("switch", lambda x, n: lax.switch(n, [jnp.sin, jnp.exp, lambda y: y], x), (6,), np.int32(1)),
]


def explain(text, folder, *flags):
    (folder / "explained.mlir").write_text(text)
    return commands.succeed(
        "ferrule-compile", folder / "explained.mlir", "--explain", "--stop-after=plan", "-o", folder / "plan", *flags
    )


@pytest.mark.parametrize(
    ("chosen", "dtype"),
    [
        pytest.param(c, dtype, id=f"{c.name}:{dtype}", marks=[pytest.mark.slow] * (dtype != c.dtypes[0] or n % 2))
        for n, c in enumerate(CASES)
        for dtype in c.dtypes[:2]
    ],
)
def test_round_trip(chosen, dtype, sandbox, tmp_path):
    harness.check(chosen, dtype, "inputs", ROUND_TRIP, sandbox, tmp_path)
    plan = explain((tmp_path / "model.mlir").read_text(), tmp_path, "--tensorrt-round-trip")
    assert plan.startswith("main: 1 segment for tensorrt")
    assert "  left " not in plan


def symbolic_program(x, w):
    batch, length, _ = x.shape
    y = jax.nn.softmax((x @ w).reshape(batch, length * 2, 4) + jnp.arange(length * 2)[:, None], 1)
    return jnp.pad(y[:, ::-1], ((0, 0), (1, 2), (0, 0)))[:, ::2], jnp.sort(x, 1).sum(1) / length


def export_symbolic_program():
    shape = jax.export.symbolic_shape("batch, length, 8", constraints=["batch <= 6", "length <= 20"])
    operands = jax.ShapeDtypeStruct(shape, np.float32), jax.ShapeDtypeStruct((8, 8), np.float32)
    return jax.export.export(jax.jit(symbolic_program))(*operands)


def test_round_trip_with_symbolic_sizes():
    model = ferrule.compile(export_symbolic_program(), tensorrt_round_trip=True)
    rng = np.random.default_rng(0)
    for shape in (1, 1, 8), (3, 7, 8):
        x, w = rng.standard_normal(shape, np.float32), rng.standard_normal((8, 8), np.float32)
        for result, expected in zip(model(x, w), symbolic_program(x, w), strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


PROGRAMS = [p for p in conformance.programs() if p.folder != "dynamic" and not p.is_disabled()]
QUICK = set(random.Random(1).sample(PROGRAMS, min(len(PROGRAMS), 60)))


@pytest.mark.parametrize(
    "program",
    [pytest.param(p, id=f"round-trip-{p.name}", marks=[pytest.mark.slow] * (p not in QUICK)) for p in PROGRAMS],
)
def test_program(program, sandbox):
    assert sandbox.call(conformance.complaint, program, {**ROUND_TRIP.options, "no_fold": True}) is None

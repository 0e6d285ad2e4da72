"""Quantised ONNX models: their answers, and that their weights stay narrow."""

import re

import ml_dtypes
import numpy as np
import pytest

import ferrule

from .onnx_cases import Case, build, check, op, real, sampled, weights, whole

U8, I8 = np.uint8, np.int8


def bytes_of(dtype, *dims, limit=128):
    """ONNX Runtime's sums of two products saturate on some CPUs, unless one factor keeps to 7 bits."""
    low = 0 if dtype == U8 else -limit
    return whole(*dims, low=low, high=low + 2 * limit, dtype=dtype)


def weight(dtype, *dims):
    return bytes_of(dtype, *dims, limit=64 if dtype == I8 else 128).fixed()


def scales(*dims):
    return weights(*dims, low=0.01, high=0.02)


def quantized(dtype, *dims):
    return bytes_of(dtype, *dims), np.float32(0.03), dtype(7)


def exact_product(b, a_zero, b_zero):
    return lambda a: (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)


def integer_products():
    for left, right, depth, columns in ((U8, I8, 384, 200), (U8, U8, 33, 17), (I8, I8, 1, 3), (I8, U8, 1030, 40)):
        b, zeros = bytes_of(right, depth, columns).fixed(), bytes_of(right, columns).fixed()
        root = op("MatMulInteger", bytes_of(left, "n", "s*23", depth), b, left(5), zeros)
        yield Case(10, root, exact_product(b, 5, zeros))
    yield Case(10, op("MatMulInteger", bytes_of(U8, "n", "s", "h"), bytes_of(U8, "n", "h", "w"), U8(3), U8(200)))
    yield Case(11, op("DynamicQuantizeLinear", real("n", "s", 30), outputs=(0, 1, 2)))
    result = np.float32(0.11), U8(120)
    yield Case(
        10,
        op("QLinearMatMul", *quantized(U8, "n", "s", 40), weight(I8, 40, 24), scales(24), np.zeros(24, I8), *result),
        tolerance=1,
    )
    for group in (1, 2, 6):
        window = {"group": group, "pads": [1, 0, 2, 1], "strides": [1, 2]}
        image, filters = quantized(U8, "n", 6, "h", "w"), weight(U8, 12, 6 // group, 3, 3)
        yield Case(10, op("ConvInteger", image[0], filters, U8(9), U8(130), **window))
        bias = whole(12, low=-999, high=999, dtype=np.int32).fixed()
        yield Case(
            10,
            op(
                "QLinearConv", *image, weight(I8, *filters.shape), scales(12), np.zeros(12, I8), *result, bias, **window
            ),
            tolerance=1,
        )


def dequantized():
    def activation(*dims):
        return op("DequantizeLinear", *quantized(U8, *dims))

    per_column = op("DequantizeLinear", weight(I8, 96, 50), scales(50), weight(I8, 50), axis=1)
    per_row = op("DequantizeLinear", weight(U8, 50, 96), scales(50), weight(U8, 50), axis=0)
    along_depth = op("DequantizeLinear", weight(I8, 96, 50), scales(96), axis=0)
    filters = op("DequantizeLinear", weight(I8, 8, 3, 3, 3), scales(8), axis=0)
    for source in (activation, real):
        yield Case(13, op("MatMul", source("n", "s", 96), per_column))
        yield Case(13, op("MatMul", source("n", "s", 96), along_depth))
        yield Case(13, op("Gemm", source("s", 96), per_row, weights(50), transB=1))
        yield Case(13, op("Conv", source("n", 3, "h", "w"), filters, weights(8), pads=4 * [1]))
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        nibbles, zeros = (whole(rows, 70, low=low, high=low + 16, dtype=dtype).fixed() for rows in (320, 10))
        blocks = op("DequantizeLinear", nibbles, scales(10, 70), zeros, axis=0, block_size=32)
        yield Case(21, op("MatMul", real("n", "s*s*7-6", 320), blocks))
    yield Case(
        21, op("QuantizeLinear", real("n", "s", 20), op("Abs", real("n", "s", 3, low=0.1)), axis=2, block_size=8)
    )
    yield Case(
        13,
        op(
            "Gather",
            op("DequantizeLinear", weight(I8, 500, 16), scales(500), axis=0),
            whole("n", "s", low=-500, high=500),
        ),
    )


def n_bits(rows, depth, columns, bits=4, block=32, zero=None, bias=False):
    blocks = -(-depth // block)
    zeros = {
        None: None,
        "packed": weight(U8, columns, -(-blocks * bits // 8)),
        "floats": weights(columns, blocks, low=0, high=15),
    }[zero]
    packed = weight(U8, columns, blocks, block * bits // 8)
    return op(
        "ms.MatMulNBits",
        real(*rows, depth),
        packed,
        scales(columns, blocks),
        zeros,
        None,
        weights(columns) if bias else None,
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )


def microsoft():
    for options in (
        {},
        {"zero": "packed", "bias": True},
        {"zero": "floats", "block": 16},
        {"bits": 8, "zero": "packed"},
        {"bits": 2, "block": 64},
    ):
        yield Case(18, n_bits(("n", "s"), 576, 72, **options))
    shared = n_bits(("s",), 64, 64)
    yield Case(18, op(shared.name, shared, *shared.operands[1:], **shared.attributes))
    yield Case(18, n_bits((1,), 256, 64, block=128))
    yield Case(18, n_bits(("s",), 100, 9, zero="packed"))
    yield Case(
        18,
        op(
            "ms.GatherBlockQuantized",
            weight(U8, 90, 48),
            whole("n", "s", high=90),
            scales(90, 3),
            weight(U8, 90, 2),
            block_size=32,
            bits=4,
        ),
    )
    b, result = (weight(I8, 40, 24), scales(24), np.zeros(24, I8)), (np.float32(0.05), U8(100))
    yield Case(18, op("ms.DynamicQuantizeMatMul", real("n", "s", 40), *b, weights(24)))
    a = quantized(U8, "s", 40)
    yield Case(18, op("ms.MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], weights(24)))
    yield Case(
        18,
        op(
            "ms.QGemm", *a, weight(I8, 24, 40), *b[1:], whole(24, high=999, dtype=np.int32).fixed(), transB=1, alpha=0.5
        ),
    )
    image, other = quantized(U8, "n", 4, "h", "w"), quantized(U8, "n", 4, "h", "w")
    for root in (
        op("ms.QGemm", *a, *b, None, np.float32(0.2), U8(100)),
        op("ms.QLinearAdd", *image, *quantized(U8, "w"), *result),
        op("ms.QLinearMul", *image, *other, np.float32(0.3), U8(3)),
        op("ms.QLinearSigmoid", *image, np.float32(1 / 256), U8(0)),
        op("ms.QLinearLeakyRelu", *image, *result, alpha=0.3),
        op("ms.QLinearSoftmax", *image, np.float32(1 / 256), U8(0), axis=2, opset=13),
        op("ms.QLinearGlobalAveragePool", *image, *result, channels_last=1),
        op("ms.QLinearAveragePool", *image, *result, kernel_shape=[3, 3], pads=4 * [1]),
        op("ms.QLinearConcat", *result, *image, *other, axis=1),
        op("ms.QLinearWhere", whole("w", high=2, dtype=np.bool_), *image, *other, *result),
    ):
        yield Case(18, root, tolerance=1)


CASES = [*integer_products(), *dequantized(), *microsoft()]


@pytest.mark.parametrize("case", sampled(CASES, every=2))
def test_quantized(case, main_configuration):
    check(case, **main_configuration.options)


KERNELS = [next(integer_products()), Case(18, n_bits(("n", "s*s*7-6"), 576, 72, zero="packed"))]


@pytest.mark.parametrize("case", KERNELS, ids=str)
def test_kernels_on_every_target(case, configuration):
    if not configuration.runs:
        pytest.skip("this process cannot run that target's code")
    check(case, **configuration.options)


WEIGHT = op("DequantizeLinear", weight(I8, 256, 128), scales(128), axis=1)
NARROW = {
    "integers": op("MatMulInteger", bytes_of(U8, "s", 256), weight(U8, 256, 128), U8(5), U8(9)),
    "qdq": op("MatMul", op("DequantizeLinear", *quantized(U8, "s", 256)), WEIGHT),
    "embedding": op("MatMul", op("Gather", WEIGHT, whole("s", high=256)), real(128, 9)),
    "weight-only": op("MatMul", real("s", 256), WEIGHT),
    "four-bits": n_bits(("s",), 256, 128),
}


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("name", NARROW)
def test_loading_does_not_widen_a_weight(name, target):
    plan = ferrule.compile(build(21, NARROW[name])[0], target=target, stop_after="plan")
    assert "fused.matmul" in plan
    prepared = re.findall(r"plan\.prepared .*tensor<((?:\d+x)*)[a-z]+(\d+)>", plan)
    kept = sum(np.prod([int(size) for size in shape.split("x")[:-1]]) * int(bits) for shape, bits in prepared)
    assert kept <= 256 * 128 * (5.5 if name == "four-bits" else 8.5)
    if name in ("integers", "qdq"):
        assert re.search(r"fused\.matmul.*xi8.*xi8>.*xi32", plan)

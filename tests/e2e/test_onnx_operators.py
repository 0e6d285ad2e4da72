"""ONNX's operators in their older versions and at symbolic sizes, which the node tests leave out."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import ferrule

from .onnx_cases import Case, Input, build, check, flags, floats, given, integers, op, real, sampled, weights, whole

IMAGE, ROWS, LINE = real("n", 4, "h", "w"), real("n", "s", 6), real("n", 4, "w")
TIES = whole("n", 3, "h", "w", high=4, dtype=np.float32)
GAINS = weights(4), weights(4, low=1, high=2)


def elementwise():
    yield Case(7, op("Add", ROWS, real("s", 1)))
    yield Case(8, op("Max", ROWS, real(6), real("n", 1, 1)))
    yield Case(8, op("Mean", ROWS, real(6), real("n", 1, 1)))
    yield Case(9, op("Where", flags("s", 1), ROWS, real(6)))
    yield Case(7, op("Clip", ROWS, min=-0.5))
    yield Case(12, op("Clip", whole("n", "h", low=-9, high=9), None, np.int64(3)))
    yield Case(10, op("Mod", whole("h", "w", low=-9, high=9), integers(-4)))
    yield Case(15, op("Pow", real("h", "w"), whole("w", high=5)))
    yield Case(15, op("Pow", ROWS, np.float32(3)))
    yield Case(7, op("PRelu", IMAGE, weights(4, 1, 1)))
    yield Case(7, op("Dropout", ROWS, ratio=0.3))
    yield Case(9, op("Cast", real("h", "w", low=-99, high=99), to=TensorProto.INT8))
    for name in ("Softplus", "Mish", "Selu", "Celu", "Softsign", "HardSwish"):
        yield Case(18, op(name, real("h", "w", low=-120, high=120)))
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        yield Case(11, op(name, IMAGE, axis=2))
        yield Case(13, op(name, IMAGE, axis=2))


def reductions():
    for name in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        yield Case(11, op(f"Reduce{name}", real("n", "s", "h", low=0.5), axes=[-1, 0], keepdims=0))
    yield Case(18, op("ReduceMean", whole("n", "h", low=-50, high=50, dtype=np.int32), integers(1)))
    yield Case(7, op("ArgMax", TIES, axis=2))
    yield Case(12, op("ArgMin", TIES, axis=-1, select_last_index=1, keepdims=0))
    yield Case(7, op("TopK", TIES, k=3, outputs=(0, 1)))
    yield Case(11, op("TopK", TIES, given("p"), axis=2, largest=0, outputs=(0, 1)))
    yield Case(11, op("CumSum", IMAGE, np.int32(2), exclusive=1, reverse=1))
    yield Case(26, op("CumProd", ROWS, np.int32(1)), lambda x: np.cumprod(x, 1))


def products():
    yield Case(7, op("Gemm", real(6, "h"), real("w", 6), real("w"), transA=1, transB=1, alpha=0.5, beta=2.0))
    yield Case(9, op("MatMul", real("n", 1, "h", "s"), real(3, "s", "w")))
    yield Case(9, op("MatMul", real("h"), real("n", "h", "w")))
    yield Case(9, op("MatMul", real("n", "h", "w"), real("w")))
    yield Case(12, op("Einsum", real("n", "h", "h"), real("h", "w"), real("w"), equation="...ii,ij,j->j..."))
    yield Case(
        12,
        op("Einsum", real("n", "s", 3), real(1, 3, "w"), equation="...Ba,...aA"),
        lambda a, b: (a @ b).swapaxes(1, 2),
    )
    yield Case(11, op("Det", real("n", "s", "s")))


def convolutions():
    for padding in ({"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}):
        yield Case(7, op("Conv", IMAGE, weights(6, 2, 3, 2), weights(6), group=2, strides=[2, 3], **padding))
        yield Case(11, op("ConvTranspose", IMAGE, weights(4, 3, 3, 4), weights(6), group=2, strides=[2, 3], **padding))
    yield Case(11, op("Conv", LINE, weights(5, 4, 3), dilations=[3], pads=[3, 3]))
    yield Case(11, op("Conv", real("n", 2, "p", "h", "w"), weights(3, 2, 2, 3, 2)))
    yield Case(11, op("ConvTranspose", LINE, weights(4, 8, 16), strides=[8], pads=[4, 4]))
    yield Case(11, op("ConvTranspose", LINE, weights(4, 3, 3), strides=[4], dilations=[2], output_padding=[3]))
    yield Case(11, op("ConvTranspose", LINE, weights(4, 3, 1), strides=[3]))
    yield Case(18, op("Col2Im", real("n", 12, "h*(w-2)"), given("h+1", "w"), integers(2, 3)))
    yield Case(
        19,
        op(
            "DeformConv",
            IMAGE,
            weights(6, 2, 3, 3),
            real("n", 36, "h", "w"),
            weights(6),
            real("n", 18, "h", "w"),
            group=2,
            offset_group=2,
            pads=4 * [1],
        ),
    )


def pools():
    window = {"kernel_shape": [3, 2], "strides": [2, 3]}
    for options in ({}, {"ceil_mode": 1}, {"ceil_mode": 1, "pads": [1, 1, 1, 1]}, {"auto_pad": "SAME_LOWER"}):
        yield Case(10, op("MaxPool", TIES, **window, **options, outputs=(0, 1)))
        yield Case(19, op("AveragePool", IMAGE, **window, **options, count_include_pad=1))
        yield Case(19, op("AveragePool", IMAGE, **window, **options))
    yield Case(12, op("MaxPool", TIES, kernel_shape=[2, 2], dilations=[2, 3], storage_order=1, outputs=(0, 1)))
    yield Case(7, op("AveragePool", LINE, kernel_shape=[4], pads=[2, 1]))
    yield Case(11, op("LpPool", IMAGE, **window, p=3))
    padded = op("Pad", IMAGE, integers(0, 0, 1, 2, 0, 0, 2, 1))
    yield Case(19, op("AveragePool", padded, kernel_shape=[3, 3], pads=4 * [1]))
    yield Case(19, op("MaxPool", padded, kernel_shape=[3, 3], pads=4 * [1]))
    yield Case(19, op("LpPool", IMAGE, **window, ceil_mode=1, pads=4 * [1]))
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield Case(7, op(name, IMAGE))
    corners = Input(("p", 4), np.float32, lambda rng, shape, sizes: np.sort(rng.uniform(-2, 22, shape)))
    for opset, options in ((10, {}), (16, {}), (16, {"sampling_ratio": 2})):
        yield Case(
            opset,
            op(
                "RoiAlign",
                IMAGE,
                corners,
                whole("p", high="n"),
                output_height=2,
                output_width=3,
                spatial_scale=0.5,
                **options,
            ),
        )
    regions = Input(
        ("p", 5), np.float32, lambda rng, shape, sizes: np.sort(rng.uniform(0, 25, shape)) * (np.arange(5) > 0)
    )
    yield Case(7, op("MaxRoiPool", IMAGE, regions, pooled_shape=[2, 3], spatial_scale=0.5))


def norms():
    yield Case(7, op("BatchNormalization", IMAGE, *GAINS, *GAINS))
    each = weights(4, 3, low=1, high=2)
    yield Case(7, op("BatchNormalization", real("n", 4, 3), each, each, each, each, spatial=0))
    yield Case(7, op("InstanceNormalization", IMAGE, *GAINS))
    yield Case(17, op("LayerNormalization", IMAGE, real("h", "w"), real("h", "w"), axis=2, outputs=(0, 1, 2)))
    yield Case(21, op("GroupNormalization", IMAGE, *GAINS, num_groups=2))

    def by_groups(x):
        rows = x.reshape(len(x), 2, -1)
        normal = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
        return (normal * floats(2, 3)[:, None] + floats(4, 5)[:, None]).reshape(x.shape)

    yield Case(18, op("GroupNormalization", IMAGE, floats(2, 3), floats(4, 5), num_groups=2), by_groups)
    yield Case(23, op("RMSNormalization", ROWS, weights(6)))
    yield Case(7, op("LRN", real(3, "h", "s", 4), size=3, alpha=0.5))
    yield Case(7, op("LpNormalization", ROWS, axis=1, p=1))
    yield Case(9, op("MeanVarianceNormalization", IMAGE))
    for reduction in ("mean", "none"):
        yield Case(
            12,
            op(
                "SoftmaxCrossEntropyLoss",
                LINE,
                whole("n", "w", high=4),
                GAINS[1],
                ignore_index=2,
                reduction=reduction,
                outputs=(0, 1),
            ),
        )


def resizes():
    for mode in ("nearest", "linear"):
        yield Case(7, op("Upsample", IMAGE, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]))
        yield Case(9, op("Upsample", IMAGE, floats(1, 1, 3, 2), mode=mode))
        yield Case(10, op("Resize", IMAGE, floats(1, 1, 0.6, 0.7), mode=mode))
    sizes = op("Concat", op("Shape", IMAGE, end=2), given("w+3", "p+2"), axis=0)
    for mode in ("nearest", "linear", "cubic"):
        for transform in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
            options = {"mode": mode, "coordinate_transformation_mode": transform}
            yield Case(13, op("Resize", IMAGE, None, floats(1, 1, 2, 0.5), **options))
        yield Case(19, op("Resize", IMAGE, None, None, sizes, mode=mode))
    yield Case(11, op("Resize", IMAGE, floats(), given(1, 1, 1.25, 2, dtype=np.float32), nearest_mode="ceil"))
    yield Case(
        18, op("Resize", IMAGE, None, None, integers(3, 4), axes=[2, 3], mode="linear", antialias=1, exclude_outside=1)
    )
    for mode, padding in (
        ("bilinear", "zeros"),
        ("nearest", "reflection"),
        ("bicubic", "reflection"),
        ("bilinear", "border"),
    ):
        for aligned in (0, 1):
            yield Case(
                16,
                op("GridSample", IMAGE, real("n", "s", "p", 2), mode=mode, padding_mode=padding, align_corners=aligned),
            )
    symmetric = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "floor"}
    yield Case(19, op("Resize", real("n", "h*2+1"), None, floats(1, 0.5), **symmetric), lambda x: x[:, 1::2])
    yield Case(20, op("AffineGrid", real("n", 2, 3), given("n", 3, "h", "w")))


def movements():
    for mode in ("constant", "reflect", "edge"):
        yield Case(7, op("Pad", IMAGE, mode=mode, pads=[0, 0, 2, 0, 0, 0, 1, 3], value=1.5))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case(19, op("Pad", IMAGE, given("s", 2, "n", "p"), None, integers(-1, 2), mode=mode))
    yield Case(11, op("Pad", IMAGE, integers(0, 0, -2, 1, 0, 0, 3, -1), np.float32(7)))
    yield Case(18, op("CenterCropPad", IMAGE, integers(10, 8), axes=[2, 3]))
    yield Case(14, op("Trilu", IMAGE, given("2-p", scalar=True), upper=0))
    yield Case(9, op("EyeLike", real("h", "w"), k=-1))
    yield Case(7, op("DepthToSpace", IMAGE, blocksize=2))
    yield Case(11, op("DepthToSpace", real("n", 8, "h", "w"), blocksize=2, mode="CRD"))
    yield Case(7, op("SpaceToDepth", real("n", 3, "h*2", "w*2"), blocksize=2))
    yield Case(11, op("GatherElements", real("h", "w"), whole("p", "s", low="-w", high="w"), axis=1))
    yield Case(12, op("GatherND", IMAGE, whole("n", "s", 2, low=-4, high=4), batch_dims=1))
    distinct = Input(("p",), np.int64, lambda rng, shape, sizes: rng.permutation(sizes["w"])[: shape[0]] - sizes["w"])
    yield Case(9, op("Scatter", real("w"), distinct, real("p")))
    yield Case(16, op("ScatterElements", real("h", "w"), whole("p", "s", high=3), real("p", "s"), reduction="add"))
    yield Case(18, op("ScatterND", IMAGE, whole("s", 1, low="-n", high="n"), real("s", 4, "h", "w"), reduction="max"))
    yield Case(11, op("OneHot", whole("n", "s", low=-9, high=9), given("p", scalar=True), floats(2, 5), axis=1))
    yield Case(10, op("ReverseSequence", real("h", "n", 3), whole("n", low=1, high="h")))


def recurrences():
    for name, gates, states in (("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)):
        for direction, count in (("reverse", 1), ("bidirectional", 2)):
            learnt = weights(count, gates * 5, 3), weights(count, gates * 5, 5), weights(count, gates * 10)
            lengths = whole("n", low=1, high="h", dtype=np.int32)
            initial = [real(count, "n", 5) for _ in range(states)] + [weights(count, 15)] * (name == "LSTM")
            options = {"hidden_size": 5, "direction": direction, "outputs": range(states + 1)}
            yield Case(7, op(name, real("h", "n", 3), *learnt, lengths, *initial, **options))
        yield Case(14, op(name, real("h", "n", 3), *learnt, clip=0.4, **options))
    learnt = real("h", "n", 3), weights(1, 15, 3), weights(1, 15, 5), weights(1, 30)
    yield Case(7, op("GRU", *learnt, hidden_size=5, linear_before_reset=1))
    yield Case(
        7,
        op(
            "GRU",
            *learnt,
            hidden_size=5,
            activations=["HardSigmoid", "LeakyRelu"],
            activation_alpha=[0.3, 0.1],
            activation_beta=[0.4],
        ),
    )
    yield Case(7, op("LSTM", real("h", "n", 3), weights(1, 20, 3), weights(1, 20, 5), hidden_size=5, input_forget=1))


def attentions():
    query, key, value = real("n", 4, "s", 8), real("n", 2, "s", 8), real("n", 2, "s", 8)
    past = real("n", 2, "p", 8), real("n", 2, "p", 8)
    yield Case(23, op("Attention", query, key, value, is_causal=1))
    yield Case(23, op("Attention", query, key, value, flags("s", "p+s"), *past, outputs=(0, 1, 2)))
    yield Case(
        23,
        op(
            "Attention", query, key, value, real("n", 1, "s", "p+s"), *past, softcap=2.0, is_causal=1, outputs=(0, 1, 2)
        ),
    )
    yield Case(
        23, op("Attention", real("n", "s", 32), real("n", "h", 16), real("n", "h", 12), q_num_heads=4, kv_num_heads=2)
    )
    for interleaved in (0, 1):
        yield Case(
            23,
            op(
                "RotaryEmbedding",
                query,
                weights(9, 2),
                weights(9, 2, high=1),
                whole("n", "s", high=9),
                interleaved=interleaved,
                rotary_embedding_dim=4,
            ),
        )


def signals():
    def parts(z):
        return np.stack([z.real, z.imag], -1).astype(np.float32)

    yield Case(17, op("DFT", real("n", "w", 3, 1), onesided=1), lambda x: parts(np.fft.rfft(x[..., 0], axis=1)))
    yield Case(17, op("DFT", real("n", 12, 2), inverse=1), lambda x: parts(np.fft.ifft(x[..., 0] + 1j * x[..., 1])))
    yield Case(17, op("STFT", real("n", "w*5", 1), np.int64(3), weights(8)))
    yield Case(17, op("HannWindow", given("h", scalar=True), periodic=0))


def half_precision():
    """The squares of these overflow f16, and so do their sums."""
    signs = np.tile(np.float16([1, -1]), (1, 2, 256))
    loud = Input(signs.shape, np.float16, lambda rng, shape, sizes: 300 * signs)
    ones, zeros = np.ones(2, np.float16), np.zeros(2, np.float16)
    gain = np.ones(512, np.float16)
    for root in (
        op("InstanceNormalization", loud, ones, zeros),
        op("GroupNormalization", loud, ones, zeros, num_groups=1),
        op("RMSNormalization", loud, gain),
        op("MeanVarianceNormalization", loud, axes=[2]),
        op("ms.SkipLayerNormalization", loud, 0 * signs, gain),
    ):
        yield Case(23, root, lambda x: signs, 1e-3)
    yield Case(23, op("LpNormalization", loud), lambda x: signs / np.float16(512**0.5), 1e-4)
    level = op("Abs", loud)
    for root in (
        op("ReduceMean", level, integers(2)),
        op("GlobalAveragePool", level),
        op("AveragePool", level, kernel_shape=[512]),
    ):
        yield Case(23, root, lambda x: np.full((1, 2, 1), 300, np.float16), 0)
    yield Case(23, op("ReduceL2", loud, integers(2)), lambda x: np.full((1, 2, 1), 300 * 512**0.5, np.float16), 1e-3)


def small_floats():
    special = np.float32([np.inf, -np.inf, 1e9, 1.5])
    inputs = Input((4,), np.float32, lambda rng, shape, sizes: special)
    for opset, infinity in ((23, np.nan), (24, 240)):
        root = op("Cast", op("Cast", inputs, to=TensorProto.FLOAT8E4M3FNUZ), to=TensorProto.FLOAT)
        yield Case(opset, root, lambda x, infinity=infinity: floats(infinity, -infinity, 240, 1.5), 0)


FAMILIES = (
    half_precision,
    small_floats,
    elementwise,
    reductions,
    products,
    convolutions,
    pools,
    norms,
    resizes,
    movements,
    recurrences,
    attentions,
    signals,
)


CASES = [case for family in FAMILIES for case in family()]


@pytest.mark.parametrize("case", sampled(CASES))
def test_operator(case, main_configuration):
    check(case, **main_configuration.options)


def test_random_numbers_have_their_distributions():
    def draw(root, *inputs):
        return np.asarray(ferrule.compile(build(18, root)[0])(*inputs))

    many = np.zeros((200, 200), np.float32)
    normal = draw(op("RandomNormalLike", real("h", "w"), mean=3.0, scale=2.0), many)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    uniform = draw(op("RandomUniform", shape=[200, 200], low=-1.0, high=3.0))
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-1, 1, 3), abs=0.03)
    assert draw(op("Bernoulli", real("h", "w")), many + 0.2).mean() == pytest.approx(0.2, abs=0.01)
    classes = draw(op("Multinomial", real("n", 3), sample_size=40000), np.log(floats(1, 2, 7))[None])
    assert np.bincount(classes[0]) / 40000 == pytest.approx([0.1, 0.2, 0.7], abs=0.01)
    dropped = draw(op("Dropout", real("h", "w"), np.float32(0.75), np.True_), many + 1)
    assert set(dropped.flat) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.04)


def test_a_node_with_a_seed_draws_by_it():
    def draw(seed):
        return np.asarray(ferrule.compile(build(18, op("RandomNormal", shape=[4000], seed=seed))[0])())

    assert np.array_equal(draw(1.0), draw(1.0))
    assert abs(np.corrcoef(draw(1.0), draw(2.0))[0, 1]) < 0.1


def test_spelled_out_attention_is_recognised_though_there_may_be_no_keys():
    query, key, value = real("n", 2, "s", 8), real("n", 2, 8, "p"), real("n", 2, "p", 8)
    root = op("MatMul", op("Softmax", op("MatMul", query, key)), value)
    assert "fused.attention " in ferrule.compile(build(18, root)[0], stop_after="graph")
    check(Case(18, root))
    check(Case(18, root, lambda q, k, v: 0 * q), [{"n": 1, "s": 3, "p": 0}])


def test_attention_is_recognised_through_a_guard_against_nans():
    def spoil(rng, shape, sizes):
        values = rng.uniform(-1, 1, shape)
        values[0, 0, 0, :2] = np.nan, np.inf
        return values

    def mask_rows(rng, shape, sizes):
        return np.where(np.indices(shape)[0] % 2 == 0, -np.inf, rng.uniform(-1, 1, shape))

    query, key = real("n", 2, "h", 8), real("n", 2, 8, "p")
    value, bias = Input(("n", 2, "p", 8), np.float32, spoil), Input(("h", "p"), np.float32, mask_rows)
    softmax = op("Softmax", op("Add", op("MatMul", query, key), bias))
    root = op("MatMul", op("Where", op("IsNaN", softmax), np.float32(0), softmax), value)
    assert "fused.attention " in ferrule.compile(build(18, root)[0], stop_after="graph")
    check(Case(18, root))


STILL = real(1, 4, 5, 5)
REFUSED = [
    (op("Conv", STILL, weights(2, 3, 3, 3)), "the number of input channels must be 3; got 4"),
    (op("Conv", STILL, weights(2, 4, 3, 3), strides=[0, 1]), "each of 'strides' must be from 1"),
    (op("Conv", STILL, weights(2, 4, 3, 3), group=0), "'group' must be from 1"),
    (op("Conv", STILL, weights(2, 4, 3)), "the filter"),
    (op("ConvTranspose", STILL, weights(4, 2, 1, 1), pads=4 * [9]), "before its padding is cut"),
    (op("MaxPool", STILL, kernel_shape=[9, 9]), "the padded size of axis 2"),
    (op("AveragePool", STILL), "'kernel_shape' is missing"),
    (op("MatMul", STILL, real(4, 2)), "size 0 of the right factor must be 5; got 4"),
    (op("Einsum", STILL, equation="ij->i"), "has subscripts 'ij' for an operand of shape [1, 4, 5, 5]"),
    (op("Softmax", STILL, axis=4), "axis"),
    (op("Sqrt", whole(3, high=9)), "cannot be of type i64"),
    (op("Resize", STILL), "exactly one of the scales and the sizes"),
    (op("Resize", STILL, None, floats(1, 1, -2, 1)), "each scale must be above 0"),
    (op("Resize", STILL, None, floats(1, 1, 2, 2), mode="lanczos"), "lanczos"),
    (op("Pad", STILL, integers(1, 1)), "the number of pads must be 8; got 2"),
    (op("TopK", STILL, integers(6), outputs=(0, 1)), "k must be at most 5"),
    (op("GatherND", STILL, whole(2, 5, high=1)), "the last size of the indices"),
    (op("DepthToSpace", STILL, blocksize=3), "modulo the area of a block"),
    (op("LSTM", real(2, 1, 3), weights(1, 8, 4), weights(1, 8, 2), hidden_size=2), "of W must be 3; got 4"),
    (op("Attention", STILL, real(1, 3, 5, 5), real(1, 3, 5, 5)), "the number of query heads"),
    (op("DequantizeLinear", whole(2, 3, high=9, dtype=np.int8), floats(1, 2)), "of the scale must be 3; got 2"),
    (op("ms.MatMulNBits", real(2, 32), np.zeros(9, np.uint8), floats(1), K=32, N=1, block_size=32), "the size of B"),
]


@pytest.mark.parametrize(("root", "message"), REFUSED, ids=[str(root) for root, _ in REFUSED])
def test_a_bad_node_is_named(root, message):
    with pytest.raises(ferrule.Error, match=rf"'v0' \(\S*{root.name.removeprefix('ms.')}\).*{re.escape(message)}"):
        ferrule.compile(build(23, root)[0])

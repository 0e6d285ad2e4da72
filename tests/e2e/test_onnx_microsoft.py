"""The fused operators of ONNX Runtime's own domain, against ONNX Runtime."""

import numpy as np
import pytest

import ferrule

from .onnx_cases import Case, build, check, flags, given, op, real, sampled, weights, whole

I32 = np.int32
ROWS = real("n", "s", 32)
GAIN, BIAS = weights(32, low=1, high=2), weights(32)
TABLES = weights(40, 8), weights(40, 8, high=1)


def layers():
    yield op("ms.Gelu", ROWS)
    yield op("ms.BiasGelu", ROWS, BIAS)
    yield op("ms.FastGelu", ROWS, BIAS)
    yield op("ms.QuickGelu", ROWS, alpha=1.5)
    yield op("ms.SkipLayerNormalization", ROWS, real("n", "s", 32), GAIN, BIAS, GAIN, outputs=(0, 3))
    yield op("ms.SkipLayerNormalization", ROWS, real("s", 32), GAIN, epsilon=0.1)
    yield op("ms.SkipSimplifiedLayerNormalization", ROWS, real("n", "s", 32), GAIN, BIAS, epsilon=1e-6, outputs=(0, 3))
    yield op("SimplifiedLayerNormalization", ROWS, GAIN, axis=-1, epsilon=1e-6)
    words, segments = whole("n", "s", high=50, dtype=I32), whole("n", "s", high=2, dtype=I32)
    tables = weights(50, 32), weights(9, 32), weights(2, 32)
    yield op(
        "ms.EmbedLayerNormalization",
        words,
        segments,
        *tables,
        GAIN,
        BIAS,
        flags("n", "s", dtype=I32),
        outputs=(0, 1, 2),
    )
    yield op(
        "ms.EmbedLayerNormalization",
        words,
        None,
        *tables[:2],
        None,
        GAIN,
        BIAS,
        None,
        whole("n", "s", high=9, dtype=I32),
        outputs=(0, 1),
    )
    yield op("ms.FusedMatMul", real("n", "h", "s"), real("n", "w", "h"), transA=1, transB=1, alpha=0.3)
    yield op("ms.FusedMatMul", real("s", "n", "h"), real("h", "n", "w"), transBatchA=1, transBatchB=1)
    yield op("ms.FusedGemm", real("s", 9), weights(9, 32), BIAS, activation="LeakyRelu", activation_alpha=0.2)
    image = real("n", 3, "h", "w")
    yield op(
        "ms.FusedConv",
        image,
        weights(3, 3, 3, 3),
        weights(3),
        image,
        pads=4 * [1],
        activation="Clip",
        activation_params=[0.0, 1.0],
    )


def attentions():
    projection = weights(32, 96), weights(96)
    for mask in (
        None,
        whole("n", low=1, high="s+1", dtype=I32),
        flags("n", "s", dtype=I32),
        flags("n", "s", "s", dtype=I32),
    ):
        yield op("ms.Attention", ROWS, *projection, mask, num_heads=2)
    yield op("ms.Attention", real(2, "h", 32), *projection, given("h", 5, 2, 0, dtype=I32), num_heads=2)
    yield op(
        "ms.Attention",
        ROWS,
        *projection,
        flags("n", "p+s", dtype=I32),
        real(2, "n", 4, "p", 8),
        num_heads=4,
        unidirectional=1,
        outputs=(0, 1),
    )
    yield op(
        "ms.Attention",
        ROWS,
        *projection,
        None,
        None,
        real(1, 2, "s", "s"),
        num_heads=2,
        qkv_hidden_sizes=[24, 24, 48],
        scale=0.3,
    )
    yield op(
        "ms.QAttention",
        whole("n", "s", 32, high=256, dtype=np.uint8),
        whole(32, 96, low=-64, high=64, dtype=np.int8).fixed(),
        projection[1],
        np.float32(0.01),
        np.float32(0.004),
        None,
        np.uint8(120),
        np.int8(0),
        num_heads=2,
    )

    others = real("n", "h", 32), real("n", "h", 32)
    past = real("n", 2, "p", 16), real("n", 2, "p", 16)
    yield op("ms.MultiHeadAttention", ROWS, *others, projection[1], flags("n", "h", dtype=I32), num_heads=2)
    yield op("ms.MultiHeadAttention", ROWS, *past, num_heads=2)
    same = real("n", "s", 32), real("n", "s", 32)
    yield op(
        "ms.MultiHeadAttention",
        ROWS,
        *same,
        None,
        None,
        real("n", 1, "s", "p+s"),
        *past,
        num_heads=2,
        unidirectional=1,
        outputs=(0, 1, 2),
    )

    for interleaved in (0, 1):
        yield op("ms.RotaryEmbedding", ROWS, whole("n", "s", high=40), *TABLES, interleaved=interleaved)
    yield op("ms.RotaryEmbedding", real("n", 3, "s", 24), given("p"), *TABLES, rotary_embedding_dim=16, num_heads=3)


def grouped_queries():
    def attend(batch, length, past, lengths, total, *rest, packed=False, **options):
        fresh = [real(batch, length, width) for width in (64, 32, 32)]
        caches = [real(batch, 2, past, 16) if past else None for _ in "kv"]
        return op(
            "ms.GroupQueryAttention",
            *([real(batch, length, 128), None, None] if packed else fresh),
            *caches,
            lengths,
            given(total, dtype=I32, scalar=True),
            *rest,
            num_heads=4,
            kv_num_heads=2,
            outputs=(0, 1, 2),
            **options,
        )

    prompt = "n", "h", 0, whole("n", low="h-1", high="h", dtype=I32), "h"
    ragged_step = 3, 1, "p", given("p", 1, "p-1", dtype=I32), "p+1"
    continuation = 1, "s", "p", given("p+s-1", dtype=I32), "p+s"
    roomy_cache = 2, 1, 20, given("p", 2, dtype=I32), "p+1"
    for situation in (prompt, ragged_step, continuation, roomy_cache):
        yield attend(*situation)
        yield attend(*situation, *TABLES, packed=True, do_rotary=1, local_window_size=3)
    yield attend(*continuation, *TABLES, do_rotary=1, rotary_interleaved=1, softcap=1.5, scale=0.4)
    yield attend(*continuation, smooth_softmax=1)
    yield attend(*continuation, None, None, None, real(1, 4, "s", "p+s"), weights(4))


CASES = [Case(18, root) for root in [*layers(), *attentions(), *grouped_queries()]]


@pytest.mark.parametrize("case", sampled(CASES))
def test_operator(case, main_configuration):
    check(case, **main_configuration.options)


@pytest.mark.parametrize(
    ("root", "fused"),
    [(next(attentions()), "attention"), (next(grouped_queries()), "attention"), (list(layers())[4], "layer_norm")],
    ids=str,
)
def test_layers_reach_their_kernels(root, fused):
    assert f"fused.{fused} " in ferrule.compile(build(18, root)[0], stop_after="graph")

"""Convolutions in every form, and what fuses with them."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .cases import DTYPES, case, exact_case, normal, special
from .harness import differential

NHWC = ("NHWC", "HWIO", "NHWC")
VOLUME = ("NDHWC", "DHWIO", "NDHWC")
NCHW = ("NCHW", "OIHW", "NCHW")


def convolve(x, kernel, strides=None, padding="SAME", layouts=NHWC, **options):
    strides = strides or (1,) * (x.ndim - 2)
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layouts, **options)


def conv(name, image, kernel, *arguments, **options):
    return case(name, lambda x, w: convolve(x, w, *arguments, **options), image, kernel)


def filters(*shape):
    return normal(*shape, deviation=math.prod(shape[:-1]) ** -0.5)


def gradients(x, kernel, cotangent):
    return jax.vjp(lambda x, w: convolve(x, w, (2, 2)), x, kernel)[1](cotangent)


def bottleneck(x, narrow, middle, wide):
    return jax.nn.relu(x + convolve(jax.nn.relu(convolve(jax.nn.relu(convolve(x, narrow)), middle)), wide))


def groups_with_infinities(name, channels, groups, dtype):
    """XLA multiplies the other groups by zero, which spreads NaNs, so NumPy gives the answer."""
    rng, size = np.random.default_rng(0), channels // groups
    x = special(1, 5, 9, channels, share=0.02 / size)(rng, DTYPES[dtype])
    w = normal(3, 3, size, channels)(rng, DTYPES[dtype])
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)]).reshape(1, 7, 11, groups, size)
    taps = w.astype(np.float64).reshape(3, 3, size, groups, size)
    with np.errstate(invalid="ignore"):
        y = sum(np.einsum("nhwgc,cgk->nhwgk", padded[:, i : i + 5, j : j + 9], taps[i, j]) for i, j in np.ndindex(3, 3))
    function = functools.partial(convolve, feature_group_count=groups)
    return case(f"{name}-infinities", function, x, w, dtypes=(dtype,), expected=(y.reshape(x.shape),))


FORMS = [
    conv("3x3", (2, 14, 14, 32), (3, 3, 32, 64)),
    conv("3x3-ragged", (3, 9, 11, 5), (3, 3, 5, 7)),
    conv("3x3-valid", (1, 10, 13, 16), (3, 3, 16, 24), padding="VALID"),
    conv("3x3-deep", (1, 7, 7, 256), (3, 3, 256, 128)),
    conv("3x3-large", (2, 56, 56, 16), (3, 3, 16, 32)),
    conv("3x3-stride-2", (2, 15, 14, 16), (3, 3, 16, 32), (2, 2)),
    conv("1x1", (2, 7, 7, 64), (1, 1, 64, 40)),
    conv("1x1-stride-2", (2, 9, 8, 32), (1, 1, 32, 48), (2, 2)),
    conv("1x1-padded", (1, 5, 6, 8), (1, 1, 8, 16), padding=[(1, 2), (2, 0)]),
    conv("stem", (2, 32, 32, 3), (7, 7, 3, 64), (2, 2), [(3, 3), (3, 3)]),
    conv("patches", (2, 32, 32, 3), (8, 8, 3, 48), (8, 8), "VALID"),
    conv("one-channel", (1, 20, 33, 1), (5, 5, 1, 1)),
    conv("one-pixel", (1, 1, 1, 24), (3, 3, 24, 16)),
    conv("whole-image", (3, 4, 5, 8), (4, 5, 8, 16), padding="VALID"),
    conv("uneven", (2, 11, 12, 8), (2, 5, 8, 16), (3, 1), [(0, 2), (3, 1)]),
    conv("negative-padding", (1, 12, 12, 8), (3, 3, 8, 8), padding=[(-1, -2), (2, -1)]),
    conv("padding-past-the-window", (1, 4, 4, 8), (2, 2, 8, 8), padding=[(3, 3), (4, 0)]),
    conv("empty-batch", (0, 5, 5, 4), (3, 3, 4, 8)),
    conv("empty-result", (1, 2, 5, 4), (3, 3, 4, 8), padding="VALID"),
    conv("dilated", (1, 17, 15, 16), (3, 3, 16, 16), rhs_dilation=(2, 3)),
    conv("dilated-and-strided", (2, 17, 15, 6), (3, 2, 6, 10), (2, 3), rhs_dilation=(3, 2)),
    conv("groups", (2, 9, 9, 32), (3, 3, 8, 64), feature_group_count=4),
    conv("groups-ragged", (1, 7, 8, 9), (2, 3, 3, 15), (2, 1), feature_group_count=3),
    conv("depthwise", (2, 14, 14, 32), (3, 3, 1, 32), feature_group_count=32),
    conv("depthwise-ragged", (3, 9, 23, 12), (7, 7, 1, 12), feature_group_count=12),
    conv("depthwise-strided", (2, 15, 17, 40), (5, 3, 1, 40), (3, 2), [(4, -1), (-2, 5)], feature_group_count=40),
    conv("depthwise-dilated", (1, 6, 19, 16), (2, 4, 1, 16), rhs_dilation=(3, 2), feature_group_count=16),
    conv("depthwise-line", (2, 1, 70, 24), (1, 31, 1, 24), feature_group_count=24),
    conv("depthwise-large", (8, 56, 50, 64), (3, 3, 1, 64), feature_group_count=64),
    groups_with_infinities("depthwise", 16, 16, "f32"),
    groups_with_infinities("small-groups", 32, 4, "bf16"),
    groups_with_infinities("large-groups", 128, 4, "bf16"),
    groups_with_infinities("f32-groups", 128, 32, "f32"),
    conv("depthwise-multiplied", (1, 11, 9, 5), (5, 5, 1, 15), (2, 2), feature_group_count=5),
    conv("batch-groups", (4, 6, 6, 3), (3, 3, 3, 8), batch_group_count=2),
    conv("nchw", (2, 16, 12, 13), (24, 16, 3, 3), layouts=NCHW),
    conv("nchw-1x1", (2, 24, 7, 9), (16, 24, 1, 1), layouts=NCHW),
    conv("nchw-depthwise", (1, 12, 9, 17), (12, 1, 3, 3), (2, 2), layouts=NCHW, feature_group_count=12),
    conv("scrambled", (7, 5, 2, 9), (6, 2, 5, 3), layouts=("WCNH", "OWIH", "CHNW")),
    conv("transposed", (2, 6, 7, 16), (3, 3, 16, 8), padding=[(1, 2), (1, 2)], lhs_dilation=(2, 2)),
    conv("transposed-even", (1, 5, 4, 8), (4, 4, 8, 16), padding=[(2, 2), (2, 2)], lhs_dilation=(2, 2)),
    conv("transposed-sparse", (2, 4, 5, 3), (2, 5, 3, 4), padding=[(4, -1), (-2, 7)], lhs_dilation=(3, 2)),
    conv("transposed-1d", (1, 6, 30), (4, 6, 16), padding=[(11, 11)], layouts=("NCW", "OIW", "NCW"), lhs_dilation=(8,)),
    conv(
        "transposed-infinities",
        special(1, 9, 9, 2, share=0.02),
        (3, 3, 2, 8),
        padding=2 * [(2, 2)],
        lhs_dilation=(2, 2),
    ),
    conv("all-dilated", (1, 5, 6, 3), (2, 3, 3, 5), (2, 1), [(2, 0), (1, 3)], lhs_dilation=(3, 2), rhs_dilation=(2, 2)),
    conv("1d", (2, 100, 16), (5, 16, 24), (2,), layouts=("NWC", "WIO", "NWC")),
    conv("1d-causal", (1, 7, 90), (9, 7, 3), padding=[(8, 0)], layouts=("NCW", "OIW", "NCW"), rhs_dilation=(4,)),
    conv("3d", (1, 5, 6, 7, 8), (3, 3, 3, 8, 16), (1, 2, 1), layouts=VOLUME),
    conv("3d-channels-first", (2, 3, 4, 5, 6), (5, 3, 2, 3, 2), layouts=("NCDHW", "OIDHW", "NCDHW")),
    conv(
        "3d-strided",
        (2, 9, 4, 5, 3),
        (3, 1, 2, 3, 4),
        (2, 1, 1),
        [(2, -1), (0, 1), (1, 0)],
        VOLUME,
        rhs_dilation=(2, 1, 1),
    ),
    conv("3d-transposed", (1, 3, 4, 5, 3), (3, 2, 2, 3, 4), None, 3 * [(1, 2)], VOLUME, lhs_dilation=(2, 2, 1)),
    conv("0d", (9, 12), (12, 5), padding=[], layouts=("NC", "IO", "NC")),
    case("signal", lambda x, taps: jnp.convolve(x, taps), (300,), (11,)),
    case("gradients", gradients, (2, 9, 9, 8), (3, 3, 8, 16), (2, 5, 5, 16)),
    case("infinities-stay-in-place", convolve, special(2, 9, 9, 4, share=0.01), (3, 3, 4, 8)),
    exact_case("integers", convolve, (2, 6, 7, 5), (3, 3, 5, 9), dtypes=("i32", "i8")),
]

IMAGE, KERNEL, RESULT = (2, 10, 10, 16), filters(3, 3, 16, 32), (2, 10, 10, 32)
MARGINS = ((0, 0), (1, 1), (2, 0), (0, 0))
FUSIONS = [
    case("bias-relu", lambda x, w, b: jax.nn.relu(convolve(x, w) + b), IMAGE, KERNEL, (32,)),
    case("residual", lambda x, w, b, y: jax.nn.relu(convolve(x, w) + b + y), IMAGE, KERNEL, (32,), RESULT),
    case("batch-norm", lambda x, w, g, b: jax.nn.silu(convolve(x, w) * g + b), IMAGE, KERNEL, (32,), (32,)),
    case("bias-for-each-pixel", lambda x, w, b: convolve(x, w) + b, IMAGE, filters(3, 3, 16, 10), (10, 1)),
    case("used-twice", lambda x, w, b: (y := convolve(x, w) + b, jax.nn.relu(y)), IMAGE, KERNEL, (32,)),
    case("pooled", lambda x, w: jax.nn.relu(convolve(x, w)).mean((1, 2)), IMAGE, KERNEL),
    case("zero-padded", lambda x, w: convolve(jnp.pad(x, MARGINS), w), IMAGE, KERNEL),
    case("padded-with-ones", lambda x, w: convolve(jnp.pad(x, MARGINS, constant_values=1), w), IMAGE, KERNEL),
    case("prologue-skips-the-padding", lambda x, w: convolve(jnp.cos(x), w), IMAGE, KERNEL),
    case(
        "nchw-bias-relu",
        lambda x, w, b: jax.nn.relu(convolve(x, w, layouts=NCHW) + b[:, None, None]),
        (2, 8, 16, 16),
        (16, 8, 3, 3),
        (16,),
    ),
    case("bottleneck", bottleneck, RESULT, filters(1, 1, 32, 8), filters(3, 3, 8, 8), filters(1, 1, 8, 32)),
]

# With constant filters, a CPU takes these in transformed tiles.
TILED = [
    case(name, function, image, filters(3, 3, image_channels, 64), dtypes=("f32",), weights=(1,))
    for name, function, image, image_channels in [
        ("odd", convolve, (2, 13, 15, 37), 37),
        ("many-blocks", lambda x, w: jax.nn.relu(convolve(x, w) + x), (1, 40, 42, 64), 64),
        ("uneven-padding", lambda x, w: convolve(x, w, padding=[(0, 3), (4, 0)]), (1, 12, 11, 32), 32),
        ("to-nchw", lambda x, w: convolve(x, w, layouts=("NCHW", "HWIO", "NCHW")), (1, 32, 12, 14), 32),
        ("infinities", convolve, special(1, 14, 14, 32, share=0.002), 32),
    ]
]

test_convolution = differential(FORMS)
test_tiled_convolution = differential(TILED)
test_fused_convolution = differential(FUSIONS)

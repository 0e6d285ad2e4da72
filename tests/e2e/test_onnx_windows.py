"""Random attributes for the operators that have many, at fixed and at symbolic sizes, against ONNX Runtime."""

import random

import numpy as np
import pytest

from .onnx_cases import Case, check, floats, integers, op, real, sampled, weights, whole


def image(rng, channels, rank, make=real, **options):
    return make(rng.choice([2, "n"]), channels, *(rng.choice([8, 11, "h", "w"]) for _ in range(rank)), **options)


def window(rng, rank):
    def each(*choices):
        return rng.choices(choices, k=rank)

    sizes = each(1, 2, 3, 4)
    attributes = {"kernel_shape": sizes, "strides": each(1, 1, 2, 3)}
    if (
        rng.random() < 0.3
    ):  # ONNX Runtime ignores dilations when it pads by itself, and crops if it would pad less than 0.
        attributes["strides"] = list(map(min, sizes, attributes["strides"]))
        return attributes | {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return attributes | {"dilations": each(1, 1, 2), "pads": [rng.randrange(size) for size in 2 * sizes]}


def convolution(rng, rank):
    group, attributes = rng.choice([1, 1, 2, 4]), window(rng, rank)
    return op(
        "Conv", image(rng, 4, rank), weights(8, 4 // group, *attributes["kernel_shape"]), group=group, **attributes
    )


def integer_convolution(rng, rank):
    group, attributes = rng.choice([1, 1, 2, 4]), window(rng, rank)
    filters = whole(rng.choice([4, 20]), 4 // group, *attributes["kernel_shape"], high=256, dtype=np.uint8).fixed()
    x = image(rng, 4, rank, whole, high=256, dtype=np.uint8)
    zeros = (np.uint8(rng.choice([0, 77, 128])) for _ in range(2))
    return op("ConvInteger", x, filters, *zeros, group=group, **attributes)


def transposed_convolution(rng, rank):
    group, attributes = rng.choice([1, 1, 2, 4]), window(rng, rank)
    if "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(stride) for stride in attributes["strides"]]
    return op(
        "ConvTranspose", image(rng, 4, rank), weights(4, 3, *attributes["kernel_shape"]), group=group, **attributes
    )


def pool(rng, rank):
    attributes = window(rng, rank) | {"ceil_mode": rng.randrange(2)}
    if rng.random() < 0.5:
        return op("MaxPool", image(rng, 3, rank), **attributes, storage_order=rng.randrange(2), outputs=(0, 1))
    return op("AveragePool", image(rng, 3, rank), **attributes, count_include_pad=rng.randrange(2))


def resize(rng, rank):
    mode = rng.choice(["nearest", "linear", "cubic"])
    rank = 2 if mode != "nearest" else rank
    transforms = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {"mode": mode, "coordinate_transformation_mode": rng.choice(transforms)}
    # The symmetric mode lands on whole positions, which ONNX Runtime misses by a rounding in f32.
    if mode == "nearest" and attributes["coordinate_transformation_mode"] != "half_pixel_symmetric":
        attributes["nearest_mode"] = rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    if mode == "cubic":
        attributes |= {"exclude_outside": rng.randrange(2), "cubic_coeff_a": rng.choice([-0.5, -0.75])}
    return op("Resize", image(rng, 3, rank), None, floats(1, 1, *rng.choices([0.5, 2, 4], k=rank)), **attributes)


def pad(rng, rank):
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    low, high = ([0, 0, *rng.choices(range(-1, 4), k=rank)] for _ in range(2))
    return op("Pad", image(rng, 3, rank), integers(*low, *high), mode=mode)


def cases(count):
    for make in (convolution, integer_convolution, transposed_convolution, pool, resize, pad):
        rng = random.Random(make.__name__)
        yield from (Case(19, make(rng, rng.choice([1, 2, 2, 3]))) for _ in range(count))


@pytest.mark.parametrize("case", sampled(cases(30), every=10))
def test_random_attributes(case, main_configuration):
    check(case, **main_configuration.options)

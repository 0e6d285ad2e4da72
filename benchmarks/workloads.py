"""The benchmark workloads: which model, at which size, with which arguments.

`models_jax.py` and `models_torch.py` hold one function per model over the same flat argument list,
so that every compiler is timed on the same work. `programs_jax.py` holds the work that is not inference.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Argument:
    """Normal values of this mean and deviation, or integers below `limit` if it is set."""

    shape: tuple[int, ...]
    deviation: float = 1.0
    mean: float = 0.0
    limit: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Workload:
    model: str
    inputs: list[Argument]
    weights: list[Argument] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    # A GPU runs neural networks in bf16, and the rest in f32.
    neural: bool = True


class Stage(NamedTuple):
    width: int
    blocks: int
    stride: int


RESNET50 = (Stage(64, 3, 1), Stage(128, 4, 2), Stage(256, 6, 2), Stage(512, 3, 2))


def matrix(rows: int, columns: int) -> Argument:
    return Argument((rows, columns), rows**-0.5)


def gain(size: int) -> Argument:
    return Argument((size,), 0.05, 1.0)


def bias(size: int) -> Argument:
    return Argument((size,), 0.05)


def linear(rows: int, columns: int) -> list[Argument]:
    return [matrix(rows, columns), bias(columns)]


def resnet(batch: int, pixels: int = 224, stages: Sequence[Stage] = RESNET50, classes: int = 1000) -> Workload:
    """NHWC images, HWIO filters, batch norm folded into a bias."""

    def conv(size: int, inputs: int, outputs: int) -> list[Argument]:
        return [Argument((size, size, inputs, outputs), (size * size * inputs) ** -0.5), bias(outputs)]

    channels = stages[0].width
    weights = conv(7, 3, channels)
    for width, blocks, _ in stages:
        for block in range(blocks):
            weights += conv(1, channels, width) + conv(3, width, width) + conv(1, width, 4 * width)
            if block == 0:
                weights += conv(1, channels, 4 * width)
            channels = 4 * width
    images = Argument((batch, pixels, pixels, 3))
    return Workload("resnet", [images], weights + linear(channels, classes), {"stages": stages})


def bert(
    batch: int, length: int, layers: int = 12, width: int = 768, heads: int = 12, vocabulary: int = 30522
) -> Workload:
    norm = [gain(width), bias(width)]
    attention = linear(width, 3 * width) + linear(width, width) + norm
    mlp = linear(width, 4 * width) + linear(4 * width, width) + norm
    tables = [Argument((vocabulary, width)), Argument((length, width))]
    tokens = Argument((batch, length), limit=vocabulary)
    return Workload("bert", [tokens], tables + layers * (attention + mlp), {"layers": layers, "heads": heads})


def llama_decode(layers: int, width: int, hidden: int, heads: int, groups: int, vocabulary: int, past: int) -> Workload:
    """One token at batch 1 against a full key/value cache; gives the logits."""
    head = width // heads
    attention = [gain(width), matrix(width, (heads + 2 * groups) * head), matrix(width, width)]
    mlp = [gain(width), matrix(width, 2 * hidden), matrix(hidden, width)]
    cache = 2 * layers * [Argument((groups, past, head))]
    inputs = [Argument((1,), limit=vocabulary), Argument((head // 2,)), *cache]
    weights = [Argument((vocabulary, width), width**-0.5), *(layers * (attention + mlp)), gain(width)]
    return Workload("llama_decode", inputs, weights, {"layers": layers, "heads": heads, "groups": groups})


def softmax(rows: int, columns: int) -> Workload:
    return Workload("softmax", [Argument((rows, columns))])


def add_layer_norm(rows: int, columns: int) -> Workload:
    return Workload("add_layer_norm", 2 * [Argument((rows, columns))], [gain(columns), bias(columns)])


def causal_attention(batch: int, heads: int, length: int, head: int) -> Workload:
    return Workload("causal_attention", 3 * [Argument((batch, length, heads, head))])


def gelu_mlp(rows: int, width: int, hidden: int) -> Workload:
    return Workload("gelu_mlp", [Argument((rows, width))], linear(width, hidden) + linear(hidden, width))


def training_step(batch: int, length: int, layers: int, width: int, heads: int, vocabulary: int) -> Workload:
    norm = [gain(width), bias(width)]
    attention = norm + linear(width, 3 * width) + linear(width, width)
    mlp = norm + linear(width, 4 * width) + linear(4 * width, width)
    tables = [Argument((vocabulary, width), width**-0.5), Argument((length, width), width**-0.5)]
    parameters = tables + layers * (attention + mlp) + norm
    velocities = [Argument(parameter.shape, 1e-5) for parameter in parameters]
    tokens = Argument((batch, length + 1), limit=vocabulary)
    return Workload("training_step", [tokens, *parameters, *velocities], [], {"layers": layers, "heads": heads})


def recurrence(steps: int, batch: int, width: int) -> Workload:
    weights = [matrix(width, width), *linear(width, width)]
    return Workload("recurrence", [Argument((steps, batch, width))], weights, neural=False)


def conjugate_gradient(side: int) -> Workload:
    return Workload("conjugate_gradient", [Argument((side, side))], neural=False)


def segment_sum(rows: int, columns: int, segments: int) -> Workload:
    inputs = [Argument((rows, columns)), Argument((rows,), limit=segments)]
    return Workload("segment_sum", inputs, [], {"segments": segments}, neural=False)


def sort(count: int) -> Workload:
    return Workload("sort", [Argument((count,))], neural=False)


def fft(rows: int, length: int) -> Workload:
    return Workload("fft", 2 * [Argument((rows, length))], neural=False)


def solve(systems: int, size: int) -> Workload:
    return Workload("solve", [Argument((systems, size, size), size**-0.5), Argument((systems, size, 1))], neural=False)


SUITES = {
    "gpu": {
        "resnet50-b1": resnet(1),
        "resnet50-b64": resnet(64),
        "bert-base-b1-s128": bert(1, 128),
        "bert-base-b32-s512": bert(32, 512),
        "llama-1b-decode": llama_decode(16, 2048, 8192, heads=32, groups=8, vocabulary=128256, past=2048),
        "softmax": softmax(32768, 4096),
        "add-layer-norm": add_layer_norm(32768, 4096),
        "causal-attention": causal_attention(4, 16, 4096, 128),
        "gelu-mlp": gelu_mlp(8192, 4096, 16384),
    },
    "cpu": {
        "resnet50-b1": resnet(1),
        "bert-base-b1-s128": bert(1, 128),
        "llama-135m-decode": llama_decode(30, 576, 1536, heads=9, groups=3, vocabulary=49152, past=512),
        "softmax": softmax(4096, 1024),
        "add-layer-norm": add_layer_norm(4096, 1024),
        "causal-attention": causal_attention(1, 8, 1024, 64),
        "gelu-mlp": gelu_mlp(512, 1024, 4096),
    },
    "gpu-programs": {
        "training-step": training_step(8, 512, layers=6, width=768, heads=12, vocabulary=32768),
        "scan": recurrence(1000, 8, 32),
        "conjugate-gradient": conjugate_gradient(1024),
        "segment-sum": segment_sum(1 << 20, 64, 16384),
        "sort": sort(1 << 22),
        "fft": fft(4096, 4096),
        "small-solves": solve(32768, 16),
    },
    "cpu-programs": {
        "training-step": training_step(4, 128, layers=4, width=256, heads=4, vocabulary=4096),
        "scan": recurrence(1000, 8, 32),
        "conjugate-gradient": conjugate_gradient(256),
        "segment-sum": segment_sum(1 << 17, 64, 4096),
        "sort": sort(1 << 18),
        "fft": fft(256, 4096),
        "small-solves": solve(4096, 16),
    },
    # Every model in miniature, for tests.
    "small": {
        "resnet": resnet(2, 40, (Stage(16, 2, 1), Stage(32, 1, 2)), classes=10),
        "bert": bert(2, 24, layers=2, width=128, heads=2, vocabulary=100),
        "llama-decode": llama_decode(2, 256, 320, heads=4, groups=2, vocabulary=500, past=70),
        "softmax": softmax(96, 1024),
        "add-layer-norm": add_layer_norm(96, 1024),
        "causal-attention": causal_attention(2, 2, 192, 64),
        "gelu-mlp": gelu_mlp(72, 128, 512),
    },
    "small-programs": {
        "training-step": training_step(2, 24, layers=2, width=64, heads=2, vocabulary=100),
        "scan": recurrence(20, 3, 8),
        "conjugate-gradient": conjugate_gradient(20),
        "segment-sum": segment_sum(300, 12, 17),
        "sort": sort(1000),
        "fft": fft(3, 64),
        "small-solves": solve(10, 5),
    },
}

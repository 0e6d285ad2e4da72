"""What is timed: an operation as JAX spells it, and as PyTorch hands it to cuBLASLt or cuDNN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: str = "bfloat16"
    deviation: float = 1.0
    is_weight: bool = False
    # In place of random ones.
    values: tuple[int, ...] = ()


@dataclass(frozen=True)
class Case:
    """`reference` gets floats as f32. `peer` is given the operands, and gives the call to time."""

    name: str
    function: Callable[..., jax.Array]
    operands: list[Operand]
    reference: Callable[..., Any]
    peer: Callable[..., Callable[[], Any]]
    # The peer's time over Ferrule's that is aimed at.
    goal: float


def deferred(function: Callable[..., Any]) -> Callable[..., Callable[[], Any]]:
    return lambda *operands: lambda: function(*operands)


def matmul(name: str, rows: int, depth: int, columns: int, layout: str = "nt") -> Case:
    """A `t` in `layout` says that a factor is stored transposed, as the weights of a linear layer are."""

    def multiply(a: Any, b: Any) -> Any:
        return (a.T if layout[0] == "t" else a) @ (b.T if layout[1] == "t" else b)

    left = Operand((depth, rows) if layout[0] == "t" else (rows, depth))
    right = Operand((columns, depth) if layout[1] == "t" else (depth, columns), deviation=depth**-0.5)
    title = f"{name} {rows}x{depth}x{columns} {layout}"
    return Case(title, multiply, [left, right], multiply, deferred(multiply), 0.95)


def attention(
    name: str, batch: int, length: int, heads: int, groups: int, head: int, causal: bool = False, queries: int = 0
) -> Case:
    """There are as many queries as keys, unless `queries` says otherwise."""

    def attend(query: Any, key: Any, value: Any, backend: SDPBackend = SDPBackend.CUDNN_ATTENTION) -> Any:
        by_head = [x.transpose(1, 2) for x in (query, key, value)]
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*by_head, is_causal=causal, enable_gqa=True).transpose(1, 2)

    return Case(
        f"{name} {batch}x{length}x{heads}x{head}{' causal' * causal}{f' for {queries}' * bool(queries)}",
        lambda *operands: jax.nn.dot_product_attention(*operands, is_causal=causal),
        [Operand((batch, queries or length, heads, head)), *2 * [Operand((batch, length, groups, head))]],
        functools.partial(attend, backend=SDPBackend.MATH),
        deferred(attend),
        0.9,
    )


def convolution(name: str, batch: int, side: int, channels: int, window: int, stride: int = 1, group: int = 1) -> Case:
    """`group` channels are mixed with each other."""
    groups = channels // group

    def function(x: jax.Array, w: jax.Array) -> jax.Array:
        layouts, padding = ("NHWC", "OIHW", "NHWC"), 2 * [(window // 2, window // 2)]
        return jax.lax.conv_general_dilated(x, w, (stride, stride), padding, None, None, layouts, groups)

    def convolve(x: Any, w: Any) -> Any:
        return F.conv2d(x.permute(0, 3, 1, 2), w, None, stride, window // 2, groups=groups).permute(0, 2, 3, 1)

    operands = [Operand((batch, side, side, channels)), Operand((channels, group, window, window), is_weight=True)]
    title = f"{name} {batch}x{side}x{side}x{channels} by {window}/{stride}"
    return Case(title, function, operands, convolve, deferred(convolve), 0.95)


def row_wise(name: str, rows: int, columns: int) -> Case:
    """The peer is a copy, which moves as many bytes."""
    jax_function, reference = {
        "softmax": (jax.nn.softmax, lambda x: x.softmax(-1)),
        "layer-norm": (jax.nn.standardize, lambda x: F.layer_norm(x, (columns,))),
    }[name]

    def copy(x: Any) -> Callable[[], None]:
        destination = torch.empty_like(x)

        def call() -> None:
            destination.copy_(x)

        return call

    def function(x: jax.Array) -> jax.Array:
        result: jax.Array = jax_function(x.astype(jnp.float32))  # type: ignore[operator]
        return result.astype(x.dtype)

    return Case(f"{name} {rows}x{columns}", function, [Operand((rows, columns))], reference, copy, 0.9)


def fp8_matmul(name: str, rows: int, depth: int, columns: int) -> Case:
    """Both sides allow the imprecise sums of the FP8 instructions."""

    def multiply(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.dot(a, b.T, precision="ANY_F8_ANY_F8_F32_FAST_ACCUM", preferred_element_type=jnp.bfloat16)

    def peer(a: Any, b: Any) -> Callable[[], Any]:
        one = torch.ones((), device="cuda")
        return lambda: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)

    operands = [Operand((count, depth), "float8_e4m3fn") for count in (rows, columns)]
    return Case(f"{name} {rows}x{depth}x{columns}", multiply, operands, lambda a, b: a @ b.T, peer, 0.95)


def narrow_weights(dtype: str, rows: int, depth: int, columns: int, group: int) -> Case:
    """The weights have a scale for each `group` of them. The peer multiplies by the same matrix in bf16."""

    def matrix(codes: Any, scales: Any) -> Any:
        return (codes.reshape(columns, -1, group) * scales).reshape(columns, depth).T

    def peer(x: Any, codes: Any, scales: Any) -> Callable[[], Any]:
        return functools.partial(torch.matmul, x, matrix(codes.bfloat16(), scales))

    codes = Operand((columns, depth), dtype, deviation=3 if dtype == "int4" else 40, is_weight=True)
    return Case(
        f"{dtype} {rows}x{depth}x{columns}",
        lambda x, codes, scales: x @ matrix(codes.astype(x.dtype), scales),
        [Operand((rows, depth)), codes, Operand((columns, depth // group, 1), is_weight=True)],
        lambda x, codes, scales: x @ matrix(codes, scales),
        peer,
        1.5,
    )


def experts(name: str, rows: int, depth: int, columns: int, count: int) -> Case:
    """The groups are uneven, and are an input for both sides."""
    shares = np.random.default_rng(0).dirichlet(count * [4.0])
    sizes = tuple(int(size) for size in np.random.default_rng(0).multinomial(rows, shares))

    def peer(x: Any, w: Any, counts: Any) -> Callable[[], Any]:
        return functools.partial(torch._grouped_mm, x, w, counts.cumsum(0, dtype=torch.int32))

    return Case(
        f"{name} {rows}x{depth}x{columns} in {count}",
        jax.lax.ragged_dot,
        [Operand((rows, depth)), Operand((count, depth, columns)), Operand((count,), "int32", values=sizes)],
        lambda x, w, _: torch.cat([part @ matrix for part, matrix in zip(x.split(sizes), w)]),
        peer,
        0.95,
    )


GROUPS = {
    "matmul": [
        matmul("bert-qkv", 16384, 768, 2304),
        matmul("bert-down", 16384, 3072, 768),
        matmul("bert-up", 128, 768, 3072),
        matmul("bert-down", 512, 3072, 768),
        matmul("vit-b-qkv", 197 * 8, 768, 2304),
        matmul("vit-l-up", 257 * 32, 1024, 4096),
        matmul("deit-s-qkv", 197, 384, 1152),
        matmul("gpt2-logits", 1000, 768, 50257),
        matmul("whisper-up", 1500, 1280, 5120),
        matmul("t5-down", 1031, 2816, 1024),
        matmul("llama-7b-up", 4096, 4096, 11008),
        matmul("llama-7b-down", 4096, 11008, 4096),
        matmul("llama-8b-qkv", 2048, 4096, 6144),
        matmul("llama-8b-down", 333, 14336, 4096),
        matmul("llama-8b-up", 64, 4096, 14336),
        matmul("llama-8b-out", 16, 4096, 4096),
        matmul("llama-70b-out", 8192, 8192, 8192),
        matmul("qwen-7b-up", 777, 3584, 18944),
        matmul("falcon-7b-qkv", 2047, 4544, 4672),
        matmul("sdxl-up", 8192, 640, 5120),
    ],
    "training": [
        matmul("bert-input-gradient", 16384, 3072, 768, "nn"),
        matmul("bert-weight-gradient", 768, 16384, 768, "tn"),
        matmul("bert-weight-gradient", 3072, 16384, 768, "tn"),
        matmul("bert-weight-gradient", 2304, 4096, 768, "tn"),
        matmul("llama-weight-gradient", 4096, 8192, 11008, "tn"),
        matmul("lora-weight-gradient", 16, 16384, 4096, "tn"),
        matmul("small-weight-gradient", 256, 65536, 256, "tn"),
        matmul("gpt2-logits-gradient", 2048, 50304, 768, "nn"),
    ],
    "fp8": [
        fp8_matmul("bert-up", 16384, 768, 3072),
        fp8_matmul("llama-8b-up", 4096, 4096, 14336),
        fp8_matmul("llama-8b-down", 2048, 14336, 4096),
        fp8_matmul("llama-8b-qkv", 64, 4096, 6144),
    ],
    "narrow-weights": [
        narrow_weights("int8", 1, 4096, 14336, 4096),
        narrow_weights("int8", 4, 4096, 4096, 4096),
        narrow_weights("int4", 1, 4096, 14336, 128),
        narrow_weights("int4", 1, 14336, 4096, 128),
    ],
    "experts": [
        experts("mixtral-up", 8192, 4096, 14336, 8),
        experts("olmoe-up", 32768, 2048, 1024, 64),
        experts("olmoe-up", 256, 2048, 1024, 64),
    ],
    "attention": [
        attention("bert", 32, 512, 12, 12, 64, False),
        attention("vit", 64, 197, 12, 12, 64, False),
        attention("gpt2", 8, 1024, 12, 12, 64, True),
        attention("llama", 2, 4096, 32, 8, 128, True),
        attention("llama", 1, 1000, 32, 8, 128, True),
        attention("flux", 1, 4608, 24, 24, 128, False),
    ],
    "decoding": [
        attention("llama", 1, 4096, 32, 8, 128, queries=1),
        attention("llama", 1, 32000, 32, 8, 128, queries=1),
        attention("llama", 8, 4096, 32, 8, 128, queries=1),
        attention("llama", 1, 8192, 32, 8, 128, queries=4),
        attention("falcon", 1, 16384, 32, 1, 128, queries=1),
        attention("gpt2", 64, 1024, 12, 12, 64, queries=1),
    ],
    "depthwise": [
        convolution("mobilenet", 64, 112, 32, 3),
        convolution("mobilenet", 64, 56, 144, 3, 2),
        convolution("efficientnet", 32, 28, 240, 5),
        convolution("convnext", 32, 56, 96, 7),
        convolution("convnext", 1, 14, 384, 7),
    ],
    "small-groups": [
        convolution("resnext", 32, 56, 128, 3, group=4),
        convolution("resnext", 32, 28, 256, 3, group=8),
        convolution("resnext", 32, 14, 512, 3, group=16),
        convolution("regnet", 32, 56, 112, 3, 2, group=16),
        convolution("regnet", 1, 14, 336, 3, group=24),
    ],
    "rows": [
        row_wise(name, *shape)
        for name in ("softmax", "layer-norm")
        for shape in [(131072, 768), (32768, 4096), (4096, 32000)]
    ],
}

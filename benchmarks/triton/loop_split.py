"""What the loop-split plugin gains on causal attention: python -m benchmarks.triton.loop_split LIBRARY cuda|cpu

`cuda` is stock Triton's own NVIDIA pipeline, and `cpu` is Ferrule's driver.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing

import ferrule
import ferrule.triton


def attention(q, k, v, out, length, scale, SIZE: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr):
    """One loop over the keys, of which only the turns on the diagonal need the mask."""
    first, head = tl.program_id(0) * ROWS, tl.program_id(1) * length * SIZE
    rows, within = first + tl.arange(0, ROWS), head + tl.arange(0, SIZE)
    queries = tl.load(q + rows[:, None] * SIZE + within[None, :])
    most = tl.full([ROWS], -float("inf"), tl.float32)
    total, sums = tl.zeros([ROWS], tl.float32), tl.zeros([ROWS, SIZE], tl.float32)
    for start in range(0, first + ROWS, KEYS):
        keys = start + tl.arange(0, KEYS)
        scores = tl.dot(queries, tl.load(k + keys[None, :] * SIZE + within[:, None])) * scale
        if start >= first:
            scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
        higher = tl.maximum(most, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(most - higher)
        values = tl.load(v + keys[:, None] * SIZE + within[None, :])
        sums = tl.dot(weights.to(values.dtype), values, sums * fade[:, None])
        most, total = higher, total * fade + tl.sum(weights, 1)
    tl.store(out + rows[:, None] * SIZE + within[None, :], (sums / total[:, None]).to(queries.dtype))


def prepare(passes: str, q: Any, k: Any, v: Any, rows: int) -> tuple[Callable[[], Any], int]:
    """Gives a launch whose answer has been checked, and the number of its loops."""
    ferrule.triton.enable_plugins(passes)
    kernel, out = triton.jit(attention), torch.zeros_like(q)
    heads, length, size = q.shape
    arguments = q, k, v, out, length, 1.4426950408889634 / size**0.5, size, rows, rows // 2

    def launch() -> Any:
        return kernel[length // rows, heads](*arguments, num_warps=8 if size > 64 else 4)

    loops = launch().asm["ttir"].count("scf.for")
    expected = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]
    tolerance = 1e-4 if q.dtype == torch.float32 else 4e-3
    torch.testing.assert_close(out, expected, atol=tolerance, rtol=tolerance)
    return launch, loops


def main(library: str, device: str) -> None:
    ferrule.load_plugin(library)
    if device == "cpu":
        triton.runtime.driver.set_active(ferrule.triton.Driver("cpu"))
    torch.manual_seed(0)
    dtype, rows = (torch.float16, 128) if device == "cuda" else (torch.float32, 64)
    for shape in [(64, 4096, 64), (64, 4096, 128)] if device == "cuda" else [(4, 1024, 64)]:
        q, k, v = (torch.randn(shape, dtype=dtype, device=device) for _ in range(3))
        (plain, before), (split, after) = (prepare(passes, q, k, v, rows) for passes in ("", "loop-split"))
        turns = [[triton.testing.do_bench(each, return_mode="median") for each in (plain, split)] for _ in range(3)]
        slow, fast = map(statistics.median, zip(*turns))
        print(f"{shape}: {before} loop {slow:.3f} ms, {after} loops {fast:.3f} ms: {slow / fast:.2f}x, both correct")


if __name__ == "__main__":
    main(*sys.argv[1:])

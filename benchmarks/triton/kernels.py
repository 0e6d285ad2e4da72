"""Triton kernels of the usual kinds, each with the function that launches it. The tests run them too."""

# An annotation on a kernel's parameter tells Triton its type, so most have none.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def add_kernel(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def add(x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
    out = torch.empty_like(x) if out is None else out
    add_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), BLOCK=1024)
    return out


@triton.jit
def softmax_kernel(x, out, stride, rows, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        scores = tl.load(x + row * stride + at, mask=at < columns, other=-float("inf")).to(tl.float32)
        weights = tl.exp(scores - tl.max(scores, 0))
        tl.store(out + row * columns + at, weights / tl.sum(weights, 0), mask=at < columns)


def softmax(x: Tensor, out: Tensor | None = None, programs: int | None = None) -> Tensor:
    rows, columns = x.shape
    out = x.new_empty(x.shape) if out is None else out
    block = triton.next_power_of_2(columns)
    softmax_kernel[(programs or rows,)](x, out, x.stride(0), rows, columns, BLOCK=block, num_warps=_warps(block))
    return out


def _warps(block: int) -> int:
    return min(max(block // 512, 1), 8)


@triton.jit
def matmul_kernel(
    a, b, out, m, n, k, a_row, a_depth, b_depth, b_column,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    # Programs go down a group of rows before they go across, so that neighbours share their columns.
    per_group = GROUP * tl.cdiv(n, COLUMNS)
    top = tl.program_id(0) // per_group * GROUP
    height = min(tl.cdiv(m, ROWS) - top, GROUP)
    place = tl.program_id(0) % per_group
    rows = (top + place % height) * ROWS + tl.arange(0, ROWS)
    columns = place // height * COLUMNS + tl.arange(0, COLUMNS)
    depth = tl.arange(0, DEPTH)
    left = a + (rows % m)[:, None] * a_row + depth[None, :] * a_depth
    right = b + depth[:, None] * b_depth + (columns % n)[None, :] * b_column
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, k, DEPTH):
        x = tl.load(left, mask=depth[None, :] < k - done, other=0.0)
        y = tl.load(right, mask=depth[:, None] < k - done, other=0.0)
        sums = tl.dot(x, y, sums)
        left += DEPTH * a_depth
        right += DEPTH * b_depth
    tl.store(out + rows[:, None] * n + columns[None, :], sums, mask=(rows[:, None] < m) & (columns[None, :] < n))


def matmul(
    a: Tensor, b: Tensor, out: Tensor | None = None, tile: tuple[int, ...] = (64, 64, 32), **options: Any
) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n) if out is None else out
    grid = (triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1]),)
    matmul_kernel[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), *tile, GROUP=8, **options)
    return out


@triton.jit
def dropout_kernel(x, out, count, rate, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.rand(seed, at) > rate
    tl.store(out + at, tl.where(kept, tl.load(x + at, mask=at < count) / (1 - rate), 0.0), mask=at < count)


def dropout(x: Tensor, rate: float, seed: int, out: Tensor | None = None) -> Tensor:
    out = torch.empty_like(x) if out is None else out
    dropout_kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), rate, seed, BLOCK=1024)
    return out


@triton.jit
def layer_norm_kernel(x, scale, shift, out, means, inverses, columns, epsilon, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    inside = at < columns
    values = tl.load(x + row * columns + at, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(values, 0) / columns
    centred = tl.where(inside, values - mean, 0.0)
    inverse = 1 / tl.sqrt(tl.sum(centred * centred, 0) / columns + epsilon)
    tl.store(means + row, mean)
    tl.store(inverses + row, inverse)
    result = centred * inverse * tl.load(scale + at, mask=inside) + tl.load(shift + at, mask=inside)
    tl.store(out + row * columns + at, result, mask=inside)


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the result, and each row's mean and inverse deviation."""
    rows, columns = x.shape
    out, means, inverses = torch.empty_like(x), *(x.new_empty(rows, dtype=torch.float32) for _ in range(2))
    block = triton.next_power_of_2(columns)
    layer_norm_kernel[(rows,)](x, scale, shift, out, means, inverses, columns, 1e-5, block, num_warps=_warps(block))
    return out, means, inverses


@triton.jit
def layer_norm_backward_kernel(
    dy, x, scale, means, inverses, dx, dscales, dshifts, locks, columns, GROUPS: tl.constexpr, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    inside = at < columns
    inverse = tl.load(inverses + row)
    values = tl.load(x + row * columns + at, mask=inside, other=0.0).to(tl.float32)
    normal = tl.where(inside, (values - tl.load(means + row)) * inverse, 0.0)
    slope = tl.load(dy + row * columns + at, mask=inside, other=0.0).to(tl.float32)
    scaled = slope * tl.load(scale + at, mask=inside, other=0.0)
    correction = (normal * tl.sum(normal * scaled, 0) + tl.sum(scaled, 0)) / columns
    tl.store(dx + row * columns + at, (scaled - correction) * inverse, mask=inside)
    # The rows of a group take turns to add to its sums.
    group = row % GROUPS
    while tl.atomic_cas(locks + group, 0, 1) != 0:
        pass
    own = group * columns + at
    tl.store(dscales + own, tl.load(dscales + own, mask=inside) + slope * normal, mask=inside)
    tl.store(dshifts + own, tl.load(dshifts + own, mask=inside) + slope, mask=inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def column_sums_kernel(parts, out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    across = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    down = tl.arange(0, ROWS)
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(tl.cdiv(rows, ROWS)):
        inside = (down[:, None] < rows) & (across[None, :] < columns)
        sums += tl.load(parts + down[:, None] * columns + across[None, :], mask=inside, other=0.0)
        down += ROWS
    tl.store(out + across, tl.sum(sums, 0), mask=across < columns)


def layer_norm_backward(dy: Tensor, x: Tensor, scale: Tensor, means: Tensor, inverses: Tensor) -> tuple[Tensor, ...]:
    """Gives the gradients of the input, the scale and the shift."""
    (rows, columns), groups = x.shape, 96
    dx, sums = torch.empty_like(x), scale.new_empty(2, columns)
    parts, locks = x.new_zeros(2, groups, columns, dtype=torch.float32), x.new_zeros(groups, dtype=torch.int32)
    block = triton.next_power_of_2(columns)
    layer_norm_backward_kernel[(rows,)](
        dy, x, scale, means, inverses, dx, *parts, locks, columns, groups, block, num_warps=_warps(block)
    )
    for part, out in zip(parts, sums, strict=True):
        column_sums_kernel[(triton.cdiv(columns, 64),)](part, out, groups, columns, ROWS=32, COLUMNS=64)
    return dx, *sums


@triton.jit
def attention_kernel(
    q, k, v, out, length, scale, CAUSAL: tl.constexpr, SIZE: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr
):
    head = tl.program_id(1).to(tl.int64) * length * SIZE
    top = tl.program_id(0) * ROWS
    queries = tl.make_block_ptr(q + head, (length, SIZE), (SIZE, 1), (top, 0), (ROWS, SIZE), (1, 0))
    keys = tl.make_block_ptr(k + head, (SIZE, length), (1, SIZE), (0, 0), (SIZE, KEYS), (0, 1))
    values = tl.make_block_ptr(v + head, (length, SIZE), (SIZE, 1), (0, 0), (KEYS, SIZE), (1, 0))
    query = tl.load(queries, boundary_check=(0,), padding_option="zero")
    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, SIZE), tl.float32)
    for first in range(0, tl.minimum(top + ROWS, length) if CAUSAL else length, KEYS):
        scores = tl.dot(query, tl.load(keys, boundary_check=(1,), padding_option="zero")) * (scale * 1.4426950409)
        position = first + tl.arange(0, KEYS)[None, :]
        visible = position < length
        if CAUSAL:
            visible &= position <= top + tl.arange(0, ROWS)[:, None]
        scores = tl.where(visible, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        value = tl.load(values, boundary_check=(0,), padding_option="zero")
        sums = tl.dot(weights.to(value.dtype), value, sums * decay[:, None])
        peak = new_peak
        keys = tl.advance(keys, (0, KEYS))
        values = tl.advance(values, (KEYS, 0))
    results = tl.make_block_ptr(out + head, (length, SIZE), (SIZE, 1), (top, 0), (ROWS, SIZE), (1, 0))
    tl.store(results, (sums / total[:, None]).to(out.dtype.element_ty), boundary_check=(0,))


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False, rows: int = 64, **options: Any) -> Tensor:
    """The operands are [batch, heads, length, size]."""
    batch, heads, length, size = q.shape
    out = torch.empty_like(q)
    grid = (triton.cdiv(length, rows), batch * heads)
    attention_kernel[grid](q, k, v, out, length, size**-0.5, causal, size, rows, KEYS=64, **options)
    return out

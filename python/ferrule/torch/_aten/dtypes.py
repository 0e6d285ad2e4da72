"""PyTorch's element types, and its rules for mixing them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

type DType = Any

SPELLINGS: dict[DType, str] = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e4m3fnuz: "f8E4M3FNUZ",
    torch.float8_e5m2: "f8E5M2",
    torch.float8_e5m2fnuz: "f8E5M2FNUZ",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}
DTYPES = {spelling: dtype for dtype, spelling in SPELLINGS.items()}
SIGNED_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_inexact(dtype: DType) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def widened(dtype: DType) -> DType:
    """The type in which PyTorch's kernels compute."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def promote(tensors: Iterable[tuple[DType, int]], numbers: Iterable[bool | int | float | complex]) -> DType:
    """`torch.result_type` of tensors with these types and ranks, and of numbers.

    Tensors with axes outrank those without, which outrank numbers. A lower rank counts only if it is of a higher kind.
    """
    groups: list[DType] = [None, None, None]
    default = torch.get_default_dtype()
    kinds = {bool: torch.bool, int: torch.int64, float: default, complex: torch.promote_types(default, torch.cfloat)}
    for group, dtype in [*((int(rank == 0), t) for t, rank in tensors), *((2, kinds[type(x)]) for x in numbers)]:
        groups[group] = dtype if groups[group] in (None, dtype) else torch.promote_types(groups[group], dtype)
    result, *others = (dtype for dtype in groups if dtype is not None)
    for dtype in others:
        if _kind(dtype) > _kind(result):
            keeps_width = dtype.is_complex and result.is_floating_point
            result = torch.promote_types(result, torch.cfloat) if keeps_width else dtype
    return result


def _kind(dtype: DType) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)

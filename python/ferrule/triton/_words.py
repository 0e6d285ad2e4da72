"""A kernel's arguments, as the list of words that its executable takes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from ferrule._runtime import Error

type Encoder = Callable[[list[int], Any], None]

_LOW = 2**32 - 1


def _nothing(words: list[int], value: Any) -> None:
    """A constant is part of the code."""


def _narrow(words: list[int], value: int) -> None:
    words.append(value & _LOW)


def _wide(words: list[int], value: int) -> None:
    words += (value & _LOW, value >> 32 & _LOW)


def _bits(letter: str, value: float) -> int:
    try:
        return int.from_bytes(struct.pack(letter, value), "little")
    except OverflowError:
        return _bits(letter, value * float("inf"))


_FLOATS: dict[str, Encoder] = {
    "fp16": lambda words, value: words.append(_bits("<e", value)),
    "bf16": lambda words, value: words.append(_bits("<f", value) >> 16),
    "fp32": lambda words, value: words.append(_bits("<f", value)),
    "fp64": lambda words, value: _wide(words, _bits("<d", value)),
}


def encoder(kind: Any, name: str, device: str) -> Encoder:
    """`kind` is an entry of Triton's signature, and `device` the type of device that tensors must be on."""

    is_here = f"is_{device}"

    def pointer(words: list[int], tensor: Any) -> None:
        if not getattr(tensor, is_here, False):
            where = getattr(tensor, "device", None)  # An address, or a wrapper of a tensor, may have none.
            if where is not None and where.type != device and not (device == "cuda" and tensor.is_pinned()):
                raise Error(f"the argument '{name}' must be on the {device} device; it is on {where}")
        words.append(tensor if type(tensor) is int else tensor.data_ptr())

    def descriptor(words: list[int], value: Any) -> None:
        pointer(words, value.base)
        words += (int(value.padding == "nan"), *value.shape)
        for stride in value.strides:
            _wide(words, stride)

    def several(words: list[int], values: Any) -> None:
        for encode, value in zip(parts, values):
            encode(words, value)

    if isinstance(kind, tuple):
        parts = [encoder(part, name, device) for part in kind]
        return several
    if kind == "constexpr":
        return _nothing
    if kind.startswith("*"):
        return pointer
    if kind.startswith("tensordesc"):
        return descriptor
    return _FLOATS.get(kind, _wide if kind.endswith("64") else _narrow)

"""Writes weights as safetensors, and files whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._runtime import Error

type Chunks = Sequence[bytes | memoryview]

SPELLINGS = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0].upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def safetensors(weights: Mapping[str, NDArray[Any]]) -> Chunks:
    """The file's bytes, with no copy of the arrays. The widest elements come first, so that all are aligned."""
    header, data, offset = {}, [], 0
    for name, array in sorted(weights.items(), key=lambda item: -item[1].itemsize):
        if array.dtype.name not in SPELLINGS:
            raise Error(
                f"weight '{name}' is of {array.dtype}, which safetensors cannot hold; "
                "ferrule-compile --emit keeps weights in the text"
            )
        places = [offset, offset := offset + array.nbytes]
        header[name] = {"dtype": SPELLINGS[array.dtype.name], "shape": array.shape, "data_offsets": places}
        data.append(array.reshape(-1).view(np.uint8).data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [struct.pack("<Q", len(text)), text, *data]


def write(files: Mapping[Path, Chunks]) -> None:
    """No file is replaced until all are written. A pipe or a device is written to as it is."""
    drafts: dict[Path, Path] = {}
    try:
        for path, chunks in files.items():
            if not path.exists() or path.is_file():
                drafts[path] = path.resolve().with_name(f".{os.urandom(8).hex()}.part")
            with drafts.get(path, path).open("wb") as file:
                file.writelines(chunks)
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()

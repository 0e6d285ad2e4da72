"""What `ferrule-compile` runs to read a .pt2 file."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferrule._runtime import Error
from ferrule.torch import _export

SAFETENSORS_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def convert(folder: str) -> None:
    """From the folder's model.pt2 to its model.mlir and weights.safetensors, or else to its file `error`."""
    try:
        source = _export.read(Path(folder, "model.pt2").read_bytes())
        Path(folder, "model.mlir").write_bytes(source.content)
        _write_safetensors(Path(folder, "weights.safetensors"), source.weights)
    except Error as error:
        Path(folder, "error").write_text(str(error), errors="backslashreplace")
        sys.exit(1)


def _write_safetensors(path: Path, arrays: Mapping[str, Any]) -> None:
    header, end = {}, 0
    for name, array in arrays.items():
        if array.dtype.name not in SAFETENSORS_TYPES:
            raise Error(f"weight '{name}' holds {array.dtype}, which only ferrule.compile can take")
        span = [end, end := end + array.nbytes]
        header[name] = {"dtype": SAFETENSORS_TYPES[array.dtype.name], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            file.write(array.tobytes())

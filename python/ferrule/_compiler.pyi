from typing import Any

import numpy as np
from numpy.typing import NDArray

def compile(
    source: memoryview,
    source_name: str,
    flags: list[bytes],
    weights: list[tuple[str, str, list[int], memoryview | None]],
    /,
) -> tuple[bool, bytes, bytes, bytes, list[tuple[str, str, list[int], NDArray[np.uint8]]]]:
    """Gives success, the output, the explanation, the diagnostics, and the model's own weights, where they lie.

    A weight is its key, type and shape, and its contiguous bytes if the output is to store them.
    """

def read_onnx_mlir_flags(words: list[bytes], /) -> tuple[bytes, list[tuple[str, bytes]], bytes]:
    """Gives what is wrong with the flags of `onnx-mlir`, each one's name and value, and the output file."""

def compile_onnx_mlir(words: list[bytes], model: bytes | None, /) -> tuple[int, bytes, bytes]:
    """Gives ONNX-MLIR's code, the diagnostics, and what -v prints. `model` stands for the input file."""

class Script:
    """Builds a module by calls of the functions that compiler/Import/Tensors/Script.cpp lists."""

    def call(self, owner: object, function: str, arguments: tuple[object, ...], /) -> Any:
        """Raises `ValueError` for this and every later call if building fails.

        An argument is None, a number, text, a list, a function, or has a `tensor_handle` or a `size_handle`;
        `owner.simplify(x)` turns anything else into one of those. Results are made by
        `owner.wrap_tensor(handle, element, shape)` and `owner.wrap_size(handle)`.
        """

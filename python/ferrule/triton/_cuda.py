"""Launches an executable's one kernel straight on a stream.

The executable's own program would wait for the GPU to read each word, and a Triton launch must not wait.
"""

from __future__ import annotations

import ctypes
import functools
import json
import struct
from typing import Any

from ferrule._runtime import Error, Executable

_MAX_DYNAMIC_SHARED_BYTES = 8
_MOST_BLOCKS = 2**31 - 1


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Error(f"a kernel for CUDA needs NVIDIA's driver: {error}") from None
    library.cuLaunchKernel.argtypes = [ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3]
    return library


def _check(status: int) -> None:
    if status != 0:
        text = ctypes.c_char_p()
        _library().cuGetErrorString(status, ctypes.byref(text))
        raise Error(f"CUDA: {(text.value or b'unknown error').decode()}")


class DirectLaunch:
    @staticmethod
    def of(executable: Executable, gpu: int) -> DirectLaunch | None:
        """None if the executable does more than launch, as it does to print and to assert."""
        manifest = json.loads(executable.section("manifest") or b"")
        if manifest.get("custom_calls") or len(manifest["gpu_kernels"]) != 1:
            return None
        return DirectLaunch(executable.section("ptx/0") or b"", manifest["gpu_kernels"][0], gpu)

    def __init__(self, ptx: bytes, kernel: dict[str, Any], gpu: int) -> None:
        cuda = _library()
        self._threads, self._shared = kernel["threads"], kernel["shared_bytes"]
        self._context, module, self._function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        _check(cuda.cuInit(0))
        _check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(self._context), gpu))
        _check(cuda.cuCtxSetCurrent(self._context))
        _check(cuda.cuModuleLoadData(ctypes.byref(module), ptx))
        _check(cuda.cuModuleGetFunction(ctypes.byref(self._function), module, kernel["name"].encode()))
        _check(cuda.cuFuncSetAttribute(self._function, _MAX_DYNAMIC_SHARED_BYTES, self._shared))
        # The kernel takes the list's two addresses, which it does not use, and then the words. They lie after the
        # launch's options, which are [1, address of the parameters, 2, address of their size, 0], and that size.
        self._bytes = 8 * kernel["words"]
        self._layout = struct.Struct(f"6q16x{kernel['words'] - 2}q")
        self._block = ctypes.c_char * self._layout.size

    def __call__(self, words: list[int], stream: int) -> None:
        blocks = words[0] * words[1] * words[2]
        if min(words[:3]) < 0 or blocks > _MOST_BLOCKS:
            raise Error(f"a grid must have from 0 to {_MOST_BLOCKS} programs; got {tuple(words[:3])}")
        if blocks == 0:
            return
        cuda, block = _library(), self._block()
        at = ctypes.addressof(block)
        self._layout.pack_into(block, 0, 1, at + 48, 2, at + 40, 0, self._bytes, *words)
        cuda.cuCtxSetCurrent(self._context)
        _check(cuda.cuLaunchKernel(self._function, blocks, 1, 1, self._threads, 1, 1, self._shared, stream, None, at))

"""Builds a model for each host target and calls it as an application would: through its C functions, or from Java."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ferrule
from ferrule import _runtime

# A build tree, an installation and an unpacked bundle all hold lib/ beside python/ferrule/.
LIB = Path(ferrule.__file__).parents[2] / "lib"
OUTPUTS = {
    "executor": "model.fexe",
    "library": "model.so",
    "object": "model.o",
    "cpp": "model",
    "llvm": "model.bc",
    "jni": "model.jar",
}


class Result(NamedTuple):
    shape: tuple[int, ...]
    data: bytes


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("flags", ctypes.c_uint32),
        ("buffer", ctypes.c_void_p),
    )


def run(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def type_of(array: NDArray[Any]) -> str:
    return _runtime.describe_weight("input", array)[0]


@functools.cache
def runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIB / "libferrule_runtime.so"))
    library.ferrule_last_error.restype = ctypes.c_char_p
    return library


def check(status: int) -> None:
    if status:
        raise ferrule.Error(runtime().ferrule_last_error().decode(errors="replace"))


def link(target: str, output: Path) -> Path:
    """Makes a shared library of what a host target wrote. Every model shares the runtime that is built already."""
    if target == "library":
        return output
    inputs: list[str | Path] = [output]
    if target == "cpp":
        flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-fPIC", f"-I{output}/runtime/include"]
        inputs = [*flags, *output.glob("*.cpp"), *output.glob("*.o")]
    elif target == "llvm":
        inputs = [output.with_suffix(".o")]
        run("llc-22", "-O2", "--relocation-model=pic", "--filetype=obj", output, "-o", *inputs)
    library = output.parent / "linked.so"
    run("g++", "-shared", *inputs, f"-L{LIB}", "-lferrule_runtime", f"-Wl,-rpath,{LIB},--no-undefined", "-o", library)
    return library


class NativeModel:
    """An executable, or the library of a model named `model`, and its inputs."""

    def __init__(self, path: Path, inputs: Sequence[NDArray[Any]], outputs: int, files: Path | None = None) -> None:
        self.model = ctypes.c_void_p()
        self.outputs = (Tensor * outputs)()
        self.inputs = (Tensor * len(inputs))()
        self.arrays = [np.asarray(x, order="C") for x in inputs]
        for tensor, x in zip(self.inputs, self.arrays):
            tensor.type, tensor.rank, tensor.data = type_of(x).encode(), x.ndim, x.ctypes.data
            tensor.shape = (ctypes.c_int64 * x.ndim)(*x.shape)
        if path.suffix == ".fexe":
            check(runtime().ferrule_load_file(os.fsencode(path), ctypes.byref(self.model)))
            check(runtime().ferrule_initialize(self.model, 0))
            entry, given, made = map(ctypes.c_size_t, (0, len(inputs), outputs))
            arguments = (self.model, entry, self.inputs, given, self.outputs, made, None)
            self.call = functools.partial(runtime().ferrule_call, *arguments)
        else:
            library = ctypes.CDLL(str(path))
            check(library.model_initialize(files and os.fsencode(files), ctypes.byref(self.model)))
            self.call = functools.partial(library.model_main, self.model, self.inputs, self.outputs, None)

    def time(self) -> float:
        """The seconds of one call."""
        self.release()
        start = time.perf_counter()
        check(self.call())
        return time.perf_counter() - start

    def finish(self) -> list[Result]:
        """The results of the last call."""
        results = []
        for output in self.outputs:
            shape, copy = tuple(output.shape[: output.rank]), Tensor()
            check(runtime().ferrule_copy(ctypes.byref(output), ctypes.byref(copy)))
            results.append(Result(shape, ctypes.string_at(copy.data, width_of(output.type) * int(np.prod(shape)))))
            runtime().ferrule_release(ctypes.byref(copy))
        self.release()
        runtime().ferrule_destroy(self.model)
        return results

    def release(self) -> None:
        for output in self.outputs:
            runtime().ferrule_release(ctypes.byref(output))


def width_of(element: bytes) -> int:
    """The bytes of one element, from the first number in its name."""
    digits = bytes(c if chr(c).isdigit() else 32 for c in element).split()[0]
    return -(-int(digits) // 8) * (2 if element.startswith(b"complex") else 1)


@functools.cache
def java_driver() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    source = Path(__file__).with_name("RunJar.java")
    run("javac", "-cp", LIB.parent / "share/ferrule/java", "-d", folder.name, source)
    return folder


class JavaModel:
    """The jar of a model named `model`, in a Java process of its own."""

    def __init__(self, jar: Path, inputs: Sequence[NDArray[Any]], *java_flags: str) -> None:
        self.folder = jar.parent
        for index, x in enumerate(inputs):
            (self.folder / f"input{index}.bin").write_bytes(x.tobytes())
        described = [" ".join(map(str, (type_of(x), *x.shape))) for x in inputs]
        command = ["java", *java_flags, "-cp", f"{jar}:{java_driver().name}", "RunJar", str(self.folder), *described]
        self.java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def time(self) -> float:
        assert self.java.stdin and self.java.stdout
        print(file=self.java.stdin, flush=True)
        return int(self.java.stdout.readline()) / 1e9

    def finish(self) -> list[Result]:
        shapes = self.java.communicate()[0].splitlines()
        if self.java.returncode:
            raise RuntimeError(f"java ended with status {self.java.returncode}")
        return [
            Result(tuple(map(int, shape.split())), (self.folder / f"output{index}.bin").read_bytes())
            for index, shape in enumerate(shapes)
        ]


def load(target: str, output: Path, inputs: Sequence[NDArray[Any]], outputs: int) -> NativeModel | JavaModel:
    if target == "jni":
        return JavaModel(output, inputs, "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
    path = output if target == "executor" else link(target, output)
    return NativeModel(path, inputs, outputs, output if target == "cpp" else None)

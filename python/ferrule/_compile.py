"""`ferrule.compile`: from any source to a model."""

from __future__ import annotations

import mmap
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, overload

import numpy as np

from ferrule import _handlers, _runtime
from ferrule._handlers import Handlers
from ferrule._model import Model, Weights, encode_path, initialize, name_weights, read_weights
from ferrule._runtime import Error, Executable
from ferrule._signature import WeightMapping
from ferrule._source import Source


@overload
def compile(
    source: Any,
    example_inputs: Any = (),
    target: str = "cpu",
    weights: Weights = None,
    *,
    output: str | os.PathLike[str],
    **options: Any,
) -> Path: ...
@overload
def compile(
    source: Any,
    example_inputs: Any = (),
    target: str = "cpu",
    weights: Weights = None,
    *,
    stop_after: str,
    **options: Any,
) -> str: ...
@overload
def compile(source: Any, *, emit: str, **options: Any) -> str: ...
@overload
def compile(
    source: Any, example_inputs: Any = (), target: str = "cpu", weights: Weights = None, **options: Any
) -> Model: ...
def compile(
    source: Any,
    example_inputs: Any = (),
    target: str = "cpu",
    weights: Weights = None,
    *,
    custom_calls: Handlers | None = None,
    **options: Any,
) -> Model | str | Path:
    """Compiles a path, MLIR text, bytes, an `onnx.ModelProto`, or a JAX function, `Lowered` or `Exported`.

    `example_inputs` are a function's arguments. `weights` is a safetensors file, or a mapping from an argument's
    position or name to its arrays; those arguments leave the signature. `custom_calls` maps names to the functions
    that run them. `options` are the flags of `ferrule-compile`, with underscores. With `stop_after` or `emit`, the
    result is text. With `output`, which any `host_target` but the default needs, the model and its weights are
    written there, and the result is that path.
    """
    from ferrule import _compiler  # It loads LLVM, which a process that only runs models does without.

    program = _read_source(source, example_inputs, str(target), read_weights(weights))
    destination = options.pop("output", None)
    requests = [_request(key, array, destination is not None) for key, array in program.weights.items()]
    handlers = {**program.callbacks, **_handlers.check(custom_calls)}
    flags = list(_flags({"target": target, "custom_calls": list(handlers) or None, **options}))
    if destination is not None:
        if program.callbacks:
            raise Error("a model that calls back into Python cannot be written to a file")
        # The command leaves an executable's weights in their own file, but arrays have none.
        stores = [] if re.search(r"host-target=(?!executor)", " ".join(flags)) else ["--store-weights=embedded"]
        flags = [*stores, *flags, f"--output={os.fsdecode(encode_path(destination))}"]
    succeeded, output, explanation, diagnostics, own_weights = _compiler.compile(
        memoryview(program.content), program.name, list(map(os.fsencode, flags)), requests
    )
    messages = _decode(diagnostics).strip()
    if not succeeded:
        raise Error(messages.removeprefix("error: "))
    if messages:
        warnings.warn(messages, stacklevel=2)
    if explanation:
        print(_decode(explanation).rstrip("\n"))
    if destination is not None:
        return Path(destination)
    if any(re.match(r"--(opts=.*\b)?(stop-after|emit)=", flag) for flag in flags):
        return _decode(output)

    several = options.get("entrypoint")
    executable = Executable(output, is_path=False, entrypoint=several[0] if isinstance(several, list | tuple) else "")
    _handlers.bind(executable, handlers)
    unused = [key for key in program.weights if not executable.has_weight(key)]  # The compiler drops them.
    for key, element, shape, data in own_weights:
        if executable.has_weight(key):
            executable.bind(key, data.view(_runtime.dtype_of(element)).reshape(shape))
    initialize(executable, program.weights, unused, may_defer=True)  # A model for another machine can still be saved.
    return Model(executable, program.signature, unused, has_callbacks=bool(program.callbacks))


def _request(key: str, array: object, with_data: bool) -> tuple[str, str, list[int], memoryview | None]:
    element, shape, dtype = _runtime.describe_weight(key, array)
    if not with_data:
        return key, element, shape, None
    on_host = array if isinstance(array, np.ndarray) else _runtime.copy_to(array, 0, 0)
    return key, element, shape, np.ascontiguousarray(on_host, dtype).reshape(-1).view(np.uint8).data


def _read_source(source: Any, example_inputs: Any, target: str, weights: WeightMapping) -> Source:
    if hasattr(source, "SerializeToString"):
        return Source(serialize_onnx(source), "<ModelProto>", name_weights(weights, None))
    if isinstance(source, bytes | bytearray | memoryview):
        return Source(bytes(source), "<bytes>", name_weights(weights, None))
    if isinstance(source, str) and re.search(r"[{\n]|^$", source) and not os.path.exists(source):
        return Source(source.encode(errors="backslashreplace"), "<text>", name_weights(weights, None))
    if isinstance(source, str | os.PathLike):
        name = _decode(os.fsencode(source))
        try:
            with open(source, "rb") as file:
                return Source(_map(file), name, name_weights(weights, None))
        except (OSError, ValueError) as error:
            raise Error(f"cannot read '{name}': {getattr(error, 'strerror', error)}") from None
    torch = sys.modules.get("torch")
    is_function = callable(source) and not (torch and isinstance(source, torch.nn.Module))
    if is_function or type(source).__module__.startswith("jax."):
        try:
            from ferrule import _jax
        except ModuleNotFoundError as error:
            raise Error(f"compiling a function needs JAX: {error}") from None
        return _jax.read(source, example_inputs, target.partition(":")[0], weights)
    raise Error(
        "the source must be a path, MLIR text, bytes, an ONNX ModelProto, or a JAX function, Lowered or Exported; "
        f"got {type(source).__name__}"
    )


def _map(file: BinaryIO) -> bytes | mmap.mmap:
    try:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):  # a pipe, or an empty file
        return file.read()


def serialize_onnx(model: Any) -> bytes:
    if type(model).__name__ != "ModelProto":
        raise Error(f"an ONNX model must be a ModelProto; got {type(model).__name__}")
    try:
        return bytes(model.SerializeToString())
    except Exception as error:  # Protobuf's limit is 2 GB.
        raise Error(f"the model cannot be serialised ({error}); save it with external data and give its path") from None


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            yield f"{flag}={str(value).lower()}"
        elif isinstance(value, Mapping):  # dim={"batch": 4} is --dim=batch=4
            for key, item in value.items():
                yield f"{flag}={key}={','.join('?' if x is None else str(x) for x in np.ravel(item).tolist())}"
        elif isinstance(value, set | frozenset):
            yield from (f"{flag}={item}" for item in sorted(value))
        elif isinstance(value, list | tuple):
            yield f"{flag}={','.join(map(str, value))}"
        elif value is not None:
            yield f"{flag}={value}"


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")

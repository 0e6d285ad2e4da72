"""Python functions as the handlers of custom calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._runtime import Error, Executable

type Handlers = Mapping[str, Callable[..., Any]]


def check(handlers: Handlers | None) -> Handlers:
    if handlers is None:
        return {}
    if not isinstance(handlers, Mapping) or not all(isinstance(k, str) and callable(f) for k, f in handlers.items()):
        raise Error(f"custom_calls must map names to functions; got {handlers!r}")
    return handlers


def bind(executable: Executable, handlers: Handlers) -> None:
    for name, function in handlers.items():
        executable.bind_handler(name, partial(_run, function))


def _run(
    function: Callable[..., Any], operands: list[NDArray[Any]], results: list[NDArray[Any]], attributes: dict[str, Any]
) -> None:
    returned = function(*operands, **{name: _plain(value) for name, value in attributes.items()})
    values = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    if len(values) != len(results):
        raise TypeError(f"the handler gave {len(values)} results; the call has {len(results)}")
    for index, (array, result) in enumerate(zip(map(np.asarray, values), results)):
        if (array.dtype, array.shape) != (result.dtype, result.shape):
            raise TypeError(
                f"result {index} must be {result.dtype}{list(result.shape)}; got {array.dtype}{list(array.shape)}"
            )
        result[...] = array


def _plain(attribute: bytes | NDArray[Any]) -> object:
    if isinstance(attribute, bytes):
        return attribute.decode(errors="surrogateescape")
    return attribute if attribute.ndim else attribute[()]

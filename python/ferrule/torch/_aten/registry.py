"""Which function lowers which op, and which decomposition stands in for the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table

from ferrule._runtime import Error
from ferrule.torch._aten.plugins import Lowerings

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

type Lowering = Callable[..., Any]
LOWERINGS: dict[Any, Lowering] = Lowerings()

# The ops whose fake results have other types than their real ones, which only their lowerings know.
MISTYPED = frozenset([aten._unique, aten._unique2, aten.unique_dim, aten.unique_consecutive, aten.bincount])

# A result's metadata already says what these keywords ask for.
IMPLIED_KEYWORDS = frozenset(
    ["device", "dtype", "generator", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"]
)


class Unsupported(Error):
    """A graph cannot be translated, because of `node` if that is set."""

    node: Any = None


def lowering[F: Lowering](*ops: Any) -> Callable[[F], F]:
    """Registers a function for overloads, or for every functional overload of packets.

    It gets the `Graph`, each positional argument of the schema, and the other keywords by name. It returns the results,
    or `NotImplemented` to leave the op to its decomposition. A result is converted to the type that PyTorch gives it,
    and may have more or fewer axes of size 1.
    """

    def register(function: F) -> F:
        for op in ops:
            LOWERINGS.update(dict.fromkeys(_overloads(op), function))
        return function

    return register


def _overloads(op: Any) -> Iterator[Any]:
    if not isinstance(op, torch._ops.OpOverloadPacket):
        yield op
        return
    for name in op.overloads():
        schema = getattr(op, name)._schema
        # The packet also holds TorchScript's functions on numbers and lists, and those on named axes.
        is_operator = torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
        if is_operator and not schema.is_mutable and "name" not in name.lower():
            yield getattr(op, name)


@functools.cache
def parameters_of(op: Any) -> list[tuple[str, bool, Any]]:
    """The name of each parameter that a lowering gets, whether it is a keyword, and its default."""
    return [
        (parameter.name, parameter.kwarg_only, parameter.default_value)
        for parameter in op._schema.arguments
        if not (parameter.kwarg_only and parameter.name in IMPLIED_KEYWORDS)
    ]


def decomposition_of(op: Any) -> Callable[..., Any] | None:
    """PyTorch's own definition of `op` in terms of others."""
    if not isinstance(op, torch._ops.OpOverload) or op._schema.is_mutable:
        return None
    if op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A table for AOTAutograd or `run_decompositions`. Without it, `translate` decomposes as it goes."""
    return {op: f for op, f in torch._decomp.core_aten_decompositions().items() if op not in LOWERINGS}

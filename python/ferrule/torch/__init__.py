"""PyTorch's way in: `torch.compile(model, backend="ferrule")`. See docs/pytorch.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

__all__ = ["backend"]


def backend(
    graph: Any, example_inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The backend that `torch.compile` knows as "ferrule". `options` are those of `ferrule.compile`.

    Every `mode` is the same: a GPU's launches are always replayed as graphs.
    """
    from ferrule.torch import _backend

    return _backend.compile_graph(graph, example_inputs, dict(options or {}))

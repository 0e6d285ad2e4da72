"""The ops of plugins: `torch.ops.example.snake` is the plugin's `example.snake`."""

from __future__ import annotations

from typing import Any

import torch

from ferrule import _plugins


def _name_of(op: Any) -> str:
    return str(op._schema.name).replace("::", ".") if isinstance(op, torch._ops.OpOverload) else ""


class Lowerings(dict[Any, Any]):
    """It also has one for each op that a loaded plugin offers."""

    def __contains__(self, op: object) -> bool:
        return super().__contains__(op) or _name_of(op) in _plugins.names("op")

    def __missing__(self, op: Any) -> Any:
        def call(g: Any, *operands: Any) -> Any:
            tensors = [g.scalar(x, g.dtype).to(g.dtype).broadcast_to(g.shape) for x in operands]
            attributes = f'{{call_target_name = "{_name_of(op)}"}}'
            return g.op("stablehlo.custom_call", tensors, [(g.shape, g.dtype)], attributes)[0]

        return call

"""Keeps attention whole through tracing.

PyTorch writes it out in steps, in f32, whenever none of its own kernels takes the mask's strides or the heads' sizes.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.nn.functional import scaled_dot_product_attention

from ferrule.torch._aten.graph import Graph
from ferrule.torch._aten.registry import lowering
from ferrule.torch._layers import attention

PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


def _attend(*arguments: Any, scale: float | None = None, enable_gqa: bool = False) -> torch.Tensor:
    return scaled_dot_product_attention(*arguments, scale=scale, enable_gqa=enable_gqa)


def _attend_fakes(*arguments: Any, **keywords: Any) -> torch.Tensor:
    """The result has the strides that PyTorch would give it."""
    result = _attend(*arguments, **keywords)
    return result.new_empty_strided(result.shape, result.stride())


_library = torch.library.Library("ferrule", "FRAGMENT")
_library.define(
    "attention(Tensor query, Tensor key, Tensor value, Tensor? mask, float dropout, bool causal, *, "
    "float? scale=None, bool enable_gqa=False) -> Tensor"
)
_library.impl("attention", _attend, "CompositeExplicitAutograd")
torch.library.register_fake("ferrule::attention", _attend_fakes, lib=_library)


@lowering(torch.ops.ferrule.attention.default)
def _lower(g: Graph, *arguments: Any, **keywords: Any) -> Any:
    return attention.attention(g, *arguments, **keywords)


def keep_attention_whole(module: GraphModule) -> None:
    """In a graph from Dynamo, wherever no gradient is wanted."""
    for node in module.graph.find_nodes(op="call_function", target=scaled_dot_product_attention):
        given = {
            "attn_mask": None,
            "dropout_p": 0.0,
            "is_causal": False,
            **dict(zip(PARAMETERS, node.args)),
            **node.kwargs,
        }
        arguments = [given.pop(name) for name in PARAMETERS]
        tensors = [each for each in (node, *arguments[:4]) if each is not None]
        numbers = [*arguments[4:], *given.values()]
        if arguments[4] or any(isinstance(each, Node) for each in numbers) or not all(map(_is_plain, tensors)):
            continue
        # Autocast would convert the operands, which it does for no op but PyTorch's own.
        dtype = node.meta["example_value"].dtype
        with module.graph.inserting_before(node):
            arguments[:4] = [each and _converted(each, dtype) for each in arguments[:4]]
        node.target, node.args, node.kwargs = torch.ops.ferrule.attention.default, tuple(arguments), given
    module.recompile()


def _is_plain(node: Node) -> bool:
    example = node.meta.get("example_value")
    return type(example) is FakeTensor and not example.requires_grad


def _converted(node: Node, dtype: torch.dtype) -> Node:
    example = node.meta["example_value"]
    if example.dtype in (dtype, torch.bool):
        return node
    converted = node.graph.call_method("to", (node, dtype))
    converted.meta["example_value"] = example
    return converted

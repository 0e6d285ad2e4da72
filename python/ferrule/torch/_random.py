"""Under `torch.compile`, PyTorch draws the random numbers, so a seed gives what it gives in eager.

Most draws need only a tensor's shape. Freed from its values they can all run first, and so split no region.
"""

from __future__ import annotations

import operator

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

SHAPED_BY_FIRST_ARGUMENT = {
    aten.bernoulli.p,
    aten.exponential.default,
    aten.native_dropout.default,
    aten.normal_functional.default,
    aten.rand_like.default,
    aten.randint_like.default,
    aten.randint_like.low_dtype,
    aten.randn_like.default,
    aten.uniform.default,
}


def blank(sizes: list[int], strides: list[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def draws(node: Node) -> bool:
    """Attention has the tag for its dropout's sake, and its lowering declines when there is any."""
    tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return tagged and not any(word in str(node.target) for word in ("attention", "lstm", "gru", "rnn"))


def detach_draws(graph: Graph) -> None:
    for node in list(graph.nodes):
        if node.target not in SHAPED_BY_FIRST_ARGUMENT:
            continue
        source = node.args[0]
        like = source.meta["val"]
        if node.target is aten.native_dropout.default:
            if node.args[2] is False:
                continue
            _apply_mask_apart(graph, node)
        with graph.inserting_before(node):
            stand_in = graph.call_function(blank, (list(like.shape), list(like.stride()), like.dtype, like.device))
        stand_in.meta["val"] = like
        node.update_arg(0, stand_in)


def _apply_mask_apart(graph: Graph, dropout: Node) -> None:
    """dropout(x) => x * mask * scale, which is what its backward op computes."""
    x, rate = dropout.args[:2]
    for result in [user for user in dropout.users if user.args[1] == 0]:
        with graph.inserting_before(result):
            mask = graph.call_function(operator.getitem, (dropout, 1))
            scale = 0.0 if rate == 1 else 1 / (1 - rate)
            masked = graph.call_function(aten.native_dropout_backward.default, (x, mask, scale))
        mask.meta["val"], masked.meta = dropout.meta["val"][1], result.meta
        result.replace_all_uses_with(masked)
        graph.erase_node(result)

"""PyTorch's structures of tensors, as the trees of a signature."""

from __future__ import annotations

import collections
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ferrule import _arrays, _tree
from ferrule._tree import Node, Tree

CONTAINERS: dict[Any, Any] = {tuple: "tuple", list: "list", dict: "dict"}


@dataclass
class Opened:
    """An object of a class that PyTorch cannot take apart, such as a cache of keys and values."""

    cls: type
    traced: dict[str, Any]  # the attributes that hold tensors
    static: dict[str, Any]


pytree.register_pytree_node(
    Opened,
    lambda opened: (list(opened.traced.values()), (opened.cls, tuple(opened.traced), opened.static)),
    lambda values, context: Opened(context[0], dict(zip(context[1], values)), context[2]),
)


def open_objects(result: Any, enclosing: tuple[int, ...] = ()) -> Any:
    def open_one(value: Any) -> Any:
        is_code = isinstance(value, type | types.ModuleType | torch.nn.Module) or callable(value)
        if _is_traced(value) or is_code or not hasattr(value, "__dict__") or id(value) in enclosing:
            return value
        parts = {name: open_objects(part, (*enclosing, id(value))) for name, part in vars(value).items()}
        traced = {name: part for name, part in parts.items() if any(map(_is_traced, pytree.tree_leaves(part)))}
        static = {name: part for name, part in vars(value).items() if name not in traced}
        return Opened(type(value), traced, static) if traced else value

    return pytree.tree_map(open_one, result)


def _is_traced(value: object) -> bool:
    return isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool)


def tree_of(structure: Any, leaves: Iterator[Tree]) -> Tree:
    if structure.is_leaf():
        return next(leaves)
    cls, context = structure.type, structure.context
    children = tuple(tree_of(child, leaves) for child in structure.children())
    if cls in CONTAINERS:
        return Node(CONTAINERS[cls], children, tuple(context or ()))
    if cls is collections.namedtuple:
        return Node("namedtuple", children, context._fields, _tree.class_name(context), context)
    if cls is Opened:
        return Node("object", children, context[1:], _tree.class_name(context[0]), context[0])
    return Node("torch", children, context, _tree.class_name(cls), cls)


def split(node: Node, value: Any) -> Sequence[object] | None:
    if type(value).__qualname__ != node.class_name.partition(":")[2] or type(value) not in pytree.SUPPORTED_NODES:
        return None
    parts, context = pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)
    return list(parts) if node.data is ... or context == node.data else None


def build(node: Node, parts: list[Any]) -> object:
    """A class that is more than a container gets the tensors that its methods expect."""
    cls = node.find_class()
    if not issubclass(cls, Mapping | tuple):
        parts = pytree.tree_map_only(lambda part: hasattr(part, "block_until_ready"), _arrays.as_torch, parts)
    if node.kind == "torch":
        return pytree.SUPPORTED_NODES[cls].unflatten_fn(parts, node.data)
    names, static = node.data
    built = cls.__new__(cls)
    vars(built).update(static, **dict(zip(names, parts)))
    return built

"""The structure of an argument or a result. Plain containers need no JAX."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ferrule._runtime import Error


@dataclass(frozen=True)
class Leaf:
    """One array."""

    index: int  # among the source's flat arguments, or its results
    name: str = ""
    prng: str = ""  # the implementation, if it is a JAX key
    narrow_to: str = ""  # the dtype that JAX traced a 64-bit example as

    def narrow(self, value: object) -> object:
        if self.narrow_to and isinstance(value, np.ndarray | np.generic) and value.dtype.kind == self.narrow_to[0]:
            return value.astype(self.narrow_to, copy=False)
        return value


@dataclass(frozen=True)
class Node:
    """A container. A child of None is a place whose content is ignored.

    A "custom" class is registered with JAX, and a "torch" one with PyTorch. An "object" is rebuilt from its attributes.
    A "constant" is a value that was traced in.
    """

    kind: Literal["none", "tuple", "list", "dict", "namedtuple", "custom", "torch", "object", "constant"]
    children: tuple[Tree | None, ...]
    data: Any = None  # a dict's keys, a named tuple's fields, a constant, or a class's auxiliary data
    class_name: str = ""  # "module:qualified name"
    known_class: type | None = None  # not saved

    def find_class(self) -> Any:
        """Looks only in modules that are already imported."""
        module, _, name = self.class_name.partition(":")
        found: object = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        return self.known_class or found


type Tree = Leaf | Node


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def leaves(tree: Tree | None) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    elif tree:
        for child in tree.children:
            yield from leaves(child)


def without(tree: Tree | None, bound: Container[int]) -> Tree | None:
    """Takes the bound leaves out. None if they were all that it held."""
    held = [leaf.index in bound for leaf in leaves(tree)]
    if held and all(held):
        return None
    if not isinstance(tree, Node) or not any(held):
        return tree
    children = tuple(without(child, bound) for child in tree.children)
    if tree.kind in ("namedtuple", "custom", "torch"):
        return dataclasses.replace(tree, children=children)
    keys = tuple(key for key, child in zip(tree.data or (), children) if child)
    return Node(tree.kind, tuple(filter(None, children)), keys)


def match(tree: Tree | None, value: Any, where: str) -> Iterator[tuple[Leaf, object]]:
    """Pairs each leaf with its part of the value."""
    if isinstance(tree, Leaf):
        yield tree, tree.narrow(value)
    elif tree:
        parts = _split(tree, value)
        if parts is None or len(parts) != len(tree.children):
            raise Error(f"{where} must be {_describe_node(tree)}; got {_describe_value(value)}")
        labels = tree.data if tree.kind == "dict" else range(len(parts))
        for label, child, part in zip(labels, tree.children, parts):
            yield from match(child, part, f"{where}[{label!r}]" if isinstance(child, Node) else where)


def _split(node: Node, value: Any) -> Sequence[object] | None:
    match node.kind:
        case "none":
            return () if value is None else None
        case "constant":
            return () if node.data is ... or (type(value) is type(node.data) and value == node.data) else None
        case "torch":
            from ferrule.torch import _pytree

            return _pytree.split(node, value)
        case "dict":
            fits = isinstance(value, Mapping) and value.keys() == set(node.data)
            return [value[key] for key in node.data] if fits else None
        case "custom":
            import jax

            structure: Any  # jaxlib's stubs do not resolve this class
            parts, structure = jax.tree.flatten(value, is_leaf=lambda part: part is not value)
            cls, data = structure.node_data() or (object, None)
            fits = cls.__qualname__ == node.class_name.partition(":")[2]
            return parts if fits and (node.data is ... or data == node.data) else None
    return value if isinstance(value, tuple | list) else None


def _describe_node(node: Node) -> str:
    if node.kind == "none":
        return "None"
    if node.kind == "constant":
        return f"{node.data!r}, as in the example"
    if node.kind == "dict":
        return f"a dict with the keys {list(node.data)}"
    static = (
        f" with the static data {node.data!r}" if node.kind == "custom" and node.data not in (..., None, ()) else ""
    )
    return f"a {node.class_name.partition(':')[2] or node.kind} of {len(node.children)}{static}"


def _describe_value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)}"
    return f"a {type(value).__name__}" + (f" of {len(value)}" if isinstance(value, tuple | list) else "")


def build(tree: Tree | None, arrays: Sequence[object]) -> Any:
    if not isinstance(tree, Node):
        return tree and (_wrap_key(arrays[tree.index], tree.prng) if tree.prng else arrays[tree.index])
    parts = [build(child, arrays) for child in tree.children]
    match tree.kind:
        case "none":
            return None
        case "constant":
            return tree.data
        case "list":
            return parts
        case "dict":
            return dict(zip(tree.data, parts))
        case "namedtuple":
            return (tree.find_class() or _stand_in(tree.class_name, tree.data))(*parts)
        case "custom" if tree.data is not ... and tree.find_class():
            return _build_custom(tree, parts)
        case "torch" | "object" if tree.data is not ... and tree.find_class():
            from ferrule.torch import _pytree

            return _pytree.build(tree, parts)
        case "torch" if isinstance(tree.data, list) and len(tree.data) == len(parts):  # The data are keys.
            return dict(zip(tree.data, parts))
    return tuple(parts)


@functools.cache
def _stand_in(qualified_name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(qualified_name.replace(":", ".").rpartition(".")[2], fields, rename=True)


def _build_custom(node: Node, parts: list[object]) -> object:
    import jax

    children = len(parts) * [jax.tree.structure(0)]
    registry = jax.tree_util.default_registry
    structure = jax.tree_util.PyTreeDef.from_node_data_and_children(registry, (node.find_class(), node.data), children)
    return structure.unflatten(parts)


def _wrap_key(data: object, implementation: str) -> object:
    try:
        import jax
    except ImportError:
        return data
    return jax.random.wrap_key_data(jax.numpy.asarray(np.asarray(data)), impl=implementation)


def encode(tree: Tree | None) -> Any:
    """Gives what JSON can hold. A custom node's data that is no Python literal becomes `...`."""
    if not isinstance(tree, Node):
        return tree and dataclasses.asdict(tree)
    data = "..." if tree.data is ... else repr(tree.data)
    try:
        ast.literal_eval(data)
    except (ValueError, SyntaxError):
        data = "..."
    if data == "..." and tree.kind == "dict":
        raise Error(f"only strings, numbers and tuples can be saved as a dict's keys; got {list(tree.data)}")
    return {"kind": tree.kind, "children": list(map(encode, tree.children)), "data": data, "class": tree.class_name}


def decode(stored: Any) -> Tree:
    if "kind" not in stored:
        return Leaf(**stored)
    children = tuple(map(decode, stored["children"]))
    return Node(stored["kind"], children, ast.literal_eval(stored["data"]), stored["class"])

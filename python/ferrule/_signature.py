"""How a source's arguments and results map onto an executable's flat lists."""

from __future__ import annotations

import functools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule import _tree
from ferrule._runtime import Error
from ferrule._tree import Leaf, Node, Tree

SECTION = "python"
VERSION = 1

type WeightMapping = Mapping[int, Any] | Mapping[str, Any] | Mapping[int | str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str  # may be empty, unless it is keyword-only
    tree: Tree
    keyword_only: bool = False


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]  # all of the source's, weights included
    result: Tree
    bound: frozenset[int] = frozenset()  # the leaves that are weights
    # Each pair is a result, and the array of a call that takes its value. A model's buffers follow the caller's arrays.
    updates: tuple[tuple[int, int], ...] = ()

    @staticmethod
    def flat(input_names: Sequence[str], output_count: int) -> Signature:
        """For MLIR, which has no structure: one result is an array, and several are a tuple."""
        results = tuple(Leaf(index) for index in range(output_count))
        parameters = tuple(Parameter(name, Leaf(index, name)) for index, name in enumerate(input_names))
        return Signature(parameters, results[0] if len(results) == 1 else Node("tuple", results))

    @functools.cached_property
    def remaining(self) -> list[Parameter]:
        """What a call passes."""
        trees = ((parameter, _tree.without(parameter.tree, self.bound)) for parameter in self.parameters)
        return [Parameter(parameter.name, tree, parameter.keyword_only) for parameter, tree in trees if tree]

    @property
    def takes_plain_arrays(self) -> bool:
        return all(_is_plain(parameter.tree) and not parameter.keyword_only for parameter in self.remaining)

    @property
    def gives_plain_arrays(self) -> bool:
        result = self.result
        if self.updates:
            return False
        if isinstance(result, Leaf):
            return _is_plain(result)
        return result.kind == "tuple" and len(result.children) != 1 and all(map(_is_plain, result.children))

    def flatten(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> tuple[object, ...]:
        positional = sum(not parameter.keyword_only for parameter in self.remaining)
        if len(arguments) > positional:
            raise Error(
                f"the model takes {positional} positional argument{'s' * (positional != 1)}; got {len(arguments)}"
            )
        names = [parameter.name for parameter in self.remaining]
        for name in keywords:
            if name not in names[len(arguments) :]:
                raise Error(f"argument '{name}' was given twice" if name in names else f"there is no argument '{name}'")
        arrays: list[object] = []
        for position, parameter in enumerate(self.remaining):
            where = f"argument {position}" + (f" ('{parameter.name}')" if parameter.name else "")
            if position >= len(arguments) and parameter.name not in keywords:
                given = len(arguments) + len(keywords)
                raise Error(f"{where} is missing: the model takes {len(names)}; got {given}")
            value = arguments[position] if position < len(arguments) else keywords[parameter.name]
            arrays += (array for _, array in _tree.match(parameter.tree, value, where))
        return tuple(arrays)

    @functools.cached_property
    def weight_keys(self) -> dict[str, Tree]:
        """Every way to name a weight. Where two collide, the later wins."""
        leaves = [leaf for parameter in self.parameters for leaf in _tree.leaves(parameter.tree)]
        inner_names = [leaf.name.partition(".")[2] for leaf in leaves]
        repeated = {name for name, count in Counter(inner_names).items() if count > 1}
        keys: dict[str, Tree] = {name: leaf for name, leaf in zip(inner_names, leaves) if name not in repeated}
        for position, parameter in enumerate(self.parameters):
            keys[str(position)] = keys[f"arg{position}"] = parameter.tree
        keys |= {parameter.name: parameter.tree for parameter in self.parameters}
        keys |= {leaf.name: leaf for leaf in leaves}
        keys.pop("", None)
        return keys

    def resolve(self, weights: WeightMapping) -> dict[Leaf, object]:
        found: dict[Leaf, object] = {}
        for key, value in weights.items():
            tree = self.weight_keys.get(dotted(str(key)))
            if tree is None:
                names = [parameter.name or position for position, parameter in enumerate(self.parameters)]
                raise Error(f"weight {key!r} matches none of the arguments, which are {names}")
            for leaf, array in _tree.match(tree, value, f"weight {key!r}"):
                if leaf in found:
                    raise Error(f"weight '{leaf.name}' was given twice")
                found[leaf] = array
        return found

    def encode(self) -> bytes:
        parameters = [[p.name, _tree.encode(p.tree), p.keyword_only] for p in self.parameters]
        fields = {"parameters": parameters, "result": _tree.encode(self.result), "bound": sorted(self.bound)}
        return json.dumps({"version": VERSION, **fields, "updates": self.updates}).encode()

    @staticmethod
    def decode(section: bytes) -> Signature:
        try:
            stored = json.loads(section)
            if stored["version"] != VERSION:
                raise Error(f"the '{SECTION}' section has version {stored['version']}; this package reads {VERSION}")
            parameters = tuple(Parameter(name, _tree.decode(tree), only) for name, tree, only in stored["parameters"])
            updates = tuple((int(result), int(array)) for result, array in stored["updates"])
            return Signature(parameters, _tree.decode(stored["result"]), frozenset(stored["bound"]), updates)
        except (ValueError, TypeError, KeyError, SyntaxError) as error:
            raise Error(f"the '{SECTION}' section is invalid: {error!r}") from None


def dotted(path: str) -> str:
    """`layers[0]['w']` becomes `layers.0.w`, as safetensors files spell it."""
    return re.sub(r"\['?([^\]']*)'?\]", r".\1", path)


def _is_plain(tree: Tree | None) -> bool:
    return isinstance(tree, Leaf) and not tree.prng and not tree.narrow_to

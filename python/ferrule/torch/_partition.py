"""Decides which nodes of an ATen graph are compiled, and in what order they and the rest run.

A graph runs in stages. Each is some eager nodes, then one compiled region. Every node takes the first stage that it
can, so that the regions are few.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

from ferrule.torch import _random
from ferrule.torch._aten import is_supported
from ferrule.torch._aten.symbols import SYMBOLIC
from ferrule.torch._aten.translator import describe

aten = torch.ops.aten

# The tracer has checked these already.
DROPPED = {aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default}


class Role(enum.Enum):
    INPUT = enum.auto()
    COMPILED = enum.auto()
    EAGER = enum.auto()
    # A view or a constant is repeated wherever it is read. So only whole tensors leave a region, and results alias
    # what they alias in eager.
    REPEATED = enum.auto()
    # A number that follows from the symbols, and is worked out wherever it is read.
    SIZE = enum.auto()
    # A write to an input. These run last.
    MUTATION = enum.auto()


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [value for value in tree_leaves(node.meta.get("val")) if isinstance(value, torch.Tensor)]


def symbols_of(node: Node) -> Iterator[Any]:
    for value in tree_leaves(node.meta.get("val")):
        if isinstance(value, SYMBOLIC) or getattr(value, "_has_symbolic_sizes_strides", False):
            yield from sorted(free_symbols(value), key=str)


class Partition:
    def __init__(self, graph: Graph, refused: Mapping[Node, str]) -> None:
        devices = {tensor.device for node in graph.nodes for tensor in tensors_of(node)}
        self.device = min((each for each in devices if each.type == "cuda"), key=str, default=torch.device("cpu"))
        self.refused = dict(refused)  # why each node that one would want compiled is not
        self.roles: dict[Node, Role] = {}
        self.stages: dict[Node, int] = {}
        self._symbol_stages: dict[Any, int] = {}
        self._last_effect = 0
        for node in graph.nodes:
            if node.op != "output" and node.target not in DROPPED:
                self.roles[node] = self._choose_role(node)
                self.stages[node] = self._choose_stage(node)
                for symbol in symbols_of(node):
                    self._symbol_stages.setdefault(symbol, self.stages[node])
        self.stage_count = 1 + max(self.stages.values(), default=0)

    def nodes(self, role: Role, stage: int | None = None) -> list[Node]:
        return [node for node, own in self.roles.items() if own is role and stage in (None, self.stages[node])]

    def base(self, node: Node) -> Node:
        """What a view is a view of."""
        while self.roles[node] is Role.REPEATED and node.args:
            node = node.args[0]
        return node

    def _choose_role(self, node: Node) -> Role:
        if node.op == "placeholder":
            return Role.INPUT
        if node.op == "get_attr":
            return Role.REPEATED
        makes_symbols = any(symbol not in self._symbol_stages for symbol in symbols_of(node))
        if isinstance(node.meta.get("val"), (*SYMBOLIC, int, float)) and not makes_symbols:
            return Role.SIZE
        if node.target is operator.getitem:
            return Role.EAGER if (role := self.roles[node.args[0]]) is Role.MUTATION else role
        schema = getattr(node.target, "_schema", None)
        reads_mutation = any(self.roles[self.base(each)] is Role.MUTATION for each in node.all_input_nodes)
        if reads_mutation or (schema and schema.is_mutable):
            return Role.MUTATION
        # A size that depends on data needs the host anyway.
        if makes_symbols or node in self.refused or not self._computes_on_device(node):
            return Role.EAGER
        if node.target is _random.blank or _random.draws(node):
            return Role.EAGER
        if not is_supported(node):
            self.refused[node] = f"{describe(node)}: not supported"
            return Role.EAGER
        return Role.REPEATED if getattr(node.target, "is_view", False) else Role.COMPILED

    def _computes_on_device(self, node: Node) -> bool:
        results = tensors_of(node)
        operands = [tensor for each in node.all_input_nodes for tensor in tensors_of(each)]
        if foreign := [x for x in results + operands if x.device.type not in ("cpu", "cuda")]:
            self.refused[node] = f"tensors on '{foreign[0].device.type}' are not supported"
            return False
        moved = [x for x in operands if x.device != self.device and x.dim() > 0]
        return bool(results) and results[0].device == self.device and not moved

    def _choose_stage(self, node: Node) -> int:
        role = self.roles[node]
        if role in (Role.INPUT, Role.SIZE):
            return max((self._symbol_stages.get(symbol, 0) for symbol in symbols_of(node)), default=0)

        def ready(operand: Node) -> int:
            waits = role is Role.EAGER and self.roles[self.base(operand)] is Role.COMPILED
            return self.stages[operand] + waits

        stage = max(map(ready, node.all_input_nodes), default=0)
        # Draws and checks keep their order.
        tags = getattr(node.target, "tags", ())
        if role is Role.EAGER and (torch.Tag.nondeterministic_seeded in tags or not tensors_of(node)):
            stage = self._last_effect = max(stage, self._last_effect)
        return stage

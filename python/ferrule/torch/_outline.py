"""Copies the nodes of a region into a graph of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ferrule.torch._aten.symbols import SYMBOLIC
from ferrule.torch._partition import Partition, Role, symbols_of

aten = torch.ops.aten

UNKNOWN_SIZE = 64


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the outermost in memory to the innermost; None if that is their own order.

    It goes by the example's sizes and adds no guard: a tensor that turns out otherwise is copied.
    """

    def example(size: Any) -> int:
        return size if isinstance(size, int) else size.node.hint or UNKNOWN_SIZE

    strides = [example(stride) for stride in tensor.stride()]
    moving = [axis for axis, size in enumerate(tensor.shape) if example(size) > 1 and strides[axis] > 0]
    by_stride = iter(sorted(moving, key=lambda axis: -strides[axis]))
    order = [next(by_stride) if axis in moving else axis for axis in range(tensor.dim())]
    return None if order == sorted(order) else order


class Outline:
    """Its arguments are symbols, then tensors, then parameters."""

    def __init__(
        self,
        module: GraphModule,
        partition: Partition,
        nodes: Sequence[Node],
        steady: set[Node],
        symbols: Mapping[Any, Any],
    ) -> None:
        self._module, self._partition, self._steady, self._symbols = module, partition, steady, symbols
        self._graph = Graph()
        self._copies: dict[Node, Any] = {}
        self._arguments: dict[Node, Any] = {}  # each placeholder's node, or symbolic size, in the whole graph
        self._sizes: dict[Any, Node] = {}
        self.originals: dict[Node, Node] = {}
        self.parameters: dict[Node, str] = {}  # with the names of their arguments
        self.sources: list[Any] = []  # for each argument
        for node in nodes:
            self._copy(node)

    def finish(self, results: Sequence[Node], layouts: Sequence[Node]) -> GraphModule:
        """Each result is given in the memory order of its entry in `layouts`."""
        orders = [memory_order(node.meta["val"]) for node in layouts]
        self._graph.output(tuple(self._permute(self._read(node), order) for node, order in zip(results, orders)))

        def rank(placeholder: Node) -> tuple[bool, bool]:
            source = self._arguments[placeholder]
            return isinstance(source, Node), isinstance(source, Node) and source in self.parameters

        placeholders = sorted(self._arguments, key=rank)
        for placeholder in reversed(placeholders):
            if (first := next(iter(self._graph.nodes))) is not placeholder:
                first.prepend(placeholder)
        self.sources = [self._arguments[placeholder] for placeholder in placeholders]
        return GraphModule(self._module, self._graph)

    def _copy(self, node: Node) -> None:
        self._declare_symbols(node)
        self._copies[node] = copy = self._graph.node_copy(node, self._read)
        self.originals[copy] = node

    def _read(self, node: Node) -> Any:
        if node in self._copies:
            return self._copies[node]
        example = node.meta.get("val")
        if self._partition.roles[node] is Role.REPEATED:
            self._copy(node)
        elif isinstance(example, torch.Tensor):
            self._declare_symbols(node)
            self._copies[node] = self._take_tensor(node, example)
        else:
            self._declare_symbols(node)
            self._copies[node] = self._take_size(example) if isinstance(example, SYMBOLIC) else example
        return self._copies[node]

    def _declare_symbols(self, node: Node) -> None:
        for symbol in symbols_of(node):
            if symbol in self._symbols:
                self._take_size(self._symbols[symbol])

    def _take_size(self, example: Any) -> Node:
        expression = example.node.expr
        if expression not in self._sizes:
            self._sizes[expression] = self._placeholder(f"size{len(self._sizes)}", example, example)
        return self._sizes[expression]

    def _take_tensor(self, node: Node, example: torch.Tensor) -> Node:
        is_plain = not (example._has_symbolic_sizes_strides or example.is_conj() or example.is_neg())
        if node in self._steady and is_plain and example.device == self._partition.device:
            placeholder = self._placeholder(node.name, example, node)
            self.parameters[node] = placeholder.name
            return placeholder
        order = memory_order(example)
        if not order:
            return self._placeholder(node.name, example, node)
        placeholder = self._placeholder(node.name, _permuted(example, order), node)
        return self._permute(placeholder, [order.index(axis) for axis in range(len(order))])

    def _placeholder(self, name: str, example: Any, source: Any) -> Node:
        placeholder = self._graph.placeholder(name)
        placeholder.target, placeholder.meta["val"] = placeholder.name, example
        self._arguments[placeholder] = source
        return placeholder

    def _permute(self, node: Node, order: list[int] | None) -> Node:
        if not order:
            return node
        permuted = self._graph.call_function(aten.permute.default, (node, order))
        permuted.meta["val"] = _permuted(node.meta["val"], order)
        return permuted


def _permuted(example: Any, order: list[int]) -> Any:
    with example.fake_mode:
        return example.permute(order)

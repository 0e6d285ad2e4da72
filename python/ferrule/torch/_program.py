"""Writes the Python function that runs a partitioned graph: it allocates results, and calls regions and eager ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_aggregate
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ferrule._runtime import Error
from ferrule.torch._aten import Unsupported, translate
from ferrule.torch._aten.symbols import SYMBOLIC
from ferrule.torch._aten.translator import describe
from ferrule.torch._outline import Outline, memory_order
from ferrule.torch._partition import Partition, Role
from ferrule.torch._region import Region

aten = torch.ops.aten

SCALAR_TYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


class RegionFailed(Exception):
    """These nodes must run in eager, each for its reason."""

    def __init__(self, reasons: dict[Node, str]) -> None:
        self.reasons = reasons


class ProgramBuilder:
    def __init__(
        self, module: GraphModule, partition: Partition, parameters: set[Node], options: dict[str, Any]
    ) -> None:
        self.module, self.partition, self.parameters, self.options = module, partition, parameters, options
        self.graph = Graph()
        self.values: dict[Node, Any] = {}
        # By SymPy expression: an example, and how the function gets the value.
        self.examples: dict[Any, Any] = {}
        self.sizes: dict[Any, Callable[[], Any]] = {}
        self.written: set[Node] = set()  # the mutations that a region has done itself
        self.pending: list[Callable[[], None]] = []

    def build(self) -> Callable[..., Any]:
        partition = self.partition
        for node in partition.nodes(Role.INPUT):
            self._define(node, self.graph.placeholder(node.name))
        for stage in range(partition.stage_count):
            for node in partition.nodes(Role.EAGER, stage):
                self._define(node, self._repeat(node))
            if nodes := partition.nodes(Role.COMPILED, stage):
                self._call_region(nodes, is_last=stage == partition.stage_count - 1)
        for node in partition.nodes(Role.MUTATION):
            self.values[node] = self._value(node.args[0]) if node in self.written else self._repeat(node)
        self.graph.output(self._value(self.module.graph.output_node().args[0]))
        # Nothing is compiled until every region has been translated.
        for finish in self.pending:
            finish()
        function: Callable[..., Any] = GraphModule(self.module, self.graph).forward
        return function

    def _define(self, node: Node, value: Node) -> None:
        self.values[node] = value
        example = node.meta.get("val")
        if isinstance(example, SYMBOLIC):
            self._offer_size(example, lambda: value)
        elif isinstance(example, torch.Tensor) and example._has_symbolic_sizes_strides:
            for method, sizes in ("size", example.shape), ("stride", example.stride()):
                for axis, size in enumerate(sizes):
                    self._offer_size(size, functools.partial(self.graph.call_method, method, (value, axis)))
            self._offer_size(example.storage_offset(), lambda: self.graph.call_method("storage_offset", (value,)))

    def _offer_size(self, example: Any, emit: Callable[[], Node]) -> None:
        if isinstance(example, SYMBOLIC) and example.node.expr.free_symbols:
            self.examples.setdefault(example.node.expr, example)
            self.sizes.setdefault(example.node.expr, functools.cache(emit))

    def _size(self, example: Any) -> Any:
        expression = example.node.expr
        if expression not in self.sizes:
            tracer = GraphAppendingTracer(self.graph)
            symbols = {symbol: Proxy(self.sizes[symbol](), tracer) for symbol in expression.free_symbols}
            result = sympy_interp(PythonReferenceAnalysis, symbols, expression)
            self.sizes[expression] = lambda: result.node if isinstance(result, Proxy) else result
        return self.sizes[expression]()

    def _value(self, argument: Any) -> Any:
        """What stands in the function for a node, a symbolic size, or a structure of them."""

        def one(item: Any) -> Any:
            if not isinstance(item, Node):
                return self._size(item) if isinstance(item, SYMBOLIC) else item
            if item not in self.values:
                is_size = self.partition.roles[item] is Role.SIZE
                self.values[item] = one(item.meta["val"]) if is_size else self._repeat(item)
            return self.values[item]

        return map_aggregate(argument, one)

    def _repeat(self, node: Node) -> Node:
        return self.graph.create_node(node.op, node.target, self._value(node.args), self._value(node.kwargs))

    def _call_region(self, nodes: list[Node], is_last: bool) -> None:
        in_place = self._mutations_in_place(nodes) if is_last else {}
        self.written |= set(in_place.values())
        inside = set(nodes)
        results = [
            node
            for node in nodes
            if isinstance(node.meta.get("val"), torch.Tensor)
            and any(reader not in inside and reader not in self.written for reader in self._readers(node))
        ] + list(in_place)
        if not results:
            return
        # A mutation gives the layout of its input.
        layouts = [in_place[node].args[0] if node in in_place else node for node in results]
        outline = Outline(self.module, self.partition, nodes, self.parameters, self.examples)
        module = outline.finish(results, layouts)
        positions = {source: index for index, source in enumerate(outline.sources) if isinstance(source, Node)}
        donated = {positions[node]: index for index, node in enumerate(layouts) if node in positions}
        try:
            translation = translate(module, donated=donated)
        except Unsupported as error:
            raise RegionFailed(self._blame(outline.originals.get(error.node), nodes, error)) from None
        except Error as error:
            raise RegionFailed(self._blame(None, nodes, error)) from None

        sources = [outline.sources[index] for index in translation.inputs]
        parameters = [source for source in sources if isinstance(source, Node) and source in outline.parameters]
        inputs = [self._argument(source) for source in sources[: len(sources) - len(parameters)]]
        for node in layouts:
            if node not in self.values:
                like = node.meta["val"]
                arguments = self._value((list(like.shape), list(like.stride())))
                keywords = {"dtype": like.dtype, "device": like.device}
                self.values[node] = self.graph.call_function(torch.empty_strided, arguments, keywords)

        examples = {outline.parameters[source]: source.meta["val"] for source in parameters}
        overwritten = {translation.inputs.index(position): output for position, output in donated.items()}
        region = Region(translation, examples, overwritten, self.partition.device, self.options)
        arguments = inputs, self._value(parameters), [self._argument(node) for node in layouts]
        self.graph.call_function(region.run, arguments)

        def finish() -> None:
            try:
                region.compile()
            except Error as error:
                if self.options:  # They may be at fault, and whoever gave them wants to know.
                    raise
                raise RegionFailed(self._blame(None, nodes, error)) from None

        self.pending.append(finish)

    def _argument(self, source: Any) -> Node:
        """A region takes each tensor with its axes in the order that they have in memory."""
        if not isinstance(source, Node):
            keywords = {"dtype": SCALAR_TYPES[type(source)], "device": "cpu"}
            return self.graph.call_function(torch.tensor, (self._size(source),), keywords)
        value, example = self._value(source), source.meta["val"]
        if example.is_conj() or example.is_neg():
            value = self.graph.call_method("resolve_neg", (self.graph.call_method("resolve_conj", (value,)),))
        order = memory_order(example)
        return self.graph.call_method("permute", (value, order)) if order else value

    def _readers(self, node: Node) -> Iterator[Node]:
        """The nodes that use a tensor's elements, or return it, through any views."""
        for user in node.users:
            role = self.partition.roles.get(user)
            if role is Role.REPEATED:
                yield from self._readers(user)
            elif user.op == "output" or role not in (None, Role.SIZE):
                yield user

    def _mutations_in_place(self, nodes: list[Node]) -> dict[Node, Node]:
        """By their values, the copies into inputs that the last region can do by writing its results there."""
        roles, base = self.partition.roles, self.partition.base
        mutations, inside = self.partition.nodes(Role.MUTATION), set(nodes)
        # A copy that is left must not read an input that has been overwritten.
        if any(each.target is not aten.copy_.default or roles[base(each.args[1])] is Role.INPUT for each in mutations):
            return {}
        found = {}
        for mutation in mutations:
            target, value = mutation.args[:2]
            old, new = target.meta["val"], value.meta["val"]
            alike = old.dtype == new.dtype and old.device == new.device and str(old.shape) == str(new.shape)
            if alike and roles[target] is Role.INPUT and base(value) in inside and value not in found:
                found[value] = mutation
        # A value that also leaves the region by itself needs memory of its own.
        return {
            value: mutation
            for value, mutation in found.items()
            if all(reader in inside or reader is mutation for reader in self._readers(base(value)))
        }

    def _blame(self, culprit: Node | None, nodes: Sequence[Node], error: Error) -> dict[Node, str]:
        if culprit is None or culprit.op != "call_function":
            return dict.fromkeys(nodes, f"the {len(nodes)} ops from {describe(nodes[0])} did not compile: {error}")
        # Its twins would fail one by one.
        twins = [node for node in nodes if _kind(node) == _kind(culprit)]
        return dict.fromkeys([culprit, *twins], str(error))


def _kind(node: Node) -> str:
    def outline(item: Any) -> Any:
        example = item.meta.get("val") if isinstance(item, Node) else item
        return (example.dtype, example.dim()) if isinstance(example, torch.Tensor) else example

    return str((node.target, map_aggregate((node.args, node.kwargs), outline)))

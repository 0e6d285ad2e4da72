"""Turns a graph from Dynamo into ATen's ops in one pass, if it is plain inference on static shapes.

AOTAutograd takes several times as long, to handle gradients, symbols and mutation. What needs those is left to it.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._library.triton import triton_ops_to_kernels
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ferrule.torch._aten.registry import aten


class NotPlain(Exception):
    pass


def trace(module: GraphModule, inputs: Sequence[Any]) -> tuple[GraphModule, set[int]] | None:
    """The functional graph, and which of its inputs are parameters and buffers."""
    if not _is_plain_inference(module, inputs):
        return None
    fake_mode, recorder = FakeTensorMode(), _Recorder()
    fakes = [recorder.add_input(fake_mode.from_tensor(x, static_shapes=True)) for x in inputs]
    try:
        with fake_mode, enable_python_dispatcher(), recorder:
            results = _Walker(module, recorder).run(*fakes)
        recorder.graph.output(recorder.nodes_of(tuple(results)))
    except Exception:  # If the graph is at fault, AOTAutograd will say how.
        return None
    recorder.graph.eliminate_dead_code(lambda node: node.is_impure() or node.meta.get("val") is None)
    marks = [node.meta.get("tensor_dict", {}) for node in module.graph.find_nodes(op="placeholder")]
    steady = {
        index
        for index, (x, mark) in enumerate(zip(inputs, marks))
        if isinstance(x, torch.nn.Parameter) or mark.get("_dynamo_static_input_type")
    }
    return GraphModule(recorder.constants, recorder.graph), steady


def _is_plain_inference(module: GraphModule, inputs: Sequence[Any]) -> bool:
    if torch._C._is_any_autocast_enabled() or torch._C._are_functorch_transforms_active():
        return False
    if not all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in inputs):
        return False
    if torch.is_grad_enabled() and any(x.requires_grad for x in inputs):
        return False
    for node in module.graph.nodes:
        if node.op == "output" or node.target is torch._C._log_api_usage_once:
            continue
        # A node that gives no tensor may change PyTorch's state, and a subgraph has none.
        values = tree_leaves(node.meta.get("example_value"))
        if not any(type(x) is FakeTensor for x in values) or not all(x is None or _is_static(x) for x in values):
            return False
        if (
            node.op != "placeholder"
            and torch.is_grad_enabled()
            and any(x is not None and x.requires_grad for x in values)
        ):
            return False
    return True


def _is_static(value: Any) -> bool:
    return type(value) is FakeTensor and value.layout is torch.strided and not value._has_symbolic_sizes_strides


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()
        self.constants: dict[str, torch.Tensor] = {}
        self.stack_trace: str | None = None
        # By a tensor's identity, which holding it keeps unique. A view that a write has outdated has no node.
        self._nodes: dict[int, tuple[torch.Tensor, Node | None]] = {}
        self._sharers: dict[int, list[int]] = {}  # the tensors of each storage
        self._input_storages: set[int] = set()

    def add_input(self, fake: torch.Tensor) -> torch.Tensor:
        self._input_storages.add(_storage(fake))
        self._define(fake, self.graph.placeholder(f"input{len(self._nodes)}"))
        return fake

    def nodes_of(self, arguments: Any) -> Any:
        return map_aggregate(arguments, lambda x: self._node_of(x) if isinstance(x, torch.Tensor) else x)

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":  # a question about metadata
            return op(*args, **kwargs)
        if op.name() in triton_ops_to_kernels:  # AOTAutograd finds the kernels inside it.
            raise NotPlain
        if op._can_decompose():  # Only then is it known what its result aliases.
            with self:
                return op.decompose(*args, **kwargs)
        if op is aten.lift_fresh.default:
            return self._lift(*args)
        return self._write(op, args, kwargs) if op._schema.is_mutable else self._call(op, args, kwargs)

    def _call(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        node = self.graph.call_function(op, self.nodes_of(args), self.nodes_of(kwargs))
        node.meta.update(val=result, stack_trace=self.stack_trace)
        if isinstance(result, torch.Tensor):
            self._define(result, node)
        elif isinstance(result, list | tuple):
            for index, item in enumerate(result):
                if isinstance(item, torch.Tensor):
                    self._define(item, self.graph.call_function(operator.getitem, (node, index)))
        elif result is not None:
            raise NotPlain
        return result

    def _write(self, op: Any, args: Any, kwargs: Any) -> Any:
        """x.op_(...)  =>  x = op(x, ...), if x is no input's and its other views are never read again."""
        name, target = op.overloadpacket.__name__, args[0]
        if not name.endswith("_") or torch.Tag.pointwise not in op.tags or _storage(target) in self._input_storages:
            raise NotPlain
        result = self._call(getattr(getattr(aten, name[:-1]), op._overloadname), args, kwargs)
        if (result.dtype, result.shape, result.stride()) != (target.dtype, target.shape, target.stride()):
            raise NotPlain
        for sharer in self._sharers[_storage(target)]:
            self._nodes[sharer] = self._nodes[sharer][0], None
        self._nodes[id(target)] = target, self._node_of(result)
        return target

    def _lift(self, values: torch.Tensor) -> Any:
        name, fake = f"constant{len(self.constants)}", aten.lift_fresh.default(values)
        self.constants[name] = values
        self._define(fake, self.graph.get_attr(name))
        return self._call(aten.clone.default, (fake,), {})

    def _define(self, fake: torch.Tensor, node: Node) -> None:
        node.meta["val"] = fake
        self._nodes[id(fake)] = fake, node
        self._sharers.setdefault(_storage(fake), []).append(id(fake))

    def _node_of(self, fake: torch.Tensor) -> Node:
        if (node := self._nodes.get(id(fake), (None, None))[1]) is None:
            raise NotPlain
        return node


def _storage(fake: torch.Tensor) -> int:
    identity: int = fake.untyped_storage()._cdata
    return identity


class _Walker(Interpreter):  # type: ignore[misc]
    def __init__(self, module: GraphModule, recorder: _Recorder) -> None:
        super().__init__(module)
        self._recorder, self.extra_traceback = recorder, False

    def run_node(self, node: Node) -> Any:
        self._recorder.stack_trace = node.meta.get("stack_trace")
        return super().run_node(node)

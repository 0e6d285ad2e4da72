"""Runs a decomposition on fake tensors, and lists the ops that it calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only


class Step(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it.

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.namespace != "prim":  # a question about metadata
            self.steps.append(Step(op, args, kwargs or {}, result))
        return result


def record(function: Callable[..., Any], args: Any, kwargs: Any, fake_mode: Any) -> tuple[list[Step], Any]:
    """Gives the steps, none of which mutates, and the function's result."""
    steps, result = _record(function, args, kwargs, fake_mode)
    if not any(step.op._schema.is_mutable for step in steps):
        return steps, result

    # `functionalize` does not see inside a composite op, so it is given the steps.
    def replay(*inputs: Any) -> Any:
        values = {id(old): new for old, new in zip(tree_leaves((args, kwargs)), inputs)}

        def current(tree: Any) -> Any:
            return tree_map_only(torch.Tensor, lambda x: values.get(id(x), x), tree)

        for step in steps:
            made = step.op(*current(step.args), **current(step.kwargs))
            values.update(zip(map(id, tree_leaves(step.result)), tree_leaves(made)))
        return current(result)

    return _record(torch.func.functionalize(replay), tree_leaves((args, kwargs)), {}, fake_mode)


def _record(function: Callable[..., Any], args: Any, kwargs: Any, fake_mode: Any) -> tuple[list[Step], Any]:
    environment = fake_mode.shape_env
    with (
        _disable_current_modes(),
        torch.no_grad(),
        torch._C._DisableAutocast(),
        fake_mode,
        enable_python_dispatcher(),
        environment.ignore_fresh_unbacked_symbols() if environment else contextlib.nullcontext(),
        _Recorder() as recorder,
    ):
        result = function(*args, **kwargs)
    return recorder.steps, result

"""Makes a kernel's TTIR ahead of any launch, with no driver and no tensors."""

from __future__ import annotations

import dataclasses
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import ASTSource
from triton.runtime import Autotuner
from triton.runtime.jit import MockTensor, mangle_type

from ferrule._runtime import Error
from ferrule.triton import _backend


@dataclasses.dataclass(frozen=True)
class Unknown:
    """An argument that is known only as the model runs: a tensor of a dtype, or a number of one of Triton's types."""

    kind: Any


def _kind_of(parameter: Any, value: Any) -> str:
    if isinstance(value, Unknown):
        if parameter.is_constexpr:
            raise Error(f"'{parameter.name}' is a tl.constexpr, so it cannot depend on a dynamic size")
        if not isinstance(value.kind, str):
            return str(mangle_type(MockTensor(value.kind)))
        return str(parameter.annotation_type or value.kind)
    if isinstance(value, tuple) and not parameter.is_constexpr:
        raise Error(f"'{parameter.name}' is a tuple, which a kernel inside a model cannot take")
    if parameter.is_constexpr or not isinstance(value, int | float):
        return "constexpr"
    return str(parameter.annotation_type or mangle_type(value, specialize=not parameter.do_not_specialize))


def specialize(kernel: Any, arguments: dict[str, Any]) -> tuple[str, dict[str, tuple[str, Any]]]:
    """Gives the text, and the type and the value of each parameter that it still has."""
    if isinstance(kernel, Autotuner):
        arguments = {**kernel.configs[0].all_kwargs(), **arguments}
        kernel = kernel.fn
    values = {p.name: arguments.get(p.name, p.default) for p in kernel.params}
    kinds = {p.name: _kind_of(p, values[p.name]) for p in kernel.params}
    constants = {name: value for name, value in values.items() if kinds[name] == "constexpr"}

    target = _backend.target_of("")
    backend = _backend.Backend(target)
    options = backend.parse_options({"debug": kernel.debug, **{k: x for k, x in arguments.items() if k not in kinds}})
    context = ir.context()
    ir.load_dialects(context)
    functions, modules = backend.get_codegen_implementation(options), backend.get_module_map()
    module = ASTSource(kernel, kinds, constants).make_ir(target, options, functions, modules, context)
    parameters = {name: (kind, values[name]) for name, kind in kinds.items() if name not in constants}
    return str(_backend.simplify(module, options.num_warps)), parameters

"""Programs whose steps are JAX expressions. Ferrule gets their StableHLO."""

import functools
import operator
from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

from . import jax_formulas, jax_steps
from .drawing import UnsuitableError
from .program import NAME, Role, Rounding, Value

NAMES = {"jax": jax, "jnp": jnp, "lax": lax, "np": np, "inf": np.inf, "nan": np.nan}
# How a symbolic size prints itself.
NAMES |= {"floordiv": operator.floordiv, "mod": operator.mod, "min": jax.core.min_dim, "max": jax.core.max_dim}
XLA_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_experimental_ynn_fusion_type": "",  # that library's maximum loses NaNs
    "xla_allow_excess_precision": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
PASSED = Role.ARGUMENT, Role.DONATED, Role.WEIGHT


@functools.cache
def symbol(bounds):
    return export.symbolic_shape("n", constraints=bounds)[0]


def evaluate(text, size, values):
    results = eval(text.replace("^", "**"), NAMES | {"n": size} | values)
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def trace(program, is_dynamic):
    passed = program.having(*PASSED)
    names = [each.value.name for each in passed]
    size = symbol(program.bounds) if is_dynamic else program.size

    def main(*arguments):
        values = {name: jnp.asarray(x) for name, x in program.arrays.items() if name not in names}
        values |= zip(names, arguments)
        for step in program.steps:
            values |= zip(map(str, step.results), evaluate(step.text, size, values))
        return [values[name] for name in program.outputs]

    donated = [index for index, each in enumerate(passed) if each.role is Role.DONATED]
    shapes = [
        jax.ShapeDtypeStruct(each.value.shape if is_dynamic else each.array.shape, each.array.dtype) for each in passed
    ]
    return jax.jit(main, keep_unused=True, donate_argnums=donated), shapes


class Jax:
    name = "stablehlo"
    recipes = jax_steps.recipe + jax_formulas.recipe
    least_dynamic_size = 1
    dtypes: ClassVar = {
        np.float32: 10,
        jnp.bfloat16: 5,
        np.float16: 2.5,
        np.float64: 1,
        np.bool_: 0.7,
        np.int32: 2,
        np.int8: 1,
        **dict.fromkeys([np.uint8, np.int16, np.uint16, np.uint32, np.int64, np.uint64], 0.35),
    }

    def __init__(self, platform):
        self.platform = platform

    def session(self):
        return jax.enable_x64()

    def draw_bounds(self, d):
        return d.some([f"n >= {min(d.size, 4)}"], 0.7) + d.some([f"n <= {d.size + d.choice([0, 1, 50])}"])

    def size(self, d):
        return symbol(d.bounds)

    def concrete(self, shape, size):
        return tuple(each if isinstance(each, int) else int(evaluate(str(each), size, {})[0]) for each in shape)

    def infer(self, d, names, text, rounding):
        operands = {name: d.value(name) for name in dict.fromkeys(NAME.findall(text))}
        size = None if d.size is None else symbol(d.bounds)
        shapes = {name: jax.ShapeDtypeStruct(each.shape, each.dtype) for name, each in operands.items()}
        try:
            results = jax.eval_shape(lambda values: evaluate(text, size, values), shapes)
        except (SyntaxError, NameError, AttributeError):
            raise
        except Exception as error:  # JAX has many ways to say that shapes or types do not fit
            raise UnsuitableError from error
        return [Value(name, each.dtype, each.shape) for name, each in zip(names, results, strict=True)]

    def finish(self, d, program):
        """Donates some of the arguments whose memory an output could take."""
        free = [(value.shape, value.dtype) for value in map(d.value, program.outputs)]
        inputs = dict(program.inputs)
        for each in program.having(Role.ARGUMENT) if d.chance(0.4) else ():
            if (each.value.shape, each.value.dtype) in free:
                free.remove((each.value.shape, each.value.dtype))
                inputs[each.value.name] = replace(each, role=Role.DONATED)
        return replace(program, inputs=inputs)

    def prepare(self, program):
        """Gives Ferrule's source, weights and arguments, and a function that gives the framework's results."""
        function, shapes = trace(program, is_dynamic=False)
        traced = function.trace(*shapes)
        if program.size is None:
            source = traced.lower(lowering_platforms=(self.platform,)).as_text()
        else:
            function, shapes = trace(program, is_dynamic=True)
            source = export.export(function, platforms=[self.platform])(*shapes).mlir_module()
        passed = program.having(*PASSED)

        def results():
            compiled = traced.lower(lowering_platforms=("cpu",)).compile(XLA_OPTIONS)
            return [np.asarray(y) for y in compiled(*(each.array.copy() for each in passed))]

        weights = {index: each.array for index, each in enumerate(passed) if each.role is Role.WEIGHT}
        return source, weights, [each.array for each in passed if each.role is not Role.WEIGHT], results

    def evaluator(self, program, step, operands):
        """Runs one step alone, on arrays of the types and shapes of `operands`."""
        function = functools.partial(evaluate, step.text, program.size)
        if step.rounding is Rounding.ONCE:  # Op by op, since XLA takes -0 + 0 for -0 if it sees the constant.
            return lambda values: [np.asarray(y) for y in function(jax.tree.map(jnp.asarray, values))]
        compiled = jax.jit(function, keep_unused=True).lower(operands).compile(XLA_OPTIONS)
        return lambda values: [np.asarray(y) for y in compiled(values)]

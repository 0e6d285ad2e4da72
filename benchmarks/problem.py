"""A workload with its data drawn on the device, and the answers to check against."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks import models_jax, programs_jax
from benchmarks.workloads import Argument, Workload

# Each contender is called with this many sets of input buffers in rotation, and checked on the first few.
INPUT_SETS = 3
CHECKED_SETS = 2

# For programs that are run only for their answer. These make XLA compile for a GPU without using it.
UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def draw(arguments: Sequence[Argument], dtype: Any) -> list[Array]:
    """Cuts the arrays from one pool of random numbers, since each new shape would cost a compilation."""
    starts = [0, *itertools.accumulate(argument.size for argument in arguments)]
    integers = np.random.default_rng(0)

    def cut(pool: Array, argument: Argument, start: int) -> Array:
        if argument.limit:
            return jnp.asarray(integers.integers(argument.limit, size=argument.shape, dtype=np.int32))
        normal = lax.slice(pool, (start,), (start + argument.size,)).reshape(argument.shape).astype(jnp.float32)
        return (argument.mean + argument.deviation * normal).astype(dtype)

    pool = jax.jit(lambda: jax.random.normal(jax.random.key(0), (starts[-1],)).astype(dtype))()
    arrays = jax.jit(lambda pool: [cut(pool, *place) for place in zip(arguments, starts)])(pool)
    return [array.block_until_ready() for array in arrays]


def ready[T](result: T) -> T:
    for array in [result] if isinstance(result, Array) else jax.tree.leaves(result):
        array.block_until_ready()
    return result


@jax.jit
def relative_error(results: list[Array], references: list[Array]) -> Array:
    def square(arrays: Iterable[Array]) -> Array:
        return jnp.stack([jnp.square(jnp.abs(array)).sum() for array in arrays]).sum()

    return jnp.sqrt(square(a.astype(b.dtype) - b for a, b in zip(results, references)) / square(references))


class Problem:
    """Work in bf16 has a reference in f32, and work in f32 has one in f64."""

    def __init__(self, workload: Workload, gpu: bool, input_sets: int = INPUT_SETS) -> None:
        self.workload, self.gpu = workload, gpu
        self.narrow = gpu and workload.neural
        self.model = getattr(models_jax, workload.model, None) or getattr(programs_jax, workload.model)
        dtype = jnp.bfloat16 if self.narrow else jnp.float32
        arrays = iter(draw(workload.weights + input_sets * workload.inputs, dtype))
        self.weights = [next(arrays) for _ in workload.weights]
        self.input_sets = [[next(arrays) for _ in workload.inputs] for _ in range(input_sets)]
        self.references: list[Any] = []

    @property
    def has_attention(self) -> bool:
        return "attend" in inspect.signature(self.model).parameters

    def function(self, attend: models_jax.Attention | None = None) -> Callable[..., Any]:
        extra = {"attend": attend} if attend and self.has_attention else {}
        return functools.partial(self.model, **self.workload.options, **extra)

    def lower(self, attend: models_jax.Attention | None = None) -> jax.stages.Lowered:
        lowered: jax.stages.Lowered = jax.jit(self.function(attend)).lower(self.input_sets[0], self.weights)
        return lowered

    def compile_reference(self) -> jax.stages.Compiled:
        wide = jnp.float32 if self.narrow else jnp.float64

        def reference(*arguments: list[Array]) -> Any:
            widened = jax.tree.map(lambda x: x.astype(wide) if jnp.issubdtype(x.dtype, jnp.floating) else x, arguments)
            return self.function(models_jax.exact_attention)(*widened)

        with jax.enable_x64(not self.narrow), jax.default_matmul_precision("highest"):
            compiled: jax.stages.Compiled = jax.jit(reference).lower(self.input_sets[0], self.weights).compile(UNTUNED)
        return compiled

    def solve(self, reference: jax.stages.Compiled) -> None:
        with jax.enable_x64(not self.narrow):
            checked = self.input_sets[:CHECKED_SETS]
            self.references = [ready(reference(inputs, self.weights)) for inputs in checked]

    def error(self, result: Any, input_set: int) -> float:
        """‖result - reference‖ / ‖reference‖, for arrays that speak DLPack. Of a tuple's parts, the worst."""
        reference = self.references[input_set]
        arrays = [x if isinstance(x, Array) else jnp.from_dlpack(x) for x in jax.tree.leaves(result)]
        found, needed = ([x.shape for x in leaves] for leaves in (arrays, jax.tree.leaves(reference)))
        if found != needed:
            raise ValueError(f"the results have shapes {found}, not {needed}")
        parts = [jax.tree.leaves(part) for part in (reference if isinstance(reference, tuple) else [reference])]
        rest = iter(arrays)
        with jax.enable_x64(not self.narrow):
            return float(np.max([relative_error(list(itertools.islice(rest, len(part))), part) for part in parts]))

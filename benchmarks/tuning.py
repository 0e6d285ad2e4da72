"""Tunes ten shapes that no other benchmark has, then times each beside the heuristic's kernel, and checks both."""

from __future__ import annotations

import argparse
import functools
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import ferrule
from ferrule import tuning

ROUNDS, TURN_SECONDS = 31, 0.01
# The type, and the error that is allowed against JAX in f32.
TYPES = {"cpu": (jnp.float32, 1e-5), "gpu": (jnp.bfloat16, 1e-2)}

type Turn = Callable[[], float]
"""Makes some calls, and gives the microseconds of one."""


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Array]
    shapes: Sequence[Sequence[int]]
    weights: Sequence[int] = ()


def matmul(m: int, n: int, k: int) -> Case:
    return Case(f"matmul {m}x{n}x{k}", jnp.matmul, [(m, k), (k, n)], [1])


def batched(batch: int, m: int, n: int, k: int) -> Case:
    return Case(f"{batch} matmuls {m}x{n}x{k}", jnp.matmul, [(batch, m, k), (batch, k, n)])


def convolution(batch: int, side: int, channels: int, filters: int, window: int, stride: int = 1) -> Case:
    def function(x: Array, w: Array) -> Array:
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, w, (stride, stride), "SAME", dimension_numbers=layouts)

    name = f"convolution {window}x{window}/{stride}, {batch}x{side}x{side}x{channels} to {filters}"
    return Case(name, function, [(batch, side, side, channels), (window, window, channels, filters)], [1])


def attention(batch: int, heads: int, queries: int, keys: int, size: int) -> Case:
    shapes = [(batch, length, heads, size) for length in (queries, keys, keys)]
    return Case(f"attention {batch}x{heads} heads of {size}, {queries}x{keys}", jax.nn.dot_product_attention, shapes)


def softmax(rows: int, columns: int) -> Case:
    return Case(
        f"softmax {rows}x{columns}", lambda x: jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype), [(rows, columns)]
    )


CASES = {
    "cpu": [
        matmul(20, 1000, 1500),
        matmul(700, 24, 2000),
        matmul(300, 1100, 700),
        batched(48, 50, 40, 70),
        convolution(1, 40, 48, 96, 3),
        convolution(1, 75, 20, 40, 5, 2),
        attention(1, 6, 200, 700, 40),
        attention(4, 8, 20, 500, 80),
        softmax(4000, 100),
        softmax(24, 30000),
    ],
    "gpu": [
        matmul(24, 6000, 5000),
        matmul(3000, 200, 7000),
        matmul(1500, 2600, 1400),
        batched(96, 200, 160, 280),
        convolution(12, 40, 96, 160, 3),
        convolution(16, 75, 40, 80, 5, 2),
        attention(6, 10, 600, 1500, 40),
        attention(24, 12, 1, 3000, 80),
        softmax(60000, 200),
        softmax(400, 30000),
    ],
}


def on_cpu(path: Path, inputs: Sequence[Any]) -> tuple[Turn, Any]:
    model = ferrule.load(path)
    # The runtime would copy an array that is not aligned, as NumPy's may be.
    placed = [jnp.asarray(x) for x in inputs]

    def turn() -> float:
        model(*placed)
        calls, start = 0, time.perf_counter()
        while (spent := time.perf_counter() - start) < TURN_SECONDS:
            model(*placed)
            calls += 1
        return 1e6 * spent / calls

    return turn, np.asarray(model(*placed))


def on_gpu(path: Path, inputs: Sequence[Any]) -> tuple[Turn, Any]:
    """The calls are one CUDA graph, so that only the GPU's time counts."""
    import ctypes

    import torch

    from benchmarks.deployed import check, runtime
    from benchmarks.kernels.timing import CallOptions, Contender, describe

    answer = np.asarray(ferrule.load(path)(*inputs)).astype(np.float32)
    placed = [torch.from_numpy(x.astype(np.float32)).to("cuda", torch.bfloat16) for x in inputs]
    result, model = torch.empty(answer.shape, dtype=torch.bfloat16, device="cuda"), ctypes.c_void_p()
    check(runtime().ferrule_load_file(bytes(path), ctypes.byref(model)))
    check(runtime().ferrule_initialize(model, 0))

    def call() -> None:
        options = CallOptions(torch.cuda.current_stream().cuda_stream)
        tensors = *describe(placed), *describe([result])
        check(runtime().ferrule_call(model, ctypes.c_size_t(0), *tensors, ctypes.byref(options)))

    return Contender(8 * [call]).microseconds, answer


def run(case: Case, device: str, budget: float, folder: Path) -> tuple[float, bool]:
    """Prints a row, and gives the tuned kernel's speed, and whether both answers are right."""
    dtype, tolerance = TYPES[device]
    generator = np.random.default_rng(0)
    operands = [generator.standard_normal(shape, np.float32).astype(dtype) for shape in case.shapes]
    inputs = [x for at, x in enumerate(operands) if at not in case.weights]
    text = jax.jit(case.function).lower(*operands).as_text()
    options = {"target": "cpu" if device == "cpu" else "cuda", "weights": {at: operands[at] for at in case.weights}}
    build = functools.partial(ferrule.compile, text, **options)

    start = time.perf_counter()
    record = tuning.tune(text, budget=budget, **options)  # type: ignore[arg-type]
    seconds = time.perf_counter() - start

    truth = np.asarray(jax.jit(case.function)(*(x.astype(np.float32) for x in operands)))
    turns, is_right = [], True
    for name, schedule in ("heuristic", None), ("tuned", record):
        path = build(schedule=schedule, output=folder / f"{name}.fexe")
        turn, answer = (on_cpu if device == "cpu" else on_gpu)(path, inputs)
        turns.append(turn)
        is_right &= bool(np.linalg.norm(answer - truth) <= tolerance * np.linalg.norm(truth))
    times = [[turn() for turn in turns] for _ in range(ROUNDS)]
    speed = statistics.median(usual / tuned for usual, tuned in times)
    usual, tuned = np.median(times, axis=0)
    settings = [value for step in record.steps if isinstance(step, tuning.Step) for value in step.settings.values()]
    print(
        f"| {case.name} | {usual:.1f} | {tuned:.1f} | {speed:.2f}{'' if is_right else ' WRONG'} | {seconds:.0f} "
        f"| {' '.join(map(str, settings)) or 'none'} |",
        flush=True,
    )
    return speed, is_right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__, allow_abbrev=False)
    parser.add_argument("device", choices=CASES)
    parser.add_argument("pattern", nargs="?", default="", help="only the shapes whose names match")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each shape (default: 60)")
    arguments = parser.parse_args()
    if not (cases := [case for case in CASES[arguments.device] if re.search(arguments.pattern, case.name)]):
        parser.error(f"no shape matches '{arguments.pattern}'")

    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    print("| Shape | Heuristic, µs | Tuned, µs | Speed | Tuning, s | Schedule |\n|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        speeds, right = zip(*(run(case, arguments.device, arguments.budget, Path(folder)) for case in cases))
    print(f"\nGeometric mean {statistics.geometric_mean(speeds):.2f}, minimum {min(speeds):.2f}.")
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())

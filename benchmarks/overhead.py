"""What Ferrule costs besides a model's own work: the time of a trivial call, and the size of the runtime.

`make benchmark-overhead` runs it. The exit status is 1 if an answer is wrong or a figure misses its goal.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import ferrule

ROOT = Path(__file__).resolve().parents[1]
CPU_RUNTIME = ROOT / "build/runtime/lib/libferrule_runtime.so"
ROUNDS, CALLS = 21, 5000


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def time_from_c(model: ferrule.Model, folder: Path) -> list[float]:
    model.save(folder / "model.fexe")
    source, headers = Path(__file__).with_suffix(".c"), ROOT / "runtime/include"
    output_of("cc", "-O2", source, "-I", headers, CPU_RUNTIME, f"-Wl,-rpath,{CPU_RUNTIME.parent}", "-o", folder / "a")
    return [float(word) / 1e3 for word in output_of(folder / "a", folder / "model.fexe").split()]


def time_from_python(calls: list[Callable[[], Any]], expected: Any) -> list[float]:
    """The contenders take turns."""
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS * 1e6 for call in calls] for _ in range(ROUNDS)]
    for call in calls:
        np.testing.assert_array_equal(call(), expected)
    return [statistics.median(times) for times in zip(*rounds)]


def stripped_size(folder: Path) -> float:
    output_of("strip", CPU_RUNTIME, "-o", folder / "stripped.so")
    return (folder / "stripped.so").stat().st_size / 1e3


def main() -> int:
    if not CPU_RUNTIME.exists():
        sys.exit("the CPU runtime is not built: run `make runtime`")
    x = np.arange(4, dtype=np.float32)
    resident = jax.device_put(x, jax.devices("cpu")[0])
    function = jax.jit(lambda x: x + x)
    model = ferrule.compile(function.lower(resident).as_text())
    ours, theirs = time_from_python([lambda: model(x), lambda: function(resident).block_until_ready()], x + x)
    with tempfile.TemporaryDirectory() as folder:
        own_buffer, provided = time_from_c(model, Path(folder))
        size = stripped_size(Path(folder))

    rows = [
        ("A call from C, into the caller's buffer", own_buffer, 1, "µs"),
        ("A call from C, with a new result", provided, 1, "µs"),
        ("A call from Python", ours, 5, "µs"),
        ("The CPU runtime, stripped", size, 1000, "kB"),
    ]
    print("| Figure | Measured | Goal |\n|---|---|---|")
    for name, value, goal, unit in rows:
        print(f"| {name} | {value:.3g} {unit} | under {goal} {unit} |")
    print(f"\nThe same call through jax.jit takes {theirs:.3g} µs, {theirs / ours:.1f} times as long.")
    return int(any(value >= goal for _, value, goal, _ in rows))


if __name__ == "__main__":
    sys.exit(main())

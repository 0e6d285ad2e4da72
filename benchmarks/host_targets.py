"""Times each host target beside the executor, and checks that it gives the same bits."""

from __future__ import annotations

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import jax
import ml_dtypes
import numpy as np

import ferrule
from benchmarks import deployed, models_jax
from benchmarks.workloads import SUITES, Argument, Workload

# A second executor shows how far two copies of the same code differ.
CONTENDERS = {"executor": "executor", "executor again": "executor"} | {name: name for name in deployed.OUTPUTS}
TOOLS = {"llvm": "llc-22", "jni": "javac"}


def draw(argument: Argument, dtype: type, rng: np.random.Generator) -> np.ndarray:
    if argument.limit:
        return rng.integers(argument.limit, size=argument.shape, dtype=np.int32)
    return (argument.mean + argument.deviation * rng.standard_normal(argument.shape, np.float32)).astype(dtype)


def measure(name: str, workload: Workload, target: str, rounds: int, folder: Path) -> bool:
    """Prints a line for each contender. False if one's answer is not the executor's."""
    rng, dtype = np.random.default_rng(0), ml_dtypes.bfloat16 if target == "cuda" else np.float32
    inputs, weights = ([draw(x, dtype, rng) for x in group] for group in (workload.inputs, workload.weights))
    function = jax.jit(lambda *arguments: getattr(models_jax, workload.model)(*arguments, **workload.options))
    text = function.lower(inputs, weights).as_text()
    bound = dict(enumerate(weights, start=len(inputs)))

    models = {}
    for label, kind in CONTENDERS.items():
        if shutil.which(TOOLS.get(kind, "g++")):
            (folder / label).mkdir()
            path = folder / label / deployed.OUTPUTS[kind]
            output = ferrule.compile(
                text, target=target, weights=bound, host_target=kind, output=path, store_weights="files"
            )
            models[label] = deployed.load(kind, output, inputs, 1)
            models[label].time()
            next(path.parent.rglob("*.weights.bin")).unlink()  # A model that is initialized has its own copy.

    times: dict[str, list[float]] = {label: [] for label in models}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for label in shuffler.sample(list(models), len(models)):
            time.sleep(0.005)  # Java has workers of its own, and the last contender's must fall asleep.
            times[label].append(min(models[label].time() for _ in range(20 if target == "cuda" else 2)))

    results = {label: model.finish() for label, model in models.items()}
    for label, seconds in times.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(seconds, times["executor"]))
        bits = "same" if results[label] == results["executor"] else "DIFFERENT"
        print(f"| {name} | {label} | {1e3 * statistics.median(seconds):.3f} | {ratio:.3f} | {bits} |", flush=True)
    return all(result == results["executor"] for result in results.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.host_targets", description=__doc__)
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--suite", choices=SUITES, default="cpu", help="where the workloads' sizes come from")
    parser.add_argument("--workloads", default="resnet50-b1,bert-base-b1-s128", metavar="A,B")
    parser.add_argument("--rounds", type=int, default=11, help="turns that each contender takes (default: 11)")
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]

    print("| Workload | Host target | ms | Time over the executor's | Bits |\n|---|---|---|---|---|")
    agreed = True
    for name in arguments.workloads.split(","):
        with tempfile.TemporaryDirectory() as folder:
            agreed &= measure(name, SUITES[arguments.suite][name], arguments.target, arguments.rounds, Path(folder))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())

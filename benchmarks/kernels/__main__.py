"""Times generated kernels beside cuBLASLt, cuDNN and a copy. The exit status is 1 if an answer is wrong."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import jax
import torch

from benchmarks.__main__ import choose, comma_separated, positive
from benchmarks.kernels.cases import GROUPS, Case
from benchmarks.kernels.timing import compile_case, measure


def run_group(name: str, cases: list[Case], backends: list[str], rounds: int) -> bool:
    print(f"\n| {name} | Ferrule, µs | Peer, µs | Speed | Error |\n| --- | --: | --: | --: | --: |")
    speeds, all_right = [], True
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            result = measure(case, compile_case(case, Path(folder, "kernel.fexe"), {"backends": backends}), rounds)
        is_right = result.error <= result.allowed_error
        print(
            f"| {case.name} | {result.microseconds:.1f} | {result.peer_microseconds:.1f} | {result.speed:.2f} "
            f"| {result.error:.1e}{'' if is_right else ' WRONG'} |",
            flush=True,
        )
        speeds.append(result.speed)
        all_right &= is_right
    reached = sum(speed >= case.goal for speed, case in zip(speeds, cases))
    print(
        f"\nGeometric mean {statistics.geometric_mean(speeds):.2f}, minimum {min(speeds):.2f}; "
        f"{reached} of {len(cases)} reach {cases[0].goal}."
    )
    return all_right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__, allow_abbrev=False)
    parser.add_argument("--groups", type=comma_separated, metavar="A,B", help=f"default: {','.join(GROUPS)}")
    parser.add_argument("--backends", type=comma_separated, default=["generator"], help="default: generator")
    parser.add_argument("--rounds", type=positive, default=7, help="turns that each contender takes (default: 7)")
    arguments = parser.parse_args()
    names = choose(parser, "group", arguments.groups, list(GROUPS))
    if not torch.cuda.is_available():
        parser.error("this needs an NVIDIA GPU, and PyTorch finds none")

    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    torch.manual_seed(0)
    torch.backends.cuda.preferred_blas_library("cublaslt")
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    print(torch.cuda.get_device_name())
    right = [run_group(name, GROUPS[name], arguments.backends, arguments.rounds) for name in names]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())

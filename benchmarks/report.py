"""Results as Markdown and JSON."""

from __future__ import annotations

import dataclasses
import json
import statistics
from collections.abc import Sequence

from benchmarks.results import ERROR_ALLOWANCE, FERRULE, Result, Settings
from benchmarks.workloads import SUITES

TIMES = "\N{MULTIPLICATION SIGN}"


def cell(value: float | None, spec: str, unit: float = 1) -> str:
    return "" if value is None else format(value / unit, spec)


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


def speed_table(results: Sequence[Result], settings: Settings) -> str:
    names = [FERRULE, *settings.peers]

    def row(result: Result) -> list[str]:
        times = [cell(result.of(name).ms, ".4g") for name in names]
        marked = [f"**{time}**" if name == result.best_peer else time for name, time in zip(names, times)]
        return [result.workload, *marked, cell(result.speed, ".2f")]

    return table(["Workload, ms", *names, "Speed"], [row(result) for result in results])


def cost_table(results: Sequence[Result]) -> str:
    def row(result: Result) -> list[str]:
        pair = result.of(FERRULE), result.of("xla")
        return [
            result.workload,
            *(cell(found.error, ".2e") for found in pair),
            *(cell(found.compile_seconds, ".2f") for found in pair),
            *(cell(found.peak_bytes, ".0f", 1e6) for found in pair),
            cell(result.weight_bytes, ".0f", 1e6),
        ]

    heading = ["Workload", "Error", "XLA's", "Compile, s", "XLA's", "Peak, MB", "XLA's", "Weights, MB"]
    return table(heading, [row(result) for result in results])


def problems(result: Result) -> list[str]:
    found = list(result.failures)
    if result.of(FERRULE).error is not None and not result.accurate:
        found.append(f"WRONG ANSWER: the error is not within {ERROR_ALLOWANCE:g}{TIMES} XLA's")
    return [f"{result.workload}: {problem}" for problem in found]


def progress(result: Result) -> str:
    times = [f"{name} {found.ms:.4g} ms" for name, found in result.contenders.items() if found.ms]
    errors = f"error {cell(result.of(FERRULE).error, '.2e')} (XLA {cell(result.of('xla').error, '.2e')})"
    return "\n".join([f"{result.workload}: {', '.join([*times, errors])}", *problems(result)])


def summary(results: Sequence[Result]) -> str:
    speeds = [speed for result in results if (speed := result.speed)]
    if not speeds:
        return ""
    return (
        f"Against the fastest peer on {len(speeds)} of {len(results)} workloads: "
        f"geometric mean {statistics.geometric_mean(speeds):.2f}{TIMES}, minimum {min(speeds):.2f}{TIMES}."
    )


def title(results: Sequence[Result], settings: Settings) -> str:
    device = next((result.device for result in results if result.device), settings.device)
    narrow = {settings.gpu and workload.neural for workload in SUITES[settings.suite].values()}
    return f"{device}, {' and '.join(sorted('bf16' if each else 'f32' for each in narrow))}"


def markdown(results: Sequence[Result], settings: Settings) -> str:
    listed = "\n".join(f"- {problem}" for result in results for problem in problems(result))
    parts = [f"### {title(results, settings)}", speed_table(results, settings), summary(results), cost_table(results)]
    return "\n\n".join(part for part in [*parts, listed] if part) + "\n"


def as_json(results: Sequence[Result], settings: Settings) -> str:
    derived = ("best_peer", "speed", "accurate")
    rows = [dataclasses.asdict(result) | {key: getattr(result, key) for key in derived} for result in results]
    return json.dumps({"settings": dataclasses.asdict(settings), "results": rows}, indent=1) + "\n"

"""Times Ferrule beside other compilers. Any other --flag[=value] is passed to `ferrule.compile`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from benchmarks import report, workers
from benchmarks.results import PEERS, Result, Settings
from benchmarks.workloads import SUITES


def comma_separated(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1; got {text}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, allow_abbrev=False)
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("device", choices=PEERS)
    add("--workloads", type=comma_separated, metavar="A,B", help="default: all")
    add("--peers", type=comma_separated, metavar="A,B", help="default: all; --peers= times Ferrule alone")
    add("--programs", action="store_true", help="time the work that is not inference, against XLA")
    add("--small", action="store_true", help="use miniature models, to try the benchmark itself")
    add("--rounds", type=positive, default=7, help="turns that each contender takes (default: 7)")
    add("--memory", action=switch, default=True, help="measure peak memory, in further processes")
    add("--chart", action=switch, default=True, help="draw the chart, which needs matplotlib")
    add("--jobs", type=positive, help="workloads to prepare at once (default: 1 for a CPU, else one for each core)")
    add("--timeout", type=positive, help="seconds to measure one workload (default: 600 for a CPU, else 60)")
    add("--output", type=Path, default=Path("build/benchmarks"), help="the folder for DEVICE.{json,md,svg,png}")
    return parser


def ferrule_options(parser: argparse.ArgumentParser, flags: list[str]) -> dict[str, Any]:
    options = {}
    for flag in flags:
        if not flag.startswith("--"):
            parser.error(f"unexpected argument '{flag}'; write Ferrule's options as --flag=value")
        name, equals, value = flag.removeprefix("--").partition("=")
        options[name.replace("-", "_")] = value if equals else True
    return options


def choose(parser: argparse.ArgumentParser, kind: str, asked: list[str] | None, known: list[str]) -> list[str]:
    if unknown := [name for name in asked or () if name not in known]:
        parser.error(f"unknown {kind} '{unknown[0]}'; choose from {', '.join(known)}")
    return [name for name in known if asked is None or name in asked]


def main() -> int:
    parser = make_parser()
    arguments, flags = parser.parse_known_args()
    suite = ("small" if arguments.small else arguments.device) + ("-programs" if arguments.programs else "")
    names = choose(parser, "workload", arguments.workloads or None, list(SUITES[suite]))
    known = [peer for peer in PEERS[arguments.device] if peer.startswith("xla") or not arguments.programs]
    peers = choose(parser, "peer", arguments.peers, known)
    settings = Settings(arguments.device, suite, peers, arguments.rounds, ferrule_options(parser, flags))
    jobs = arguments.jobs or (len(os.sched_getaffinity(0)) if settings.gpu else 1)
    timeout = arguments.timeout or (60 if settings.gpu else 600)

    arguments.output.mkdir(parents=True, exist_ok=True)
    stem: Path = arguments.output / suite.replace("small", arguments.device)
    results: list[Result] = []

    def save() -> None:
        stem.with_suffix(".json").write_text(report.as_json(results, settings))
        stem.with_suffix(".md").write_text(report.markdown(results, settings))

    workers.set_environment(settings)
    for result in workers.run_trials(names, settings, jobs, timeout):
        print(report.progress(result), flush=True)
        results.append(result)
        save()
    if arguments.memory:
        workers.add_peak_memory(results, settings, min(jobs, 9), timeout)
        save()
    print("\n" + report.markdown(results, settings), flush=True)
    if arguments.chart:
        from benchmarks import chart

        chart.draw(results, report.title(results, settings), stem)
    return 1 if any(report.problems(result) for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())

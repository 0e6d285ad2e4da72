"""Runs StableHLO's self-checking programs: `python -m tests.e2e.conformance --target=cuda`.

A program passes if it compiles and its own checks hold. One under dynamic/ has no checks, and is only compiled.
"""

import argparse
import os
import queue
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .sandbox import Sandbox, SandboxError

CORPUS = Path(__file__).resolve().parents[3] / "shared/stablehlo/testdata"
OP = re.compile(r"(?<![#!\w])(?:stablehlo|chlo)\.\w+")
SCAFFOLDING = {"stablehlo.constant", "stablehlo.custom_call", "stablehlo.return"}
TABLE = re.compile(r"^\| Op \|.*\n(?:\|.*\n)*", re.MULTILINE)


@dataclass(frozen=True)
class Program:
    path: Path
    name: str

    @property
    def folder(self):
        return self.name.rpartition("/")[0] or "."

    def ops(self):
        return set(OP.findall(self.path.read_text())) - SCAFFOLDING

    def is_disabled(self):
        """StableHLO's own interpreter does not pass it, so it does not count."""
        return "RUN-DISABLED" in self.path.read_text()


def programs(corpus=CORPUS):
    return [Program(path, str(path.relative_to(corpus).with_suffix(""))) for path in sorted(corpus.rglob("*.mlir"))]


def complaint(program, options):
    """Why the program fails, or None."""
    import ferrule

    line = 0
    for section in re.split(r"(?m)^// -----$", program.path.read_text()):
        try:
            model = ferrule.compile("\n" * line + section, **options)
            if program.folder != "dynamic":
                model()
        except ferrule.Error as error:
            return str(error).removeprefix("<text>:")
        line += section.count("\n")
    return None


def run_all(trials, jobs):
    """Each trial runs in a child process, so that a crash fails only that one."""
    sandboxes = queue.SimpleQueue()
    for _ in range(jobs):
        sandboxes.put(Sandbox())

    def run(trial):
        sandbox = sandboxes.get()
        try:
            return sandbox.call(complaint, *trial)
        except SandboxError as error:
            return str(error)
        finally:
            sandboxes.put(sandbox)

    with ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(run, trials)
    for _ in range(jobs):
        sandboxes.get().close()


def update_table(path, device, chosen, failed):
    """Rewrites the device's column of the table in a Markdown file, and keeps the others."""
    text = path.read_text()
    header, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in TABLE.search(text)[0].splitlines())
    old = {row[0]: dict(zip(header, row)) for row in rows}
    users = defaultdict(list)
    for program in chosen:
        for op in program.ops() if program.folder != "dynamic" else ():
            users[f"`{op.removeprefix('stablehlo.')}`"].append(program)
    lines = [" | ".join(header), " | ".join(["---", *["--:"] * (len(header) - 1)])]
    for op, group in sorted(users.items()):
        cells = old.get(op, {}) | {"Op": op, "Programs": len(group), device: len(set(group) - failed)}
        lines.append(" | ".join(str(cells.get(column, "")) for column in header))
    path.write_text(TABLE.sub("".join(f"| {line} |\n" for line in lines), text, count=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the programs' names")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--fold", choices=("both", "on", "off"), default="both", help="off keeps the op on the device")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--table", type=Path, help="a Markdown file with a table of ops to update: docs/status.md")
    options = parser.parse_args()
    chosen = [p for p in programs(options.corpus) if re.search(options.pattern, p.name) and not p.is_disabled()]
    if not chosen:
        parser.error(f"no program under {options.corpus} matches")

    modes = [mode for mode in ("off", "on") if options.fold in (mode, "both")]
    trials = [(program, {"target": options.target, "no_fold": mode == "off"}) for mode in modes for program in chosen]
    tried, passed, failed = Counter(), Counter(), set()
    for (program, flags), failure in zip(trials, run_all(trials, options.jobs), strict=True):
        mode = "without folding" if flags["no_fold"] else "with folding"
        tried[program.folder, mode] += 1
        passed[program.folder, mode] += failure is None
        if failure:
            failed.add(program)
            print(f"{program.name}, {mode}: {failure.splitlines()[0][:300]}", flush=True)
    for (folder, mode), count in tried.items():
        print(f"{folder:10} {mode:16} {passed[folder, mode]:5} of {count:5}  {passed[folder, mode] / count:7.2%}")
    if options.table:
        update_table(options.table, "CUDA" if options.target.startswith("cuda") else "CPU", chosen, failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

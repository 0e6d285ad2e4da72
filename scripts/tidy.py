"""Runs clang-tidy on the build's sources, or on those named: tidy.py [FILE...]

A file is skipped when it has passed before with the same text, project headers, flags and checks.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PASSED = Path(os.environ.get("FERRULE_CACHE", USER_CACHE / "ferrule")) / "tidy"
CLANG_TIDY = "clang-tidy-22"
PLUGIN = BUILD / "lib/libTidyScope.so"


@dataclass(frozen=True)
class Source:
    path: Path
    fingerprint: str


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> str:
    """A header that the last build read may be gone."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else "missing"


def files_read_by_each_object() -> dict[str, list[Path]]:
    """The files inside the checkout that the compiler read, as Ninja recorded them."""
    read = {}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n"):
        heading, *lines = record.split("\n")
        paths = {os.path.normpath(os.path.join(BUILD, line.strip())) for line in lines}
        inside = (Path(path) for path in paths if path.startswith(f"{ROOT}/"))
        read[heading.partition(": #deps")[0]] = sorted(path for path in inside if "cmake_pch" not in path.name)
    return read


def sources() -> list[Source]:
    version = output_of(CLANG_TIDY, "--version")
    read = files_read_by_each_object()
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        if not path.is_relative_to(ROOT) or path.is_relative_to(BUILD) or path.is_relative_to(ROOT / ".venv"):
            continue
        words = shlex.split(entry["command"])
        inputs = read.get(words[words.index("-o") + 1])
        configs = [config for folder in path.parents if (config := folder / ".clang-tidy").exists()]
        parts = [version, entry["command"].replace(str(ROOT), ""), *map(digest, [path, *configs, *(inputs or [])])]
        # Nothing is known of the headers of a file that has not been built, so it is always checked.
        found[path] = Source(path, hashlib.sha256("\0".join(parts).encode()).hexdigest() if inputs else "")
    return list(found.values())


def check(source: Source) -> bool:
    command: list[str | Path] = [CLANG_TIDY, "--load", PLUGIN, "-p", BUILD, "--quiet", source.path]
    result = subprocess.run(command, capture_output=True, text=True)
    passed = result.returncode == 0
    report = "" if passed else f"\n{result.stdout}{result.stderr}"
    print(f"clang-tidy {source.path.relative_to(ROOT)}{report}", flush=True)
    if passed and source.fingerprint:
        (PASSED / source.fingerprint).touch()
    return passed


def main(*names: str) -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    output_of("ninja", "-C", BUILD, "TidyScope")
    known = {source.path: source for source in sources()}
    if unknown := [name for name in names if Path(name).resolve() not in known]:
        sys.exit(f"not part of the build: {', '.join(unknown)}")
    chosen = [known[Path(name).resolve()] for name in names] or list(known.values())
    pending = [source for source in chosen if not (PASSED / source.fingerprint).is_file()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, pending)).count(False)
    print(f"clang-tidy checked {len(pending)} of {len(chosen)} files and found problems in {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

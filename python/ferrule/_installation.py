"""What a cache of compiled code must have in its key, besides the program."""

import functools
import re
from pathlib import Path

from ferrule import _runtime


@functools.cache
def describe() -> tuple[object, ...]:
    """Tells apart builds of the compiler, and the CPUs of machines that share a home folder."""
    package = Path(_runtime.__file__).parent
    files = sorted([*package.glob("_compiler*.so"), *package.parent.parent.glob("lib/libFerruleCompiler.so")])
    lines = re.findall(r"^(?:model name|cache size|flags|Features|CPU part)\s*:.*", _cpu_description(), re.MULTILINE)
    return _runtime.version, [(file.stat().st_size, file.stat().st_mtime_ns) for file in files], sorted(set(lines))


def _cpu_description() -> str:
    try:
        return Path("/proc/cpuinfo").read_text()
    except OSError:
        return ""

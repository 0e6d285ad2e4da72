"""Loads plugins, by path and from the entry points of installed packages."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ferrule import _runtime
from ferrule._runtime import Error

GROUP = "ferrule.plugins"


@dataclass(frozen=True)
class Plugin:
    name: str
    path: Path
    offers: list[tuple[str, str, str]]  # the kind, the name and the description of each


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a plugin of the compiler or of the runtime, for the rest of this process."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"a plugin must be a path; got {type(path).__name__}")
    if not _runtime.load_plugin(os.fsencode(path)):
        from ferrule import _compiler

        _compiler.load_plugins([os.fsencode(path)])


def list_plugins() -> list[Plugin]:
    """Those that the compiler has loaded."""
    from ferrule import _compiler

    load_installed()
    return [Plugin(name, Path(os.fsdecode(path)), offers) for name, path, offers in _compiler.plugins()]


def describe() -> str:
    """What `--list-plugins` prints."""
    from ferrule import _compiler

    load_installed()
    return _compiler.describe_plugins()


def names(kind: str) -> list[str]:
    return [name for plugin in list_plugins() for each, name, _ in plugin.offers if each == kind]


def digest() -> str:
    """What a cache of compiled code must have in its key."""
    if "ferrule._compiler" not in sys.modules and not (installed() or os.environ.get("FERRULE_PLUGIN_PATH")):
        return ""  # Asking would load LLVM. One that is built in is part of the compiler, which is in the key too.
    from ferrule import _compiler

    load_installed()
    return _compiler.digest_of_plugins()


@functools.cache
def load_installed() -> None:
    from ferrule import _compiler

    _compiler.load_plugins(list(map(os.fsencode, installed())))


@functools.cache
def load_installed_handlers() -> None:
    """Leaves out the compiler's plugins, and so LLVM."""
    for path in installed():
        _runtime.load_plugin(os.fsencode(path))


@functools.cache
def installed() -> list[str]:
    """The libraries that entry points name. Each is a path, a list of them, or a function that gives those."""
    if not any(map(_mentions_group, sys.path)):
        return []
    from importlib import metadata

    paths = []
    for entry in sorted(metadata.entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            given = entry.load()
            given = given() if callable(given) else given
            paths += [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
        except Exception as error:
            raise Error(
                f"the entry point '{entry.name} = {entry.value}' of {GROUP} gives no plugin: {error}"
            ) from error
    return paths


def _mentions_group(folder: str) -> bool:
    """A quick look, since `importlib.metadata` takes longer than a small compile."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder or "."):
            if name.endswith((".dist-info", ".egg-info")):
                with contextlib.suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    if GROUP.encode() in file.read():
                        return True
    return False

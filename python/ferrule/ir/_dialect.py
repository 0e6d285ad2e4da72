"""Dialects that are declared at run time, in IRDL."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence
from typing import Self

from ferrule._runtime import Error
from ferrule.ir._types import quote


class Dialect:
    """Give it to `parse` or `Module.declare`, or put it in a pipeline. Its ops are written in MLIR's generic form."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._ops: list[str] = []
        self._irdl: str | None = None

    @classmethod
    def from_irdl(cls, source: str | os.PathLike[str]) -> Self:
        """From the text or the file of an `irdl.dialect`, which can also declare types, attributes and regions."""
        dialect = cls("")
        dialect._irdl = os.fspath(source)
        return dialect

    def op(
        self, name: str, operands: Sequence[str] = (), results: Sequence[str] = (), attributes: Sequence[str] = ()
    ) -> Self:
        """Adds an op. A capital letter stands for any type, the same wherever it appears; other text is that type."""
        if self._irdl is not None:
            raise Error("a dialect that was given in IRDL takes no more ops")
        types = list(dict.fromkeys([*operands, *results]))
        lines = [
            f"%t{number} = irdl.{'any' if re.fullmatch('[A-Z]', type) else f'is {type}'}"
            for number, type in enumerate(types)
        ]
        lines += [f"%a{number} = irdl.any" for number in range(len(attributes))]
        for role, listed in ("operand", operands), ("result", results):
            entries = (f"{role}{number}: %t{types.index(type)}" for number, type in enumerate(listed))
            lines.append(f"irdl.{role}s({', '.join(entries)})")
        if attributes:
            entries = (f"{quote(key)} = %a{number}" for number, key in enumerate(attributes))
            lines.append(f"irdl.attributes {{{', '.join(entries)}}}")
        self._ops.append(f"  irdl.operation @{quote(name)} {{\n" + "".join(f"    {line}\n" for line in lines) + "  }\n")
        return self

    @property
    def irdl(self) -> str:
        """Its text, or the path that it was given by."""
        return f"irdl.dialect @{quote(self._name)} {{\n{''.join(self._ops)}}}\n" if self._irdl is None else self._irdl

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dialect) and self.irdl == other.irdl

    def __repr__(self) -> str:
        return f"Dialect.from_irdl({self.irdl!r})"


def pipeline_text(stages: Iterable[object]) -> str:
    """What `--pipeline` reads, given each stage's fields."""
    return json.dumps({"version": 1, "stages": list(stages)})

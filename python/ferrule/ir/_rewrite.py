"""Rewrites: a rule for one kind of op, applied until it applies nowhere."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ferrule._runtime import Error
from ferrule.ir._handles import Builder, Operation, Value

type Rule = Callable[[Operation, Builder], Value | Sequence[Value] | None]

# A rule that makes what it matches would never end.
_MOST_REWRITES_PER_OP = 100


@dataclass(frozen=True)
class Rewrite:
    """Call it on a module or an op, or put it in a pipeline."""

    names: tuple[str, ...]
    rule: Rule

    def __call__(self, root: Operation) -> int:
        """Gives the number of ops that were replaced."""
        limit = _MOST_REWRITES_PER_OP * sum(1 for _ in root.walk())
        count, before = 0, -1
        while count != before:
            before = count
            for op in root.walk(*self.names):
                values = None if op == root else self.rule(op, Builder(op))
                if values is None:
                    continue
                op.replace(*([values] if isinstance(values, Value) else values))
                count += 1
                if count > limit:
                    raise Error(f"the rewrite '{self.__name__}' has not settled after {limit} replacements")
        return count

    @property
    def __name__(self) -> str:
        return str(getattr(self.rule, "__name__", "rule"))


def rewrite(*names: str) -> Callable[[Rule], Rewrite]:
    """Makes a `Rewrite` of `rule(op, builder)`, which gives the values that replace the op, or None to leave it."""
    if not all(isinstance(name, str) for name in names):
        raise Error('rewrite takes the names of ops, as in @rewrite("stablehlo.add")')
    return lambda rule: Rewrite(names, rule)

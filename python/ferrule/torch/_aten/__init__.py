"""Translates functional ATen graphs to StableHLO. docs/pytorch-operators.md says what is covered."""

from ferrule.torch._aten import ops  # noqa: F401 (registers the lowerings)
from ferrule.torch._aten.registry import Unsupported, decompositions
from ferrule.torch._aten.translator import Translation, is_supported, translate

__all__ = ["Translation", "Unsupported", "decompositions", "is_supported", "translate"]

"""Walks, builds and rewrites MLIR. See docs/pipelines.md."""

from ferrule.ir._dialect import Dialect
from ferrule.ir._handles import Attribute, Block, Builder, Module, Operation, Value, parse
from ferrule.ir._rewrite import Rewrite, rewrite
from ferrule.ir._types import Type, tensor

__all__ = [
    "Attribute",
    "Block",
    "Builder",
    "Dialect",
    "Module",
    "Operation",
    "Rewrite",
    "Type",
    "Value",
    "parse",
    "rewrite",
    "tensor",
]

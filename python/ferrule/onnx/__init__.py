"""ONNX Runtime's Python interface, on Ferrule. See docs/onnx.md."""

from ferrule.onnx._session import InferenceSession, ModelMetadata, NodeArg
from ferrule.onnx._settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
]

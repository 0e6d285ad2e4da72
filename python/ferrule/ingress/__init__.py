"""Models as MLIR that other tools read: StableHLO, linalg on tensors, or TOSA. See docs/ingress.md."""

from ferrule.ingress._import import Imported, Kernel, import_model, split_kernels

__all__ = ["Imported", "Kernel", "import_model", "split_kernels"]

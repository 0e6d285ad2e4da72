"""The lowerings of whole layers. Importing this registers them.

A backward op that is not here runs as PyTorch's decomposition of it, which fuses well.
"""

from ferrule.torch._layers import attention, dense, encoder, norms, pooling, recurrent, triton_kernels

__all__ = ["attention", "dense", "encoder", "norms", "pooling", "recurrent", "triton_kernels"]

"""Triton kernels through Ferrule, beside PyTorch's own ops on a CPU and Triton's own compiler on a GPU."""

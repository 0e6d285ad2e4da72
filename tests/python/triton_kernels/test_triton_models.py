"""Triton kernels inside PyTorch models."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton

import ferrule
from benchmarks.triton import kernels
from tests.e2e import commands


@triton_op("ferrule_tests::softmax", mutates_args=())
def softmax(x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(x.shape)
    wrap_triton(kernels.softmax_kernel)[(x.shape[0],)](x, out, x.stride(0), *x.shape, BLOCK=32, num_warps=1)
    return out


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=[])
@triton.jit
def parts_kernel(x, low, high, count, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = factor * tl.load(x + at, mask=at < count)
    tl.store(low + at, tl.minimum(values, 0), mask=at < count)
    tl.store(high + at, tl.maximum(values, 0), mask=at < count)


@triton_op("ferrule_tests::parts", mutates_args=())
def parts(x: torch.Tensor, factor: float) -> tuple[torch.Tensor, torch.Tensor]:
    low, high, count = torch.empty_like(x), torch.empty_like(x), x.numel()
    wrap_triton(parts_kernel)[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](x, low, high, count, factor)
    return low, high


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 40)

    def forward(self, x):
        low, high = parts(self.linear(x).T, 1.5)  # These are column-major,
        return softmax((high - 2 * low).T.contiguous()[:, 3:30]) * 2  # and this has gaps.

    def reference(self, x):
        y = 1.5 * self.linear(x)
        return (y.relu() - 2 * y.clamp(max=0))[:, 3:30].softmax(1).detach() * 2


def test_a_model_runs_with_no_python(device, tmp_path):
    model, rows = Model(), torch.export.Dim("rows", max=1000)
    compiled = ferrule.compile(model, (torch.randn(5, 8),), target=device, dynamic_shapes=({0: rows},))
    compiled.save(tmp_path / "model.fexe")
    x = torch.randn(77, 8)
    np.save(tmp_path / "x.npy", x.cpu())
    commands.succeed("ferrule-run", tmp_path / "model.fexe", f"--input={tmp_path}/x.npy", f"--output={tmp_path}/y.npy")
    torch.testing.assert_close(torch.tensor(np.load(tmp_path / "y.npy")), model.reference(x))


def test_torch_compile_launches_no_kernel_through_triton(device, monkeypatch):
    model, x = Model(), torch.randn(9, 8)
    monkeypatch.setattr(triton.JITFunction, "_do_compile", lambda *_: pytest.fail("Triton launched a kernel"))
    with torch.no_grad():
        found = torch.compile(model, backend="ferrule", fullgraph=True)(x)
    torch.testing.assert_close(found, model.reference(x))

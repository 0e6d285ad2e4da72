"""The text that stock Triton prints for NVIDIA's GPUs, at each stage: it survives ferrule-opt, and it runs."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

import ferrule
from benchmarks.triton import kernels
from tests.python.triton_kernels.checks import assemble_for_gpu, check_round_trip

STAGES = pytest.mark.parametrize(("stage", "capability"), [("source", 90), ("ttir", 90), ("ttgir", 80), ("ttgir", 90)])


def write(folder, kernel, types, constants, stage, capability):
    """`types` are those of the arguments that are not constants. All are multiples of 16."""
    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    options, context, types = backend.parse_options({}), ir.context(), iter(types)
    ir.load_dialects(context)
    backend.load_dialects(context)
    signature = {name: "constexpr" if name in constants else next(types) for name in kernel.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] in "*i"}
    module = ASTSource(kernel, signature, constants, aligned).make_ir(
        target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
    )
    for run in [backend.make_ttir, backend.make_ttgir][: ["source", "ttir", "ttgir"].index(stage)]:
        module = run(module, {}, options, capability)
    path = folder / f"kernel.{stage}"
    path.write_text(str(module))
    check_round_trip(path, folder)
    return path


def halves(*shape):
    return torch.randn(shape, generator=torch.manual_seed(sum(shape))).half()


def run(path, grid, *arguments):
    target = "cuda" if torch.cuda.is_available() else "cpu"
    flat = [x.flatten().numpy() if torch.is_tensor(x) else x for x in arguments]
    return torch.tensor(np.asarray(ferrule.compile(path, target=target)(np.array(grid), *flat))).float()


@STAGES
def test_matmul(tmp_path, stage, capability):
    constants = {"a_depth": 1, "b_column": 1, "ROWS": 64, "COLUMNS": 64, "DEPTH": 32, "GROUP": 8}
    path = write(tmp_path, kernels.matmul_kernel, ["*fp16"] * 3 + ["i32"] * 5, constants, stage, capability)
    a, b = halves(80, 176), halves(176, 112)
    found = run(path, (4, 1, 1), a, b, halves(80, 112), 80, 112, 176, 176, 112)
    torch.testing.assert_close(found.view(80, 112), a.float() @ b.float(), rtol=1e-3, atol=1e-3)


@STAGES
def test_attention(tmp_path, stage, capability):
    constants = {"CAUSAL": True, "SIZE": 32, "ROWS": 64, "KEYS": 64}
    path = write(tmp_path, kernels.attention_kernel, ["*fp16"] * 4 + ["i32", "fp32"], constants, stage, capability)
    q, k, v, out = halves(4, 2, 272, 32)
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    found = run(path, (5, 2, 1), q, k, v, out, 272, 32**-0.5)
    torch.testing.assert_close(found.view(q.shape), expected, rtol=2e-3, atol=2e-3)


@triton.jit
def product_of_descriptors(a, b, out, depth):
    right = tl.make_tensor_descriptor(b, (48, depth), (depth, 1), (64, 32))
    sums = tl.zeros((64, 64), tl.float32)
    for done in range(0, depth, 32):
        sums = tl.dot(a.load((0, done)), right.load((0, done)).T, sums)
    tl.make_tensor_descriptor(out, (56, 48), (48, 1), (64, 64)).store((0, 0), sums)


@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_descriptors(tmp_path, stage):
    path = write(tmp_path, product_of_descriptors, ["tensordesc<fp16[64,32]>", "*fp16", "*fp32", "i32"], {}, stage, 90)
    a, b = halves(56, 208), halves(48, 208)
    found = run(path, (1, 1, 1), a, 56, 208, 208, 1, b, torch.zeros(56, 48), 208)
    torch.testing.assert_close(found.view(56, 48), a.float() @ b.float().T, rtol=1e-4, atol=1e-4)
    assemble_for_gpu(path, tmp_path)


@triton.jit
def successor(x):
    return x + 1


@triton.jit
def rarities(x, codes):
    at = tl.arange(0, 32)
    tl.assume(tl.load(codes + tl.arange(0, 1)).item() > 0)
    row = tl.load(x + at, mask=at < 9, other=1, cache_modifier=".cg", eviction_policy="evict_last", volatile=True)
    row = tl.inline_asm_elementwise("mov.b16 $0, $1;", "=h,h", [row], tl.float16, True, 1)
    tl.store(x + tl.arange(0, 64), tl.cat(row, tl.map_elementwise(successor, row), True), cache_modifier=".cs")
    rows = tl.make_tensor_descriptor(x, (32, 32), (32, 1), (1, 32), padding_option="nan")
    left, scales = tl.load(codes + at[:, None] + at[None, :]), tl.load(codes + at[:, None])
    rows.scatter(tl.dot_scaled(left, scales, "e4m3", rows.gather(at, 0), None, "fp16").to(tl.float16), at, 0)


def test_ops_that_are_only_read_and_printed(tmp_path):
    path = write(tmp_path, rarities, ["*fp16", "*u8"], {}, "ttir", 100)
    with pytest.raises(
        ferrule.Error, match=r"test_triton_text.py:\d+:\d+: error: 'tt.map_elementwise' is not supported"
    ):
        ferrule.compile(path, target="cuda")

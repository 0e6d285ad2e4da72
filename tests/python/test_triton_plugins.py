"""Plugins on Triton's kernels: in its own NVIDIA pipeline, which compiles without a GPU, and under Ferrule's driver."""

from tests.python.built_plugins import ROOT, python

KERNELS = """
import triton
import triton.language as tl

@tl.core.extern
def snake(x, a, _semantic=None):
    symbols = {(tl.float32, tl.float32): ("example.snake", tl.float32)}
    return tl.core.extern_elementwise("", "", [x, a], symbols, is_pure=True, _semantic=_semantic)

@triton.jit
def activate(x, out, turns, warm):
    at = tl.arange(0, 16)
    y = tl.load(x + at)
    for turn in range(turns):
        y = tl.where((turn < warm) | (at % 2 == 0), snake(y, 2.0), y)
    tl.store(out + at, y)
"""


def test_plugins_run_in_both_pipelines(plugins, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    program = """
    import sys, torch, triton, ferrule, ferrule.triton
    sys.path[:0] = sys.argv[1:]
    from triton.backends.compiler import GPUTarget
    from benchmarks.triton import loop_split
    from kernels import activate

    signature = {"x": "*fp32", "out": "*fp32", "turns": "i32", "warm": "i32"}
    for passes in "", None, "":
        ferrule.triton.enable_plugins(passes)
        code = triton.compile(triton.compiler.ASTSource(activate, signature), GPUTarget("cuda", 90, 32)).asm
        print(code["ttir"].count("scf.for"), "math.sin" in code["ttir"], len(code["cubin"]) > 0)

    triton.runtime.driver.set_active(ferrule.triton.Driver("cpu"))
    x, out = torch.linspace(-2, 2, 16), torch.zeros(16)
    activate[(1,)](x, out, 3, 2)
    for turn in range(3):
        x = torch.where((torch.arange(16) % 2 == 0) | (turn < 2), x + torch.sin(2 * x) ** 2 / 2, x)
    torch.testing.assert_close(out, x)
    q, k, v = torch.randn(3, 2, 64, 16, generator=torch.Generator().manual_seed(0))
    print(*(loop_split.prepare(passes, q, k, v, 32)[1] for passes in ("", "loop-split")))"""
    printed = python(
        program,
        tmp_path,
        ROOT,
        FERRULE_PLUGIN_PATH=plugins.library("snake"),
        TRITON_PASS_PLUGIN_PATH=plugins.library("loop-split"),
        TRITON_CACHE_DIR=tmp_path / "cache",
    )
    assert printed.splitlines() == ["1 True True", "2 True True", "1 True True", "1 2"]

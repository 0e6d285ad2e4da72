"""What must hold of any file of Triton's text."""

import subprocess
from pathlib import Path

import triton
from triton._C.libtriton import ir, nvidia

import ferrule
from ferrule._runtime import Executable
from tests.e2e import commands


def as_triton_prints(path):
    """What stock Triton makes of a file."""
    context = ir.context()
    ir.load_dialects(context)
    nvidia.load_dialects(context)
    return ir.parse_mlir_module(str(path), context).str_nodebug()


def check_round_trip(path, folder):
    copy = folder / f"copy{Path(path).suffix}"
    commands.succeed("ferrule-opt", path, "--mlir-print-debuginfo", "-o", copy)
    assert as_triton_prints(copy) == as_triton_prints(path)


def assemble_for_gpu(path, folder):
    ferrule.compile(path, target="cuda:sm_90", output=folder / "gpu.fexe")
    executable = Executable(bytes(folder / "gpu.fexe"), is_path=True)
    (folder / "gpu.ptx").write_bytes(executable.section("ptx/0"))
    ptxas = [triton.knobs.nvidia.ptxas.path, "-arch=sm_90a", "-O0", folder / "gpu.ptx", "-o", folder / "gpu.cubin"]
    subprocess.run(ptxas, check=True)

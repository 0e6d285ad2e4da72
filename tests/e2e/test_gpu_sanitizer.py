"""NVIDIA's compute-sanitizer watches the kernels on ragged sizes, where the machine has it.

It sees reads, which guard bytes do not, but only at the ends of whole allocations: arguments, results and the arena.
"""

import shutil
import subprocess

import numpy as np
import pytest

from . import commands, configurations
from .cases import is_float
from .harness import compile_to_file, lower
from .test_gpu_attention import DECODING, TILED
from .test_gpu_groups import GROUPS
from .test_gpu_pieces import ATTENTION
from .test_gpu_pieces import PRODUCTS as IN_PIECES
from .test_gpu_tiles import CONVOLUTIONS, PRODUCTS
from .test_harness import with_tensors_cut_to

SANITIZER = shutil.which("compute-sanitizer")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (SANITIZER and configurations.has_gpu()), reason="needs a GPU and compute-sanitizer"),
]
OPTIONS = {"target": "cuda", "backends": "generator"}
FAMILIES = {"bf16": [*PRODUCTS, *CONVOLUTIONS, *GROUPS, *TILED, *DECODING], "f32": [*IN_PIECES, *ATTENTION]}


def sanitize(executable, inputs, *flags):
    run = [commands.BIN / "ferrule-run", executable, *flags]
    for at, x in enumerate(inputs):
        path = executable.with_name(f"{at}.npy")
        np.save(path, x.astype(np.float32) if is_float(x.dtype) else x)
        run.append(f"--input={path}")
    return subprocess.run([SANITIZER, "--padding=256", "--error-exitcode=1", *run], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case.name}:{dtype}")
        for dtype, cases in FAMILIES.items()
        for case in cases
        if dtype in case.dtypes
    ],
)
def test_no_access_is_out_of_bounds(case, dtype, tmp_path):
    operands = case.draw(dtype)
    weights = {at: operands[at] for at in case.weights or ()}
    executable = compile_to_file(lower(case.function, *operands, platform="cuda").as_text(), OPTIONS, weights, tmp_path)
    flags = [f"--weights={tmp_path / 'weights.safetensors'}"] * bool(weights)
    result = sanitize(executable, [x for at, x in enumerate(operands) if at not in weights], *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ERROR SUMMARY: 0 errors" in result.stdout


def test_it_sees_a_kernel_that_reads_too_far(tmp_path):
    executable = with_tensors_cut_to(60, OPTIONS, tmp_path)
    result = sanitize(executable, [np.ones(60, np.float32)])
    assert result.returncode != 0
    assert "Invalid __global__ read" in result.stdout

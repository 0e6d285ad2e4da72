"""NVIDIA's compute-sanitizer watches the kernels on ragged sizes, where the machine has it.

It sees reads, which guard bytes do not, but only at the ends of whole allocations: arguments, results and the arena.
"""

import shutil
import subprocess

import pytest
import safetensors.numpy

from . import commands, configurations
from .harness import compile_to_file, lower
from .test_gpu_attention import DECODING, TILED
from .test_gpu_groups import GROUPS
from .test_gpu_pieces import ATTENTION
from .test_gpu_pieces import PRODUCTS as IN_PIECES
from .test_gpu_tiles import CONVOLUTIONS, PRODUCTS

SANITIZER = shutil.which("compute-sanitizer")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (SANITIZER and configurations.has_gpu()), reason="needs a GPU and compute-sanitizer"),
]
OPTIONS = {"target": "cuda", "backends": "generator"}
FAMILIES = {"bf16": [*PRODUCTS, *CONVOLUTIONS, *GROUPS, *TILED, *DECODING], "f32": [*IN_PIECES, *ATTENTION]}


def sanitize(executable, inputs, *flags):
    path = executable.with_name("inputs.safetensors")
    safetensors.numpy.save_file({str(at): x for at, x in enumerate(inputs)}, path)
    run = [commands.BIN / "ferrule-run", executable, f"--input={path}", *flags]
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

"""NVIDIA's compute-sanitizer watches the kernels on ragged sizes, where the machine has it.

It sees reads, which guard bytes do not, but only at the ends of whole allocations, such as the arguments.
"""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from . import configurations
from .harness import lower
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


# The runtime copies an input from the host into an allocation of just its size.
CALL = "import pickle, sys, ferrule; text, options, weights, inputs = pickle.load(sys.stdin.buffer); "
CALL += "ferrule.compile(text, weights=weights, **options)(*inputs)"


def sanitize(*job):
    command = [SANITIZER, "--padding=256", "--error-exitcode=1", sys.executable, "-c", CALL]
    result = subprocess.run(command, input=pickle.dumps(job), capture_output=True, timeout=120)
    return result.returncode, (result.stdout + result.stderr).decode()


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(case, dtype, id=f"{case.name}:{dtype}")
        for dtype, cases in FAMILIES.items()
        for case in cases
        if dtype in case.dtypes
    ],
)
def test_no_access_is_out_of_bounds(case, dtype):
    operands = case.draw(dtype)
    text = lower(case.function, *operands, platform="cuda").as_text()
    weights = {at: operands[at] for at in case.weights or ()}
    status, output = sanitize(text, OPTIONS, weights, [x for at, x in enumerate(operands) if at not in weights])
    assert status == 0, output
    assert "ERROR SUMMARY: 0 errors" in output


def test_it_sees_a_kernel_that_reads_too_far(tmp_path):
    with_tensors_cut_to(60, OPTIONS, tmp_path)
    text = (tmp_path / "model.mlir").read_text()
    status, output = sanitize(text, OPTIONS | {"start_after": "kernel"}, {}, [np.ones(60, np.float32)])
    assert status != 0
    assert "Invalid __global__ read" in output, output

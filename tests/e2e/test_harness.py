"""The harness must catch the faults that it is there for."""

import ctypes
import os

import ml_dtypes
import numpy as np
import pytest

from . import commands
from .compare import assert_matches
from .sandbox import SandboxError, before_guard_page

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((32, 1000)), RNG.standard_normal((1000, 32))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_one_term_lost_from_a_thousand_is_caught(dtype):
    truth = A @ B
    assert_matches(truth.astype(dtype), truth, exact=False)
    with pytest.raises(AssertionError, match="values"):
        assert_matches((A[:, 1:] @ B[1:]).astype(dtype), truth, False, lambda: truth.astype(dtype))


def test_operands_narrowed_as_by_tf32_are_caught():
    narrowed = A.astype(np.float16).astype(np.float32) @ B.astype(np.float16).astype(np.float32)
    with pytest.raises(AssertionError, match="values"):
        assert_matches(narrowed, A @ B, False, lambda: A.astype(np.float32) @ B.astype(np.float32))


@pytest.mark.parametrize(
    ("got", "truth"), [(np.nan, 1), (1, np.nan), (3e38, np.inf), (np.inf, -np.inf), (np.inf, np.nan), (0.0, -0.0)]
)
def test_special_values_must_agree(got, truth):
    with pytest.raises(AssertionError, match=r"NaNs|zero"):
        assert_matches(np.float32([got, 1]), np.float64([truth, 1]), exact=False)


@pytest.mark.parametrize("got", [np.float32([2**23 + 1]), np.int32([2**23 + 1]), np.float32([[2**23]])])
def test_exact_means_exact(got):
    with pytest.raises(AssertionError):
        assert_matches(got, np.float64([2**23]), exact=True)


def read_byte(offset):
    guarded = before_guard_page(np.arange(10, dtype=np.uint8))
    return ctypes.string_at(guarded.ctypes.data + offset, 1)


def test_reading_past_an_input_fails_one_call_only(sandbox):
    assert sandbox.call(read_byte, 9) == b"\x09"
    first = sandbox.call(os.getpid)
    with pytest.raises(SandboxError, match="status -11"):
        sandbox.call(read_byte, 10)
    assert sandbox.call(os.getpid) != first


def with_tensors_cut_to(size, options, folder, *flags):
    """An executable whose kernel is for 64 elements, whatever size its tensors have."""
    source, executable = folder / "model.mlir", folder / "model.fexe"
    source.write_text(
        "func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {\n"
        "  %y = stablehlo.is_finite %x : (tensor<64xf32>) -> tensor<64xi1>\n"
        "  %z = stablehlo.convert %y : (tensor<64xi1>) -> tensor<64xf32>\n"
        "  return %z : tensor<64xf32>\n}"
    )
    kernels = commands.succeed("ferrule-compile", source, "--stop-after=kernel", "-o", "-", *commands.flags(options))
    source.write_text(kernels.replace("tensor<64xf32>", f"tensor<{size}xf32>"))
    commands.succeed("ferrule-compile", source, "--start-after=kernel", "-o", executable, *flags)
    return executable


@pytest.mark.parametrize("size", [64, 63])
def test_guards_catch_a_kernel_that_writes_one_element_too_many(size, main_configuration, tmp_path):
    executable = with_tensors_cut_to(size, main_configuration.options, tmp_path, "--guard-buffers")
    np.save(tmp_path / "x.npy", np.ones(size, np.float32))
    result = commands.run("ferrule-run", executable, f"--input={tmp_path / 'x.npy'}")
    assert result.returncode == (size < 64)
    assert ("the launch of loop_0 wrote outside its operand 2" in result.stderr) == (size < 64)

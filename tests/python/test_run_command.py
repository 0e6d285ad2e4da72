"""ferrule-run, as a user types it."""

import io
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from tests.e2e.commands import BIN

TEXT = """
func.func @main(%x: tensor<2x3xT> loc("x"), %w: tensor<2x3xT> loc("w")) -> tensor<2x3xT> {
  %sum = stablehlo.add %x, %w : tensor<2x3xT>
  return %sum : tensor<2x3xT>
}
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def build(*flags, element="f32"):
    command = [BIN / "ferrule-compile", "-", "-o", "m.fexe", *flags]
    subprocess.run(command, input=TEXT.replace("xT", "x" + element), text=True, check=True)


def run(*words, status=0, stdin=b""):
    done = subprocess.run([BIN / "ferrule-run", *words], input=stdin, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_results_are_printed_or_written():
    build()
    np.save("odd.npy", np.asfortranarray(X / 2).astype(">f4"))
    assert run("m.fexe", "--input=x.npy", "--input", "odd.npy") == b"f32[2, 3] = [[0, 1.5, 3], [4.5, 6, 7.5]]\n"
    assert run("m.fexe", "--input=x.npy", "--input=x.npy", "--output=y.npy") == b""
    assert_array_equal(np.load("y.npy"), 2 * X, strict=True)
    piped = run("-", "--input=x.npy", "--input=y.npy", "--output=-", stdin=Path("m.fexe").read_bytes())
    assert_array_equal(np.load(io.BytesIO(piped)), 3 * X)


def test_the_size_of_a_result_may_depend_on_data():
    text = """func.func @main(%n: tensor<1xi32>) -> tensor<?xi32> {
      %y = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    subprocess.run([BIN / "ferrule-compile", "-", "-o", "m.fexe"], input=text, text=True, check=True)
    np.save("n.npy", np.int32([3]))
    assert run("m.fexe", "--input=n.npy") == b"i32[3] = [0, 1, 2]\n"
    np.save("n.npy", np.int32([-3]))
    assert b"line 2: a size that comes from a tensor's value must be from 0" in run("m.fexe", "--input=n.npy", status=1)


def test_bf16_is_read_raw_or_from_f32():
    build(element="bf16")
    np.save("raw.npy", X.astype(ml_dtypes.bfloat16))
    run("m.fexe", "--input=x.npy", "--input=raw.npy", "--output=y.npy")
    assert_array_equal(np.load("y.npy").view(ml_dtypes.bfloat16).astype(np.float32), 2 * X)


def test_weights_are_bound_at_run_time():
    save_file({"w": X + 10}, "w.safetensors")
    build("--weights=w.safetensors")
    assert b"weight 'w', f32[2, 3], was not given" in run("m.fexe", "--input=x.npy", status=1)
    assert b"[[10, 12, 14], [16, 18, 20]]" in run("m.fexe", "--input=x.npy", "--weights=w.safetensors")
    assert b"weight 0 'w': f32[2, 3]" in run("m.fexe", "--inspect")
    assert b"median" in run("m.fexe", "--benchmark", "--weights=w.safetensors")


def test_a_cuda_executable_can_be_inspected_but_needs_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    build("--target=cuda:sm_90")
    assert b"target: cuda:sm_90" in run("m.fexe", "--inspect")
    assert b"GPU" in run("m.fexe", "--input=x.npy", "--input=x.npy", status=1)


def test_errors_in_the_input_exit_with_1_and_write_nothing():
    build()
    np.save("t.npy", X.T)
    for words, message in [
        (["--input=x.npy", "--input=t.npy"], b"input 1 ('w') of 'main' must be f32[2, 3]; got f32[3, 2]"),
        (["--input=x.npy"], b"'main' takes 2 inputs; got 1"),
        (["--input=m.fexe"], b"m.fexe: not a .npy file"),
        (["--input=missing.npy"], b"cannot read 'missing.npy'"),
        (["--entrypoint=other"], b"no entry point 'other'"),
        (["--output=z.npy"], b"needs 1 --output"),
    ]:
        assert message in run("m.fexe", *words, "--output=y.npy", status=1)
    assert b"x.npy: not a Ferrule executable" in run("x.npy", status=1)
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    "words", [[], ["a", "b"], ["a", "--fast"], ["a", "--input"], ["a", "--inspect", "--benchmark"]]
)
def test_wrong_usage_exits_with_2(words):
    assert b"--help" in run(*words, status=2)

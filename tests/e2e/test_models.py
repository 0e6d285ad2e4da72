"""The benchmark's models, small and at full size, and the benchmark itself."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import models_jax
from benchmarks.workloads import SUITES

from .cases import case, indices, normal
from .configurations import has_gpu
from .harness import differential

ROOT = Path(__file__).parents[2]


def operand(argument):
    if argument.limit:
        return indices(*argument.shape, below=argument.limit)
    return normal(*argument.shape, deviation=argument.deviation, mean=argument.mean)


def model(name, workload):
    count, arguments = len(workload.inputs), workload.inputs + workload.weights

    def function(*operands):
        return getattr(models_jax, workload.model)(operands[:count], operands[count:], **workload.options)

    weights = tuple(range(count, len(arguments)))
    return case(name, function, *map(operand, arguments), dtypes=("f32", "bf16"), weights=weights)


test_model = differential([model(*item) for item in SUITES["small"].items()])


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def benchmark(folder, device, *flags):
    run = python("-m", "benchmarks", device, "--rounds=1", "--no-chart", f"--output={folder}", *flags)
    return run, json.loads((folder / f"{device}.json").read_text())["results"]


def test_demo():
    run = python("examples/demo.py")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "agree" in run.stdout


def test_benchmark_measures_everything(tmp_path):
    run, (result,) = benchmark(tmp_path, "cpu", "--small", "--workloads=gelu-mlp", "--peers=xla")
    assert run.returncode == 0, run.stdout + run.stderr
    own, peer = result["contenders"]["ferrule"], result["contenders"]["xla"]
    assert result["speed"] == pytest.approx(peer["round_ms"][0] / own["round_ms"][0])
    assert 0 < own["error"] < 1e-6
    assert own["peak_bytes"] > result["weight_bytes"] == 4 * (2 * 128 * 512 + 512 + 128)
    assert "geometric mean" in run.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES["small-programs"])
def test_program_is_as_accurate_as_jax(name, tmp_path):
    flags = "--small", "--programs", f"--workloads={name}", "--peers=", "--no-memory", f"--output={tmp_path}"
    run = python("-m", "benchmarks", "gpu" if has_gpu() else "cpu", "--rounds=1", "--no-chart", *flags)
    assert run.returncode == 0, run.stdout + run.stderr


def test_benchmark_reports_a_failure_and_keeps_the_rest(tmp_path):
    flags = "--small", "--workloads=softmax", "--peers=xla", "--no-memory", "--target=abacus"
    run, (result,) = benchmark(tmp_path, "cpu", *flags)
    assert run.returncode == 1
    assert "abacus" in result["failures"][0]
    assert list(result["contenders"]) == ["xla"]


@pytest.mark.slow
@pytest.mark.parametrize(("device", "name"), [(device, name) for device in ("cpu", "gpu") for name in SUITES[device]])
def test_full_size_error_is_within_twice_jax(device, name, tmp_path):
    if device == "gpu" and not has_gpu():
        pytest.skip("needs a GPU")
    run, (result,) = benchmark(tmp_path, device, f"--workloads={name}", "--peers=", "--no-memory")
    assert result["accurate"], run.stdout + run.stderr

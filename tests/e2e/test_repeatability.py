"""The same input gives the same executable, and a run gives the same bits in any process."""

import numpy as np
import pytest

from benchmarks.workloads import SUITES

from . import commands
from .harness import compile_to_file, lower
from .sandbox import compile_and_run
from .test_models import model


def prepare(name):
    case = model(name, SUITES["small"][name])
    operands = case.draw("f32")
    weights = {position: operands[position] for position in case.weights}
    return lower(case.function, *operands).as_text(), weights, operands[: -len(weights)]


@pytest.mark.parametrize("name", ["bert", pytest.param("resnet", marks=pytest.mark.slow)])
def test_same_bytes(name, configuration, tmp_path_factory):
    text, weights, _ = prepare(name)
    folders = [tmp_path_factory.mktemp("compile") for _ in range(2)]
    first, second = (compile_to_file(text, configuration.options, weights, folder) for folder in folders)
    assert first.read_bytes() == second.read_bytes()


def test_the_command_and_python_give_the_same_bits(configuration, sandbox, tmp_path):
    if not configuration.runs:
        pytest.skip("this machine cannot run it")
    text, weights, inputs = prepare("llama-decode")
    executable = compile_to_file(text, configuration.options, weights, tmp_path)
    flags = [f"--weights={tmp_path / 'weights.safetensors'}", f"--output={tmp_path / 'logits.npy'}"]
    for index, x in enumerate(inputs):
        np.save(tmp_path / f"{index}.npy", x)
        flags.append(f"--input={tmp_path / f'{index}.npy'}")
    commands.succeed("ferrule-run", executable, *flags)

    (expected,) = sandbox.call(compile_and_run, text, configuration.options, weights, inputs)
    np.testing.assert_array_equal(np.load(tmp_path / "logits.npy"), expected, strict=True)

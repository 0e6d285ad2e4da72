"""The node tests of the `onnx` package: a seeded sample, and the rest among the slow tests."""

import random

import pytest

from . import onnx_node_tests

SAMPLED = 0.08
TESTS = {name: test for name, test in onnx_node_tests.load().items() if not test.excluded}


def sampled(name):
    return pytest.param(name, marks=[pytest.mark.slow] * (random.Random(name).random() >= SAMPLED))


@pytest.mark.parametrize("name", [sampled(name) for name in sorted(TESTS)])
def test_onnx_node(name, main_configuration, sandbox):
    sandbox.call(onnx_node_tests.run_on_ferrule, TESTS[name], "CPU", main_configuration.options)


def test_a_wrong_answer_fails():
    with pytest.raises(AssertionError):
        onnx_node_tests.check(TESTS["test_transpose_default"], lambda inputs: [inputs[0].T + 0.01])

"""A node with one thing wrong is converted or refused: it never crashes the importer."""

import contextlib
import dataclasses
import random

import numpy as np
import pytest

import ferrule

from . import test_onnx_microsoft, test_onnx_operators, test_onnx_quantized
from .onnx_cases import Input, build, real, sampled

CASES = [*test_onnx_operators.CASES, *test_onnx_quantized.CASES, *test_onnx_microsoft.CASES]
NUMBERS = 0, 1, -1, 2, 3, 7, -5, 2**31, 2**62, -(2**63)
TYPES = np.float32, np.float16, np.int64, np.uint8, np.bool_


def changed_list(rng, items, choices):
    items, place = list(items), rng.randrange(len(items) + 1)
    items[place : place + rng.randrange(2)] = rng.choices(choices, k=rng.randrange(2))
    return items


def changed_operand(rng, operand):
    if isinstance(operand, Input):
        dims, dtype = changed_list(rng, operand.dims, [0, 1, 2, 3, "q"]), rng.choice(TYPES)
        return dataclasses.replace(operand, **rng.choice([{"dims": tuple(dims)}, {"dims": ()}, {"dtype": dtype}]))
    if isinstance(operand, np.ndarray | np.generic) and rng.random() < 0.8:
        if operand.dtype == np.int64 and operand.ndim == 1:
            return np.array(changed_list(rng, operand, NUMBERS), np.int64)
        shape = changed_list(rng, operand.shape, [0, 1, 2, 3])
        return np.full(shape, rng.randrange(3), rng.choice([operand.dtype, operand.dtype, *TYPES]))
    return rng.choice([None, real(), real(2, "q")])


def changed_attribute(rng, value):
    if isinstance(value, list):
        return changed_list(rng, value, NUMBERS if isinstance(value[0], int) else value) or None
    return rng.choice([None, "junk", 1.5, *NUMBERS] if rng.random() < 0.8 else [None])


def mutate(rng, root):
    operands, attributes = list(root.operands), dict(root.attributes)
    if attributes and rng.random() < 0.35:
        name = rng.choice(list(attributes))
        attributes[name] = changed_attribute(rng, attributes[name])
    elif rng.random() < 0.1:
        operands = [*operands, None][:-2] + rng.choice([[], [*operands[-1:], real(2)]])
    else:
        place = rng.randrange(len(operands))
        operands[place] = rng.choice([changed_operand(rng, operands[place])] * 9 + [None])
    return dataclasses.replace(root, operands=tuple(operands), attributes=attributes)


def mutants(case, count):
    rng = random.Random(str(case))
    return [mutate(rng, case.root) for _ in range(count)]


@pytest.mark.parametrize("case", sampled(CASES, every=6))
def test_a_changed_node_is_converted_or_refused(case):
    for root in mutants(case, 20):
        with contextlib.suppress(ferrule.Error):
            assert "func.func" in ferrule.compile(build(case.opset, root)[0], stop_after="graph")

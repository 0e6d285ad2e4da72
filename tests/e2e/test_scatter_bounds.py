"""A scatter whose window is partly out of range: the specification drops elements, and JAX the window."""

import jax
import numpy as np
import pytest
from jax import lax

import ferrule

X = np.zeros((5, 6), np.float32)
STARTS = np.int8([[-1, 2], [1, 1], [4, 0], [2, 4], [3, 3], [-128, 127], [-2, -2]])
UPDATES = np.arange(1, 43, dtype=np.float32).reshape(7, 2, 3)


def add_windows(mode, indexed=(0, 1)):
    numbers = lax.ScatterDimensionNumbers((1, 2), (), indexed)
    return jax.jit(lambda x, starts, updates: lax.scatter_add(x, starts, updates, numbers, mode=mode))


@pytest.mark.parametrize("indexed", [(0, 1), (1, 0), (1,)])
@pytest.mark.parametrize("mode", ["drop", "clip"])
def test_a_module_from_jax_gives_jax_s_answer(mode, indexed, main_configuration):
    function, operands = add_windows(mode, indexed), (X, STARTS[:, : len(indexed)], UPDATES)
    model = ferrule.compile(function.lower(*operands).as_text(), **main_configuration.options)
    np.testing.assert_array_equal(model(*operands), function(*operands))


def test_any_other_module_gives_the_specification_s(main_configuration):
    expected = X.copy()
    for (which, *offset), update in np.ndenumerate(UPDATES):
        target = STARTS[which].astype(int) + offset
        if (target >= 0).all() and (target < X.shape).all():
            expected[*target] += update
    text = add_windows("drop").lower(X, STARTS, UPDATES).as_text()
    model = ferrule.compile("module {" + text[text.index("\n") :], **main_configuration.options)
    np.testing.assert_array_equal(model(X, STARTS, UPDATES), expected)

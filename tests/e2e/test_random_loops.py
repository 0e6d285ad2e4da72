"""Random nests of loops, branches and updates on donated state, where a tensor may be overwritten too soon."""

import jax
import numpy as np
import pytest
from jax import lax

from .configurations import has_gpu

STATE = 3


class Traced:
    """Control flow as JAX traces it."""

    switch, fori_loop, while_loop = lax.switch, lax.fori_loop, lax.while_loop

    @staticmethod
    def update(x, row, values):
        return lax.dynamic_update_index_in_dim(x, values, row, 0)


class Eager:
    """The same in Python, on NumPy's arrays."""

    @staticmethod
    def switch(index, branches, state):
        return branches[index](state)

    @staticmethod
    def fori_loop(first, limit, body, state):
        for i in range(first, limit):
            state = body(i, state)
        return state

    @staticmethod
    def while_loop(holds, body, state):
        while holds(state):
            state = body(state)
        return state

    @staticmethod
    def update(x, row, values):
        changed = x.copy()
        changed[row] = values
        return changed


def repeat_twice(flow, body, state):
    return flow.fori_loop(0, 2, lambda i, s: body(s), state)


def count_down(flow, turns, body, state):
    return flow.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, body(s[1])), (turns, state))[1]


def run_block(flow, seed, depth, state, outer):
    """Each choice follows from the seed alone, so both kinds of flow run one program."""
    rng = np.random.default_rng(seed)
    values = [*outer, *state]

    def pick():
        return values[max(rng.integers(len(values), size=2))]

    def inner():
        child, seen = int(rng.integers(1 << 30)), list(values)
        return lambda carried: run_block(flow, child, depth - 1, carried, seen)

    for _ in range(rng.integers(1, 5)):
        a, b, c = pick(), pick(), pick()
        match rng.integers(9 if depth else 6):
            case 0:
                values.append(a + b)
            case 1:
                values.append(a * 3 - b)
            case 2:
                values.append(a[::-1] + b)
            case 3:
                values.append(a ^ b.max(0))
            case 4:
                values.append(flow.update(a, c[0, 0] & 3, b[1]))
            case 5:
                values.append((a.reshape(-1) + 1).reshape(a.shape))
            case 6:
                values += repeat_twice(flow, inner(), (a, b, c))
            case 7:
                values += flow.switch(c[1, 1] & 1, [inner(), inner()], (a, b, c))
            case 8:
                values += count_down(flow, c[2, 0] & 3, inner(), (a, b, c))
    return tuple(pick() for _ in range(STATE))


def feed_back(text, state):
    import ferrule

    model = ferrule.compile(text, target="cuda" if has_gpu() else "cpu")
    history = []
    for _ in range(3):
        state = model(*state)
        history.append([np.array(x) for x in state])
    return history


@pytest.mark.parametrize("columns", [5, 20000])
@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 100))])
def test_random_loop(seed, columns, sandbox):
    state = list(np.random.default_rng(seed).integers(-99, 99, (STATE, 4, columns), np.int32))
    traced = jax.jit(lambda *s: run_block(Traced, seed, 2, s, []), donate_argnums=range(STATE), keep_unused=True)
    for found in sandbox.call(feed_back, traced.lower(*state).as_text(), state):
        state = run_block(Eager, seed, 2, state, [])
        np.testing.assert_array_equal(found, state)

"""A result that is passed back as a donated argument is updated in place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule

ROW = np.arange(4, dtype=np.float32)


def address(array):
    return np.from_dlpack(array).ctypes.data


@pytest.fixture(scope="module")
def append():
    step = jax.jit(lambda cache, i, row: cache.at[i].set(row), donate_argnums=0)
    return ferrule.compile(step, (np.zeros((8, 4), np.float32), np.int32(0), ROW))


def test_a_cache_stays_where_it_is(append):
    given = np.zeros((8, 4), np.float32)
    cache = append(given, 0, ROW)
    first, history = address(cache), []
    for i in range(1, 8):
        history.append(np.asarray(cache))
        old, cache = cache, append(cache, i, ROW + i)
        assert address(cache) == first
        assert old.shape == (0,)
    assert_array_equal(cache, ROW + np.arange(8)[:, None])
    assert [np.count_nonzero(state[:, 1]) for state in history] == list(range(1, 8))
    assert not given.any()
    with pytest.raises(ferrule.Error, match=r"must be f32\[8, 4\]; got f32\[0\]"):
        append(old, 0, ROW)


def test_a_shared_result_is_kept(append):
    cache = append(np.zeros((8, 4), np.float32), 0, ROW)
    shared = np.from_dlpack(cache)
    assert_array_equal(np.asarray(append(cache, 1, ROW))[1], ROW)
    assert not shared[1].any()
    assert cache.shape == (8, 4)


def test_an_optimiser_updates_its_state_in_place():
    def step(state, gradient):
        velocity = state["velocity"] / 2 + gradient
        return {"velocity": velocity, "position": state["position"] - velocity[::-1]}

    state = expected = {"velocity": ROW, "position": ROW * 8}
    model = ferrule.compile(jax.jit(step, donate_argnums=0), (state, ROW))
    state, expected = model(state, ROW), step(expected, ROW)
    places = {address(array) for array in state.values()}
    for _ in range(3):
        state, expected = model(state, ROW), step(expected, ROW)
    assert {address(array) for array in state.values()} == places
    for name, array in state.items():
        assert_array_equal(array, expected[name])


def test_an_array_given_twice_is_not_overwritten():
    model = ferrule.compile(jax.jit(lambda a, b: a + jnp.flip(b), donate_argnums=0), (ROW, ROW))
    x = model(ROW, ROW * 2)
    assert_array_equal(model(x, x), [9, 9, 9, 9])

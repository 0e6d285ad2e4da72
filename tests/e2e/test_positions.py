"""Ops that find positions in long rows, or send many updates to the same ones."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .cases import FLOATS, NUMBERS, exact_case, indices, mask, special, whole
from .harness import differential


def extrema(x):
    return x.argmax(-1), x.argmin(-1)


def last_maximum(x):
    """Looks like argmax, but the last of a tie wins."""

    def keep(a, b):
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
        return lax.select(first, a[0], b[0]), lax.select(first, a[1], b[1])

    return lax.reduce((x, lax.broadcasted_iota(jnp.int32, x.shape, 1)), (np.int32(-9), np.int32(0)), keep, (1,))[1]


EXTREMA = [
    exact_case("vocabulary", extrema, whole(2, 50257, limit=100), dtypes=NUMBERS),
    exact_case("first-nan", extrema, special(60, 300, share=0.02), dtypes=FLOATS),
    exact_case("first-nan-of-many", extrema, special(70001, share=0.001), dtypes=FLOATS),
    exact_case("zeros-tie", lambda x: extrema(x * 0), (9, 100), dtypes=FLOATS),
    exact_case("infinities-tie", lambda x: extrema(x * jnp.inf), np.float32([[1] * 40, [-1] * 40]), dtypes=("f32",)),
    exact_case("booleans", extrema, mask(40, 100, share=0.01), dtypes=("bool",)),
    exact_case("last-of-a-tie", last_maximum, whole(7, 100), dtypes=("i32",)),
]


def segment_sum(x, ids):
    return jax.ops.segment_sum(x, ids, 50)


def segment_sum_to_many(x, ids):
    return jax.ops.segment_sum(x, ids, 300)


def sorted_segment_sum(x, ids):
    return jax.ops.segment_sum(x, jnp.sort(ids), 50, indices_are_sorted=True)


def last_update_wins(x, ids, updates):
    return x.at[ids].set(updates)


def add_at_pairs(x, rows, columns, updates):
    """A column past the end must be dropped, and not reach the next row."""
    return x.at[:, rows, columns].add(updates, mode="drop")


PAIRS = indices(300, lowest=-9, below=9), indices(300, lowest=-11, below=11)
SUMMED = ("f32", "i32", "i8")
UPDATES = [
    exact_case("scalars", segment_sum, whole(20000), indices(20000, lowest=-3, below=55), dtypes=SUMMED),
    exact_case("rows", segment_sum, whole(500, 36), indices(500, below=45), dtypes=SUMMED),
    exact_case("few-updates", segment_sum_to_many, whole(200, 5), indices(200, lowest=-3, below=305), dtypes=SUMMED),
    exact_case("wide-rows", segment_sum, whole(90, 301), indices(90, below=50), dtypes=SUMMED),
    exact_case("many-updates", segment_sum_to_many, whole(30011), indices(30011, lowest=-3, below=305), dtypes=SUMMED),
    exact_case(
        "few-slots", segment_sum, whole(2001, 12, limit=1), indices(2001, lowest=-1, below=5), dtypes=("f32", "i32")
    ),
    exact_case("one-slot", segment_sum, whole(1024), indices(1024, lowest=7, below=8), dtypes=SUMMED),
    exact_case("sorted", sorted_segment_sum, whole(3000), indices(3000, lowest=-3, below=55), dtypes=SUMMED),
    exact_case("sorted-rows", sorted_segment_sum, whole(129, 20), indices(129, below=50), dtypes=SUMMED),
    exact_case("in-order", last_update_wins, (40,), indices(30, 11, below=40), (30, 11), dtypes=NUMBERS),
    exact_case("columns", lambda x, at, y: x.at[:, at].max(y), (5, 30), indices(9, 10, below=30), (5, 9, 10)),
    exact_case("pairs", add_at_pairs, whole(2, 7, 9, 3), *PAIRS, whole(2, 300, 3), dtypes=SUMMED),
]

test_extrema = differential(EXTREMA)
test_updates = differential(UPDATES)

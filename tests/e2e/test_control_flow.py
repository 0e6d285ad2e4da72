"""Loops, branches and updates in place, where tensors take over each other's memory."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from .cases import case, exact_case, indices, whole
from .harness import differential

SUMS = ("f32", "i32")


def repeat(count, step, *state):
    return lax.fori_loop(0, count, lambda i, carried: step(i, *carried), state)


def nested(x, y):
    def outer(i, a, b):
        inner_a, inner_b = repeat(i, lambda j, c, d: (d.at[j].add(1), c), a, b)
        return inner_a + b, inner_b

    return repeat(4, outer, x, y)


def old_and_new(x, i):
    doubled = x + x
    return doubled.at[i].set(7) - doubled


def fill_cache(cache, rows):
    return repeat(5, lambda i, held: (held.at[i + 1].set(held[i] + rows[i]),), cache)


def choose(x, i):
    y = x + 1
    return lax.switch(i, [lambda: y.at[0].set(9), lambda: y, lambda: x[::-1]]) + y


def count(first, limit, step, x):
    return lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + step, s[1] + 1), (first, x))


def reread(x, y):
    """Each new value is written while an old one is still needed."""
    return repeat(3, lambda i, a, b: (a + b, a - b[::-1]), x, y)


def branch_in_loop(x, y):
    def step(i, a, b):
        return lax.switch(i % 3, [lambda: (b, a), lambda: (a + b, a + b), lambda: (a.at[1].add(b[0]), b)])

    return repeat(5, step, x, y)


def invariant_work(x, y):
    return repeat(3, lambda i, a: (a + (y + y).max(0) + (y + y)[::-1],), x)


def collatz(start):
    def step(state):
        number, steps = state
        return lax.cond(number % 2 == 0, lambda: number // 2, lambda: 3 * number + 1), steps + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (start, 0))


def halve_until_small(x):
    return lax.while_loop(lambda a: jnp.abs(a).max() > 0.1, lambda a: a / 2, x)


def halve_each_time(x):
    return repeat(3, lambda i, a: (halve_until_small(a) * 50,), x)


def attend_each_turn(x, w):
    return repeat(4, lambda i, a: (jax.nn.softmax(a @ w) + jax.nn.gelu(a),), x)


def at_size(columns):
    """A small loop is one kernel, and a large one is many."""
    pair = (whole(6, columns), whole(6, columns))
    loops = {
        "swap": lambda x, y: repeat(3, lambda i, a, b: (b, a), x, y),
        "rotate": lambda x, y: repeat(4, lambda i, a, b, c: (b, c, a + b), x, y, x),
        "same-twice": lambda x, y: repeat(2, lambda i, a, b: (a + b,) * 2, x + y, x + y),
        "captured": lambda x, y: repeat(3, lambda i, a: (a.at[i].add((x + y)[0]),), x + y),
        "nested": nested,
        "cache": fill_cache,
        "reread": reread,
        "branch-in-loop": branch_in_loop,
        "invariant-work": invariant_work,
    }
    side = int(columns**0.5) * 3
    return [
        *(exact_case(f"{name}-{columns}", loop, *pair, dtypes=SUMS) for name, loop in loops.items()),
        exact_case(
            f"reads-itself-transposed-{side}",
            lambda x: repeat(3, lambda i, a: (a.T + i.astype(a.dtype),), x),
            whole(side, side),
            dtypes=SUMS,
        ),
        exact_case(
            f"no-turns-{columns}",
            lambda x, i: repeat(i - 5, lambda j, a: (a + a,), x),
            pair[0],
            indices(below=3),
            dtypes=SUMS,
        ),
        case(f"until-small-{columns}", halve_until_small, (5, columns)),
        case(f"until-small-each-time-{columns}", halve_each_time, (5, columns), dtypes=("f32",)),
    ]


def many_kernels_each_turn(x):
    """The host program has more calls in a row, in a loop and after it, than one of LLVM's blocks is given."""
    rotation = jnp.roll(jnp.eye(7, dtype=x.dtype), 1, axis=0)

    def rotate_often(_, y):
        for _ in range(300):
            y = y @ rotation + x
        return (y,)

    return rotate_often(0, *repeat(2, rotate_often, x))


COUNTS = ((0, 10, 3), (-4, 5, 3), (7, 7, 1), (9, 2, 1))

test_control_flow = differential(
    [
        *at_size(9),
        *at_size(40001),
        *(exact_case(f"count-{a}-{b}-{c}", partial(count, a, b, c), whole(3), dtypes=SUMS) for a, b, c in COUNTS),
        exact_case("old-value-still-read", old_and_new, whole(6, 9), indices(below=6), dtypes=SUMS),
        exact_case("collatz", collatz, indices(below=1000, lowest=500), dtypes=("i32",)),
        *(exact_case(f"switch-{i}", choose, whole(7), jnp.int32(i), dtypes=SUMS) for i in (-1, 0, 1, 2, 9)),
        *(
            case(
                f"recurrent-{steps}-{width}",
                lambda xs, w: lax.scan(lambda h, x: 2 * (jnp.tanh(h @ w / len(w) + x),), xs[0], xs),
                (steps, 3, width),
                (width, width),
            )
            for steps, width in ((7, 24), (300, 24), (5, 600))
        ),
        case("fused-ops-in-a-loop", attend_each_turn, (4, 20), (20, 20)),
        exact_case("many-kernels-each-turn", many_kernels_each_turn, whole(3, 7), dtypes=("f32",)),
    ]
)

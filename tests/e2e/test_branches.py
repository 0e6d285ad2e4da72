"""Programs with independent launches, which a GPU runs side by side. A race would change the bits between calls."""

import jax
import jax.numpy as jnp
from jax import lax

from .cases import FLOATS, exact_case, whole
from .harness import differential


def chain(x, w, length):
    for _ in range(length):
        x = (x @ w) % 3
    return x


def uneven_chains(x, *weights):
    """The chains would take over each other's memory, if they ran in order."""
    return sum(chain(x + i, w, 1 + 2 * i % 5) for i, w in enumerate(weights))


def forks_in_turn(x, v, w):
    for _ in range(4):
        x = chain(x, v, 3) + chain(x.T, w, 1).T
    return x


def reads_what_is_then_updated(x, w):
    y = chain(x, w, 1)
    return chain(y, w, 3), lax.dynamic_update_slice(y, x[:8], (x[0, 0].astype(int) + 4, 0))


def in_a_scan(x, v, w):
    return lax.scan(lambda y, _: (chain(y, v, 2) + chain(y + 1, w, 2), y), x, length=3)


def in_a_while(x, v, w):
    def turn(state):
        return state[0] + 1, chain(state[1], v, 2) + chain(state[1] + 1, w, 2)

    return lax.while_loop(lambda state: state[0] < 3, turn, (x[0, 0].astype(int) - 1, x))[1]


def gradients(x, v, w):
    return jax.grad(lambda *factors: jnp.sum(factors[0] @ factors[1] * (factors[0] @ factors[2])), (1, 2))(x, v, w)


SQUARE = whole(136, 136, limit=1)

test_branches = differential(
    [
        exact_case("uneven-chains", uneven_chains, *7 * [SQUARE], dtypes=FLOATS),
        exact_case("forks-in-turn", forks_in_turn, *3 * [SQUARE], dtypes=FLOATS),
        exact_case("reads-what-is-then-updated", reads_what_is_then_updated, SQUARE, SQUARE, dtypes=FLOATS),
        exact_case("in-a-scan", in_a_scan, *3 * [SQUARE], dtypes=FLOATS),
        exact_case("in-a-while", in_a_while, *3 * [SQUARE], dtypes=FLOATS),
        exact_case("gradients", gradients, *3 * [SQUARE], dtypes=("f32",)),
    ]
)

"""sort and top_k. Keys tie often and carry their positions, so a sort that is not stable shows."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

from .cases import FLOATS, NUMBERS, exact_case, indices, mask, special, spell, whole
from .configurations import has_gpu
from .harness import differential
from .sandbox import as_arrays, compile_and_run

TARGET = "cuda" if has_gpu() else "cpu"
LAYOUTS = [
    ((1,), 0),
    ((300, 2), 1),
    ((70, 13), 1),
    ((5, 256), 1),
    ((37, 21), 0),
    ((3, 100, 5), 1),
    ((3, 9001), 1),
    ((20011, 2), 0),
    ((100003,), 0),
]


def with_positions(shape, axis):
    def function(x):
        return lax.sort((x, lax.broadcasted_iota(jnp.int32, shape, axis)), axis)

    return exact_case(f"{spell(shape)}-along-{axis}", function, whole(*shape, limit=100), dtypes=NUMBERS)


def by_two_keys(a, b, c):
    return lax.sort((a, b, c), num_keys=2)


SORTS = [
    *(with_positions(*layout) for layout in LAYOUTS),
    exact_case("nothing", lambda x: (jnp.sort(x, 0), jnp.sort(x, 1)), (0, 5), dtypes=("f32",)),
    exact_case("nans-and-zeros", lambda x: (jnp.sort(x), jnp.argsort(x)), special(4, 700), dtypes=FLOATS),
    exact_case("long-with-nans", lambda x: (jnp.sort(x), jnp.argsort(x)), special(2, 70001), dtypes=FLOATS),
    exact_case("long-descending", lambda x: jnp.argsort(x, descending=True), (131072,), dtypes=NUMBERS),
    exact_case("descending", lambda x: jnp.argsort(x, descending=True), whole(6, 333), dtypes=NUMBERS),
    exact_case("two-keys", by_two_keys, mask(2, 9000), whole(2, 9000), indices(2, 9000, below=99), dtypes=NUMBERS),
    exact_case("of-a-computation", lambda x, y: jnp.sort(x.T + y) * 2, whole(50, 9), whole(50), dtypes=NUMBERS),
    exact_case("top-k", lambda x: lax.top_k(x, 7), whole(3, 10000, limit=100), dtypes=NUMBERS),
    exact_case("top-k-of-nans", lambda x: lax.top_k(x, 40), special(5, 1001, share=0.05), dtypes=("f32",)),
    exact_case("top-k-of-rising", lambda x: lax.top_k(x, 33), np.arange(2000, dtype=np.int32) // 3, dtypes=("i32",)),
    exact_case("near-the-start", lambda x: jnp.argsort(x)[:, 3:20:4], whole(3, 777, limit=50), dtypes=NUMBERS),
]

test_sort = differential(SORTS)


def run_each(text, inputs):
    import ferrule

    model = ferrule.compile(text, target=TARGET)
    return [as_arrays(model(x)) for x in inputs]


def test_symbolic_length(sandbox):
    """The lengths take no merge pass, and odd and even numbers of them."""
    spec = jax.ShapeDtypeStruct(export.symbolic_shape("b, n"), np.int32)
    text = export.export(jax.jit(jnp.argsort))(spec).mlir_module()
    rng = np.random.default_rng(0)
    inputs = [rng.integers(0, 1000, (3, length), np.int32) for length in (1, 37, 8192, 16385, 20000, 40000, 70000)]
    for x, (order,) in zip(inputs, sandbox.call(run_each, text, inputs), strict=True):
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


NOT_AN_ORDER = """
func.func @main(%x: tensor<2x50001xi32>) -> tensor<2x50001xi32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %mixed = stablehlo.multiply %a, %b : tensor<i32>
    %before = stablehlo.compare LT, %mixed, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<2x50001xi32>) -> tensor<2x50001xi32>
  return %sorted : tensor<2x50001xi32>
}
"""


def test_a_comparator_that_is_no_order_reads_only_its_row(sandbox):
    x = np.random.default_rng(0).integers(1, 2**31, (2, 50001), np.int32)
    (result,) = sandbox.call(compile_and_run, NOT_AN_ORDER, {"target": TARGET}, {}, [x])
    assert all(np.isin(got, given).all() for got, given in zip(result, x, strict=True))

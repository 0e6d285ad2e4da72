"""The custom calls and chlo ops that JAX writes for ordinary code, other than for linear algebra."""

import importlib

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from scipy import special

from .expanded import assert_near, by_jax, check_program, normal, sample, text_of
from .sandbox import as_arrays, compile_and_run

X = normal((5, 300), np.float32)


def test_approximate_top_k_is_exact(main_configuration, sandbox, tmp_path):
    text = text_of(lambda x: (lax.approx_max_k(x, 4), lax.approx_min_k(x, 2, 0)), [X])
    truths = [-np.sort(-X)[:, :4], np.argsort(-X)[:, :4], np.sort(X, 0)[:2], np.argsort(X, 0)[:2]]
    check_program(text, [X], truths, main_configuration, sandbox, tmp_path, roundings=0)


def test_mhlo_calls(main_configuration, sandbox, tmp_path):
    text = """func.func @main(%x: tensor<5x300xf32>) -> (tensor<5x3xf32>, tensor<5x3xi32>, tensor<5x300xf32>) {
      %top:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3 : i64, largest = true}, mhlo.version = 1}
        : (tensor<5x300xf32>) -> (tensor<5x3xf32>, tensor<5x3xi32>)
      %erf = stablehlo.custom_call @mhlo.erf(%x) {mhlo.attributes = {}} : (tensor<5x300xf32>) -> tensor<5x300xf32>
      %tan = stablehlo.custom_call @mhlo.tan(%erf) : (tensor<5x300xf32>) -> tensor<5x300xf32>
      return %top#0, %top#1, %tan : tensor<5x3xf32>, tensor<5x3xi32>, tensor<5x300xf32>
    }"""
    truths = [-np.sort(-X)[:, :3], np.argsort(-X)[:, :3], np.tan(special.erf(X.astype(float)))]
    check_program(text, [X], truths, main_configuration, sandbox, tmp_path)


@pytest.mark.parametrize("k", sample(["3", "n - 1"], "3"))
def test_top_k_of_any_length(k, main_configuration, sandbox):
    shape = jax.export.symbolic_shape("b, n", constraints=["n >= 3"])

    def largest(x):
        count = 3 if k == "3" else x.shape[1] - 1
        return *lax.top_k(x, count), lax.approx_max_k(x, count)[0]

    text = jax.export.export(jax.jit(largest))(jax.ShapeDtypeStruct(shape, np.float32)).mlir_module()
    values, places, again = sandbox.call(compile_and_run, text, main_configuration.options, {}, [X])
    np.testing.assert_array_equal(places, np.argsort(-X)[:, : 3 if k == "3" else -1])
    np.testing.assert_array_equal([values, again], 2 * [np.take_along_axis(X, places, 1)])


@pytest.mark.parametrize("batch", sample([(), (2,)], ()))
def test_ragged_dot_and_its_gradients(batch, main_configuration, sandbox, tmp_path):
    """One group is empty, and the last rows are in none."""
    operands = [normal((*batch, 9, 4), np.float32), normal((*batch, 3, 4, 5), np.float32, 1)]
    sizes = np.int32([[2, 0, 5], [4, 4, 1]])[slice(None) if batch else 0]

    def program(lhs, rhs):
        product, pull_back = jax.vjp(
            lambda *both: (jax.vmap(lax.ragged_dot) if batch else lax.ragged_dot)(*both, sizes), lhs, rhs
        )
        return product, *pull_back(product)

    text = text_of(program, operands, "cuda")
    assert "chlo.ragged_dot" in text
    check_program(text, operands, by_jax(program, operands), main_configuration, sandbox, tmp_path)


@pytest.mark.parametrize("rows", ["5", "?"])
def test_broadcasting_ops(rows, main_configuration, sandbox):
    text = f"""!x = tensor<{rows}x300xf32>
    !mask = tensor<{rows}x300xi1>
    func.func @main(%x: !x, %column: tensor<{rows}xf32>, %row: tensor<300xf32>) -> !x {{
      %sum = chlo.broadcast_add %x, %column {{broadcast_dimensions = array<i64: 0>}} : (!x, tensor<{rows}xf32>) -> !x
      %mask = chlo.broadcast_compare %row, %sum {{comparison_direction = #chlo<comparison_direction GT>}}
        : (tensor<300xf32>, !x) -> !mask
      %y = chlo.broadcast_select %mask, %row, %sum : (!mask, tensor<300xf32>, !x) -> !x
      return %y : !x
    }}"""
    (got,) = sandbox.call(compile_and_run, text, main_configuration.options, {}, [X, X[:, 0].copy(), X[0]])
    np.testing.assert_array_equal(got, np.maximum(X + X[:, :1], X[0]))


def test_branches_inside_a_reducer(main_configuration, sandbox, tmp_path):
    def further(a, b):
        return lax.cond(abs(a) > abs(b), lambda: a, lambda: lax.switch(jnp.int32(b < 0), [lambda: abs(b), lambda: b]))

    text = text_of(lambda x: lax.reduce(x, np.float32(0), further, (1,)), [X])
    check_program(text, [X], [X[range(5), abs(X).argmax(1)]], main_configuration, sandbox, tmp_path, roundings=0)


def test_a_loop_inside_a_reducer(main_configuration, sandbox, tmp_path):
    def euclid(a, b):
        return lax.while_loop(lambda s: s[1] != 0, lambda s: (s[1], lax.rem(*s)), (a, b))[0]

    x = (np.random.default_rng(0).integers(1, 9, (6, 19)) * np.arange(1, 20)).astype(np.int32)
    text = text_of(lambda x: [lax.reduce(x, np.int32(0), euclid, (axis,)) for axis in (0, 1)], [x])
    expected = [np.gcd.reduce(x, axis) for axis in (0, 1)]
    check_program(text, [x], expected, main_configuration, sandbox, tmp_path, roundings=0)


def test_a_map_that_is_not_elementwise(main_configuration, sandbox, tmp_path):
    text = """func.func @main(%x: tensor<2x3xi32>, %table: tensor<5xi32>) -> tensor<2x3xi32> {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %y = "stablehlo.map"(%x) ({
      ^bb0(%start: tensor<i32>):
        %pair = stablehlo.dynamic_slice %table, %start, sizes = [2] : (tensor<5xi32>, tensor<i32>) -> tensor<2xi32>
        %sum = stablehlo.reduce(%pair init: %zero) applies stablehlo.add across dimensions = [0]
          : (tensor<2xi32>, tensor<i32>) -> tensor<i32>
        stablehlo.return %sum : tensor<i32>
      }) {dimensions = array<i64: 0, 1>} : (tensor<2x3xi32>) -> tensor<2x3xi32>
      return %y : tensor<2x3xi32>
    }"""
    x, table = np.int32([[0, 3, 1], [2, 2, 0]]), np.int32([1, 10, 100, 1000, 10000])
    check_program(text, [x, table], [table[x] + table[x + 1]], main_configuration, sandbox, tmp_path, roundings=0)


def test_torch_index_select_and_sizes_of_type_index(main_configuration, sandbox, tmp_path):
    text = """func.func @main(%x: tensor<5x3x100xf32>, %i: tensor<5x2xi64>, %n: tensor<1xindex>)
        -> (tensor<5x3x2xf32>, tensor<?xi32>) {
      %y = "stablehlo.torch_index_select"(%x, %i) {dim = 2 : i64, batch_dims = 1 : i64}
        : (tensor<5x3x100xf32>, tensor<5x2xi64>) -> tensor<5x3x2xf32>
      %count = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xindex>) -> tensor<?xi32>
      return %y, %count : tensor<5x3x2xf32>, tensor<?xi32>
    }"""
    x, i = X.reshape(5, 3, 100), np.arange(10).reshape(5, 2) * 9
    truths = [np.take_along_axis(x, i[:, None], 2), np.arange(4)]
    check_program(text, [x, i, np.array([4])], truths, main_configuration, sandbox, tmp_path, roundings=0)


def test_block_scaled_dot(main_configuration, sandbox, tmp_path):
    a, b = (normal((2, rows, 64), np.float32, rows).astype(ml_dtypes.float8_e4m3fn) for rows in (3, 5))
    scales = [np.exp2(normal((2, rows, 2), float).round()).astype(ml_dtypes.float8_e8m0fnu) for rows in (3, 5)]
    lhs, rhs = (x.astype(float) * scale.astype(float).repeat(32, -1) for x, scale in zip((a, b), scales))
    text = text_of(jax.nn.scaled_matmul, [a, b, *scales], "cuda")
    check_program(text, [a, b, *scales], [lhs @ rhs.mT], main_configuration, sandbox, tmp_path)


def test_an_empty_buffer_can_be_filled(main_configuration, sandbox, tmp_path):
    text = text_of(lambda x: lax.empty((2, 5, 300), jnp.float32).at[0].set(x).at[1].set(-x), [X], "cuda")
    assert "AllocateBuffer" in text
    check_program(text, [X], [np.stack([X, -X])], main_configuration, sandbox, tmp_path, roundings=0)


def exported_by_older_jax(name):
    """JAX keeps modules that it once exported, with their inputs and results, in nested dictionaries."""
    module = importlib.import_module(f"jax._src.internal_test_util.export_back_compat_test_data.{name}")
    pending = [value for key, value in vars(module).items() if key.startswith("data")]
    while pending:
        entry = pending.pop()
        if "expected_outputs" in entry:
            yield entry
        else:
            pending.extend(entry.values())


OLDER = [
    "cpu_cholesky_lapack_potrf",
    "cpu_hessenberg_lapack_gehrd",
    "cpu_lu_lapack_getrf",
    "cpu_triangular_solve_blas_trsm",
    "cpu_tridiagonal_solve_lapack_gtsv",
    "cuda_cholesky_solver_potrf",
    "cuda_lu_cusolver_getrf",
    "cuda_lu_pivots_to_permutation",
    "cuda_threefry2x32",
    "cuda_tridiagonal_solve",
    "stablehlo_dynamic_approx_top_k",
    "stablehlo_dynamic_top_k",
]


@pytest.mark.parametrize("name", sample(OLDER, "cuda_threefry2x32", "stablehlo_dynamic_top_k"))
def test_modules_of_older_jax(name, main_configuration, sandbox):
    entries = list(exported_by_older_jax(name))
    assert entries
    for entry in entries:
        inputs = [np.asarray(x) for x in entry["inputs"]]
        results = sandbox.call(run_once, entry["mlir_module_serialized"], main_configuration.options, inputs)
        for got, truth in zip(results, entry["expected_outputs"], strict=True):
            assert_near(got, truth, roundings=4096)


def run_once(module, options, inputs):
    import ferrule

    return as_arrays(ferrule.compile(module, **options)(*inputs))

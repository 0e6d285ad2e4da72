"""Calls from a program to the user's functions: written as text, with `jax.ffi`, and as JAX's callbacks."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import ferrule
from benchmarks.deployed import Tensor

from . import commands

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def target(main_configuration):
    return main_configuration.options["target"]


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def twice(x):
    return jax.ffi.ffi_call("twice", like(x))(x + 1) * 3


def test_a_handler_runs_between_kernels(target):
    model = ferrule.compile(twice, (X,), target, custom_calls={"twice": lambda x: 2 * x})
    for x in (X, -X, X):
        np.testing.assert_array_equal(model(x), (x + 1) * 6)


def test_each_model_has_its_own_handlers(target, tmp_path):
    ferrule.compile(twice, (X,), target, custom_calls={"twice": np.sin}).save(tmp_path / "m.fexe")
    models = [ferrule.load(tmp_path / "m.fexe", custom_calls={"twice": f}) for f in (np.negative, np.square)]
    np.testing.assert_array_equal(models[0](X), (X + 1) * -3)
    np.testing.assert_array_equal(models[1](X), (X + 1) ** 2 * 3)
    with pytest.raises(ferrule.Error, match="'twice' was given no handler"):
        ferrule.load(tmp_path / "m.fexe")


def test_an_unknown_call_is_named_when_compiled():
    with pytest.raises(ferrule.Error, match="custom call 'twice' is unknown"):
        ferrule.compile(twice, (X,), custom_calls={"thrice": np.sin})


def test_attributes_arrive_bit_for_bit(target):
    given = {
        "large": np.uint64(2**63 - 1),
        "small": np.int8(-3),
        "odd": np.float32(-np.inf),
        "flag": True,
        "text": 'a "é"\n\0b',
        "sizes": np.array([3, -1, 4], np.int64),
        "same": np.full(3, 0.1),
    }
    seen = {}

    def record(x, **attributes):
        seen.update(attributes)
        return x

    def function(x):
        return jax.ffi.ffi_call("record", like(x))(x, **given, nested={"inner": np.int32(7)})

    ferrule.compile(function, (X,), target, custom_calls={"record": record})(X)
    assert seen.pop("nested.inner") == 7
    assert seen.pop("text") == given.pop("text")
    assert seen.keys() == given.keys()
    for name, value in given.items():
        np.testing.assert_array_equal(seen[name], value, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, jnp.bfloat16, np.bool_])
def test_layouts_order_the_dimensions(dtype, target):
    x = (X % 5 + 1j * X).astype(dtype) if dtype is np.complex64 else (X % 5).astype(dtype)

    def function(x):
        return jax.ffi.ffi_call("move", like(x), input_layouts=[(2, 0, 1)], output_layouts=(1, 2, 0))(x)

    def move(stored):
        np.testing.assert_array_equal(stored, x.transpose(2, 0, 1), strict=True)
        return np.flip(x).transpose(1, 2, 0)

    model = ferrule.compile(function, (x,), target, custom_calls={"move": move})
    np.testing.assert_array_equal(model(x), np.flip(x))


def test_an_aliased_operand_survives_if_it_is_needed(target):
    def function(x):
        y = x + 1
        call = jax.ffi.ffi_call("both", (like(x), like(x)), input_output_aliases={0: 1, 1: 0})
        return *call(x, y), x, y

    x = X.copy()
    results = ferrule.compile(function, (x,), target, custom_calls={"both": lambda a, b: (a * b, a - b)})(x)
    np.testing.assert_array_equal([*map(np.asarray, results), x], [X * (X + 1), X * 0 - 1, X, X + 1, X])


def test_tuples_and_tokens(target):
    text = """
    func.func @main(%x: tensor<2xi32>, %t: !stablehlo.token) -> (tensor<2xi32>, !stablehlo.token) {
      %in:2 = "stablehlo.infeed"(%t) {infeed_config = "left"} : (!stablehlo.token) -> (tensor<2xi32>, !stablehlo.token)
      %pair = stablehlo.tuple %x, %in#0 : tuple<tensor<2xi32>, tensor<2xi32>>
      %one = stablehlo.custom_call @add(%pair) {backend_config = "opaque", output_operand_aliases = [
          #stablehlo.output_operand_alias<output_tuple_indices = [0], operand_index = 0, operand_tuple_indices = [1]>]}
          : (tuple<tensor<2xi32>, tensor<2xi32>>) -> tuple<tensor<2xi32>>
      %sum = stablehlo.get_tuple_element %one[0] : (tuple<tensor<2xi32>>) -> tensor<2xi32>
      %out = "stablehlo.outfeed"(%sum, %x, %in#1) : (tensor<2xi32>, tensor<2xi32>, !stablehlo.token) -> !stablehlo.token
      %sent = "stablehlo.send"(%x, %out) {channel_handle = #stablehlo.channel_handle<handle = 5, type = 2>,
          is_host_transfer = true} : (tensor<2xi32>, !stablehlo.token) -> !stablehlo.token
      %all = stablehlo.after_all %sent, %t : !stablehlo.token
      return %sum, %all : tensor<2xi32>, !stablehlo.token
    }"""
    fed = []
    handlers = {
        "infeed": lambda config: np.full(2, len(config), np.int32),
        "add": lambda a, b, backend_config: a + b * len(backend_config),
        "outfeed": lambda *arrays: fed.extend(array.tolist() for array in arrays),
        "send": lambda array, channel: fed.append((array.tolist(), channel)),
    }
    total, token = ferrule.compile(text, target=target, custom_calls=handlers)(np.int32([1, 2]), np.zeros(0, bool))
    assert (np.asarray(total).tolist(), token.shape) == ([25, 26], (0,))
    assert fed == [[25, 26], [1, 2], ([1, 2], 5)]


def test_symbolic_sizes(target):
    def function(x):
        longer = jax.ShapeDtypeStruct((2 * x.shape[0], 4), x.dtype)
        return jax.ffi.ffi_call("repeat", longer, input_layouts=[(1, 0)])(x * 2) + 1

    check = jax.export.DisabledSafetyCheck.custom_call("repeat")
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.float32)
    exported = jax.export.export(jax.jit(function), disabled_checks=[check])(spec)
    model = ferrule.compile(exported, target=target, custom_calls={"repeat": lambda columns: columns.T.repeat(2, 0)})
    for x in (X[0], X.reshape(6, 4)):
        np.testing.assert_array_equal(model(x), 2 * x.repeat(2, 0) + 1)


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (lambda x: 1 // 0, "twice: ZeroDivisionError"),
        (lambda x: x[0], r"result 0 must be float32\[2, 3, 4\]; got float32\[3, 4\]"),
        (lambda x: (x, x), "gave 2 results; the call has 1"),
    ],
)
def test_a_failure_ends_only_that_call(handler, message, target):
    handlers = [handler, np.negative]
    model = ferrule.compile(twice, (X,), target, custom_calls={"twice": lambda x: handlers.pop(0)(x)})
    with pytest.raises(ferrule.Error, match=message) as caught:
        model(X)
    assert isinstance(caught.value.__cause__, ZeroDivisionError | TypeError)
    np.testing.assert_array_equal(model(X), (X + 1) * -3)


def test_an_interrupt_passes_through():
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ferrule.compile(twice, (X,), custom_calls={"twice": interrupt})(X)


def test_effects_keep_their_order_in_loops_and_branches(target, capsys):
    def function(x):
        def proceed(i):
            jax.debug.print("test {}", i, ordered=True)
            return i < 2

        def step(i):
            jax.lax.cond(i == 1, lambda: jax.debug.print("one {x}", x=x, ordered=True), lambda: None)
            return i + 1

        jax.lax.while_loop(proceed, step, 0)
        jax.lax.scan(lambda _, i: (jax.debug.print("scan {}", i), None), None, jnp.arange(2))
        jax.debug.print("done")
        return x + 1

    assert np.asarray(ferrule.compile(function, (1.5,), target)(2.5)) == 3.5
    assert capsys.readouterr().out.split("\n") == [
        *("test 0", "test 1", "one 2.5", "test 2"),
        *("scan 0", "scan 1", "done", ""),
    ]


def test_callbacks_give_what_jax_gives(target):
    counts = []
    offset = np.linspace(0, 1, 24, dtype=np.float32).reshape(X.shape)

    def count(x):
        counts.append(1)
        return np.int32(len(counts))

    def function(x):
        parts = jax.pure_callback(lambda t: {"a": np.sort(t[0]), "b": t[1] > 3}, {"a": x, "b": x > 3}, (-x, x))
        turns = [io_callback(count, np.int32(0), x, ordered=True) for _ in range(2)]
        return parts["a"] + offset, parts["b"], turns

    got = ferrule.compile(function, (X,), target)(X)
    counts.clear()
    jax.tree.map(np.testing.assert_array_equal, got, jax.jit(function)(X))


def test_a_callback_cannot_be_saved(tmp_path):
    function = jax.jit(lambda x: jax.pure_callback(np.sin, x, x))
    with pytest.raises(ferrule.Error, match="pure_callback"):
        ferrule.compile(function, (X,)).save(tmp_path / "m.fexe")
    with pytest.raises(ferrule.Error, match="calls back into Python"):
        ferrule.compile(function, (X,), output=tmp_path / "m.fexe")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ferrule.Error, match="'xla_ffi_python_cpu_callback' is a Python callback"):
        ferrule.compile(function.lower(X).as_text())


def test_a_pallas_kernel_is_refused_unless_interpreted():
    from jax.experimental import pallas

    def kernel(x, y):
        y[...] = x[...] + 1

    x = np.ones((8, 128), np.float32)
    lowered = jax.jit(pallas.pallas_call(kernel, like(x))).trace(x).lower(lowering_platforms=("tpu",))
    with pytest.raises(ferrule.Error, match="is a Pallas kernel"):
        ferrule.compile(lowered)
    with pytest.raises(ferrule.Error, match="has a Pallas kernel"):
        ferrule.compile(pallas.pallas_call(kernel, like(x)), (x,))
    np.testing.assert_array_equal(ferrule.compile(pallas.pallas_call(kernel, like(x), interpret=True), (x,))(x), x + 1)


class Call(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("counts", ctypes.c_size_t * 3),
        ("operands", ctypes.POINTER(Tensor)),
        ("results", ctypes.POINTER(Tensor)),
        ("attributes", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
    )


def test_a_handler_in_c_updates_device_memory_in_place(target, tmp_path):
    """It copies the last row over the first, so the other rows show that the result began as the operand."""

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(Call), ctypes.c_void_p)
    def handler(call, data):
        result, row = call[0].results[0], X[0].nbytes
        to, source = ctypes.c_void_p(result.data), ctypes.c_void_p(result.data + row * (result.shape[0] - 1))
        if result.device[0]:
            stream = ctypes.c_void_p(call[0].stream)
            ctypes.CDLL("libcuda.so.1").cuMemcpyDtoDAsync_v2(to, source, ctypes.c_size_t(row), stream)
        else:
            ctypes.memmove(to, source, row)

    lowered = jax.jit(lambda x: jax.ffi.ffi_call("rows", like(x), input_output_aliases={0: 0})(x + 1) * 2).lower(X)
    source, executable = tmp_path / "m.mlir", tmp_path / "m.fexe"
    source.write_text(lowered.as_text())
    commands.succeed("ferrule-compile", source, "--custom-calls=rows", f"--target={target}", "-o", executable)
    assert "'rows' was given no handler" in commands.run("ferrule-run", executable, "--benchmark").stderr

    api, model = ctypes.CDLL(str(commands.BIN.parent / "lib/libferrule_runtime.so")), ctypes.c_void_p()
    assert api.ferrule_load_file(bytes(executable), ctypes.byref(model)) == 0
    assert api.ferrule_bind_handler(model, b"rows", None, None, 1) != 0
    assert api.ferrule_bind_handler(model, b"rows", handler, None, 1) == 0
    assert api.ferrule_initialize(model, 0) == 0
    for x in (X, X * 3, -X):
        y = np.empty_like(x)
        given, taken = (
            ctypes.byref(Tensor(b"f32", 3, a.ctypes.shape_as(ctypes.c_int64), a.ctypes.data)) for a in (x, y)
        )
        one = ctypes.c_size_t(1)
        assert api.ferrule_call(model, ctypes.c_size_t(0), given, one, taken, one, None) == 0
        np.testing.assert_array_equal(y, (x[[1, 1]] + 1) * 2)
    api.ferrule_destroy(model)

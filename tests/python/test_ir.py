"""`ferrule.ir`: walking, building and rewriting IR, dialects in IRDL, and handles that outlive what they name."""

import gc
import random

import ml_dtypes
import numpy as np
import pytest

import ferrule
from ferrule import ir, pipeline

VECTOR = "tensor<4xf32>"
X = np.array([-2, -0.5, 1, 3], np.float32)
TEXT = """
func.func @main(%x: tensor<4xf32> loc("x")) -> tensor<4xf32> {
  %c = stablehlo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %s = stablehlo.add %x, %c : tensor<4xf32>
  %r = stablehlo.reverse %s, dims = [0] : tensor<4xf32>
  return %r : tensor<4xf32>
}"""
TOY = ir.Dialect("toy").op("scale", operands=["T"], results=["T"], attributes=["by"])
TOY_TEXT = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "toy.scale"(%x) {by = 3.0} : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@ir.rewrite("toy.scale")
def lower(op, b):
    (x,) = op.operands
    return b.op("stablehlo.multiply", x, b.constant(op.attributes["by"].value, like=x))


def first(module, name):
    return next(module.walk(name))


def test_walking():
    module = ir.parse(TEXT)
    names = "builtin.module func.func stablehlo.constant stablehlo.add stablehlo.reverse func.return"
    assert [op.name for op in module.walk()] == names.split()
    function, add = first(module, "func.func"), first(module, "stablehlo.add")
    x, c = add.operands
    assert (x.producer, [x], x.users) == (None, function.blocks[0].arguments, [add])
    assert (add.block.parent, function.block.parent, module.block) == (function, module, None)
    assert (x.type, x.type.shape, x.type.element, x.type.dtype) == (VECTOR, (4,), "f32", np.float32)
    assert c.producer.attributes["value"].value.tolist() == [1, 2, 3, 4]
    assert add.result.users[0].attributes["dimensions"].value.tolist() == [0]
    assert function.attributes["sym_name"].value == "main"
    assert add.location == 'loc("<text>":4:8)'


def test_types():
    assert ir.tensor([None, 3], "bf16") == "tensor<?x3xbf16>"
    sized = ir.Type("tensor<?x3xcomplex<f32>, #stablehlo.bounds<16, ?>>")
    assert (sized.shape, sized.element, ir.Type("tensor<i1>").shape) == ((None, 3), "complex<f32>", ())


VALUES = [True, -7, 0.1, float("inf"), 'a "b"\n\\ é', [1, 2], [], ["a", 2.5], np.uint64(2**63), np.float16(1.5)]
ARRAYS = [np.arange(6).reshape(3, 2).T, np.arange(11) % 3 == 0, np.ones((2, 3), ml_dtypes.bfloat16), np.zeros((0, 2))]


@pytest.mark.parametrize("value", [*VALUES, *ARRAYS, np.array(True), np.array([1 + 2j], np.complex64)], ids=str)
def test_an_attribute_gives_its_value_back(value):
    module = ir.Module()
    module.attributes["test.value"] = value
    for each in module, ir.parse(str(module)):
        back = each.attributes["test.value"].value
        assert np.array_equal(back, value)
        assert not isinstance(value, np.ndarray) or back.dtype == value.dtype


def test_building_a_function_with_a_region():
    module = ir.Module()
    body = module.add_function("main", [VECTOR], ["tensor<f32>"])
    b = ir.Builder(body)
    (x,) = body.arguments
    direction = ir.Attribute("#stablehlo<comparison_direction GT>")
    positive = b.op("stablehlo.compare", x, b.constant(0, like=x), type="tensor<4xi1>", comparison_direction=direction)
    chosen = b.op("stablehlo.select", positive, x, b.constant([10, 20, 30, 40], like=x), type=VECTOR)
    scalar = "tensor<f32>"
    operands = chosen, b.constant(np.float32(0))
    total = b.create("stablehlo.reduce", operands, [scalar], {"dimensions": [0]}, regions=[[scalar, scalar]])
    inner = ir.Builder(total.blocks[0])
    inner.create("stablehlo.return", [inner.op("stablehlo.add", *total.blocks[0].arguments)])
    b.create("func.return", total.results)
    module.verify()
    assert ferrule.compile(module)(X) == 10 + 20 + 1 + 3


def test_a_dialect_is_parsed_verified_and_lowered():
    module = ir.parse(TOY_TEXT, [TOY])
    np.testing.assert_array_equal(ferrule.compile(module, pipeline=[lower, *pipeline.default()])(X), 3 * X)
    np.testing.assert_array_equal(ferrule.compile(TOY_TEXT, pipeline=[TOY, lower, *pipeline.default()])(X), 3 * X)
    assert lower(module) == 1
    np.testing.assert_array_equal(ferrule.compile(module)(X), 3 * X)
    with pytest.raises(ferrule.Error, match=r"<text>:3:8: .*expected 'tensor<4xf32>' but got 'tensor<4xi32>'"):
        ir.parse(
            TOY_TEXT.replace(
                "-> tensor<4xf32>\n  return %y : tensor<4xf32>", "-> tensor<4xi32>\n  return %x : tensor<4xf32>"
            ),
            [TOY],
        )
    with pytest.raises(ferrule.Error, match='"by" is expected'):
        ir.parse(TOY_TEXT.replace("{by = 3.0}", ""), [TOY])
    with pytest.raises(ferrule.Error, match=r"'toy\.scale' op is not supported"):
        ferrule.compile(TOY_TEXT, pipeline=[TOY, *pipeline.default()])


@pytest.mark.parametrize("name", ["arith", "linalg", "toy"])
def test_a_dialect_needs_a_name_of_its_own(name):
    with pytest.raises(ferrule.Error, match=f"already a dialect '{name}'"):
        ir.parse(TEXT, [TOY, ir.Dialect(name)])


def test_a_stage_declares_a_dialect():
    def double(module):
        module.declare(TOY)
        result = first(module, "stablehlo.reverse").result
        result.replace_uses(ir.Builder(first(module, "func.return")).op("toy.scale", result, by=2))

    model = ferrule.compile(TEXT, pipeline=["import", double, lower, *pipeline.default()[1:]])
    np.testing.assert_array_equal(model(X), 2 * (X + np.arange(1, 5))[::-1])


def test_a_rewrite_that_never_settles_is_stopped():
    @ir.rewrite("stablehlo.add")
    def swap(op, b):
        return b.op("stablehlo.add", *op.operands[::-1])

    with pytest.raises(ferrule.Error, match="'swap' has not settled"):
        swap(ir.parse(TEXT))


def test_a_stale_handle_raises():
    module = ir.parse(TEXT)
    reverse, add = first(module, "stablehlo.reverse"), first(module, "stablehlo.add")
    result = reverse.result
    reverse.replace(add.result)
    for use in (lambda: reverse.name, lambda: result.type, lambda: add.set_operand(0, result), reverse.erase):
        with pytest.raises(ferrule.Error, match="stale"):
            use()
    module.run("cse")
    with pytest.raises(ferrule.Error, match="stale"):
        str(add)
    assert "stablehlo.add" in str(module)

    kept = []
    ferrule.compile(TEXT, pipeline=[lambda module: kept.extend(module.walk()), *pipeline.default()])
    assert [op.is_valid for op in kept] == [False] * 6
    with pytest.raises(ferrule.Error, match="its stage has ended"):
        str(kept[0])


def test_a_handle_keeps_its_module():
    add = first(ir.parse(TEXT), "stablehlo.add")
    gc.collect()
    assert add.operands[1].producer.name == "stablehlo.constant"


MISUSES = {
    "while 'stablehlo.reverse' uses it": lambda m, add: add.erase(),
    "the module cannot be erased": lambda m, add: m.erase(),
    "cannot move into itself": lambda m, add: add.block.parent.move_before(add),
    "belongs to another module": lambda m, add: add.set_operand(0, first(ir.parse(TEXT), "stablehlo.add").result),
    "has no operand 2": lambda m, add: add.set_operand(2, add.result),
    "there is no op 'stablehlo.plus'": lambda m, add: ir.Builder(add).op("stablehlo.plus", *add.operands),
    "expected a ferrule.ir.Value; got Operation": lambda m, add: ir.Builder(add).create("stablehlo.abs", [add]),
    "cannot read 'tensor<'": lambda m, add: ir.Builder(add).op("stablehlo.abs", add.result, type="tensor<"),
    "nested more than 256": lambda m, add: add.attributes.update(a=ir.Attribute("[" * 100_000)),
    "another kind of attribute": lambda m, add: ir.Builder(add).op("stablehlo.reverse", add.result, dimensions="0"),
    "takes no operands": lambda m, add: ir.Builder(add).op("stablehlo.constant", add.result),
    "beside the module": lambda m, add: ir.Builder(m).create("func.return"),
}


@pytest.mark.parametrize("message", MISUSES)
def test_a_misuse_is_refused_and_changes_nothing(message):
    module = ir.parse(TEXT)
    before = str(module)
    with pytest.raises(ferrule.Error, match=message):
        MISUSES[message](module, first(module, "stablehlo.add"))
    assert str(module) == before


def test_nesting_is_limited():
    op = ir.Module()
    with pytest.raises(ferrule.Error, match="nested at most 128 deep"):
        for _ in range(200):
            op = ir.Builder(op.blocks[0]).create("builtin.module", regions=[[]])


@pytest.mark.parametrize("seed", range(10))
def test_random_edits_never_reach_what_is_gone(seed):
    """A handle is valid just if a walk still finds its op, and IR that verifies can be read back."""
    choose = random.Random(seed).choice
    module = ir.parse(TEXT)
    ops, values = set(), []
    edits = [
        lambda op: op.erase(),
        lambda op: op.move_before(choose(listed)),
        lambda op: op.set_operand(choose([0, 1]), choose(values)),
        lambda op: choose(values).replace_uses(choose(values)),
        lambda op: ir.Builder(op).op("stablehlo.add", choose(values), choose(values)),
        lambda op: ir.Builder(op).create("scf.execute_region", [], [VECTOR], regions=[[VECTOR]]),
        lambda op: ir.Builder(choose(op.blocks or [op])).create("scf.yield", [choose(values)]),
        lambda op: ir.parse(str(module)) if module.verify() is None else None,
    ]
    for _ in range(200):
        alive = set(module.walk())
        ops |= alive
        assert {op for op in ops if op.is_valid} == alive
        listed = sorted(ops, key=hash)
        values += [v for op in listed if op.is_valid for v in op.results if v not in values]
        try:
            choose(edits)(choose(listed))
        except ferrule.Error as error:
            assert "crashed" not in str(error)

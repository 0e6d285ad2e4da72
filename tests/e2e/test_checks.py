"""The comparisons of self-checking programs, on both sides of each limit."""

import pytest

import ferrule

from . import commands

NAN, INFINITY = "0x7FC00000", "0x7F800000"

# A check, an element type, two values, and whether they pass.
CALLS = [
    ("expect_eq", "f32", "0.0", "-0.0", True),
    ("expect_eq", "f32", NAN, NAN, False),
    ("expect_eq", "f64", "1.0", "1.0000000000000002", False),
    ("expect_eq", "ui64", "18446744073709551615", "18446744073709551614", False),
    ("expect_eq", "i4", "-8", "-8", True),
    ("expect_eq", "i1", "true", "false", False),
    ("expect_eq", "complex<f32>", "(1.0, 2.0)", "(1.0, 3.0)", False),
    ("expect_almost_eq", "f32", "1.0", "1.0009", True),
    ("expect_almost_eq", "f32", "1.0", "1.0011", False),
    ("expect_almost_eq", "f32", NAN, "0xFFC00001", True),
    ("expect_almost_eq", "f32", NAN, "0.0", False),
    ("expect_almost_eq", "f32", INFINITY, INFINITY, True),
    ("expect_almost_eq", "f32", INFINITY, "0xFF800000", False),
    ("expect_close", "f32", "0x3F7FFFFF", "0x3F800002", True),
    ("expect_close", "f32", "0x3F7FFFFF", "0x3F800003", False),
    ("expect_close", "bf16", "0x8001", "0x0002", True),
    ("expect_close", "bf16", "0x8002", "0x0002", False),
    ("expect_close", "f8E4M3FN", "0xC0", "0xC4", False),
    ("expect_close", "f32", "0x7F7FFFFF", INFINITY, False),
    ("expect_close", "f32", NAN, NAN, True),
    ("expect_close", "complex<f64>", "(1.0, 1.0)", "(1.0, 1.000000000000001)", False),
    ("eq", "f32", "1.0", "1.00009", True),
    ("eq", "f32", "1.0", "1.00011", False),
    ("eq", "i8", "1", "2", False),
]
# An op on %a, which is 1, and %b, which is two steps more.
OPS = [
    ("check.expect_eq %a, %a : tensor<f32>", True),
    ("check.expect_eq_const %b, dense<1.0> : tensor<f32>", False),
    ('"check.expect_eq_const"(%a) <{value = dense<2.0> : tensor<f32>}> : (tensor<f32>) -> ()', False),
    ("check.expect_almost_eq_const %a, dense<1.00011> : tensor<f32>", False),
    ("check.expect_almost_eq_const %a, dense<1.4> : tensor<f32>, tolerance = 0.5", True),
    ("check.expect_almost_eq %a, %b, tolerance = 1.0e-8 : tensor<f32>", False),
    ("check.expect_close %a, %b, max_ulp_difference = 2 : tensor<f32>, tensor<f32>", True),
    ("check.expect_close %a, %b, max_ulp_difference = 1 : tensor<f32>, tensor<f32>", False),
    ("check.expect_close %a, %b, max_ulp_difference = 5, min_ulp_difference = 3 : tensor<f32>, tensor<f32>", False),
]


def program(tensor, a, b, check):
    return f"""func.func @main() {{
      %a = stablehlo.constant dense<{a}> : {tensor}
      %b = stablehlo.constant dense<{b}> : {tensor}
      {check}
      return
    }}"""


def call(name, tensor, a, b):
    return program(tensor, a, b, f"stablehlo.custom_call @check.{name}(%a, %b) : ({tensor}, {tensor}) -> ()")


def holds(text, **options):
    model = ferrule.compile(text, **options)
    try:
        model()
    except ferrule.Error as error:
        if "; expected " not in str(error):
            raise
        return False
    return True


@pytest.mark.parametrize(("name", "element", "a", "b", "passes"), CALLS)
def test_call(name, element, a, b, passes, main_configuration):
    assert holds(call(name, f"tensor<{element}>", a, b), **main_configuration.options) == passes


@pytest.mark.parametrize(("op", "passes"), OPS)
def test_op(op, passes):
    assert holds(program("tensor<f32>", "1.0", "0x3F800002", op)) == passes


def test_the_command_shows_the_first_difference(tmp_path):
    source, executable = tmp_path / "m.mlir", tmp_path / "m.fexe"
    source.write_text(call("expect_eq", "tensor<2x3xi32>", "[[1, 2, 3], [4, 5, 6]]", "[[1, 2, 3], [4, -7, 8]]"))
    commands.succeed("ferrule-compile", source, "-o", executable)
    result = commands.run("ferrule-run", executable)
    assert result.returncode == 1
    assert result.stderr == "ferrule-run: check.expect_eq: line 4: element [1, 1] of i32[2, 3] is 5; expected -7\n"


def test_integers_are_never_merely_close():
    with pytest.raises(ferrule.Error, match=r"'check\.expect_close' needs floats"):
        ferrule.compile(call("expect_close", "tensor<i32>", "1", "1"))

"""Inputs that once crashed a parser, cut down to what matters. The fuzzer takes the texts as seeds too."""

import re

import numpy as np
import pytest

import ferrule

from .onnx_text import parse


def taking(type):
    return f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}"


def reading_global(value):
    return f"""ml_program.global private @g({value}) : tensor<99xi64>
    func.func @main() -> tensor<99xi64> {{
      %x = ml_program.global_load_const @g : tensor<99xi64>
      return %x : tensor<99xi64>
    }}"""


MLIR = {
    "array-of-indices": ("func.func @main() attributes {a = array<index: 1>} { return }", "type of an array"),
    "array-of-an-alias": (
        "!t = index\nfunc.func @main() attributes {a = array // c\n< !t: 1>} { return }",
        "type of an array",
    ),
    "resource-with-no-alignment": (
        """func.func @main() attributes {a = dense_resource<a> : tensor<1xi8>} { return }
        {-# dialect_resources: {builtin: {a: "0x00000000AA"}} #-}""",
        "must start with an alignment",
    ),
    "far-result": ("func.func @main(%x: tensor<f32>) { return %x#2147483649 : tensor<f32> }", "among its op's results"),
    "vast-bounds": (
        "func.func @main(%x: tensor<i32> {plan.value_bounds ="
        " #plan.bounds<value, dense<0> : tensor<99999999999xi32>, dense<1> : tensor<i32>>}) { return }",
        "a bound may have at most",
    ),
    "bound-whose-count-overflows": (
        "func.func @main(%x: tensor<i32> {plan.value_bounds ="
        f" #plan.bounds<value, dense<0> : tensor<{2**62}x3xi4>, [1]>}}) {{ return }}",
        "a bound may have at most",
    ),
    "sizes-of-another-rank": (taking("tensor<?x?xf32, #ferrule.sizes<()[s0] -> (s0), [1, 4]>>"), "a size for each"),
    "sizes-of-another-shape": (taking("tensor<?x2xf32, #ferrule.sizes<()[s0] -> (s0, 3), [1, 4]>>"), "a size for each"),
    "size-of-nothing": (
        "func.func @main() { %n = ferrule.size <() -> (), []> : tensor<i32> return }",
        "needs 1 sizes; got 0",
    ),
    "limits-that-descend": (taking("tensor<?xf32, #ferrule.sizes<()[s0] -> (s0), [4, 1]>>"), "limits must ascend"),
    "global-of-a-narrower-value": (reading_global("dense<[1, 2]> : tensor<2xi8>"), "needs a value of type"),
    "global-of-a-shorter-value": (reading_global("dense<[1, 2]> : tensor<2xi64>"), "needs a value of type"),
    "global-of-a-list": (reading_global("[]"), "needs a dense value"),
    "manual-computation-with-no-end": (
        """func.func @main() {
          "sdy.manual_computation"() ({ %x = "sdy.other"() : () -> tensor<f32> }) : () -> ()
          return
        }""",
        "ends with sdy.return",
    ),
    "vast-operand-of-a-layer": (
        f"""func.func @main(%x: tensor<{2**62}x{2**62}xf32>) {{
          %y = tensorrt.identity %x : tensor<{2**62}x{2**62}xf32> to tensor<{2**62}x{2**62}xf32>
          return
        }}""",
        f"shape {2**62}x{2**62} is larger than any memory",
    ),
    "vast-resize": (
        """func.func @main(%x: tensor<1x1x2xf32>) -> tensor<1x1x99999999999xf32> {
          %y = tensorrt.resize_nearest {
            coordinateTransformation = #tensorrt.resize_coordinate_transformation<kASYMMETRIC>,
            nearestRounding = #tensorrt.resize_round_mode<kFLOOR>,
            selectorForSinglePixel = #tensorrt.resize_selector<kFORMULA>
          } %x : (tensor<1x1x2xf32>) -> tensor<1x1x99999999999xf32>
          return %y : tensor<1x1x99999999999xf32>
        }""",
        "can resize an axis to more than",
    ),
    "onnx-vector": (
        """module attributes {onnx.opsets = {ai.onnx = 21}} { func.func @main() {
          %x = "onnx.Constant"() {value = dense<1.0> : vector<2xf32>} : () -> !onnx.unknown
          return
        } }""",
        "must be a tensor of numbers",
    ),
    "vast-empty-constant": (
        """module attributes {onnx.opsets = {ai.onnx = 21}} { func.func @main() {
          %x = "onnx.Constant"() {value = dense<1.0> : tensor<4294967297x4294967297x0xf64>} : () -> !onnx.unknown
          return
        } }""",
        "larger than any memory",
    ),
    "onnx-indices": (
        "module attributes {onnx.opsets = {ai.onnx = 21}} { func.func @main(%x: tensor<2xindex>) { return } }",
        "must be a tensor of numbers",
    ),
}

POINTER = "%p: !tt.ptr<f32>, %n: i64, %i: i32"
BLOCK = "!tt.ptr<tensor<4xf32>>"
MAKE_BLOCK = f"%b = tt.make_tensor_ptr %p, [%n], [%n], [%i] {{order = array<i32: 0>}} : {BLOCK}"
TOKEN = "%t = ttg.async_commit_group"
MEMORY = "f32, #ttg.layout, #ttg.shared_memory"
POINTERS_IN_MEMORY = "!ttg.memdesc<4x!tt.ptr<f32>, #ttg.layout, #ttg.shared_memory, mutable>"
# The body of a kernel.
TRITON = {
    "printed-token": (
        f'{TOKEN} tt.print "" {{hex = false, isSigned = array<i32: 0>}} : %t : !ttg.async.token',
        "works on numbers",
    ),
    "tile-of-tokens": (f"{TOKEN} %s = tt.splat %t : !ttg.async.token -> tensor<4x!ttg.async.token>", "cannot hold"),
    "block-pointer-as-a-pointer": (f"{MAKE_BLOCK} %q = tt.addptr %b, %i : {BLOCK}, i32", "works on numbers"),
    "block-pointer-of-another-rank": (
        f"%b = tt.make_tensor_ptr %p, [%n, %n], [%n, %n], [%i, %i] {{order = array<i32: 0>}} : {BLOCK}",
        "a size, a stride and an offset for each dimension",
    ),
    "block-pointer-to-a-number": (
        "%b = tt.make_tensor_ptr %p, [%n], [%n], [%i] {order = array<i32: 0>} : !tt.ptr<f32>",
        "must give a pointer to a tile",
    ),
    "memory-of-another-shape": (
        "%x = arith.constant dense<0.0> : tensor<4xf32>"
        f" %m = ttg.local_alloc %x : (tensor<4xf32>) -> !ttg.memdesc<2x2x{MEMORY}>",
        "must keep the shape",
    ),
    "vast-memory": (f"%m = ttg.local_alloc : () -> !ttg.memdesc<1048576x1048576x{MEMORY}>", "cannot hold"),
    "foreign-terminator": ("llvm.unreachable ^next:", "'llvm.unreachable' is not supported"),
    "pointers-from-shared-memory": (
        f"%m = ttg.local_alloc : () -> {POINTERS_IN_MEMORY}"
        f" %q = ttg.local_load %m : {POINTERS_IN_MEMORY} -> tensor<4x!tt.ptr<f32>>"
        " %x = tt.load %q : tensor<4x!tt.ptr<f32>>",
        "cannot give pointers",
    ),
    "integer-of-no-bits": ("%x = tt.load %p {hint = 0 : i0} : !tt.ptr<f32>", "needs at least one bit"),
    "unsigned-loop": ("scf.for unsigned %k = %i to %i step %i : i32 {}", "cannot be unsigned"),
}

REFUSED = MLIR | {
    name: (f"tt.func @kernel({POINTER}) {{ {body} tt.return }}", message) for name, (body, message) in TRITON.items()
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    source, message = REFUSED[name]
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.compile(source.encode(), stop_after="import")


ACCEPTED = {
    "values-outside-a-function": """%a = arith.constant 1 : i32
        %b = arith.addi %a, %a : i32
        func.func @main() { return }""",
    "address-of-a-tensor-map": f"""tt.func @kernel({POINTER}, %out: !tt.ptr<i64>) {{
          %map = ttg.global_scratch_alloc {{alignment = 128 : i32, nbytes = 128 : i32}} : !tt.ptr<i8>
          ttng.tensormap_create %map, %p, [%i, %i], [%i, %i], [%n], [%i, %i] {{fill_mode = 0 : i32}}
            : (!tt.ptr<i8>, !tt.ptr<f32>, i32, i32, i32, i32, i64, i32, i32) -> ()
          %address = tt.ptr_to_int %map : !tt.ptr<i8> -> i64
          tt.store %out, %address : !tt.ptr<i64>
          tt.return
        }}""",
    "scan-of-nothing": """func.func @main() -> tensor<?xf32> {
          %y = chlo.scan() inits () dimension=0 {
            %one = stablehlo.constant dense<1.0> : tensor<f32>
            stablehlo.return %one : tensor<f32>
          } : () -> tensor<?xf32>
          return %y : tensor<?xf32>
        }""",
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_imported(name):
    assert "func.func" in ferrule.compile(ACCEPTED[name].encode(), stop_after="import")


def integers(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()"


# The input, and nodes that make `y` of it. In a branch a wrong size is left to the call, but these cannot be.
BRANCHES = {
    "pads": ("float[2, 2]", f"{integers('p', 1)} y = Pad(x, p)", "the number of pads must be 4; got 1"),
    "crop": ("float[2, 2]", f"{integers('s', 1)} y = CenterCropPad(x, s)", "the number of sizes must be 2; got 1"),
    "output-shape": ("float[1, 1, 2, 2]", "y = ConvTranspose<output_shape = [3]>(x, x)", "must be 2; got 1"),
    "activations": ("float[1, 1, 1]", 'y = LSTM<activations = ["Tanh"]>(x, x, x)', "must be at least 3; got 1"),
    "many-axes": (f"float{[1] * 30}", 'y = GridSample<mode = "cubic">(x, x)', "must be at most 5; got 30"),
    "negative-size": ("float[2]", f"{integers('s', -3)} y = Resize(x, , , s)", "must be at least 0; got -3"),
    "greatest-complex": ("complex64[2]", "y = ReduceMax(x)", "must have an order"),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_refused_in_a_branch(name):
    type, nodes, message = BRANCHES[name]
    branch = f"branch () => (y) {{ {nodes} }}"
    model = parse(f"(bool c, {type} x) => (z) {{ z = If<then_branch = {branch}, else_branch = {branch}>(c) }}")
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.compile(model, stop_after="import")


def test_a_fused_activation_keeps_the_default_of_a_parameter_that_is_left_out():
    node = 'com.microsoft.FusedGemm<activation = "HardSigmoid", activation_beta = 0.25>(a, b, "")'
    model = parse(f"(float[1, 1] a, float[1, 1] b) => (y) {{ y = {node} }}", domains=', "com.microsoft": 1')
    one = np.ones((1, 1), np.float32)
    np.testing.assert_allclose(ferrule.compile(model)(one, 2 * one), [[0.2 * 2 + 0.25]], rtol=1e-6)


def test_an_old_clip_of_integers_has_no_lower_bound_by_default():
    model = parse("(int32[3] x) => (y) { y = Clip<max = 2.0>(x) }", opset=6)
    x = np.array([-(2**31), -1, 5], np.int32)
    np.testing.assert_array_equal(ferrule.compile(model)(x), [-(2**31), -1, 2])

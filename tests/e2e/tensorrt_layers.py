"""A small network for each kind of TensorRT layer, with its answer from NumPy or from ONNX's reference operators.

In a network's text the arguments are %a, %b and so on, and `$a` is the type of %a. The last line, or what follows `=>`,
gives the results, whose types are `$r` and `$s`.
"""

import math
import string
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

ELEMENTS = {"float32": "f32", "float16": "f16", "int8": "i8", "int32": "i32", "int64": "i64", "bool": "i1"}
rng = np.random.default_rng(0)


def floats(*shape, low=-2.0, high=2.0):
    return rng.uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=0, high=3):
    return rng.integers(low, high, shape, np.int32)


def type_of(x):
    return f"tensor<{'x'.join([*map(str, x.shape), ELEMENTS[x.dtype.name]])}>"


def reference(operator, *constants, outputs=1, **attributes):
    """ONNX's operator, on the operands and then on these constants. None omits an input."""

    def run(*operands):
        feeds = {f"x{i}": x for i, x in enumerate([*operands, *constants])}
        names = [name * (x is not None) for name, x in feeds.items()]
        node = onnx.helper.make_node(operator, names, [f"y{i}" for i in range(outputs)], **attributes)
        results = ReferenceEvaluator(node).run(None, {k: np.asarray(x) for k, x in feeds.items() if x is not None})
        return tuple(results)

    return run


@dataclass(frozen=True)
class Network:
    name: str
    body: str
    operands: tuple
    expected: tuple
    # Whether only TensorRT can say what the answer is; `expected` then gives only its type.
    is_opaque: bool = False

    def text(self, name="main"):
        types = dict(zip("abcd", map(type_of, self.operands))) | dict(zip("rs", map(type_of, self.expected)))
        steps, _, last = string.Template(self.body).substitute(types).rpartition("=>" if "=>" in self.body else "\n")
        results = "rs"[: len(self.expected)]
        values, result_types = ", ".join(f"%{r}" for r in results), ", ".join(types[r] for r in results)
        arguments = ", ".join(f"%{a}: {types[a]}" for a in "abcd"[: len(self.operands)])
        return f"""func.func @{name}({arguments}) -> ({result_types}) {{
            {steps}
            {values} = tensorrt.{last.strip()}
            return {values} : {result_types}
        }}
        """


NETWORKS = []


def layer(name, body, function, *operands, is_opaque=False):
    results = function(*operands)
    narrow = {"float64": np.float32}
    results = [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]
    expected = tuple(y.astype(narrow.get(y.dtype.name, y.dtype)) for y in results)
    NETWORKS.append(Network(name, body, operands, expected, is_opaque))


erf = np.vectorize(math.erf)
X, ROW, IMAGE = floats(3, 4), floats(1, 4, low=0.5), floats(2, 4, 5, 6)
FLAGS = integers(3, 4, high=2).astype(bool)

for kind, function in {
    "RELU": lambda x: np.maximum(x, 0),
    "SIGMOID": reference("Sigmoid"),
    "TANH": np.tanh,
    "LEAKY_RELU": reference("LeakyRelu", alpha=0.25),
    "ELU": reference("Elu", alpha=0.25),
    "SELU": reference("Selu", alpha=0.25, gamma=0.75),
    "SOFTSIGN": reference("Softsign"),
    "SOFTPLUS": lambda x: 0.25 * np.log(np.exp(0.75 * x) + 1),
    "CLIP": lambda x: np.clip(x, 0.25, 0.75),
    "HARD_SIGMOID": reference("HardSigmoid", alpha=0.25, beta=0.75),
    "SCALED_TANH": lambda x: 0.25 * np.tanh(0.75 * x),
    "THRESHOLDED_RELU": reference("ThresholdedRelu", alpha=0.25),
    "GELU_ERF": lambda x: x / 2 * (1 + erf(x / 2**0.5)),
    "GELU_TANH": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}.items():
    attributes = f"activationType = #tensorrt.activation_type<k{kind}>, alpha = 0.25 : f32, beta = 0.75 : f32"
    layer(f"activation_{kind}", f"activation {{{attributes}}} %a : $a", function, X)

CIRCULAR = ("sin", "cos", "asin", "acos", "atan")
UNARY = {"recip": np.reciprocal, "neg": np.negative, "erf": erf, "not": np.logical_not}
for kinds, x in [
    (("exp", "recip", "abs", "neg", "ceil", "floor", "erf", "sign", "round"), X),
    (("log", "sqrt", "tan", *CIRCULAR, *(f"{kind}h" for kind in CIRCULAR)), floats(3, 4, low=0.1, high=0.9)),
    (("not",), FLAGS),
]:
    for kind in kinds:
        text = f"unary {{unaryOperation = #tensorrt.unary_operation<k{kind.upper()}>}} %a : $a"
        layer(f"unary_{kind}", text, UNARY.get(kind) or getattr(np, kind), x + 1 if kind == "acosh" else x)

for kind, function, operands in [
    ("SUM", np.add, (X, ROW)),
    ("PROD", np.multiply, (X, ROW)),
    ("MAX", np.maximum, (X, ROW)),
    ("MIN", np.minimum, (X, ROW)),
    ("SUB", np.subtract, (X, ROW)),
    ("DIV", np.divide, (X, ROW)),
    ("POW", np.power, (ROW, X)),
    ("FLOOR_DIV", np.floor_divide, (integers(3, 4, low=-9, high=9), np.int32([[2, -2, 3, -4]]))),
    ("AND", np.logical_and, (FLAGS, FLAGS[:1])),
    ("OR", np.logical_or, (FLAGS, FLAGS[:1])),
    ("XOR", np.logical_xor, (FLAGS, FLAGS[:1])),
    ("EQUAL", np.equal, (integers(3, 4), integers(3, 1))),
    ("GREATER", np.greater, (X, ROW)),
    ("LESS", np.less, (X, ROW)),
]:
    layer(f"element_wise_{kind}", f"element_wise <k{kind}>(%a, %b : $a, $b) -> $r", function, *operands)

INS = {n: f"ins(%{', %'.join('abcd'[:n])} : ${', $'.join('abcd'[:n])}) -> $r" for n in (1, 2, 3, 4)}
layer("select", f"select {INS[3]}", np.where, FLAGS, X, ROW)
layer("parametric_relu", f"parametric_relu {INS[2]}", reference("PRelu"), X, ROW)
layer("cast", "cast %a : $a to $r", lambda x: x.astype(np.int32), X)
layer("identity", "identity %a : $a to $r", lambda x: x, X)
layer("converting_identity", "identity %a : $a to $r", lambda x: x.astype(np.float16), X)
layer(
    "constant",
    """%k = tensorrt.constant dense<[[1.0, 2.0, 3.0, 4.0]]> : tensor<1x4xf32>
    element_wise <kPROD>(%a, %k : $a, tensor<1x4xf32>) -> $r""",
    lambda x: x * [1, 2, 3, 4],
    X,
)
layer("shape", "shape %a : $a -> $r", lambda x: np.int32(x.shape), IMAGE)
layer("linspace", "linspace [2.0][static][0.5] : $r", lambda: 2 + np.arange(5) / 2)
layer(
    "linspace_of_operands",
    "linspace [%a : $a][static][%b : $b] : $r",
    lambda start, steps: start + np.arange(2)[:, None] * steps[0] + np.arange(3) * steps[1],
    floats(),
    floats(2),
)
layer("random_uniform", "random_uniform -> $r", lambda: X, is_opaque=True)
layer(
    "random_normal", "random_normal mean(%a : $a) std(%b : $b) -> $r", lambda *_: X, floats(), floats(), is_opaque=True
)
layer(
    "assertion",
    """%n = tensorrt.shape %a : $a -> tensor<2xi64>
    %k = tensorrt.constant dense<5> : tensor<1xi64>
    %ok = tensorrt.element_wise <kLESS>(%n, %k : tensor<2xi64>, tensor<1xi64>) -> tensor<2xi1>
    tensorrt.assertion {message = "too large"} ins(%ok : tensor<2xi1>)
    identity %a : $a to $r""",
    lambda x: x,
    X,
)

# Movement.

layer("concatenation", f"concatenation {{axis = 0 : i32}} {INS[2]}", lambda *xs: np.concatenate(xs), X, ROW)
layer(
    "shuffle",
    "shuffle {first_transpose = array<i64: 1, 0, 3, 2>, reshape = array<i64: 0, -1, 3>,"
    f" second_transpose = array<i64: 2, 0, 1>}} {INS[1]}",
    lambda x: x.transpose(1, 0, 3, 2).reshape(4, -1, 3).transpose(2, 0, 1),
    IMAGE,
)
layer(
    "transpose",
    "transpose {permutation = affine_map<(a, b, c, d) -> (c, a, d, b)>} %a : $a to $r",
    lambda x: x.transpose(2, 0, 3, 1),
    IMAGE,
)
layer("reshape", "reshape %a : $a to $r", lambda x: x.reshape(2, 6), X)
layer("expand_rank", "expand_rank %a : $a to $r", lambda x: x[:, None], X)
layer("collapse_rank", "collapse_rank %a : $a to $r", lambda x: x[0], ROW)
layer(
    "broadcast", "broadcast %a broadcast_dims<2, 0> : $a to $r", lambda x: np.broadcast_to(x.T[:, None], (4, 2, 3)), X
)
layer("slice", "slice %a[2, 0][3, 2][-1, 3] : $a to $r", lambda x: x[::-1, ::3], X)
for mode, numpy_mode in {"WRAP": "wrap", "CLAMP": "edge", "REFLECT": "reflect", "FILL": "constant"}.items():
    text = f"slice %a[-2, -1][6, 8][1, 1] {{mode = #tensorrt.slice_mode<k{mode}>}} : $a to $r"
    layer(f"slice_{mode}", text, lambda x, mode=numpy_mode: np.pad(x, ((2, 1), (1, 3)), mode), X)
layer(
    "padding",
    f"padding {{prePadding = array<i64: 1, -1>, postPadding = array<i64: 0, 2>}} {INS[1]}",
    lambda x: np.pad(x[..., 1:], ((0, 0), (0, 0), (1, 0), (0, 2))),
    IMAGE,
)
layer("gather", f"gather {{axis = 1 : i64}} {INS[2]}", reference("Gather", axis=1), IMAGE, integers(2, 3))
layer(
    "gather_by_batch",
    f"gather {{axis = 2 : i64, numBroadcastDims = 1 : i64}} {INS[2]}",
    lambda x, at: np.stack([np.take(*pair, axis=1) for pair in zip(x, at)]),
    IMAGE,
    integers(2, 3),
)
layer(
    "gather_elements",
    f"gather_elements {{axis = 1 : i64}} {INS[2]}",
    lambda x, at: np.take_along_axis(x, at, 1),
    X,
    integers(3, 2),
)
layer(
    "gather_nd", "gather_nd data(%a) indices(%b) : ($a, $b) -> $r", reference("GatherND"), IMAGE, integers(3, 2, high=2)
)
SCATTER = "data(%a : $a) indices(%b : $b) updates(%c : $c)"
layer("scatter_nd", f"scatter_nd {SCATTER}", reference("ScatterND"), X, np.int32([[2], [0]]), floats(2, 4))
layer(
    "scatter_elements",
    f"scatter_elements {{axis = 1 : i64}} {SCATTER}",
    reference("ScatterElements", axis=1),
    X,
    np.int32([[3, 0], [1, 2], [0, 1]]),
    floats(3, 2),
)
layer(
    "one_hot",
    """%depth = tensorrt.constant dense<4> : tensor<i32>
    one_hot {axis = 1 : si64} ins(%a, %b, %depth : $a, $b, tensor<i32>) -> $r""",
    lambda at, values: reference("OneHot", axis=1)(at, np.int32(4), values),
    integers(2, 3),
    floats(2),
)
layer(
    "non_zero",
    """%at = tensorrt.non_zero %a : $a -> tensor<2x?xi32>
    reduce <kSUM> %at {reduceAxes = array<i64: 1>} : tensor<2x?xi32> -> $r""",
    lambda x: np.int32(np.nonzero(x)).sum(1, np.int32),
    FLAGS,
)
for how, onnx_how in {"ALIGN_CORNERS": "align_corners", "ASYMMETRIC": "asymmetric", "HALF_PIXEL": "half_pixel"}.items():
    for mode, own, onnx_own in [
        (
            "nearest",
            ", nearestRounding = #tensorrt.resize_round_mode<kHALF_DOWN>",
            {"nearest_mode": "round_prefer_floor"},
        ),
        ("linear", "", {}),
        ("cubic", ", cubicCoeff = -0.5 : f32", {"cubic_coeff_a": -0.5}),
    ]:
        layer(
            f"resize_{mode}_{how}",
            f"resize_{mode} {{coordinateTransformation = #tensorrt.resize_coordinate_transformation<k{how}>,"
            f" selectorForSinglePixel = #tensorrt.resize_selector<kFORMULA>{own}}} %a : ($a) -> $r",
            reference(
                "Resize", None, None, [2, 4, 10, 3], mode=mode, coordinate_transformation_mode=onnx_how, **onnx_own
            ),
            IMAGE,
        )

# Products and windows.

for name, first, second, function, operands in [
    ("batches", "NONE", "TRANSPOSE", lambda a, b: a @ b.swapaxes(1, 2), (floats(2, 3, 4), floats(1, 5, 4))),
    ("vector", "TRANSPOSE", "VECTOR", lambda a, b: a.T @ b, (X, floats(3))),
    ("halves", "NONE", "NONE", np.matmul, (np.float16(integers(3, 4)), np.float16(integers(4, 2)))),
]:
    attributes = f"op0 = #tensorrt.matrix_operation<k{first}>, op1 = #tensorrt.matrix_operation<k{second}>"
    layer(f"matrix_multiply_{name}", f"matrix_multiply {{{attributes}}} {INS[2]}", function, *operands)
layer(
    "einsum",
    f'einsum {{equation = "abcd,ed->eba"}} {INS[2]}',
    lambda *xs: np.einsum("abcd,ed->eba", *xs),
    IMAGE,
    floats(3, 6),
)

HEADS = floats(1, 4, 5, 8), floats(1, 2, 5, 8), floats(1, 2, 5, 8)
layer("attention_causal", f"attention {{causal}} {INS[3]}", reference("Attention", scale=1.0, is_causal=1), *HEADS)
layer("attention_biased", f"attention {INS[4]}", reference("Attention", scale=1.0), *HEADS, floats(1, 1, 5, 5))
layer(
    "attention_masked",
    f"attention {INS[4]}",
    reference("Attention", scale=1.0),
    *HEADS,
    np.tri(5, dtype=bool).T[None, None].copy(),
)

WINDOW = "stride = array<i64: 2, 1>, pre_padding = array<i64: 1, 0>, post_padding = array<i64: 0, 2>"
ONNX_WINDOW = {"strides": [2, 1], "pads": [1, 0, 0, 2]}
layer(
    "convolution",
    f"convolution {{{WINDOW}, dilation = array<i64: 1, 2>, num_groups = 2 : ui32}}"
    " in(%a : $a) kernel(%b : $b) bias(%c : $c) -> $r",
    reference("Conv", group=2, dilations=[1, 2], **ONNX_WINDOW),
    IMAGE,
    floats(6, 2, 3, 2),
    floats(6),
)
layer(
    "convolution_of_attributes",
    f"convolution {{{WINDOW}, kernelStatic = dense<0.5> : tensor<2x4x2x2xf32>,"
    " biasStatic = dense<[1.0, 2.0]> : tensor<2xf32>} in(%a : $a) -> $r",
    reference("Conv", np.full((2, 4, 2, 2), 0.5, np.float32), np.float32([1, 2]), **ONNX_WINDOW),
    IMAGE,
)
layer(
    "deconvolution",
    f"deconvolution {{{WINDOW}}} in(%a : $a) kernelWeights(%b : $b) biasWeights(%c : $c) -> $r",
    reference("ConvTranspose", **ONNX_WINDOW),
    IMAGE,
    floats(4, 3, 3, 3),
    floats(3),
)
POOL = WINDOW.replace("_p", "P") + ", windowSize = array<i64: 2, 3>, poolingType = #tensorrt.pooling_type"
peak = reference("MaxPool", kernel_shape=[2, 3], **ONNX_WINDOW)
average = reference("AveragePool", kernel_shape=[2, 3], **ONNX_WINDOW)
layer("pooling_max", f"pooling {{{POOL}<kMAX>}} {INS[1]}", peak, IMAGE)
layer("pooling_average", f"pooling {{{POOL}<kAVERAGE>}} {INS[1]}", average, IMAGE)
layer(
    "pooling_average_with_padding",
    f"pooling {{{POOL}<kAVERAGE>, averageCountExcludesPadding = false}} {INS[1]}",
    reference("AveragePool", kernel_shape=[2, 3], count_include_pad=1, **ONNX_WINDOW),
    IMAGE,
)
layer(
    "pooling_blend",
    f"pooling {{{POOL}<kMAX_AVERAGE_BLEND>, blendFactor = 0.25 : f32}} {INS[1]}",
    lambda x: 0.75 * peak(x)[0] + 0.25 * average(x)[0],
    IMAGE,
)

# Reductions and quantisation.

for kind, function in {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min, "AVG": np.mean}.items():
    text = f"reduce <k{kind}> %a {{reduceAxes = array<i64: 0, 2>}} : $a -> $r"
    layer(f"reduce_{kind}", text, lambda x, function=function: function(x, (0, 2)), IMAGE)
layer("cumulative", "cumulative {axis = 1 : i64} %a : $a", lambda x: x.cumsum(1), X)
layer(
    "cumulative_backwards",
    "cumulative {axis = 0 : i64, exclusive, reverse} %a : $a",
    reference("CumSum", np.int32(0), exclusive=1, reverse=1),
    X,
)
layer("softmax", "softmax {axis = 1 : i64} %a : $a", reference("Softmax", axis=1), IMAGE)
layer(
    "ragged_softmax",
    f"ragged_softmax {INS[2]}",
    lambda x, bounds: (weights := np.exp(x) * (np.arange(4) < bounds)) / weights.sum(2, keepdims=True),
    X[None],
    np.int32([[[1], [4], [2]]]),
)
NORMALIZE = "(%a : $a, %b : $b, %c : $c) -> $r"
layer(
    "normalization",
    f"normalization {{axis = array<i64: 1>, eps = 0.125 : f32}} {NORMALIZE}",
    reference("LayerNormalization", epsilon=0.125),
    X,
    ROW,
    floats(1, 4),
)
layer(
    "group_normalization",
    f"normalization {{axis = array<i64: 2, 3>, num_groups = 2 : i32}} {NORMALIZE}",
    lambda x, *others: reference("InstanceNormalization")(x.reshape(2, 2, -1), *map(np.ravel, others))[0].reshape(
        x.shape
    ),
    IMAGE,
    floats(1, 2, 1, 1),
    floats(1, 2, 1, 1),
)


def ranked(count, axis, sign):
    return lambda x: (
        np.take_along_axis(x, at := np.argsort(sign * x, axis).take(range(count), axis), axis),
        np.int32(at),
    )


layer("top_k", "top_k <kMAX> {k = 2 : i64, axis = 1 : i64} %a : $a -> $r, $s", ranked(2, 1, -1), IMAGE)
layer("top_k_of_vector", "top_k <kMIN> {k = 3 : i64, axis = 0 : i64} %a : $a -> $r, $s", ranked(3, 0, 1), floats(7))
layer("argmax", "argmax {axis = 1 : i64} %a : $a -> $r, $s", ranked(1, 1, -1), X)
layer("argmin", "argmin {axis = 0 : i64} %a : $a -> $r, $s", ranked(1, 0, 1), X)
layer(
    "quantize",
    """%scale = tensorrt.constant dense<[0.5, 0.25, 0.0078125]> : tensor<3xf32>
    quantize {axis = 0 : i32} in(%a : $a) scale(%scale : tensor<3xf32>) -> $r""",
    reference("QuantizeLinear", np.float32([0.5, 0.25, 0.0078125]), np.zeros(3, np.int8), axis=0),
    X,
)
layer(
    "dequantize",
    """%scale = tensorrt.constant dense<0.5> : tensor<f32>
    dequantize in(%a : $a) scale(%scale : tensor<f32>) -> $r""",
    lambda x: x / 2,
    np.int8(integers(3, 4, low=-128, high=128)),
)
CODES = integers(64, 2, low=-8, high=8)
layer(
    "dequantize_blocks",
    f"""%codes = tensorrt.constant dense<{CODES.tolist()}> : tensor<64x2xi4>
    %scales = tensorrt.constant dense<[[0.5, 2.0], [4.0, 0.25]]> : tensor<2x2xf32>
    %w = tensorrt.dequantize in(%codes : tensor<64x2xi4>) scale(%scales : tensor<2x2xf32>) -> tensor<64x2xf32>
    => matrix_multiply {{op0 = #tensorrt.matrix_operation<kNONE>, op1 = #tensorrt.matrix_operation<kNONE>}}
        ins(%a, %w : $a, tensor<64x2xf32>) -> $r""",
    lambda x: x @ (CODES * np.repeat([[0.5, 2], [4, 0.25]], 32, 0)),
    floats(3, 64),
)
layer(
    "dynamic_quantize",
    """%one = tensorrt.constant dense<1.0> : tensor<f32>
    %q, %k = tensorrt.dynamic_quantize {axis = 1 : i32} in(%a : $a) double_quant_scale(%one : tensor<f32>)
        -> tensor<2x32xf4E2M1FN>, tensor<2x2xf8E4M3FN>
    %scales = tensorrt.dequantize in(%k : tensor<2x2xf8E4M3FN>) scale(%one : tensor<f32>) -> tensor<2x2xf32>
    dequantize in(%q : tensor<2x32xf4E2M1FN>) scale(%scales : tensor<2x2xf32>) -> $r""",
    lambda x: x,
    floats(2, 32),
    is_opaque=True,
)

# Control flow.

for flag in (False, True):
    layer(
        f"if_{flag}",
        """=> if (%a : $a) -> $r {
          %0 = tensorrt.element_wise <kSUM>(%b, %c : $b, $c) -> $r
          tensorrt.yield %0 : $r
        } else {
          tensorrt.yield %b : $b
        }""",
        lambda flag, x, y: x + y if flag else x,
        np.array(flag),
        X,
        ROW,
    )
layer(
    "while",
    """=> while(%a, %b : $a, $b) -> $r, $s {
    ^bb0(%n: $a, %x: $b):
      %0 = tensorrt.element_wise <kLESS>(%n, %c : $a, $c) -> tensor<i1>
      tensorrt.condition(%0 : tensor<i1>) %n, %x : $a, $b
    }, {
    ^bb0(%n: $a, %x: $b):
      %0 = tensorrt.element_wise <kSUM>(%n, %n : $a, $a) -> $a
      %1 = tensorrt.element_wise <kSUM>(%x, %b : $b, $b) -> $b
      tensorrt.yield %0, %1 : $a, $b
    }""",
    lambda _, x, __: (np.int32(24), 4 * x),
    np.array(3, np.int32),
    X,
    np.array(20, np.int32),
)
layer(
    "for",
    """=> for %i = %a to %b step %c init(%total = %a) -> ($r) {
      %0 = tensorrt.element_wise <kSUM>(%total, %i : $r, $a) -> $r
      tensorrt.yield %0 : $r
    }""",
    lambda *bounds: np.int32(bounds[0] + sum(range(*map(int, bounds)))),
    *(np.array(bound, np.int32) for bound in (2, 11, 3)),
)

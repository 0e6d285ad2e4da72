"""ONNX's shape, movement and selecting operators. Each model is compiled once, and then takes any size."""

import itertools

import numpy as np
import pytest

import ferrule

from .onnx_text import assert_same, check_one_executable, counting, f32, i64, outputs_of, parse

MAX, MIN = 2**63 - 1, -(2**63)
MATRICES = [[counting(*shape)] for shape in [(3, 4), (1, 6), (7, 2), (2, 12)]]
RNG = np.random.default_rng(0)


def boxes_and_scores(batch, classes, count):
    corners = RNG.uniform(0, 10, (batch, count, 2))
    boxes = np.concatenate([corners, corners + RNG.uniform(-6, 6, corners.shape)], 2)
    return [f32(boxes), f32(RNG.uniform(size=(batch, classes, count)))]


CASES = {
    "reshape-by-arithmetic": (
        """(float[n, m] x) => (y, z, w) <int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1},
                                         int64[3] keep = {0, -1, 2}> {
            shape = Shape(x)
            m = Gather(shape, one)
            half = Div(m, two)
            to = Concat<axis = 0>(half, rest, two)
            y = Reshape(x, to)
            z = Reshape(x, keep)
            w = Flatten<axis = -1>(y)
        }""",
        MATRICES,
    ),
    "reshape-by-an-input": (
        "(float[n, m] x, int64[3] to) => (y) { y = Reshape(x, to) }",
        [[counting(4, 6), i64(to)] for to in [(2, 3, 4), (0, -1, 2), (-1, 0, 1), (1, 1, -1)]],
    ),
    "reshape-past-a-sum": (
        """(float[b, p, 4] x, float[b, s, 4] y) => (z) <int64[2] flat = {-1, 4}, int64[2] rest = {2, -1}> {
            joined = Concat<axis = 1>(x, y)
            rows = Reshape(joined, flat)
            front = Shape<end = 2>(joined)
            to = Concat<axis = 0>(front, rest)
            z = Reshape(rows, to)
        }""",
        [[counting(2, p, 4), -counting(2, s, 4)] for p, s in [(3, 1), (0, 5)]],
    ),
    "slices-of-any-size": (
        f"""(float[n] x) => (tail, head, last, back, odd, first, inner)
            <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] end = {{-1}},
             int64[1] four = {{4}}, int64[1] far = {{-3}}, int64[1] max = {{{MAX}}}, int64[1] min = {{{MIN}}}> {{
            tail = Slice(x, two, max)
            head = Slice(x, min, four)
            last = Slice(x, far, max)
            back = Slice(x, end, min, zero, far)
            odd = Slice(x, one, max, zero, two)
            first = Slice(x, zero, max, zero, max)
            inner = Slice(x, four, one, zero, end)
        }}""",
        [[counting(n)] for n in range(8)],
    ),
    "slice-by-inputs": (
        """(float[n, 2] x, int64[1] start, int64[1] end, int64[1] step) => (y) <int64[1] axis = {0}> {
            y = Slice(x, start, end, axis, step)
        }""",
        [
            [counting(5, 2), i64([start]), i64([end]), i64([step])]
            for start, end, step in itertools.product([MIN, -6, -2, 0, 3, 5, MAX], [MIN, -5, -1, 2, 9], [-2, -1, 1, 3])
        ],
    ),
    "broadcast-of-a-size-that-may-be-one": (
        "(float[n, 2] x, float[m, 2] y) => (z) { z = Sub(x, y) }",
        [[counting(n, 2), 7 * counting(m, 2)] for n, m in [(3, 3), (1, 4), (4, 1), (1, 1), (0, 1)]],
    ),
    "expand-tile-and-fill-by-inputs": (
        """(float[n, 1] x, int64[2] shape) => (wide, tiled, full) {
            wide = Expand(x, shape)
            tiled = Tile(x, shape)
            full = ConstantOfShape<value = int32[1] {7}>(shape)
        }""",
        [[counting(n, 1), i64(shape)] for n, shape in [(3, (3, 2)), (3, (1, 4)), (1, (2, 2)), (2, (2, 0))]],
    ),
    "split": (
        """(float[n] x, int64[2] lengths) => (a, b, c, d, e) {
            a, b, c = Split<num_outputs = 3>(x)
            d, e = Split(x, lengths)
        }""",
        [[counting(sum(lengths)), i64(lengths)] for lengths in [(1, 5), (7, 0), (4, 4)]],
    ),
    "gather": (
        """(float[n, m] x, int32[k] i) => (rows, columns, last) <int64 end = {-1}> {
            rows = Gather(x, i)
            columns = Gather<axis = -1>(x, i)
            last = Gather<axis = 1>(x, end)
        }""",
        [[counting(3, 4), np.int32(i)] for i in [(-1, -3, 0, 2), (1,), ()]],
    ),
    "gather-by-many-constant-indices": (
        f"""(float[n] x) => (y) <int64[300] i = {{{", ".join(str(i % 7 - 3) for i in range(300))}}}> {{
            y = Gather(x, i)
        }}""",
        [[counting(4)], [counting(9)]],
    ),
    "range-of-integers": (
        "(int32 a, int32 b, int32 c) => (y) { y = Range(a, b, c) }",
        [[np.array(x, np.int32) for x in each] for each in [(0, 5, 1), (9, -2, -3), (3, 3, 2), (5, 1, 2), (1, 8, 7)]],
    ),
    "range-of-sizes-as-floats": (
        """(float[n] x) => (y) <float zero = {0}, float one = {1}> {
            size = Size(x)
            limit = Cast<to = 1>(size)
            steps = Range(zero, limit, one)
            y = Mul(steps, x)
        }""",
        [[counting(n)] for n in (0, 1, 9)],
    ),
    "non-zero-and-compress": (
        """(float[n, m] x, bool[k] keep) => (places, rows, flat) {
            places = NonZero(x)
            rows = Compress<axis = 0>(x, keep)
            flat = Compress(x, keep)
        }""",
        [
            [f32(RNG.integers(-1, 2, shape)) * scale, RNG.integers(2, size=shape[0] - short).astype(bool)]
            for shape, short, scale in [((5, 3), 0, 1), ((70, 40), 9, 1), ((2, 2), 0, 0), ((0, 3), 0, 1)]
        ],
    ),
    "unique": (
        """(int64[n, m] x) => (a, b, c, d, e, f, g, h) {
            a, b, c, d = Unique<sorted = 0>(x)
            e, f, g, h = Unique<axis = 0>(x)
        }""",
        [[RNG.integers(-2, 2, shape)] for shape in [(30, 2), (1, 1), (200, 3)]],
    ),
    "non-max-suppression": (
        """(float[b, n, 4] boxes, float[b, c, n] scores) => (y)
            <int64[1] most = {6}, float[1] overlap = {0.1}, float[1] least = {0.3}> {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        [boxes_and_scores(*sizes) for sizes in [(2, 3, 40), (1, 1, 1), (1, 2, 5)]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_onnx_shapes(name, main_configuration):
    text, input_sets = CASES[name]
    check_one_executable(parse(text), input_sets, main_configuration)


def test_operands_that_were_attributes(main_configuration):
    text = f"""(float[n, m] x) => (a, b, c) {{
        raised = Unsqueeze<axes = [0, 3]>(x)
        lowered = Squeeze<axes = [0]>(raised)
        a = Slice<starts = [1, -5], ends = [{MAX}, -1], axes = [1, 0]>(lowered)
        b, c = Split<axis = 1>(x)
    }}"""
    check_one_executable(parse(text, 9), MATRICES, main_configuration)


@pytest.mark.parametrize(
    ("text", "inputs", "message"),
    [
        ("(float[n] x, int64[2] to) => (y) { y = Reshape(x, to) }", [counting(6), i64([4, 2])], "6 elements to 8"),
        ("(float[n] x, int64[2] to) => (y) { y = Reshape(x, to) }", [counting(6), i64([-1, -1])], "are -1"),
        ("(float[n] x, float[m] z) => (y) { y = Add(x, z) }", [counting(2), counting(3)], "broadcast"),
        ("(float[n] x) => (y) <int64 i = {4}> { y = Gather(x, i) }", [counting(4)], "the index 4"),
        ("(float[n] x, int64[k] i) => (y) { y = Gather(x, i) }", [counting(4), i64([0, 4])], "out of range"),
        ("(float[n] x, int64[k] i) => (y) { y = GatherElements(x, i) }", [counting(4), i64([-5])], "out of range"),
        ("(float[n] x, int64[1] i) => (y) { y = GatherND(x, i) }", [counting(4), i64([4])], "out of range"),
        ("(float[n] x, int64[n] i) => (y) { y = ScatterElements(x, i, x) }", [counting(1), i64([1])], "out of range"),
        ("(float[n, 2] x) => (y) { y = Squeeze(x) }", [counting(1, 2)], "--shape=x=SIZES"),
        ("(int64 a, int64 b) => (y) { y = Range(a, a, b) }", [i64(1), i64(0)], "must not be 0"),
    ],
)
def test_sizes_that_do_not_fit_fail_the_call(text, inputs, message):
    model = ferrule.compile(parse(text))
    with pytest.raises(ferrule.Error, match=f"node 'y' .*{message}"):
        model(*inputs)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Transpose<perm = [0, 0]>(x)", "axis 0 is listed twice"),
        ("Transpose<perm = [1]>(x)", "must list all 2 axes"),
        ("Flatten<axis = 3>(x)", "there is no axis 3 at rank 2"),
        ("Concat(x, x)", "the attribute 'axis' is required"),
        ("Concat<axis = 0>(x, sizes)", "one element type"),
        ("Reshape(x, sizes)", r"\[2, 3\] cannot be reshaped to \[4, 5\]"),
        ("Reshape(x)", "input 1 is required"),
        ("Reshape(x, x)", "sizes must be integers"),
        ("Expand(x, sizes)", "cannot be broadcast"),
        ("Identity()", "input 0 is required"),
        ("Gather(x, sizes)", "for the index 4"),
        ('Split<axis = "last">(x)', "'axis' must be an integer"),
    ],
)
def test_a_bad_node_is_named(node, message):
    with pytest.raises(ferrule.Error, match=rf"node 'y' \({node[:4]}\w*\): .*{message}"):
        ferrule.compile(parse(f"(float[2, 3] x) => (y) <int64[2] sizes = {{4, 5}}> {{ y = {node} }}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"(float[{2**62}, 4] x) => (y) {{ y = Size(x) }}", "at 'x'.* is larger than any memory"),
        (f"(float[{2**30}] x) => (y) <int64[1] n = {{{2**40}}}> {{ y = Tile(x, n) }}", "too many elements"),
        (f"() => (y) <int64 a = {{2}}, int64 b = {{{MAX}}}> {{ y = Range(a, b, a) }}", "too many elements"),
    ],
)
def test_sizes_do_not_overflow(text, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(parse(text))()


def test_attention_and_norms_are_recognised_through_shape_arithmetic():
    text = """(float[b, s, 64] x) => (y)
        <int64[2] heads = {2, -1}, int64[1] last = {-1}, float two = {2}, float epsilon = {1e-5}> {
        mean = ReduceMean(x, last)
        centred = Sub(x, mean)
        squares = Pow(centred, two)
        variance = ReduceMean(squares, last)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normal = Div(centred, deviation)
        front = Shape<end = 2>(normal)
        apart = Concat<axis = 0>(front, heads)
        split = Reshape(normal, apart)
        query = Transpose<perm = [0, 2, 1, 3]>(split)
        key = Transpose<perm = [0, 2, 3, 1]>(split)
        width = Shape<start = -1>(query)
        real = Cast<to = 1>(width)
        root = Sqrt(real)
        products = MatMul(query, key)
        scores = Div(products, root)
        weights = Softmax(scores)
        y = MatMul(weights, query)
    }"""
    graph = ferrule.compile(parse(text), stop_after="graph")
    assert graph.count("fused.attention") == graph.count("fused.layer_norm") == 1
    assert "read_size" not in graph


def test_a_dimension_is_fixed_or_bounded_by_a_flag():
    model = parse("(float[n, m] x, float[?] z) => (y) { y = Transpose(x) }")
    compiled = ferrule.compile(model, dim={"n": 2, "m": "1..4"}, shape={"z": [5]})
    assert "(f32[2, 1..4], f32[5])" in repr(compiled)
    assert_same(outputs_of(compiled, [counting(2, 3), counting(5)]), [counting(2, 3).T])
    with pytest.raises(ferrule.Error, match=r"1\.\.4"):
        compiled(counting(2, 5), counting(5))
    with pytest.raises(ferrule.Error, match="no input dimension 'k'; it has 'm', 'n'"):
        ferrule.compile(model, dim={"k": 2})
    with pytest.raises(ferrule.Error, match=r"such as batch=4 .*; got 'n=8\.\.2'"):
        ferrule.compile(model, dim={"n": "8..2"})


def test_an_input_that_decides_axes_must_be_fixed():
    model = parse("(float[n] x, int64[k] axes) => (y) { y = Unsqueeze(x, axes) }")
    with pytest.raises(ferrule.Error, match="axes must be known at compile time; compile with --fix=axes=VALUES"):
        ferrule.compile(model)
    assert_same(ferrule.compile(model, fix={"axes": [0, -1]})(counting(3)), counting(1, 3, 1))
    with pytest.raises(ferrule.Error, match="holds i64, and cannot be fixed at 'half'"):
        ferrule.compile(model, fix={"axes": "half"})

"""ONNX's branches, loops, functions, sequences and optionals."""

import numpy as np
import pytest

import ferrule

from .onnx_text import assert_same, check_one_executable, check_session, counting, f32, i64, outputs_of, parse

YES, NO = np.array(True), np.array(False)

ONE_EXECUTABLE = {
    "branches-of-different-sizes": (
        """(bool c, float[n] x) => (y) {
            y = If(c) <then_branch = a () => (float[?] twice) { twice = Concat<axis = 0>(x, x) },
                       else_branch = b () => (float[?] less) { less = Neg(x) }>
        }""",
        [[YES, counting(3)], [NO, counting(2)], [YES, counting(0)]],
    ),
    "branch-on-a-size": (
        """(float[n] x) => (y) <int64 two = {2}, int64 i = {2}> {
            size = Size(x)
            long = Greater(size, two)
            y = If(long) <then_branch = a () => (float third) { third = Gather(x, i) },
                          else_branch = b () => (float none) { none = Constant<value_float = -1.0>() }>
        }""",
        [[counting(n)] for n in (0, 2, 3)],
    ),
    "counted-loop-with-scan-outputs": (
        """(int64 steps, bool starts, float[n] x) => (last, all, numbers) {
            last, all, numbers = Loop(steps, starts, x) <body = b (int64 i, bool c, float[n] v) =>
                    (bool more, float[n] next, float[n] seen, int64 number) {
                more = Identity(c)
                next = Add(v, x)
                seen = Neg(v)
                number = Identity(i)
            }>
        }""",
        [[i64(4), YES, counting(3)], [i64(1), YES, counting(1)], [i64(300), YES, counting(2)]],
    ),
    "loop-that-ends-early-and-grows": (
        """(float[n] x, float most) => (last, totals) <int64 endless = {9223372036854775807}, bool yes = {1}> {
            last, totals = Loop(endless, yes, x) <body = b (int64 i, bool c, float[?] v) =>
                    (bool more, float[?] next, float[1] total) {
                total = ReduceSum(v)
                next = Concat<axis = 0>(v, total)
                flag = Less(total, most)
                more = Squeeze(flag)
            }>
        }""",
        [[f32([1, 2]), f32(100)], [f32([5]), f32(1)]],
    ),
    "nested-loops": (
        """(int64 steps, float[2] x) => (y) <bool yes = {1}> {
            y = Loop(steps, yes, x) <body = outer (int64 i, bool c, float[2] v) => (bool more, float[2] next) {
                more = Identity(c)
                next = Loop(i, yes, v) <body = inner (int64 j, bool d, float[2] w) => (bool again, float[2] sum) {
                    again = Identity(d)
                    sum = Add(w, x)
                }>
            }>
        }""",
        [[i64(steps), f32([1, 3])] for steps in (0, 1, 5)],
    ),
    "scan-along-other-axes-and-backwards": (
        """(float[m] start, float[m, n] x, float[n, m] z) => (last, a, b) {
            last, a, b = Scan(start, x, z) <num_scan_inputs = 2, scan_input_axes = [1, 0],
                    scan_input_directions = [1, 0], scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
                    body = step (float[m] total, float[m] p, float[m] q) => (float[m] next, float[m] r, float[m] s) {
                next = Add(total, p)
                r = Mul(next, q)
                s = Identity(total)
            }>
        }""",
        [[counting(m), counting(m, n), counting(n, m)] for m, n in [(2, 5), (3, 1)]],
    ),
    # This is how PyTorch exports an EmbeddingBag.
    "sequence-that-a-loop-fills": (
        """(float[9, 3] table, int64[k] ids, int64[n] offsets) => (bags, count)
            <bool yes = {1}, int64[1] zero = {0}, int64[1] one = {1}> {
            steps = Size(offsets)
            total = Shape(ids)
            edges = Concat<axis = 0>(offsets, total)
            empty = SequenceEmpty()
            all = Loop(steps, yes, empty) <body = b (int64 i, bool c, seq(float[3]) sofar) =>
                    (bool more, seq(float[3]) longer) {
                more = Identity(c)
                here = Unsqueeze(i, zero)
                after = Add(here, one)
                start = Gather(edges, here)
                end = Gather(edges, after)
                chosen = Slice(ids, start, end)
                rows = Gather(table, chosen)
                bag = ReduceSum<keepdims = 0>(rows, zero)
                longer = SequenceInsert(sofar, bag)
            }>
            bags = ConcatFromSequence<axis = 1, new_axis = 1>(all)
            count = SequenceLength(all)
        }""",
        [[counting(9, 3), i64([1, 8, 2, 2, 5]), i64(offsets)] for offsets in [(0, 2, 2, 4), (0,)]],
    ),
    "sequence-of-any-length": (
        """(float[n, 2] x, int64 i) => (item, joined) {
            rows = SplitToSequence<keepdims = 0>(x)
            item = SequenceAt(rows, i)
            negated = SequenceMap(rows) <body = b (float[2] row) => (float[2] less) { less = Neg(row) }>
            longer = SequenceInsert(negated, item, i)
            shorter = SequenceErase(longer)
            joined = ConcatFromSequence<axis = 0>(shorter)
        }""",
        [[counting(n, 2), i64(i)] for n, i in [(4, 1), (3, -1), (1, 0)]],
    ),
    "item-of-any-size": (
        """(float[n] x, float[2] z, int64 i) => (y) {
            both = SequenceConstruct(x, z)
            y = SequenceAt(both, i)
        }""",
        [[counting(5), f32([7, 8]), i64(i)] for i in (0, 1, -2)],
    ),
}


@pytest.mark.parametrize("name", ONE_EXECUTABLE)
def test_onnx_control(name, main_configuration):
    text, input_sets = ONE_EXECUTABLE[name]
    check_one_executable(parse(text), input_sets, main_configuration)


def test_a_loop_of_no_steps_gives_empty_stacks(main_configuration):
    model = ferrule.compile(parse(ONE_EXECUTABLE["counted-loop-with-scan-outputs"][0]), **main_configuration.options)
    for steps, starts in [(0, YES), (-3, YES), (5, NO)]:
        assert_same(outputs_of(model, [i64(steps), starts, counting(3)]), [counting(3), counting(0, 3), i64([])])


def test_scan_of_opset_8_takes_a_length_for_each_item(main_configuration):
    text = """(int64[2] lengths, float[2, 1] start, float[2, 3, 1] x) => (last, all) {
        last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
                body = b (float[1] total, float[1] item) => (float[1] next, float[1] seen) {
            next = Add(total, item)
            seen = Identity(next)
        }>
    }"""
    check_one_executable(parse(text, 8), [[i64([3, 2]), f32([[10], [20]]), counting(2, 3, 1)]], main_configuration)


SQUEEZE_IF_ONE = """(float[n, SIZE, 4] x) => (y) <int64[1] one = {1}> {
    shape = Shape(x)
    size = Gather(shape, one)
    unit = Equal(size, one)
    y = If(unit) <then_branch = a () => (squeezed) { squeezed = Squeeze(x, one) },
                  else_branch = b () => (same) { same = Identity(x) }>
}"""


@pytest.mark.parametrize(("size", "shape"), [(1, (3, 4)), (2, (3, 2, 4))])
def test_if_decided_by_a_partly_known_shape(size, shape, main_configuration):
    model = ferrule.compile(parse(SQUEEZE_IF_ONE.replace("SIZE", str(size)), 13), **main_configuration.options)
    assert_same(model(counting(3, size, 4)), counting(*shape))


def test_branches_of_different_ranks_need_the_shape(main_configuration):
    model = parse(SQUEEZE_IF_ONE.replace("SIZE", "m"))
    with pytest.raises(ferrule.Error, match="rank 2 or 3, depending on the branch; compile with --shape=x=SIZES"):
        ferrule.compile(model)
    session = ferrule.onnx.InferenceSession(model, **main_configuration.options)
    assert_same(session.run(None, {"x": counting(3, 1, 4)}), [counting(3, 4)])
    assert_same(session.run(None, {"x": counting(3, 2, 4)}), [counting(3, 2, 4)])


def test_sequences_and_optionals_in_and_out(main_configuration):
    text = """(seq(float[?]) items, optional(float[2]) extra, bool c) => (seq(float[?]) all, optional(float[2]) maybe) {
        given = OptionalHasElement(extra)
        all = If(given) <then_branch = a () => (seq(float[?]) longer) {
                             item = OptionalGetElement(extra)
                             longer = SequenceInsert(items, item)
                         },
                         else_branch = b () => (seq(float[?]) same) { same = Identity(items) }>
        maybe = If(c) <then_branch = d () => (optional(float[2]) none) { none = Optional<type = float[2]>() },
                       else_branch = e () => (optional(float[2]) some) {
                           pair = Constant<value_floats = [1.0, 2.0]>()
                           some = Optional(pair)
                       }>
    }"""
    items = [counting(3), counting(1)]
    check_session(parse(text), [[items, f32([5, 6]), YES], [items[:1], None, NO]], main_configuration)


def test_branches_give_sequences_of_different_lengths(main_configuration):
    text = """(bool c, float[n] x) => (seq(float[?]) y) {
        y = If(c) <then_branch = a () => (seq(float[?]) two) { less = Neg(x) two = SequenceConstruct(x, less) },
                   else_branch = b () => (seq(float[?]) none) { none = SequenceEmpty() }>
    }"""
    session = check_session(parse(text), [[YES, counting(3)], [NO, counting(3)]], main_configuration)
    assert not session.fixed_inputs


def test_functions_take_attributes_defaults_and_their_own_opset(main_configuration):
    text = """(float[2, 2, 2] x) => (a, b) {
        a = local.Outer<slope = 0.5>(x)
        b = local.Outer(x)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Outer <slope: float = 0.25> (x) => (y) {
        less = Neg(x)
        y = local.Inner<rate: float = @slope>(less)
    }
    <domain: "local", opset_import: ["": 11]>
    Inner <rate> (x) => (y) {
        leaky = LeakyRelu<alpha: float = @rate>(x)
        y = Unsqueeze<axes = [0]>(leaky)
    }"""
    model = ferrule.compile(parse(text, domains=', "local": 1'), **main_configuration.options)
    assert_same(model(counting(2, 2, 2)), [-0.5 * counting(1, 2, 2, 2), -0.25 * counting(1, 2, 2, 2)])

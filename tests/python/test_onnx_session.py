"""`ferrule.onnx`: the session beside ONNX Runtime's, and the standard backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import ferrule
import ferrule.onnx
from ferrule.onnx import backend

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 21], producer_name: "hand", metadata_props: ["voice": "low"]>'
    return onnx.parser.parse_model(f"{header}\nmodel {text}")


TWO_OUTPUTS = parse("""(float[n, 3] x, float[?, 3] extra, int64[1] row) => (float[3, n] turned, float[1, 3] chosen)
    <int64[1] row = {1}> {
    turned = Transpose(x)
    chosen = Gather(extra, row)
}""")


def script(runtime, path):
    """Written for ONNX Runtime."""
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    declared = [*session.get_inputs(), *session.get_outputs(), *session.get_overridable_initializers()]
    feed = {"x": X, "extra": -X}
    results = [
        *session.run(None, feed),
        *session.run(["chosen", "turned"], feed | {"row": np.array([0])}),
        *session.run([], {"x": X.tolist(), "extra": X[::-1]}),
    ]
    meta = session.get_modelmeta()
    return (
        [(value.name, value.type, value.shape) for value in declared],
        [(type(result), result.dtype, result.tolist()) for result in results],
        (meta.producer_name, meta.graph_name, meta.custom_metadata_map, session.get_providers()),
    )


def test_changing_the_import_moves_a_script(tmp_path):
    onnx.save(TWO_OUTPUTS, path := str(tmp_path / "m.onnx"))
    assert script(ferrule.onnx, path) == script(onnxruntime, path)


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (None, {"x": X}, "input 'extra' is missing"),
        (None, {"x": X, "extra": X, "other": X}, "no input 'other'"),
        (["lost"], {"x": X, "extra": X}, "no output 'lost'"),
        (None, {"x": X.T, "extra": X}, r"'x'.* got f32\[3, 2\]"),
        (None, {"x": X.astype(np.float64), "extra": X}, "'x'.* got f64"),
    ],
)
def test_bad_run(outputs, feed, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.onnx.InferenceSession(TWO_OUTPUTS).run(outputs, feed)


def test_inputs_that_decide_axes_are_compiled_in_from_any_thread():
    session = ferrule.onnx.InferenceSession(parse("(float[n, m] x, int64[k] axes) => (y) { y = Unsqueeze(x, axes) }"))
    choices = 4 * [(0,), (1, 3), (-1,)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda axes: session.run(None, {"x": X, "axes": np.array(axes)})[0], choices)
    for result, axes in zip(results, choices, strict=True):
        np.testing.assert_array_equal(result, np.expand_dims(X, axes), strict=True)
    assert session.fixed_inputs == {"axes"}


def test_dimensions_of_one_name_may_differ_as_in_onnx_runtime():
    session = ferrule.onnx.InferenceSession(parse("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }"))
    assert session.run(None, {"a": X[0], "b": X[1, :1]})[0].tolist() == [0, 1, 2, 3]


def test_a_size_that_changes_a_rank_is_compiled_in():
    session = ferrule.onnx.InferenceSession(parse("(float[n, 3] x) => (y) { y = Squeeze(x) }"))
    assert [session.run(None, {"x": X[:n]})[0].shape for n in (2, 1)] == [(2, 3), (3,)]


def test_a_missing_provider_falls_back_to_the_cpu():
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider is not available"):
        session = ferrule.onnx.InferenceSession(TWO_OUTPUTS, providers=[("CoreMLExecutionProvider", {})])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_backend():
    outputs = backend.run_model(TWO_OUTPUTS, [X, -X])
    assert outputs["chosen"].tolist() == outputs[1].tolist() == [[-3, -4, -5]]
    node = onnx.helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert backend.run_node(node, [X], opset_version=11)[0].tolist() == [X.tolist()]
    assert backend.supports_device("CPU")
    with pytest.raises(ferrule.Error, match="the device must be"):
        backend.prepare(TWO_OUTPUTS, "TPU")

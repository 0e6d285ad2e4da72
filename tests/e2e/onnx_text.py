"""Small ONNX models from their text, and comparing them with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

import ferrule
import ferrule.onnx

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]>\nmodel {text}')


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_same(found, expected):
    """Of arrays, lists of them, and None."""
    if expected is None or isinstance(expected, list | tuple):
        assert (found is None) == (expected is None)
        assert len(found or ()) == len(expected or ())
        for a, b in zip(found or (), expected or ()):
            assert_same(a, b)
    else:
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-6, strict=True)


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {declared.name: x for declared, x in zip(model.graph.input, inputs)})


def outputs_of(compiled, inputs):
    results = compiled(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def check_one_executable(model, input_sets, configuration):
    compiled = ferrule.compile(model, **configuration.options)
    for inputs in input_sets:
        assert_same(outputs_of(compiled, inputs), by_onnxruntime(model, inputs))


def check_session(model, input_sets, configuration):
    session = ferrule.onnx.InferenceSession(model, **configuration.options)
    for inputs in input_sets:
        feed = {declared.name: x for declared, x in zip(model.graph.input, inputs)}
        assert_same(session.run(None, feed), by_onnxruntime(model, inputs))
    return session

"""Programs whose steps are ONNX nodes, in its text syntax. ONNX Runtime gives their results."""

import contextlib
from dataclasses import replace
from typing import ClassVar

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from . import onnx_steps
from .drawing import UnsuitableError, require
from .program import NAME, Role, Rounding, Value

onnxruntime.set_default_logger_severity(4)


def declare(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def node_of(names, text):
    return onnx.parser.parse_node(f"{', '.join(names)} = {text}")


def model_of(nodes, inputs, outputs, initializers=()):
    graph = helper.make_graph(nodes, "main", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_node(names, text, operands):
    inputs = [declare(name, x.dtype, x.shape) for name, x in operands.items()]
    session = session_of(model_of([node_of(names, text)], inputs, map(helper.make_empty_tensor_value_info, names)))
    return lambda values: session.run(None, values)


class Onnx:
    name = "onnx"
    recipes = onnx_steps.recipe
    least_dynamic_size = 2  # a symbolic size does not broadcast
    dtypes: ClassVar = {
        np.float32: 12,
        np.float16: 3,
        np.float64: 1,
        np.bool_: 0.7,
        np.int32: 1.5,
        np.int64: 1.5,
        **dict.fromkeys([np.int8, np.uint8], 0.5),
    }

    def session(self):
        self.arrays = {}
        return contextlib.nullcontext()

    def draw_bounds(self, d):
        return ()

    def size(self, d):
        return d.size

    def concrete(self, shape, size):
        return tuple(shape)

    def array(self, d, x):
        return d.inputs[str(x)].array if str(x) in d.inputs else self.arrays[str(x)]

    def infer(self, d, names, text, rounding):
        """Runs the node, which shows whether it is valid."""
        operands = {name: self.array(d, name) for name in NAME.findall(text)}
        if rounding in (Rounding.ZERO_SIGN, Rounding.FORMULA):  # ONNX does not say what these make of a NaN
            require(all(np.isfinite(x).all() for x in operands.values()))
        if text.startswith("Shrink"):  # ONNX Runtime computes it in f32
            require(all(x.dtype != np.float64 for x in operands.values()))
        try:
            results = run_node(names, text, operands)(operands)
        except onnx.parser.ParseError:
            raise
        except Exception as error:  # its exceptions have no common base
            raise UnsuitableError from error
        self.arrays |= zip(names, results)
        return [Value(name, y.dtype, y.shape) for name, y in zip(names, results)]

    def finish(self, d, program):
        return replace(program, outputs=[name for name in dict.fromkeys(program.outputs) if name not in d.inputs])

    def prepare(self, program):
        """Gives Ferrule's source, weights and arguments, and a function that gives the framework's results."""
        passed, stored = program.having(Role.ARGUMENT), program.having(Role.WEIGHT, Role.CONSTANT, Role.PARAMETER)
        values = {result.name: result for step in program.steps for result in step.results}
        model = model_of(
            [node_of(map(str, step.results), step.text) for step in program.steps],
            [
                declare(x.name, x.dtype, ["n" if s == program.size else s for s in x.shape])
                for x in (p.value for p in passed)
            ],
            [declare(name, values[name].dtype, [None] * values[name].rank) for name in program.outputs],
            [numpy_helper.from_array(each.array, each.value.name) for each in stored],
        )
        feed = {each.value.name: each.array for each in passed}
        return model, {}, list(feed.values()), lambda: session_of(model).run(None, feed)

    def evaluator(self, program, step, operands):
        """Runs one step alone, on arrays of the types and shapes of `operands`."""
        return run_node([result.name for result in step.results], step.text, operands)

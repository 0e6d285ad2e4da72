"""Small ONNX models with symbolic sizes, compiled once and compared with a reference at several sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import ferrule

# The values of the symbols in each run. A dimension may be any Python expression over them.
SIZES = ({"n": 2, "s": 5, "p": 3, "h": 7, "w": 10}, {"n": 1, "s": 1, "p": 8, "h": 12, "w": 9})


@dataclass(frozen=True)
class Input:
    dims: tuple
    dtype: type
    make: Callable  # of a generator, a shape and the sizes

    def sample(self, rng, sizes):
        shape = [eval(str(dim), {}, sizes) for dim in self.dims]
        return np.asarray(self.make(rng, shape, sizes)).astype(self.dtype)

    def fixed(self):
        """As an initializer."""
        return self.sample(np.random.default_rng(self.dims), {})


def real(*dims, low=-2.0, high=2.0, dtype=np.float32):
    return Input(dims, dtype, lambda rng, shape, sizes: rng.uniform(low, high, shape))


def whole(*dims, low=0, high, dtype=np.int64):
    """Up to `high`, which is left out. The limits may be expressions too."""
    return Input(
        dims, dtype, lambda rng, shape, sizes: rng.integers(*(eval(str(x), {}, sizes) for x in (low, high)), shape)
    )


def given(*values, dtype=np.int64, scalar=False):
    """An input that holds these expressions, which the compiler does not see."""
    return Input(
        () if scalar else (len(values),),
        dtype,
        lambda rng, shape, sizes: np.reshape([eval(str(x), {}, sizes) for x in values], shape),
    )


def flags(*dims, dtype=np.bool_):
    """The first of each row is set."""
    return Input(dims, dtype, lambda rng, shape, sizes: (rng.random(shape) < 0.7) | (np.arange(shape[-1]) == 0))


def weights(*dims, **options):
    return real(*dims, **{"low": -0.5, "high": 0.5} | options).fixed()


def integers(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


@dataclass(frozen=True)
class Op:
    """One node. Each operand is an `Input`, an array, another `Op`, or None."""

    name: str
    operands: tuple
    attributes: dict
    outputs: tuple

    def __str__(self):
        settings = (f"{key}={value}".replace(" ", "") for key, value in self.attributes.items())
        return "-".join([self.name, *settings])


def op(name, *operands, outputs=(0,), **attributes):
    """A name that starts with `ms.` is of ONNX Runtime's domain."""
    return Op(name, operands, attributes, tuple(outputs))


@dataclass(frozen=True)
class Case:
    opset: int
    root: Op
    # Takes the inputs and gives the outputs, in place of ONNX Runtime.
    definition: Callable | None = None
    tolerance: float = 2e-5

    def __str__(self):
        return f"{self.opset}-{self.root}"


def build(opset, root):
    """The model, and its inputs by name."""
    nodes, initializers, inputs, names = [], [], {}, {}

    def name_of(value):
        if value is None or id(value) in names:
            return names.get(id(value), "")
        name = names[id(value)] = f"v{len(names)}"
        if isinstance(value, Input):
            inputs[name] = value
        elif isinstance(value, Op):
            outputs = [f"{name}_{i}" if i in value.outputs else "" for i in range(max(value.outputs) + 1)]
            operands = [name_of(operand) for operand in value.operands]
            kind, domain = value.name.removeprefix("ms."), "com.microsoft" * value.name.startswith("ms.")
            nodes.append(helper.make_node(kind, operands, outputs, name=name, domain=domain, **value.attributes))
            names[id(value)] = outputs[0]
        else:
            initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return names[id(value)]

    name_of(root)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.dims)
        for name, x in inputs.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output if name]
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "case", declared, results, initializers)
    return helper.make_model(graph, opset_imports=imports, ir_version=10), inputs


def on_onnxruntime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda *arrays: session.run(
        None, {x.name: array for x, array in zip(model.graph.input, arrays, strict=True)}
    )


def as_arrays(results):
    return [np.asarray(x) for x in (results if isinstance(results, tuple | list) else [results])]


def check(case, sizes=SIZES, **options):
    model, inputs = build(case.opset, case.root)
    reference, compiled = case.definition or on_onnxruntime(model), ferrule.compile(model, **options)
    for seed, symbols in enumerate(sizes):
        rng = np.random.default_rng(seed)
        arrays = [x.sample(rng, symbols) for x in inputs.values()]
        for found, wanted in zip(as_arrays(compiled(*arrays)), as_arrays(reference(*arrays)), strict=True):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind == "f":
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(found, wanted, rtol=0, atol=case.tolerance * scale)
            else:  # A tolerance of 1 lets a quantised number round the other way.
                np.testing.assert_allclose(found.astype(np.int64), wanted.astype(np.int64), 0, int(case.tolerance))


def sampled(cases, every=3):
    """The cases as parameters, of which all but one in `every` are slow."""
    return [
        pytest.param(case, id=str(case), marks=[pytest.mark.slow] * (i % every != 0)) for i, case in enumerate(cases)
    ]

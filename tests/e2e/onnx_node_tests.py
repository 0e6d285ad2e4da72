"""Runs the node tests of the `onnx` package, and counts those that pass: python -m tests.e2e.onnx_node_tests --help"""

import argparse
import collections
import fnmatch
import multiprocessing
import multiprocessing.connection
import os
import pickle
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

CACHE = Path(
    os.environ.get("FERRULE_CACHE") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "ferrule")
).expanduser()
SECONDS_FOR_EACH = 60
# The newest that the pinned ONNX Runtime knows. A later model is given to it under these numbers.
ONNXRUNTIME_IR_VERSION, ONNXRUNTIME_OPSET = 13, 27
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


@dataclass(frozen=True)
class NodeTest:
    name: str
    model: bytes
    data_sets: list
    rtol: float
    atol: float
    excluded: str  # why it is not counted, if it is not


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def reason_to_exclude(case):
    graph = case.model.graph
    nodes = list(nodes_of(graph))
    types, domains = {node.op_type for node in nodes}, {node.domain for node in nodes}
    # Dropout draws only while it trains, and only if it drops anything.
    inputs = case.data_sets[0][0]
    drops = "Dropout" in types and len(inputs) == 3 and inputs[1] != 0 and inputs[2]
    reasons = {
        "ai.onnx.ml": "ai.onnx.ml" in domains,
        "training": any(domain.endswith("training") for domain in domains),
        "images": "ImageDecoder" in types,
        "strings": "TfIdfVectorizer" in types
        or any(value.type.tensor_type.elem_type == onnx.TensorProto.STRING for value in (*graph.input, *graph.output)),
        "random": types & RANDOM or drops,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def as_arrays(value):
    if isinstance(value, list | tuple):
        return [as_arrays(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        model = case.model or onnx.load(Path(case.model_dir, "model.onnx"))
        data_sets = as_arrays(case.data_sets)
        yield NodeTest(case.name, model.SerializeToString(), data_sets, case.rtol, case.atol, reason_to_exclude(case))


def load():
    """All the tests, by name. The package takes seconds to generate them, so they are kept."""
    path = CACHE / f"onnx-{onnx.__version__}-numpy-{np.__version__}-node-tests-1.pickle"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        tests = [vars(test) for test in generate()]
        with tempfile.NamedTemporaryFile(dir=CACHE, delete=False) as file:
            pickle.dump(tests, file)
        os.replace(file.name, path)
    return {fields["name"]: NodeTest(**fields) for fields in pickle.loads(path.read_bytes())}


def compare(found, expected, test):
    """The package's own comparison overlooks a sequence that is too short, and cannot take one of scalars."""
    if isinstance(expected, list):
        assert isinstance(found, list), "an output is not a sequence"
        for item, wanted in zip(found, expected, strict=True):
            compare(item, wanted, test)
    else:
        Runner.assert_similar_outputs([expected], [found], test.rtol, test.atol)


def check(test, run):
    for inputs, expected in test.data_sets:
        compare(list(run(inputs)), expected, test)


def run_on_ferrule(test, device, options=None):
    """Raises if the test fails. Returns the inputs whose values had to be compiled in."""
    from ferrule.onnx import backend

    prepared = backend.prepare(test.model, device, **(options or {}))
    check(test, prepared.run)
    return prepared.session.fixed_inputs


def run_on_onnxruntime(test, device):
    """It is judged by its operators, and not by its check of versions or by what its Python binding can pass."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def is_foreign(x):
        return isinstance(x, np.ndarray) and x.dtype.type.__module__ == "ml_dtypes"

    for inputs, expected in test.data_sets:
        model = onnx.load_from_string(test.model)
        model.ir_version = min(model.ir_version, ONNXRUNTIME_IR_VERSION)
        for opset in model.opset_import:
            opset.version = min(opset.version, ONNXRUNTIME_OPSET)
        graph, feed = model.graph, {}
        for declared, x in zip(graph.input, inputs):
            if is_foreign(x):
                graph.initializer.append(numpy_helper.from_array(x, declared.name))
            else:
                feed[declared.name] = x
        for declared in (declared for declared, y in zip(graph.output, expected) if is_foreign(y)):
            graph.node.append(onnx.helper.make_node("Cast", [declared.name], [f"{declared.name}/f32"], to=1))
            declared.name, declared.type.tensor_type.elem_type = graph.node[-1].output[0], 1
        found = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
        compare([x.astype(y.dtype) if is_foreign(y) else x for x, y in zip(found, expected)], expected, test)
    return frozenset()


def serve(connection, run, tests, device):
    while name := connection.recv():
        try:
            connection.send(("specialised" if run(tests[name], device) else "passed", ""))
        except Exception as error:
            connection.send(("failed", " ".join(str(error).split())[:300] or type(error).__name__))


def run_all(run, tests, device, jobs):
    """Gives each test's name, outcome and message. A test that crashes or hangs takes only its own worker."""
    context = multiprocessing.get_context("fork")
    waiting, running = collections.deque(tests), {}

    def hand_out(connection=None, worker=None):
        if not waiting:
            return worker and worker.kill()
        if not worker:
            connection, theirs = context.Pipe()
            worker = context.Process(target=serve, args=(theirs, run, tests, device), daemon=True)
            worker.start()
            theirs.close()
        running[connection] = (worker, waiting[0], time.monotonic() + SECONDS_FOR_EACH)
        return connection.send(waiting.popleft())

    for _ in range(jobs):
        hand_out()
    while running:
        ready = multiprocessing.connection.wait(running, timeout=1)
        for connection, (worker, name, deadline) in list(running.items()):
            if connection not in ready and time.monotonic() < deadline:
                continue
            del running[connection]
            try:
                yield name, *(connection.recv() if connection in ready else ("failed", "timed out"))
            except EOFError:
                yield name, "failed", "crashed"
            else:
                if connection in ready:
                    hand_out(connection, worker)
                    continue
            worker.kill()
            hand_out()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of names, without test_: 'conv*' '*_expanded'")
    parser.add_argument("--device", choices=["CPU", "CUDA"], default="CPU")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--part", default="1/1", help="2/3 runs the second of every three tests")
    parser.add_argument("--onnxruntime", action="store_true", help="count ONNX Runtime's passes instead, on the CPU")
    arguments = parser.parse_args()

    named = [
        test
        for name, test in sorted(load().items())
        if any(fnmatch.fnmatchcase(name.removeprefix("test_"), pattern) for pattern in arguments.patterns)
    ]
    part, parts = map(int, arguments.part.split("/"))
    tests = {test.name: test for test in named[part - 1 :: parts] if not test.excluded}
    run = run_on_onnxruntime if arguments.onnxruntime else run_on_ferrule
    counts = collections.Counter()
    for name, outcome, message in run_all(run, tests, arguments.device, arguments.jobs):
        counts[outcome] += 1
        if message:
            print(f"{name}: {message}", flush=True)
    passed = len(tests) - counts["failed"]
    print(f"onnx {onnx.__version__}: {passed} of {len(tests)} pass ({100 * passed / max(len(tests), 1):.1f}%)")
    print(f"of those, {counts['specialised']} were compiled for the values of an input")
    print("not counted:", dict(collections.Counter(test.excluded for test in named if test.excluded)))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

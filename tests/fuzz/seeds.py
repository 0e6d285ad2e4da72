"""Each parser's first inputs, made from the other tests. A function here has its parser's name."""

import ast
import contextlib
import importlib
import io
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
JAX_TESTS = "views", "dot", "convolution", "reductions", "sort", "scans", "control_flow", "elementwise", "fft"


def strings_in(pattern):
    for path in sorted(ROOT.glob(pattern)):
        nodes = ast.walk(ast.parse(path.read_text()))
        yield from (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def lit_modules():
    """Each function alone, too: a short input runs faster."""
    for path in sorted(ROOT.glob("tests/lit/**/*.mlir")):
        for part in path.read_text().split("// -----"):
            part = re.sub(r"(?m)^\s*//.*\n", "", part)
            yield part
            yield from re.findall(r"(?ms)^func\.func.*?^}", part)


def findings():
    from tests.e2e.test_fuzz_findings import ACCEPTED, REFUSED

    return [*ACCEPTED.values(), *(text for text, _ in REFUSED.values())]


def jax_exports():
    import jax

    for name in JAX_TESTS:
        tests = vars(importlib.import_module(f"tests.e2e.test_{name}")).values()
        marks = [mark for test in tests for mark in getattr(test, "pytestmark", ()) if mark.name == "cases"]
        for case in [case for mark in marks for case in mark.args[0][::5] if not (case.slow or case.heavy)]:
            with contextlib.suppress(ValueError):  # JAX exports only the custom calls that are stable.
                yield jax.export.export(jax.jit(case.function))(*case.draw(case.dtypes[0]))


def stablehlo():
    from jax.interpreters import mlir

    yield from (text for text in lit_modules() if re.search(r"stablehlo\.|chlo\.", text) and "tensorrt." not in text)
    yield from (text for text in strings_in("tests/**/test_*.py") if "func.func" in text and "stablehlo." in text)
    yield from (text for text in findings() if "func.func" in text)
    with mlir.make_ir_context():
        yield from (str(mlir.ir.Module.parse(exported.mlir_module())) for exported in jax_exports())


def bytecode():
    from jax.interpreters import mlir
    from jaxlib.mlir.dialects.stablehlo import get_current_version, serialize_portable_artifact_str
    from jaxlib.mlir.passmanager import PassManager

    versions = "0.9.0", "0.15.0", "1.6.0", get_current_version()
    yield next(jax_exports()).serialize()
    for number, text in enumerate(stablehlo()):
        with mlir.make_ir_context(), contextlib.suppress(mlir.ir.MLIRError, ValueError, MemoryError):
            module, plain = mlir.ir.Module.parse(text), io.BytesIO()
            PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
            module.operation.write_bytecode(plain)
            yield plain.getvalue()
            yield serialize_portable_artifact_str(plain.getvalue(), versions[number % len(versions)])


def onnx():
    from onnx.parser import ParseError

    from tests.e2e import onnx_cases, onnx_text, test_onnx_mutations

    for case in test_onnx_mutations.CASES:
        yield onnx_cases.build(case.opset, case.root)[0].SerializeToString()
    for text in strings_in("tests/**/test_onnx*.py"):
        with contextlib.suppress(ParseError):
            if "=>" in text:
                yield onnx_text.parse(text).SerializeToString()


def triton():
    """What Triton prints while the tests of its language run, less the locations."""
    yield from (text for text in [*lit_modules(), *findings()] if "tt.func" in text)
    tests = [ROOT / f"tests/python/triton_kernels/test_triton_{name}.py" for name in ("language", "text")]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "pytest", "-q", f"--basetemp={folder}", *tests], check=True)
        for path in sorted(Path(folder).rglob("*.tt*ir")):
            yield re.sub(r"(?m)^#loc.*\n| loc\([^()]*(\([^()]*\))?\)", "", path.read_text())


def executable():
    import ferrule

    model, weights = ROOT / "examples/model.mlir", {"w": np.ones((3, 2), np.float32)}
    programs = [(model, {"weights": weights, "store_weights": place}) for place in ("embedded", "files")]
    programs += [(text, {"target": "cuda:sm_90"}) for text in lit_modules() if "bf16" in text and "dot_general" in text]
    programs += [(text, {}) for text in strings_in("tests/e2e/test_c*.py") if "func.func" in text]
    with tempfile.TemporaryDirectory() as folder:
        for source, options in programs:
            with contextlib.suppress(ferrule.Error):  # Some of the tests' programs are wrong on purpose.
                yield ferrule.compile(source, output=f"{folder}/model.fexe", **options).read_bytes()


def arrays():
    for dtype in "f2", "f4", "f8", "i1", "u2", "i8", "?", "c8":
        for shape in (), (0, 3), (2, 3, 2):
            yield np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def npy():
    for number, array in enumerate(arrays()):
        for layout in array, array.T, array.astype(array.dtype.newbyteorder(">")):
            np.lib.format.write_array(file := io.BytesIO(), layout, version=(number % 3 + 1, 0))
            yield file.getvalue()


def npz():
    """Stored, and in each kind of compressed block; also with the records that an archive of over 4 GB has."""
    skewed = np.random.default_rng(0).geometric(0.3, 400).astype("u1")
    for number, array in enumerate(arrays()):
        for method, level in (zipfile.ZIP_STORED, None), (zipfile.ZIP_DEFLATED, 0), (zipfile.ZIP_DEFLATED, 9):
            with (
                mock.patch.object(zipfile, "ZIP64_LIMIT", 1 if number % 2 else zipfile.ZIP64_LIMIT),
                zipfile.ZipFile(file := io.BytesIO(), "w", method, compresslevel=level) as archive,
            ):
                archive.comment = b"note" * (number % 3)
                for name, values in {"arr_0": array.T, "w": skewed}.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, values)
            yield file.getvalue()


def safetensors():
    from safetensors.numpy import save

    for array in arrays():
        yield save({"a": array, "é\n😀": np.ones(2, np.float32)}, metadata={"format": "np"})


def index():
    """RuntimeParsers.cpp puts these shards beside it."""
    for names in [], ["a1"], ["a1", "b1", "a2", "b2"]:
        places = {name: f"{name[1]}.safetensors" for name in names}
        for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-32-be":
            yield json.dumps({"metadata": {"total_size": 8}, "weight_map": places}, indent=1).encode(encoding)


def schedule():
    """Those with notes are tuning records."""
    for path in sorted(ROOT.glob("examples/schedules/*.json")):
        for step in json.loads(path.read_text())["steps"]:
            named = step | {"match": step["match"] | {"name": "layer/[p-q]*"}}
            for steps in [step], [named, {"transform": "unroll.mlir"}], [step | {"notes": {"microseconds": 1.5}}]:
                yield json.dumps({"version": 1, "target": "cpu", "steps": steps})


def trials():
    start = {"version": 1, "task": "A", "set": {"template": "rows", "prefetch": 2}, "final": False}
    outcomes = {"microseconds": 1.5, "ratio": 0.9, "upper_ratio": 1.1}, {"failure": "it é"}
    yield "".join(json.dumps(start | outcome) + "\n" for outcome in outcomes)

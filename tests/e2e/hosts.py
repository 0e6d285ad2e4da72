"""Runs a program on a host target, and holds it to the executor's bits."""

import os
import shutil
import subprocess

import numpy as np

TARGETS = ("library", "object", "cpp", "llvm", "jni")
TOOLS = {"object": "g++", "cpp": "g++", "llvm": "mlir-runner-22", "jni": "javac"}


def is_available(target):
    return target not in TOOLS or shutil.which(TOOLS[target]) is not None


def mlir_runner(path, **environment):
    """Gives the finished process. It prints what `main` returns, after what the model prints."""
    from benchmarks.deployed import LIB

    flags = ["-e", "main", "--entry-point-result=i64", f"--shared-libs={LIB}/libferrule_runtime.so"]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    command = [TOOLS["llvm"], path, *flags]
    return subprocess.run(command, cwd=path.parent, env=variables, capture_output=True, text=True, timeout=110)


def run_on(target, text, options, weights, inputs, outputs, folder):
    import ferrule
    from benchmarks import deployed

    path = folder / target / ("model.mlir" if target == "llvm" else deployed.OUTPUTS[target])
    path.parent.mkdir()
    ferrule.compile(text, weights=weights, host_target=target, output=path, **options)
    if target != "llvm":
        model = deployed.load(target, path, inputs, outputs)
        model.time()
        return model.finish()

    for index, x in enumerate(inputs):
        np.save(
            path.with_name(f"input{index}.npy"), x if x.dtype.type.__module__ == "numpy" else x.view(f"V{x.itemsize}")
        )
    done = mlir_runner(path, FERRULE_OUTPUTS=".")
    assert (done.returncode, done.stdout) == (0, "0\n"), done.stderr
    results = (np.load(path.with_name(f"output{index}.npy")) for index in range(outputs))
    return [deployed.Result(y.shape, y.tobytes()) for y in results]


def compare_with_executor(target, text, options, weights, inputs, folder):
    """Gives the results that both agree on. It is for a sandbox to call."""
    import ferrule

    from .sandbox import as_arrays

    same_program = {name: value for name, value in options.items() if not name.startswith("store_")}
    expected = as_arrays(ferrule.compile(text, weights=weights, **same_program)(*inputs))
    results = run_on(target, text, options, weights, inputs, len(expected), folder)
    assert [y.shape for y in results] == [y.shape for y in expected]
    for result, y in zip(results, expected, strict=True):
        bits = f"u{min(y.itemsize, 8)}"
        np.testing.assert_array_equal(np.frombuffer(result.data, bits), np.frombuffer(y.tobytes(), bits))
    shutil.rmtree(folder / target)  # Each holds a copy of the runtime.
    return expected

"""The differential check: one case, in one element type and configuration, against JAX on the CPU."""

import functools
import json
import re
import shutil
import struct
import subprocess

import jax
import numpy as np
import pytest
import safetensors.numpy

from . import commands, hosts
from .cases import is_float
from .compare import assert_matches
from .sandbox import compile_and_run

PTXAS = shutil.which("ptxas")


def lower(function, *operands, platform="cpu"):
    return jax.jit(function, keep_unused=True).trace(*operands).lower(lowering_platforms=(platform,))


def evaluate(function, operands):
    options = {
        "xla_cpu_experimental_ynn_fusion_type": "",  # that library's maximum loses NaNs
        "xla_allow_excess_precision": False,  # the program's own roundings count towards JAX's error
    }
    if sum(x.size for x in operands) < 1 << 20:
        options["xla_backend_optimization_level"] = 0  # compiling takes longer than running
    compiled = lower(function, *operands).compile(options)
    return [np.asarray(result) for result in jax.tree.leaves(compiled(*operands))]


def evaluate_in_f64(function, operands):
    with jax.enable_x64():
        return evaluate(function, [x.astype(np.float64) if is_float(x.dtype) else x for x in operands])


def sections(executable):
    """The named sections of an executable, read as docs/executable-format.md describes them."""
    _, _, count, _, _ = struct.unpack_from("<8sIIQQ", executable)
    entries = [struct.unpack_from("<QQQ", executable, 32 + 24 * index) for index in range(count)]
    name_start = 32 + 24 * count
    start = name_start + sum(name_bytes for _, _, name_bytes in entries) + 8
    found = {}
    for size, _, name_bytes in entries:
        start += -start % 256
        found[executable[name_start : name_start + name_bytes].decode()] = executable[start : start + size]
        name_start, start = name_start + name_bytes, start + size
    return found


def assemble(ptx, folder):
    source = folder / "kernel.ptx"
    source.write_bytes(ptx.rstrip(b"\0"))
    architecture = re.search(rb"^\.target (\w+)", ptx, re.MULTILINE)[1].decode()
    command = [PTXAS, "-O0", f"-arch={architecture}", source, "-o", folder / "kernel.cubin"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def compile_to_file(text, options, weights, folder):
    source, executable = folder / "model.mlir", folder / "model.fexe"
    source.write_text(text)
    flags = commands.flags(options)
    if weights:
        safetensors.numpy.save_file({f"arg{at}": x for at, x in weights.items()}, folder / "weights.safetensors")
        flags.append(f"--weights={folder / 'weights.safetensors'}")
    commands.succeed("ferrule-compile", source, "-o", executable, *flags)
    return executable


def check_without_running(executable, inputs, results):
    found = sections(executable.read_bytes())
    manifest = json.loads(found["manifest"])
    (entry,) = manifest["entry_points"]
    assert [tuple(x["shape"]) for x in entry["inputs"]] == [x.shape for x in inputs]
    assert [tuple(y["shape"]) for y in entry["outputs"]] == [y.shape for y in results]
    for index in range(len(manifest.get("gpu_kernels", ())) if PTXAS else 0):
        assemble(found[f"ptx/{index}"], executable.parent)


def check(case, dtype, binding, configuration, sandbox, folder):
    operands = case.draw(dtype)
    # JAX refuses to lower some f16 products for a CPU.
    lowered = lower(case.function, *operands, platform="cuda" if configuration.is_cuda or dtype == "f16" else "cpu")
    text, declared = lowered.as_text(), jax.tree.leaves(lowered.out_info)
    weights = {position: operands[position] for position in case.bindings[binding]}
    inputs = [x for position, x in enumerate(operands) if position not in weights]
    (folder / "model.mlir").write_text(text)
    print(f"The program is {folder / 'model.mlir'}, with weights at {list(weights)}")

    if not configuration.can_run(text):
        check_without_running(compile_to_file(text, configuration.options, weights, folder), inputs, declared)
        return

    if target := configuration.host_target:
        sandbox.call(hosts.compare_with_executor, target, text, configuration.options, weights, inputs, folder)
        return

    results = sandbox.call(compile_and_run, text, configuration.options, weights, inputs)
    assert [y.dtype for y in results] == [y.dtype for y in declared]
    truths = case.expected or evaluate_in_f64(case.function, operands)

    @functools.cache
    def framework():
        try:
            return case.expected or evaluate(case.function, operands)
        except ValueError:  # JAX cannot run it here, so it earns no further allowance
            return truths

    for index, (result, truth) in enumerate(zip(results, truths, strict=True)):
        print(f"Comparing result {index}")
        assert_matches(result, truth, case.exact, lambda at=index: framework()[at])


def differential(cases):
    """A test that checks every variant of these cases."""

    @pytest.mark.cases(cases)
    def test(variant, sandbox, tmp_path):
        check(*variant, sandbox, tmp_path)

    return test

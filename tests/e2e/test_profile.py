"""ferrule-run --profile, on each device."""

import itertools
import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from . import commands
from .harness import compile_to_file

ROW = re.compile(
    r" *(?P<share>[\d.]+)% +(?P<runs>\d+) +(?P<mean>[\d.]+) +(?P<roofline>\d+)% (?P<bound>\w+) +(?P<text>.*)"
)


def layers(x, w):
    return jax.nn.softmax(jnp.tanh(jnp.tanh(x @ w) @ w))


@pytest.mark.parametrize("rows", ["768", "n"])
def test_profile(rows, configuration, tmp_path):
    if configuration.name not in ("cpu", "cuda", "cuda-generator"):
        pytest.skip("the subject is the device, and not the target")
    specs = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32) for shape in (f"{rows}, 512", "512, 512")
    ]
    text = jax.export.export(jax.jit(layers))(*specs).mlir_module()
    for name, shape in ("x", (768, 512)), ("w", (512, 512)):
        np.save(tmp_path / name, np.ones(shape, np.float32))
    inputs = [f"--input={tmp_path / name}.npy" for name in "xw"]
    executable, trace = compile_to_file(text, configuration.options, {}, tmp_path), tmp_path / "trace.json"
    summary, _, *lines = commands.succeed(
        "ferrule-run", executable, *inputs, "--profile", f"--trace={trace}"
    ).splitlines()

    table = [ROW.fullmatch(line) for line in lines]
    assert sum(float(row["share"]) for row in table) == pytest.approx(100, abs=0.5)
    products = [row for row in table if "matmul" in row["text"].partition(" = ")[2]]
    assert sum(int(row["runs"]) for row in products) == 2
    total, bandwidth, flops, _ = map(float, re.findall(r"\d+\.\d", summary))
    for row in products:
        least = max(2 * 768 * 512 * 512 / flops, 4 * (2 * 768 + 512) * 512 / bandwidth) / 1e3
        assert int(row["roofline"]) == pytest.approx(100 * least / float(row["mean"]), abs=1.5)

    events = json.loads(trace.read_text())["traceEvents"]
    assert sum(event["dur"] for event in events) == pytest.approx(total, abs=0.1)
    assert all(first["ts"] + first["dur"] <= second["ts"] for first, second in itertools.pairwise(events))
    assert "exponential" in events[-1]["args"]["operations"]


@pytest.mark.parametrize("flags", [["--trace=t.json"], ["--profile", "--benchmark"], ["--profile", "--inspect"]])
def test_wrong_usage(flags):
    result = commands.run("ferrule-run", "model.fexe", *flags)
    assert result.returncode == 2
    assert "--profile" in result.stderr

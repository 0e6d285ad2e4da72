"""Bytecode, portable artifacts and serialised exports. jaxlib's own reader says what each holds."""

import random
import re
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo
from numpy.testing import assert_allclose

import ferrule
from tests.e2e.commands import BIN

ARTIFACTS = sorted((Path(__file__).parents[3] / "shared/stablehlo/vhlo").glob("stablehlo_legalize*.bc"))
X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6)


def model(x):
    weights = np.arange(400, dtype=np.float32).reshape(4, 100) / 400
    mask = np.arange(24).reshape(4, 6) % 5 < 2
    y = jnp.where(mask, jnp.tanh(x.astype(jnp.bfloat16)).astype(x.dtype), jnp.exp(x))
    y = lax.fori_loop(0, 3, lambda i, y: y.at[i].add(y[::-1][i]), y)
    image = lax.conv(y[None, None], x[None, None, :2, :3], (2, 1), "SAME")
    pooled = lax.reduce_window(y, -np.inf, lax.max, (2, 2), (1, 2), "SAME")
    return y.T @ weights, image, pooled, jnp.pad(y[np.array([3, 0])], 1).sum(0)


def export(function, *arguments):
    return jax.export.export(jax.jit(function))(*arguments)


def imported(source, **options):
    return ferrule.compile(source, stop_after="import", **options)


def as_text(artifact):
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        return module.operation.get_asm(enable_debug_info=True)


@pytest.fixture(scope="module")
def exported():
    return export(model, X)


@pytest.mark.parametrize("version", ["0.9.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.6.0", "1.12.0", "1.20.0"])
def test_an_artifact_imports_as_its_text_does(exported, version):
    artifact = stablehlo.serialize_portable_artifact_str(exported.mlir_module(), version)
    assert imported(artifact) == imported(as_text(artifact))


def test_a_serialised_export_runs(tmp_path):
    def function(x):
        return jnp.where(np.arange(6) % 4 == 1, jax.nn.softmax(x), 2) @ X.T

    (tmp_path / "model").write_bytes(export(function, X).serialize(vjp_order=1))
    assert_allclose(ferrule.compile(tmp_path / "model")(X), function(X), rtol=1e-5, atol=1e-6)


def test_shardings_in_an_export_are_dropped():
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:1], ("x",)), jax.P("x"))
    sharded = export(lambda x: lax.with_sharding_constraint(x * 2, sharding), X)
    assert b"sharding_constraint" in sharded.mlir_module_serialized
    assert_allclose(ferrule.compile(sharded.serialize())(X), X * 2)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 70])
@pytest.mark.parametrize("period", [1, 3, 100])
def test_booleans_keep_their_values(count, period):
    mask, x = np.arange(count) % period == 0, np.ones(count, np.float32)
    artifact = export(lambda x: jnp.where(mask, x, 0), x).mlir_module_serialized
    assert imported(artifact) == imported(as_text(artifact))


def to_bytecode(text, *flags):
    command = [BIN / "ferrule-opt", "--emit-bytecode", *flags]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


@pytest.mark.parametrize("version", [0, 1, 2, 3, 4, 6])
def test_plain_bytecode_imports_as_its_text_does(exported, version):
    text = imported(exported.mlir_module())
    assert "dense_resource" in text
    assert imported(to_bytecode(text, f"--emit-bytecode-version={version}")) == imported(text)


def test_a_newer_artifact_says_which_versions_are_read(exported):
    artifact = stablehlo.serialize_portable_artifact_str(exported.mlir_module(), "1.20.0")
    later = artifact.replace(b"_v1.20.0", b"_v1.99.0")
    assert imported(later) == imported(artifact)
    for newer in (later.replace(b"tanh_v2", b"tanh_v3"), artifact.replace(b"_v1.20.0", b"_v2.20.0")):
        with pytest.raises(ferrule.Error, match=r"versions 0\.9\.0 to 1\.20\.0 are read"):
            imported(newer)


@pytest.fixture(params=["portable", "export", "plain"])
def binary(request, exported):
    if request.param == "plain":
        return to_bytecode(imported(exported.mlir_module()))
    return bytes(exported.serialize() if request.param == "export" else exported.mlir_module_serialized)


def test_truncated_bytes_are_refused(binary):
    for size in random.Random(0).sample(range(4, len(binary) * 3 // 4), 30):
        with pytest.raises(ferrule.Error, match=r"cannot read the bytecode|jax\.export"):
            imported(binary[:size])


def test_corrupt_bytes_never_crash(binary):
    generator, refused = random.Random(0), 0
    for _ in range(100):
        corrupt = bytearray(binary)
        for _ in range(3):
            corrupt[generator.randrange(len(corrupt))] = generator.choice([0, 255, generator.randrange(256)])
        try:
            imported(corrupt)
        except ferrule.Error:
            refused += 1
    assert refused > 20


def outcome(source, name):
    """The imported function, or the message of the first error without its place."""
    try:
        return imported(source, entrypoint=name)
    except ferrule.Error as error:
        return str(error).splitlines()[0].partition("error: ")[2]


def functions_of(artifact):
    """The text of each function that has a body, with the functions that it names."""
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        texts = {op.attributes["sym_name"].value: op.get_asm(use_local_scope=True) for op in module.body}
    return {
        name: "\n".join(texts[other] for other in texts if other in set(re.findall(r"@(\w+)", text)))
        for name, text in texts.items()
        if "return" in text
    }


@pytest.mark.parametrize("path", ARTIFACTS, ids=lambda path: path.name.split(".")[1])
def test_stablehlo_s_artifacts_import_as_their_text_does(path):
    artifact = path.read_bytes()
    functions = functions_of(artifact)
    # The files hold much the same functions, so each checks a different share.
    for name in sorted(functions)[ARTIFACTS.index(path) % 16 :: 16]:
        assert outcome(artifact, name) == outcome(functions[name], name)

"""Writes programs that use `shard_map`, and what XLA computes for them: `python sharded.py FOLDER`.

It is a script because JAX fixes its number of devices as it starts.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax


def mesh_of(**sizes):
    devices = np.array(jax.devices()[: np.prod(list(sizes.values()))])
    return jax.sharding.Mesh(devices.reshape(*sizes.values()), tuple(sizes))


def mlp(x, w1, w2, *, mesh):
    """The first layer's columns and the second's rows are shared out."""

    @partial(jax.shard_map, mesh=mesh, in_specs=(P(), P(None, "tp"), P("tp")), out_specs=P())
    def layers(x, w1, w2):
        return lax.psum(jax.nn.gelu(x @ w1) @ w2, "tp")

    return (layers(x, w1, w2),)


def whole_mlp(x, w1, w2):
    return (jax.nn.gelu(x @ w1) @ w2,)


PARTS = [
    lambda x: lax.psum(x, "a"),
    lambda x: lax.psum(x.astype(np.int32), ("a", "b")),
    lambda x: lax.psum(x.astype(np.int8), "b"),
    lambda x: lax.psum(lax.complex(x, 2 * x), "b"),
    lambda x: lax.pmax(x, "b"),
    lambda x: lax.pmin(x, ("b", "a")),
    lambda x: lax.all_gather(x, "a", axis=1, tiled=True),
    lambda x: lax.all_gather(x > 0, ("b", "a")),
    lambda x: lax.psum_scatter(x, "b", scatter_dimension=1, tiled=True),
    lambda x: lax.psum_scatter(x.astype(np.int16), ("b", "a"), tiled=True),
    lambda x: lax.all_to_all(x, "a", 1, 0, tiled=True),
    lambda x: lax.all_to_all(x, ("b", "a"), 0, 1, tiled=True),
    lambda x: lax.ppermute(x, ("a", "b"), [(0, 1), (1, 3), (3, 0)]),
    lambda x: x + 10 * lax.axis_index("a") + lax.axis_index("b"),
    lambda x: lax.fori_loop(0, 3, lambda i, y: lax.ppermute(y + i, "b", [(0, 1), (1, 0)]), x),
    jax.grad(lambda x: jnp.sum(lax.all_gather(x, "b") ** 2)),
]


def collectives(x):
    on_mesh = partial(jax.shard_map, mesh=mesh_of(a=2, b=2), check_vma=False)
    results = [on_mesh(part, in_specs=P("a", "b"), out_specs=P(("b", "a")))(x) for part in PARTS]
    inner = jax.shard_map(lambda y: y * lax.axis_index("b"), axis_names={"b"}, in_specs=P("b"), out_specs=P(None, "b"))
    return (*results, on_mesh(inner, axis_names={"a"}, in_specs=P("a"), out_specs=P("a"))(x))


def write(folder, function, inputs):
    folder.mkdir()
    compiled = jax.jit(function)
    (folder / "text").write_text(compiled.lower(*inputs).as_text())
    (folder / "export").write_bytes(jax.export.export(compiled)(*inputs).serialize())
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "outputs.npz", *compiled(*inputs))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)
    root, rng = Path(sys.argv[1]), np.random.default_rng(0)
    operands = [rng.standard_normal(shape, np.float32) / 4 for shape in ((8, 32), (32, 128), (128, 16))]
    write(root / "mlp", partial(mlp, mesh=mesh_of(tp=2)), operands)
    write(root / "whole_mlp", whole_mlp, operands)
    write(root / "collectives", collectives, [rng.integers(-9, 9, (8, 12)).astype(np.float32)])

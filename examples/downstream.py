"""A compiler of one's own, made of Ferrule's parts: import a model, schedule it, run it, and compare."""

import json

import jax
import numpy as np

from ferrule import ingress, pipeline, runner

# Upstream's transform dialect works on the imported linalg...
TRANSFORM = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !transform.any_op) {
    %main = transform.structured.match ops{["func.func"]} in %module : (!transform.any_op) -> !transform.any_op
    %fused = transform.apply_registered_pass "linalg-fuse-elementwise-ops" to %main
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""
# ...and a schedule overrules the heuristics for the kernels that are made of it.
SCHEDULE = {"version": 1, "steps": [{"match": {"op": "matmul", "k": 256}, "set": {"tile_rows": 4, "block_depth": 128}}]}


def block(x: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    return x + jax.nn.silu(x @ up) @ down


def main() -> None:
    rng = np.random.default_rng(0)
    inputs = tuple(rng.standard_normal(shape, np.float32) / 8 for shape in [(128, 256), (256, 512), (512, 256)])

    imported = ingress.import_model(block, inputs, emit="linalg")
    stages = [pipeline.Transform(TRANSFORM), *pipeline.default()]
    model = runner.load(imported.text, weights=imported.weights, pipeline=stages, schedule=json.dumps(SCHEDULE))

    with jax.default_matmul_precision("highest"):
        expected = jax.jit(block)(*inputs)
    np.testing.assert_allclose(model(*inputs), expected, atol=1e-4)
    print("It matches JAX:", runner.benchmark(model, inputs, seconds=0.1))


if __name__ == "__main__":
    main()

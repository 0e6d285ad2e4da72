"""Every legal schedule gives the right answer, and every other is refused."""

import random
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import ferrule
from ferrule.tuning import Schedule, Step, describe

from .compare import assert_matches
from .harness import check_without_running, compile_to_file, evaluate, evaluate_in_f64, lower
from .sandbox import compile_and_run


@dataclass(frozen=True)
class Problem:
    function: object
    # A name is a size that is known only at run time.
    shapes: tuple
    weights: tuple = ()
    # The types for a CPU, and for a GPU.
    dtypes: tuple = (np.float32, ml_dtypes.bfloat16)


def dense(x, w, b):
    return jax.nn.relu(x @ w + b)


def convolution(stride, groups=1):
    layouts = ("NHWC", "HWIO", "NHWC")
    return lambda x, w: jax.lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=layouts, feature_group_count=groups
    )


def attention(causal):
    return lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=causal)


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


F32 = (np.float32, np.float32)
SIZE_AT_RUN_TIME = 141
PROBLEMS = {
    "dense": Problem(dense, ((200, 1064), (1064, 280), (280,)), (1, 2)),
    "odd": Problem(jnp.matmul, ((67, 131), (131, 45)), dtypes=F32),
    "batched": Problem(lambda a, b: a @ b.mT, ((3, 72, 520), (3, 136, 520))),
    "vector": Problem(dense, ((2, 1000), (1000, 203), (203,)), (1, 2)),
    "thin": Problem(jnp.matmul, ((1, 300), (300, 90))),
    "integers": Problem(jnp.matmul, ((33, 70), (70, 50)), (1,), (np.int32, np.int32)),
    "any-rows": Problem(dense, (("n", 264), (264, 96), (96,)), (1, 2)),
    "3x3": Problem(convolution(1), ((2, 13, 15, 64), (3, 3, 64, 96)), (1,)),
    "strided": Problem(convolution(2), ((1, 21, 18, 40), (5, 3, 40, 56))),
    "grouped": Problem(convolution(1, 2), ((1, 9, 9, 48), (3, 3, 24, 32)), (1,)),
    "depthwise": Problem(convolution(2, 48), ((2, 11, 29, 48), (3, 5, 1, 48)), (1,)),
    "attention": Problem(attention(False), ((1, 300, 2, 64), (1, 333, 2, 64), (1, 333, 2, 64))),
    "causal": Problem(attention(True), 3 * ((2, 275, 2, 128),)),
    "decoding": Problem(attention(False), ((2, 1, 4, 64), (2, 700, 2, 64), (2, 700, 2, 64))),
    "few-queries": Problem(attention(False), ((1, 7, 8, 64), (1, 1300, 2, 64), (1, 1300, 2, 64))),
    "any-length": Problem(attention(True), 3 * ((1, "n", 2, 32),)),
    "softmax": Problem(jax.nn.softmax, ((37, 1001),), dtypes=F32),
    "norm": Problem(layer_norm, ((19, 768),), dtypes=F32),
    "long-sum": Problem(lambda x: x.sum(-1), ((3, 40000),)),
    "any-columns": Problem(lambda x: x.max(-1), ((5, "n"),)),
}


def prepare(problem, configuration):
    dtype, generator = problem.dtypes[configuration.is_cuda], np.random.default_rng(0)
    scale = 1 if np.dtype(dtype).kind != "i" else 9
    shapes = [[SIZE_AT_RUN_TIME if size == "n" else size for size in shape] for shape in problem.shapes]
    operands = [(scale * generator.standard_normal(shape)).astype(dtype) for shape in shapes]
    if shapes == [list(shape) for shape in problem.shapes]:
        return lower(problem.function, *operands).as_text(), operands
    (n,) = jax.export.symbolic_shape("n")
    specs = [jax.ShapeDtypeStruct([n if size == "n" else size for size in shape], dtype) for shape in problem.shapes]
    return jax.export.export(jax.jit(problem.function))(*specs).mlir_module(), operands


def draw_settings(rng, template, look):
    """What is legal for a parameter depends on those before it, so they are drawn in turn. Some stay unset."""
    settings = {"template": template}
    for name in list(look(settings).settings)[1:]:
        if rng.random() < 0.85:
            legal = look(settings).notes["legal"][name]
            # Small blocks are the ones that a small problem has several of.
            settings[name] = legal[min(int((len(legal) + 1) ** rng.random()), len(legal)) - 1]
            settings[name] = rng.choice(legal) if len(legal) <= 16 else settings[name]
    return settings


def cases():
    for seed in range(4):
        for name in PROBLEMS:
            yield pytest.param(name, seed, id=f"{name}-{seed}", marks=[pytest.mark.slow] * (seed > 0))


@pytest.mark.parametrize(("name", "seed"), list(cases()))
def test_random_schedules(name, seed, configuration, sandbox, tmp_path, pytestconfig):
    rng, effort = random.Random(f"{name} {seed} {configuration.name}"), pytestconfig.getoption("effort")
    if rng.random() > configuration.variants * effort or "no_optimize" in configuration.options:
        pytest.skip("not in this sample")
    problem = PROBLEMS[name]
    text, operands = prepare(problem, configuration)
    weights = {at: operands[at] for at in problem.weights}
    inputs = [x for at, x in enumerate(operands) if at not in weights]
    (usual,) = describe(text, weights=weights, **configuration.options).steps

    def schedule_of(settings):
        return Schedule([Step(usual.match, settings)])

    def look(settings):
        return describe(text, weights=weights, schedule=schedule_of(settings), **configuration.options).steps[0]

    (truth,) = evaluate_in_f64(problem.function, operands)
    assert usual.notes["templates"]
    for template in usual.notes["templates"] * max(int(effort), 1):
        settings = draw_settings(rng, template, look)
        print(settings)
        chosen = look(settings)
        assert chosen.settings | settings == chosen.settings
        options = configuration.options | {"schedule": schedule_of(settings)}
        if configuration.can_run(text):
            (result,) = sandbox.call(compile_and_run, text, options, weights, inputs)
            assert_matches(result, truth, False, lambda: evaluate(problem.function, operands)[0])
        else:
            executable = compile_to_file(text, options, weights, tmp_path)
            if not name.startswith("any"):
                check_without_running(executable, inputs, [truth])

        if legal := chosen.notes["legal"]:
            last = list(chosen.settings)[-1]
            illegal = rng.choice([value for value in range(max(legal[last]) + 9) if value not in legal[last]])
            with pytest.raises(ferrule.Error, match=f"step 1: '{last}' .* got {illegal}"):
                look(chosen.settings | {last: illegal})

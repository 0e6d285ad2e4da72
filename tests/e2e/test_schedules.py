"""Schedule files and transform scripts: what they match, what they change, and what is refused."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import ferrule
from ferrule.tuning import Schedule, Step, Transform, describe

from . import commands
from .compare import assert_matches
from .harness import compile_to_file, evaluate, evaluate_in_f64, lower
from .sandbox import compile_and_run

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/schedules"
TWO_LAYERS = """
func.func @main(%x: tensor<50x300xf32>, %a: tensor<300x70xf32>, %b: tensor<70x20xf32>) -> tensor<50x20xf32> {
  %0 = stablehlo.dot_general %x, %a, contracting_dims = [1] x [0]
    : (tensor<50x300xf32>, tensor<300x70xf32>) -> tensor<50x70xf32> loc("encoder/first")
  %1 = stablehlo.dot_general %0, %b, contracting_dims = [1] x [0]
    : (tensor<50x70xf32>, tensor<70x20xf32>) -> tensor<50x20xf32> loc("decoder/second")
  return %1 : tensor<50x20xf32>
}
"""
MATMUL = {"op": "matmul"}


def every_kind(image, filters, w):
    x = jax.lax.conv_general_dilated(image, filters, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    x = (x.reshape(-1, 64) @ w).reshape(1, -1, 2, 64)
    return jax.nn.softmax(jax.nn.dot_product_attention(x, x, x).astype(jnp.float32))


def operands_of_every_kind(dtype):
    generator = np.random.default_rng(0)
    shapes = (1, 12, 12, 32), (3, 3, 32, 64), (64, 128)
    return [(generator.standard_normal(shape) / 4).astype(dtype) for shape in shapes]


def depths(*steps):
    return [step.settings["block_depth"] for step in describe(TWO_LAYERS, schedule=Schedule(steps)).steps]


def script(folder, body, entry="__transform_main"):
    path = folder / "script.mlir"
    path.write_text(f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @{entry}(%root: !transform.any_op) {{
        {body}
        transform.yield
    }}}}""")
    return path


def annotate(op, schedule):
    return f"""%ops = transform.structured.match ops{{["{op}"]}} in %root : (!transform.any_op) -> !transform.any_op
        %schedule = transform.param.constant {schedule} -> !transform.any_param
        transform.annotate %ops "plan.schedule" = %schedule : !transform.any_op, !transform.any_param"""


@pytest.mark.parametrize(
    ("match", "matched"),
    [
        ({}, [True, True]),
        ({"n": 20}, [False, True]),
        ({"k": (71, 300), "type": "f32", "weight": False}, [True, False]),
        ({"m": np.int64(50), "name": "dec*"}, [False, True]),
    ],
)
def test_a_step_changes_only_what_it_matches(match, matched):
    assert [depth == 16 for depth in depths(Step(MATMUL | match, {"block_depth": 16}))] == matched


def test_the_last_step_that_matches_wins():
    assert depths(Step(MATMUL, {"block_depth": 16}), Step(MATMUL | {"n": 20}, {"block_depth": 32})) == [16, 32]
    assert depths(Step(MATMUL, {"block_depth": 16}), Step(MATMUL, {})) == depths()


def test_a_parameter_reaches_the_kernel():
    schedule = Schedule([Step(MATMUL, {"tile_vectors": 3, "tile_rows": 4})])
    kernels = ferrule.compile(TWO_LAYERS, target="cpu:x86-64-v3", schedule=schedule, stop_after="kernel")
    assert "tile_4x24" in kernels
    assert "tile_6x16" not in kernels


def test_a_step_chooses_the_backend():
    def backends(**options):
        plan = ferrule.compile(TWO_LAYERS, target="cuda:sm_80", stop_after="plan", **options)
        return re.findall(r'plan.segment "(\w+)"', plan)

    assert backends() == ["library", "library"]
    schedule = Schedule([Step(MATMUL | {"n": 20}, {"backend": "generator"})])
    assert backends(schedule=schedule) == ["library", "generator"]


@pytest.mark.parametrize(("target", "dtype"), [("cpu", np.float32), ("cuda:sm_90", ml_dtypes.bfloat16)])
def test_the_written_schedule_gives_the_same_bytes(target, dtype, tmp_path):
    operands = operands_of_every_kind(dtype)
    text, weights, path = lower(every_kind, *operands).as_text(), {1: operands[1]}, tmp_path / "all.json"
    usual = compile_to_file(text, {"target": target, "write-schedule": path}, weights, tmp_path).read_bytes()
    steps = Schedule.load(path).steps
    assert [step.match["op"] for step in steps] == ["convolution", "matmul", "attention", "reduction"]
    assert all(step.settings for step in steps)
    assert compile_to_file(text, {"target": target, "schedule": path}, weights, tmp_path).read_bytes() == usual


def test_the_examples(main_configuration, sandbox):
    is_cuda = main_configuration.is_cuda
    operands = operands_of_every_kind(ml_dtypes.bfloat16 if is_cuda else np.float32)
    text = lower(every_kind, *operands).as_text()
    options = main_configuration.options | {"schedule": EXAMPLES / ("sm_90.json" if is_cuda else "cpu.json")}
    if is_cuda and describe(text, **main_configuration.options).target != "cuda:sm_90":
        pytest.skip("the example is for sm_90")
    (result,) = sandbox.call(compile_and_run, text, options, {}, operands)
    (truth,) = evaluate_in_f64(every_kind, operands)
    if is_cuda:
        np.testing.assert_allclose(result, truth, rtol=0.2)
    else:
        assert_matches(result, truth, False, lambda: evaluate(every_kind, operands)[0])


def test_the_gpu_example_is_legal():
    text = lower(every_kind, *operands_of_every_kind(ml_dtypes.bfloat16)).as_text()
    chosen = describe(text, target="cuda:sm_90", schedule=EXAMPLES / "sm_90.json").steps
    templates = ["tensor_core_matmul", "hopper_matmul", "hopper_attention", "rows"]
    assert [step.settings["template"] for step in chosen] == templates


def test_a_script_sets_parameters_and_transforms_loops(sandbox):
    path = EXAMPLES / "unroll.mlir"
    assert depths(Transform(path)) == [128, 128]
    plain = Schedule([Step(MATMUL, {"block_depth": 128})])
    before, after = (
        ferrule.compile(TWO_LAYERS, target="cpu:x86-64-v3", schedule=schedule, stop_after="kernel").count("fmuladd")
        for schedule in (plain, path)
    )
    assert after >= 2 * before > 0
    x, a, b = (np.random.default_rng(0).standard_normal(s, np.float32) for s in ((50, 300), (300, 70), (70, 20)))
    (result,) = sandbox.call(compile_and_run, TWO_LAYERS, {"schedule": path}, {}, [x, a, b])
    assert_matches(result, x.astype(np.float64) @ a @ b, False)


def test_an_op_in_a_small_loop_gets_its_schedule():
    text = lower(lambda x: jax.lax.fori_loop(0, 9, lambda _, y: jnp.tanh(y @ x), x), np.eye(8, dtype="f4")).as_text()
    assert describe(text).steps[0].settings == {}
    assert describe(text, schedule=Schedule([Step(MATMUL, {"tile_rows": 2})])).steps[0].settings["tile_rows"] == 2


def test_explain_shows_facts_and_parameters(capsys):
    ferrule.compile(TWO_LAYERS, schedule=Schedule([Step(MATMUL, {"block_depth": 48})]), explain=True)
    assert re.search(r"op=matmul .* m=50 n=20 k=70 .*\n +template=matmul .*block_depth=48", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"match": MATMUL | {"m": 7}, "set": {}}, r"nothing matches op=matmul m=7\n.*there is op=matmul .* m=50 n=70"),
        ({"match": MATMUL | {"rows": 50}, "set": {}}, "nothing matches op=matmul rows=50"),
        ({"match": MATMUL | {"name": "head*"}, "set": {}}, r"nothing matches op=matmul name=head\*"),
        ({"match": {"op": "attention"}, "set": {}}, "nothing matches op=attention"),
        ({"match": {"op": "gemm"}, "set": {}}, '"op" must be one of matmul, .*; got "gemm"'),
        ({"match": MATMUL | {"m": [1, 2, 3]}, "set": {}}, r"a range is \[least, most\]"),
        ({"match": MATMUL | {"name": "["}, "set": {}}, "must be a glob pattern"),
        ({"match": MATMUL}, 'a step has "match" and "set"'),
        ({"match": MATMUL, "set": []}, '"set" must be an object'),
        ({"match": MATMUL, "put": {}}, 'unknown key "put"'),
        ({"match": MATMUL, "set": {"block_depth": 17}}, "'block_depth' .* must be a multiple of 16 up to .*; got 17"),
        ({"match": MATMUL, "set": {"tile_vectors": 4, "tile_rows": 3}}, "'tile_rows' .* must be 1 or 2 here; got 3"),
        ({"match": MATMUL, "set": {"tile_rows": -1}}, "'tile_rows' must be a whole number"),
        ({"match": MATMUL, "set": {"tile_rows": 2.5}}, "'tile_rows' must be a whole number"),
        ({"match": MATMUL, "set": {"tile_rows": json.loads(50 * "[" + 50 * "]")}}, r"whole number.*; got \[\[\["),
        ({"match": MATMUL, "set": {"warps": 4}}, "no parameter 'warps' for this op; it has tile_vectors, "),
        ({"match": MATMUL, "set": {"template": "winograd"}}, "no template 'winograd' .*; those that can: matmul"),
        ({"match": MATMUL, "set": {"template": 3}}, "'template' must be a name; got 3"),
        ({"match": MATMUL, "set": {"backend": "library"}}, "the backend 'library' cannot run this op"),
        ({"match": MATMUL, "set": {"backend": "tpu"}}, "the backend 'tpu' is not among --backends"),
        ({"match": MATMUL, "set": {"backend": "library", "tile_rows": 2}}, "'library' has no templates"),
        ({"transform": "absent.mlir"}, "absent.mlir"),
    ],
)
def test_a_bad_step_is_named(step, message, tmp_path):
    path = tmp_path / "s.json"
    path.write_text(json.dumps({"version": 1, "steps": [{"match": MATMUL, "set": {}}, step]}))
    with pytest.raises(ferrule.Error, match=rf"s\.json: step 2: .*{message}"):
        ferrule.compile(TWO_LAYERS, target="cpu:x86-64-v3", schedule=path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 2, "stages": []}', '"version" must be 1; got 2'),
        ('{"version": 1}', 'there is no "steps"'),
        ('{"version": 1, "target": "cuda:sm_90", "steps": []}', "is for --target=cuda:sm_90, but the target is cpu:"),
        ('{"version": 1, "steps": [', "s.json: "),
        ("", "s.json: "),
    ],
)
def test_a_bad_file_leaves_no_output(text, message, tmp_path):
    (tmp_path / "s.json").write_text(text)
    (tmp_path / "m.mlir").write_text(TWO_LAYERS)
    result = commands.run(
        "ferrule-compile", tmp_path / "m.mlir", "-o", tmp_path / "out", "--schedule", tmp_path / "s.json"
    )
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("body", "entry", "message"),
    [
        (annotate("fused.attention", "{}"), "__transform_main", r"script.mlir:3:.* matches nothing"),
        (annotate("scf.forall", "{}"), "kernels", r"script.mlir:3:.* matches nothing"),
        (annotate("fused.matmul", "{tile_rows = 99}"), "__transform_main", r"script.mlir:4: 'tile_rows' .* got 99"),
        (annotate("stablehlo.reshape", "{tile_rows = 2}"), "__transform_main", r"script.mlir:4: .* takes no schedule"),
        (annotate("fused.matmul", "3"), "__transform_main", "a schedule must be a dictionary"),
        ("", "main", "defines neither @__transform_main nor @kernels"),
    ],
)
def test_a_bad_script_is_named(body, entry, message, tmp_path):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(TWO_LAYERS, schedule=script(tmp_path, body, entry))


def test_reductions_that_share_a_kernel_must_agree():
    text = lower(lambda x: x.sum(1) + x.max(1), np.zeros((4, 99), np.float32)).as_text()
    steps = [Step({"op": "reduction", "function": f}, {"accumulators": n}) for f, n in (("add", 1), ("maximum", 2))]
    assert {step.settings["accumulators"] for step in describe(text, schedule=Schedule(steps[1:])).steps} == {2}
    with pytest.raises(ferrule.Error, match=r"step \d: this op shares a kernel with one .* step \d"):
        ferrule.compile(text, schedule=Schedule(steps))


def test_the_manual_lists_every_parameter():
    assert commands.succeed("ferrule-compile", "--list-templates") in (ROOT / "docs/schedules.md").read_text()

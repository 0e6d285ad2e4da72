"""`stablehlo.rng`: its distributions, and the seed that the model keeps."""

import numpy as np
import pytest
from scipy import stats

from . import commands
from .harness import compile_to_file

COUNT = 20_000


def drawing(element, a, b, distribution):
    """Two draws with the same operands."""
    scalar, row = f"tensor<{element}>", f"tensor<{COUNT}x{element}>"
    draw = f"stablehlo.rng %a, %b, %n, distribution = {distribution} : ({scalar}, {scalar}, tensor<1xi64>) -> {row}"
    return f"""func.func @main() -> ({row}, {row}) {{
      %a = stablehlo.constant dense<{a}> : {scalar}
      %b = stablehlo.constant dense<{b}> : {scalar}
      %n = stablehlo.constant dense<{COUNT}> : tensor<1xi64>
      %first = {draw}
      %second = {draw}
      return %first, %second : {row}, {row}
    }}"""


def run_after_seeds(text, options, seeds):
    """One call for each entry, after setting the seed unless it is None."""
    import ferrule

    model, results = ferrule.compile(text, **options), []
    for seed in seeds:
        if seed is not None:
            model.seed(seed)
        results.append(np.array([np.asarray(y) for y in model()], float))
    return results


@pytest.mark.parametrize(
    ("element", "a", "b", "distribution", "truth"),
    [
        ("f32", -1.0, 3.0, "UNIFORM", stats.uniform(-1, 4)),
        ("f64", "-1.0e308", "1.0e308", "UNIFORM", None),
        ("f32", 2.0, 0.5, "NORMAL", stats.norm(2, 0.5)),
        ("bf16", 1.0, 1.03125, "UNIFORM", [1, 1.0078125, 1.015625, 1.0234375]),
        ("i8", -128, 127, "UNIFORM", range(-128, 127)),
    ],
)
def test_distribution(element, a, b, distribution, truth, main_configuration, sandbox):
    text = drawing(element, a, b, distribution)
    ((first, second),) = sandbox.call(run_after_seeds, text, main_configuration.options, [None])
    if truth is None:
        first, second, truth = first / 1e308, second / 1e308, stats.uniform(-1, 2)
    if hasattr(truth, "cdf"):
        assert stats.kstest(first, truth.cdf).pvalue > 1e-3
    else:
        values, counts = np.unique(first, return_counts=True)
        assert list(values) == list(truth)
        assert stats.chisquare(counts).pvalue > 1e-3
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / COUNT**0.5


def test_a_seed_restarts_the_sequence(main_configuration, sandbox):
    text, seeds = drawing("f32", 0.0, 1.0, "UNIFORM"), [None, None, 2**64 - 1, 0, None]
    first, second, other, again, second_again = sandbox.call(run_after_seeds, text, main_configuration.options, seeds)
    np.testing.assert_array_equal([first, second], [again, second_again])
    assert np.mean(first == second) < 0.001
    assert np.mean(first == other) < 0.001


def test_the_command_takes_a_seed(sandbox, tmp_path):
    text = drawing("f32", 0.0, 1.0, "UNIFORM")
    executable, files = compile_to_file(text, {}, {}, tmp_path), [tmp_path / "first.npy", tmp_path / "second.npy"]
    commands.succeed("ferrule-run", executable, "--seed=7", *(f"--output={file}" for file in files))
    np.testing.assert_array_equal([[np.load(file) for file in files]], sandbox.call(run_after_seeds, text, {}, [7]))
    assert commands.run("ferrule-run", executable, "--seed=-1").returncode == 2

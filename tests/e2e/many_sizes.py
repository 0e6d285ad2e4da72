"""Compiles a program once, and calls it at one size after another."""

import numpy as np

from .sandbox import as_arrays, before_guard_page


def run_calls(text, options, runs, calls):
    """For each call, its results or the message that refused it. It runs in the sandbox."""
    import ferrule

    model = ferrule.compile(text, **options)

    def outcome(inputs):
        try:
            return as_arrays(model(*(before_guard_page(x) if x.size else x for x in map(np.asarray, inputs))))
        except ferrule.Error as error:
            return str(error)

    return [outcome(inputs) for inputs in calls] if runs else []


def assert_outcomes(outcomes, calls, reference, tolerance):
    """`reference` gives the results of a call, or a piece of the message that must refuse it."""
    for outcome, inputs in zip(outcomes, calls, strict=False):
        wanted = reference(*inputs)
        where = f"with inputs {[x.shape if np.size(x) > 8 else x for x in inputs]}"
        if isinstance(wanted, str):
            assert isinstance(outcome, str) and wanted in outcome, f"{where}: {outcome}"
            continue
        assert not isinstance(outcome, str), f"{where}: {outcome}"
        for got, truth in zip(outcome, as_arrays(wanted), strict=True):
            assert got.shape == truth.shape, where
            if truth.dtype.kind not in "biu":
                got, truth = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (got, truth))
                scale = np.abs(truth[np.isfinite(truth)]).max(initial=0)
                np.testing.assert_allclose(got, truth, rtol=tolerance, atol=tolerance * scale, err_msg=where)
            else:
                np.testing.assert_array_equal(got, truth, err_msg=where)

"""Decides whether a result is right.

Most results lie within a fixed allowance of the framework's. One that does not may be ill-conditioned: a sum may
cancel, or a last bit may tip a comparison. So the framework then runs the program one step at a time, in f64, many
times, and each step's result is disturbed by as much as docs/numerics.md allows. Each element is then allowed what
those runs show that it can move, and no more: what depends on no rounding must still be exact.
"""

import functools

import numpy as np

from .program import Role, Rounding, epsilon, inexact, kind_of

# Further runs are made only for a result that the first few do not explain.
RUNS = 6, 60
F32_EPSILON = epsilon(np.float32)
# An activation cancels terms as large as its operand, until it saturates.
LARGEST_CANCELLED = 10


def as_doubles(x):
    return x.astype(np.float64) if kind_of(x.dtype) == "f" else x


def allowance(truth, dtype):
    """A few roundings of the element, and of a typical one."""
    sizes = np.abs(truth[np.isfinite(truth) & (truth != 0)])
    typical = np.median(sizes) if sizes.size else 0
    smallest = 2.0**-24 if dtype == np.float16 else 2.0**-126
    return (1 if dtype.itemsize < 4 else 8) * epsilon(dtype) * (np.abs(truth) + typical) + smallest


def wrong_elements(got, truth, others, is_exact):
    """`others` are further results that would be right too."""
    if kind_of(got.dtype) != "f":
        return functools.reduce(np.logical_and, [other == truth for other in others], got != truth)
    dtype, got, truth = got.dtype, as_doubles(got), as_doubles(truth)

    def same(a):
        return (a == truth) | (np.isnan(a) & np.isnan(truth))

    spread, is_sign_known = np.zeros(truth.shape), truth == 0
    for other in map(as_doubles, others):
        spread = np.maximum(
            spread, np.where(same(other), 0, np.nan_to_num(np.abs(other - truth), nan=np.inf, posinf=np.inf))
        )
        is_sign_known = is_sign_known & (other == 0) & (np.signbit(other) == np.signbit(truth))
    allowed = 3 * spread + (0 if is_exact else np.where(np.isfinite(truth), allowance(truth, dtype), 0))
    is_close = same(got) | (np.abs(got - truth) <= allowed) | np.isinf(spread)
    return ~is_close | (is_sign_known & (got == 0) & (np.signbit(got) != np.signbit(truth)))


class Judge:
    def __init__(self, language, program, framework_results):
        self.language, self.program, self.framework_results = language, program, framework_results
        self.evaluators, self.runs = {}, []
        self.noise = np.random.default_rng(0)

    @functools.cached_property
    def expected(self):
        return self.framework_results()

    @functools.cached_property
    def truths(self):
        """Every value, with each step run alone and rounded once."""
        return self.run(is_disturbed=False)

    def evaluate(self, step, operands, widths):
        """With float operands of the first of these types that the framework takes; None is their own."""
        own = {name: self.types[name] for name in operands}
        for width in widths:
            cast = {
                name: np.asarray(x).astype(width if width and kind_of(own[name]) == "f" else own[name])
                for name, x in operands.items()
            }
            key = step.results[0].name, width
            try:
                if key not in self.evaluators:
                    self.evaluators[key] = None
                    self.evaluators[key] = self.language.evaluator(self.program, step, cast)
                if self.evaluators[key]:
                    return self.evaluators[key](cast)
            except Exception:
                if width is None:
                    raise
        raise AssertionError("the last width must be None")

    @functools.cached_property
    def types(self):
        values = [each.value for each in self.program.inputs.values()]
        return {x.name: x.dtype for x in values + [result for step in self.program.steps for result in step.results]}

    def disturb(self, x, dtype, rounding, is_result, operands=()):
        if kind_of(dtype) != "f" or rounding in (Rounding.NONE, Rounding.BITS):
            return x
        x = as_doubles(x)
        if is_result and rounding not in (Rounding.ONCE, Rounding.APPROXIMATE):
            x = np.where((x == 0) & (self.noise.random(x.shape) < 0.5), -x, x)
        if rounding is Rounding.ZERO_SIGN:
            return x
        # Narrow types are computed in f32. Long sums of f64 have no wider type, and lose more.
        size = min(epsilon(dtype), F32_EPSILON) * (
            4 if rounding is Rounding.ONCE else 32 if dtype.itemsize < 8 else 4096
        )
        if rounding is Rounding.FORMULA or (rounding is Rounding.APPROXIMATE and is_result):
            size = max(size, epsilon(dtype))
        moved = x * (1 + size * self.noise.uniform(-1, 1, x.shape))
        if rounding is Rounding.FORMULA and is_result:  # such as 1 + tanh(x), for a negative x
            reach = allowance(x, dtype)
            if len(operands) == 1 and np.shape(operands[0]) == x.shape:
                terms = np.minimum(np.abs(np.nan_to_num(as_doubles(np.asarray(operands[0])))), LARGEST_CANCELLED)
                reach = reach + min(epsilon(dtype), F32_EPSILON) * terms
            moved = np.where(np.isfinite(x), moved + reach * self.noise.uniform(-1, 1, x.shape), x)
        if rounding in (Rounding.SUM, Rounding.FORMULA) and is_result:  # what cancels may cancel exactly
            is_residue = (x != 0) & (np.abs(x) < allowance(x, np.dtype(np.float32 if dtype.itemsize < 8 else dtype)))
            moved = np.where(is_residue & np.isfinite(x) & (self.noise.random(x.shape) < 0.3), 0, moved)
        if rounding is Rounding.FORMULA and not is_result:  # an exponent that is nearly whole may have been whole
            is_nearly_whole = (x != 0) & (np.abs(x - np.round(x)) <= size * np.abs(x))
            moved = np.where(is_nearly_whole & (self.noise.random(x.shape) < 0.3), np.round(x), moved)
        if rounding in (Rounding.ONCE, Rounding.SUM):
            return np.where((x * 16 == np.round(x * 16)) & (np.abs(x) < 4096), x, moved)
        return moved

    def run(self, is_disturbed):
        values = self.program.arrays
        fixed = {each.value.name for each in self.program.having(Role.PARAMETER)}
        for step in self.program.steps:
            operands = {name: values[name] for name in step.operands}
            rounding = step.rounding if is_disturbed else Rounding.NONE
            is_unspecified = False
            if rounding is Rounding.FINITE_FORMULA:
                rounding = Rounding.FORMULA
                is_unspecified = not all(np.isfinite(as_doubles(x)).all() for x in operands.values())
            for name in sorted(operands.keys() - fixed):
                operands[name] = self.disturb(operands[name], self.types[name], rounding, is_result=False)
            is_native = step.rounding is Rounding.BITS or (rounding is Rounding.FORMULA and len(self.runs) % 3 == 0)
            results = self.evaluate(step, operands, [None] if is_native else [np.float64, np.float32, None])
            for value, y in zip(step.results, results):
                y = self.disturb(y, value.dtype, rounding, is_result=True, operands=list(operands.values()))
                if is_unspecified and value.kind == "f":
                    # Only if all are alike can a long sum of them be anything but NaN.
                    shape = y.shape if self.noise.random() < 0.5 else ()
                    y = np.full(y.shape, self.noise.choice([np.nan, np.inf, -np.inf, 1.0], shape))
                may_stay_wide = rounding in (Rounding.ONCE, Rounding.SUM, Rounding.APPROXIMATE, Rounding.FORMULA)
                stays_wide = value.kind == "f" and may_stay_wide and self.noise.random() < 0.3
                values[value.name] = np.asarray(y if stays_wide else y.astype(value.dtype))
        return values

    def first_fault(self, results, truths, runs):
        rounded = inexact(self.program.steps)
        for name, got, truth, expected in zip(self.program.outputs, results, truths, self.expected, strict=True):
            if (got.dtype, got.shape) != (truth.dtype, truth.shape):
                return f"{name} is {got.dtype}{list(got.shape)}, not {truth.dtype}{list(truth.shape)}"
            others = [run[name].astype(got.dtype) for run in runs]
            wrong = np.asarray(wrong_elements(got, truth, others, name not in rounded))
            if (got.dtype, got.shape) == (expected.dtype, expected.shape):  # the framework's own answer is right too
                wrong = wrong & wrong_elements(got, expected, [], is_exact=True)
            if wrong.any():
                at = tuple(int(index) for index in np.argwhere(wrong)[0])
                return f"{wrong.sum()} of {wrong.size} of {name} are wrong; at {at} got {got[at]}, not {truth[at]}"
        return None

    def fault(self, results):
        """What is wrong with the results, or None."""
        with np.errstate(all="ignore"):
            if not self.first_fault(results, self.expected, []):
                return None
            for count in RUNS:
                while len(self.runs) < count:
                    values = self.run(is_disturbed=True)
                    self.runs.append({name: values[name] for name in self.program.outputs})
                if not (fault := self.first_fault(results, [self.truths[y] for y in self.program.outputs], self.runs)):
                    return None
            return fault

"""Draws a program from a seed. What a step may be is up to the language."""

import contextlib
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .program import Input, Program, Role, Rounding, Step, Value, kind_of

SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17]
# Around the widths of vectors and the sides of tiles.
RAGGED = [1, 3, 7, 13, 24, 31, 33, 47, 63, 65, 72, 97, 127, 129, 200, 257]
ALIGNED = [2, 8, 16, 32, 32, 64, 64, 96, 128, 128, 192, 256]
# For blocks that suit a cache, and for a GPU's clusters and split sums.
HUGE = [64, 128, 320, 384, 500, 512, 640, 776, 1024, 1031]
# Past these lengths a reduction, a scan or a sort is split.
LONG = [300, 513, 1025, 2048, 4099, 9000, 33000, 70001]


class UnsuitableError(Exception):
    """The step does not fit its operands, so another is drawn."""


def require(condition):
    if not condition:
        raise UnsuitableError


@dataclass(frozen=True)
class Recipe:
    """Adds one or more steps that start from a value of one of these kinds, and of at least this rank."""

    add: Callable
    weight: float
    kinds: str
    rank: int
    # How much likelier it is in a large program, where it reaches a template.
    boost: float


class Recipes(list):
    def __call__(self, weight=1.0, kinds="fib", rank=0, boost=1.0):
        def register(add):
            self.append(Recipe(add, weight, kinds, rank, boost))
            return add

        return register


class Drawing(random.Random):
    """A program under construction, and the source of its random choices."""

    def __init__(self, language, seed):
        super().__init__(seed)
        self.language = language
        self.numbers = np.random.default_rng(seed)
        self.inputs, self.steps, self.values = {}, [], []
        # Few sizes, so that shapes often agree.
        pool = self.choices([SMALL, RAGGED, ALIGNED, HUGE], [50, 22, 25, 3])[0]
        self.is_large, self.is_huge = pool is not SMALL, pool is HUGE
        self.most_elements = 1 << (20 if self.is_huge else 17)
        self.sizes = self.sample(pool, 3) + self.sample(SMALL, 1) + [0] * self.chance(0.08)
        self.data = self.choices(["normal", "whole", "special"], [4, 3, 3])[0]
        self.weight_share = self.choice([0, 0.5, 1])
        self.size = max(self.sizes[0], language.least_dynamic_size) if self.chance(0.2) else None
        self.bounds = language.draw_bounds(self) if self.size is not None else ()

    def chance(self, probability):
        return self.random() < probability

    def some(self, items, probability=0.5):
        return tuple(item for item in items if self.chance(probability))

    def shuffled(self, items):
        return tuple(self.sample(list(items), len(items)))

    def axis(self, x):
        return x.rank - 1 if self.chance(0.3) else self.randrange(x.rank)

    def dimension(self):
        return self.choice(self.sizes)

    def image(self):
        """The channels and the sides of something to convolve."""
        channels = self.choice([3, 8, 16, 17, 32, 64, 64, 128] if self.is_large else [1, 2, 3, 4, 8])
        longest = 60 if self.is_huge else 24 if self.is_large else 9
        return channels, [self.randint(2, longest) for _ in range(self.choice([1, 2, 2, 2, 2, 3]))]

    def dtype(self, kinds="fib"):
        choices = {np.dtype(each): share for each, share in self.language.dtypes.items() if kind_of(each) in kinds}
        return self.choices(list(choices), choices.values())[0]

    def concrete(self, shape):
        return self.language.concrete(shape, self.size)

    def array(self, shape, dtype, scale):
        numbers, kind = self.numbers, kind_of(dtype)
        if kind == "b":
            return numbers.random(shape) < 0.6
        if kind == "i":
            limits = ml_dtypes.iinfo(dtype)
            if self.data == "whole" or limits.bits < 8:
                return numbers.integers(max(limits.min, -8), min(limits.max, 7), shape, endpoint=True)
            edges = np.array([limits.min, limits.max, 0, 1, -1 if limits.min else 2, limits.bits], dtype)
            spread = numbers.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            return np.where(numbers.random(shape) < 0.3, numbers.choice(edges, shape), spread)
        if self.data == "whole":
            return numbers.integers(-3, 4, shape) * 2.0 ** round(math.log2(scale))
        values = numbers.standard_normal(shape) * scale
        if self.data == "special":
            # A few NaNs would soon cover a whole product, and hide the rest.
            count = max(math.prod(shape), 1)
            odd = numbers.choice([np.nan, np.inf, -np.inf], shape)
            values = np.where(numbers.random(shape) < self.choice([0, 0, 1.5 / count, 3 / count, 0.1]), odd, values)
            values = np.where(numbers.random(shape) < 0.15, numbers.choice([0.0, -0.0], shape), values)
        return values

    @contextlib.contextmanager
    def finite(self):
        """Within this, new inputs hold no NaN and no infinity."""
        data, self.data = self.data, self.data.replace("special", "normal")
        try:
            yield
        finally:
            self.data = data

    def given(self, array, role=None, shape=None):
        """A new input with these elements."""
        shape = array.shape if shape is None else tuple(shape)
        if role is None:
            is_fixed = all(isinstance(size, int) for size in shape) and self.chance(self.weight_share)
            role = Role.ARGUMENT if not is_fixed else Role.WEIGHT
            role = Role.CONSTANT if is_fixed and array.size <= 4096 and self.chance(0.3) else role
        value = Value(f"x{len(self.inputs)}", array.dtype, shape)
        self.inputs[value.name] = Input(value, array, role)
        return value

    def fresh(self, shape, dtype, scale=1.0, role=None):
        sizes = self.concrete(shape)
        require(min(sizes, default=0) >= 0 and math.prod(sizes) <= self.most_elements)
        array = self.array(sizes, dtype, scale)
        if self.chance(0.04) and kind_of(dtype) == "f":  # what an identity might be folded for
            array = np.full(sizes, self.choice([0.0, -0.0, 1.0, -1.0, 2.0]))
        return self.given(np.asarray(array).astype(dtype), role, shape)

    def indices(self, shape, low, high, dtype=np.int32):
        sizes = self.concrete(shape)
        require(low < high and math.prod(sizes) <= self.most_elements)
        return self.given(np.asarray(self.numbers.integers(low, high, sizes)).astype(dtype), shape=shape)

    def like(self, x, dtype=None):
        """An earlier value of this shape and type, or a new input."""
        dtype = np.dtype(dtype or x.dtype)
        others = [each for each in self.values if (each.shape, each.dtype) == (x.shape, dtype)]
        if others and self.chance(0.2 if others == [x] else 0.7):
            return self.choice(others)
        return self.fresh(x.shape, dtype)

    def partner(self, x, dtype=None):
        """A value that broadcasts to this one."""
        if self.chance(0.6):
            return self.like(x, dtype)
        shape = tuple(size if self.chance(0.6) else 1 for size in x.shape)
        return self.fresh(shape[self.randint(0, x.rank) :], dtype or x.dtype)

    def add(self, text, rounding=Rounding.NONE, count=1):
        """Appends a step, and gives its last result."""
        first = sum(len(step.results) for step in self.steps)
        results = self.language.infer(self, [f"v{first + index}" for index in range(count)], text, rounding)
        require(all(math.prod(self.concrete(each.shape)) <= self.most_elements and each.rank <= 6 for each in results))
        step = Step(tuple(results), text, rounding)
        operands = [self.value(name) for name in step.operands]
        # All that follows an empty tensor is likely to be empty too.
        require(0 not in results[-1].shape or any(0 in each.shape for each in operands) or self.chance(0.2))
        # A window may not outgrow a dynamic size: docs/shapes.md, "Limits".
        is_window = "reduce_window" in text or "conv_general" in text
        require(not is_window or self.concrete(results[-1].shape).count(0) == results[-1].shape.count(0))
        if all(each.kind != "f" for each in (*operands, *results)):
            step = Step(step.results, text, Rounding.NONE)
        self.steps.append(step)
        self.values += results
        return results[-1]

    def value(self, name):
        if name in self.inputs:
            return self.inputs[name].value
        return next(result for step in self.steps for result in step.results if result.name == name)

    def first_value(self):
        shape = [self.dimension() for _ in range(self.choices(range(5), [0.3, 1.5, 5, 5, 2])[0])]
        if self.is_large and self.chance(0.15):
            shape = list(self.shuffled([self.choice(LONG), *self.some([self.choice(SMALL)], 0.7)]))
        while math.prod(shape) > self.most_elements // 2 and len(shape) > 1:
            shape[self.randrange(len(shape))] = self.choice([1, 2, 3])
        if self.size is not None:
            shape = shape or [1]
            shape[shape.index(max(shape)) if self.size > 17 else self.randrange(len(shape))] = self.language.size(self)
        return self.fresh(shape, self.dtype(), role=Role.ARGUMENT)

    def program(self):
        while not self.values:
            with contextlib.suppress(UnsuitableError):
                self.values.append(self.first_value())
        recipes, length = self.language.recipes, self.randint(3, 5 if self.is_huge else 10)
        for _ in range(length * 4):
            if len(self.steps) >= length:
                break
            x = self.values[-1] if self.chance(0.8) else self.choice(self.values)
            fitting = [each for each in recipes if x.kind in each.kinds and x.rank >= each.rank]
            weights = [each.weight * (each.boost if self.is_large and len(self.steps) < 3 else 1) for each in fitting]
            try:
                self.choices(fitting, weights)[0].add(self, x)
            except UnsuitableError:
                continue
        used = {name for step in self.steps for name in step.operands}
        outputs = [result.name for step in self.steps for result in step.results if result.name not in used]
        outputs += [self.choice(self.values).name for _ in range(self.choice([0, 0, 1, 2]) if outputs else 1)]
        program = Program(self.inputs, self.steps, outputs, self.size, self.bounds).pruned()
        return self.language.finish(self, program)

"""Steps that the graph phase recognises or that a template runs, and near misses of them."""

import math

import ml_dtypes
import numpy as np

from .drawing import ALIGNED, RAGGED, Recipes, require
from .jax_steps import APPROXIMATE, BITS, FINITE_FORMULA, FORMULA, NONE, ONCE, SUM, spelled
from .program import Role

recipe = Recipes()

ACTIVATIONS = [
    ("jnp.maximum({}, 0)", NONE),
    ("jax.nn.relu({})", NONE),
    ("jnp.clip({}, 0, 6)", NONE),
    ("jnp.tanh({})", APPROXIMATE),
    ("jax.nn.gelu({})", FORMULA),
    ("jax.nn.gelu({}, approximate=False)", FORMULA),
    ("jax.nn.silu({})", FORMULA),
    ("jax.nn.sigmoid({})", FORMULA),
]


@recipe(1.5, "f")
def activate(d, x):
    text, rounding = d.choice(ACTIVATIONS)
    return d.add(text.format(x), rounding)


def epilogue(d, y, features):
    """A bias, a scale, a residual and an activation, each perhaps, and not always in that order."""
    per_feature = tuple(size if axis == features % y.rank else 1 for axis, size in enumerate(y.shape))
    parts = d.some(["bias", "scale", "residual", "activation"], 0.4)
    for part in d.shuffled(parts) if d.chance(0.2) else parts:
        if part == "activation":
            y = activate(d, y) if y.kind == "f" else y
        else:
            other = d.like(y) if part == "residual" else d.fresh(per_feature, y.dtype)
            y = d.add(f"{y} {'*' if part == 'scale' else '+'} {other}", ONCE)


def factor(d, x, shape, depth):
    """The other factor of a product that sums `depth` terms. It may be stored as small integers or as FP8."""
    scale = 1 / math.sqrt(max(depth, 1))
    if x.kind != "f" or d.chance(0.85):
        return d.fresh(shape, x.dtype, scale)
    stored = d.choice([np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16])
    is_static = all(isinstance(size, int) for size in shape)
    codes = d.fresh(shape, stored, role=Role.WEIGHT if is_static else None)
    widened = d.add(f"{codes}.astype({spelled(x.dtype)})", BITS)
    if d.chance(0.4):
        widened = d.add(f"{widened} - 3", ONCE)
    return d.add(f"{widened} * {d.fresh(shape[-1:], x.dtype, scale / 8)}", ONCE) if d.chance(0.7) else widened


def wider(d, x):
    if x.dtype.itemsize >= 4 or d.chance(0.6):
        return ""
    return f", preferred_element_type=jnp.{'float32' if x.kind == 'f' else 'int32'}"


@recipe(5, "fi", rank=1, boost=5)
def matmul(d, x):
    shape, depth = (x.shape[-1], d.dimension()), d.concrete(x.shape)[-1]
    other = f"{factor(d, x, shape, depth)}" if d.chance(0.7) else f"{factor(d, x, shape[::-1], depth)}.T"
    y = d.add(f"jnp.matmul({x}, {other}{wider(d, x)})", SUM)
    if d.chance(0.15):  # a second product of the same rows, as in a gated layer
        gate = d.add(f"jnp.matmul({x}, {factor(d, x, shape, depth)})", SUM)
        if gate.dtype != y.dtype:  # a step of its own, so that the judge sees the rounding before it
            gate = d.add(f"{gate}.astype({spelled(y.dtype)})", BITS)
        y = d.add(f"{y} * {gate}", ONCE)
    epilogue(d, y, -1)


@recipe(3, "fi", rank=1, boost=2)
def contract(d, x):
    """Any `dot_general`."""
    sizes = dict(zip("abcdef", x.shape)) | {"y": d.dimension(), "z": d.choice([1, 2, 3])}
    left = "abcdef"[: x.rank]
    summed = d.some(left, 0.4) if d.chance(0.4) else (d.choice(left),)
    kept = [axis for axis in left if axis not in summed]
    new = d.some("y", 0.8) + d.some("z", 0.2)
    right = "".join(d.shuffled(summed + d.some(kept, 0.4) + new))
    result = "".join(d.shuffled([*kept, *new]) if d.chance(0.5) else [*kept, *new])
    shape = tuple(sizes[axis] for axis in right)
    depth = math.prod(d.concrete([sizes[axis] for axis in summed]))
    other = d.like(x) if shape == x.shape else factor(d, x, shape, depth)
    terms = d.shuffled([(left, x), (right, other)])
    d.add(f"jnp.einsum('{terms[0][0]},{terms[1][0]}->{result}', {terms[0][1]}, {terms[1][1]}{wider(d, x)})", SUM)


@recipe(4, "fi", boost=3)
def convolve(d, x):
    if not 3 <= x.rank <= 5 or d.chance(0.3):
        channels, image = d.image()
        batch = d.language.size(d) if d.size is not None and d.size < 9 else d.randint(1, 3)
        x, layout = d.fresh((batch, *image, channels), x.dtype), "N" + "HWD"[: len(image)] + "C"
    else:
        space = "HWD"[: x.rank - 2]
        layout = d.choice([f"N{space}C", f"NC{space}", "".join(d.shuffled("NC" + space))])
    space = [axis for axis in layout if axis in "HWD"]
    channels = x.shape[layout.index("C")]
    require(isinstance(channels, int) and channels > 0)
    is_plain = d.chance(0.5)
    groups = 1 if is_plain else d.choice([1, channels, *(g for g in (2, 3, 4) if channels % g == 0)])
    taps = dict.fromkeys(space, d.choice([1, 3, 3])) if is_plain else {axis: d.randint(1, 4) for axis in space}
    features = groups * d.choice([1, 1, 2]) if groups > 4 else groups * d.choice([min(d.dimension(), 72), 16, 32, 64])
    kernel = d.choice(["".join(space) + "IO", "OI" + "".join(space)])
    shape = tuple((taps | {"I": channels // groups, "O": features})[axis] for axis in kernel)
    depth = math.prod(taps.values()) * channels // groups
    require(depth * features * math.prod(d.concrete(x.shape)) // channels < d.most_elements << 9)

    def each(*choices):
        return tuple(1 if is_plain else d.choice(choices) for _ in space)

    padding = tuple((taps[a] // 2,) * 2 if is_plain else (d.randint(-1, 3), d.randint(0, 3)) for a in space)
    strides = (2,) * len(space) if d.chance(0.15) else each(1, 1, 2, 3)
    holes = each(1, 1, 1, 2, 3)
    # Whether padding and holes are multiplied by an infinite weight depends on XLA's algorithm.
    with d.finite():
        weight = factor(d, x, shape, depth)
    if d.chance(0.15):
        edges = tuple((1, d.randint(0, 2), 0) if axis in space else (0, 0, 0) for axis in layout)
        x = d.add(f"lax.pad({x}, np.array({d.choice([0, 0, 1])}, {x}.dtype), {edges})")
    result = layout if d.chance(0.8) else "".join(d.shuffled(layout))
    window = f"{strides}, {padding}, {holes}, {each(1, 1, 2)}, {(layout, kernel, result)}, {groups}"
    rounding = FINITE_FORMULA if groups > 1 else FORMULA  # XLA multiplies by the zeros between the groups
    y = d.add(f"lax.conv_general_dilated({x}, {weight}, {window}{wider(d, x)})", rounding)
    epilogue(d, y, result.index("C"))


def stray(d, x, text):
    """Now and then, an operand transposed in a way that its shape does not show."""
    order = d.shuffled(range(x.rank))
    return f"{text}.transpose({order})" if tuple(x.shape[a] for a in order) == x.shape and d.chance(0.15) else text


@recipe(2.5, "f", rank=1, boost=2)
def softmax(d, x):
    axis = d.axis(x)
    if d.chance(0.6):
        d.add(f"jax.nn.{d.choice(['softmax', 'softmax', 'log_softmax', 'logsumexp'])}({x}, {axis})", FORMULA)
        return
    other = axis if d.chance(0.8) else d.axis(x)
    powers = d.add(f"jnp.exp({stray(d, x, x)} - {stray(d, x, x)}.max({axis}, keepdims=True))", FORMULA)
    d.add(f"{stray(d, x, powers)} / {powers}.sum({other}, keepdims=True)", FORMULA)


@recipe(2.5, "f", rank=1, boost=2)
def normalize(d, x):
    axes = (d.axis(x),) if d.chance(0.8) else tuple(range(d.axis(x), x.rank))

    def mean(text):
        return f"jnp.mean({text}, {axes if d.chance(0.95) else d.axis(x)}, keepdims=True)"

    y = d.add(f"{x}.astype(jnp.float32)", BITS) if x.dtype.itemsize < 4 and d.chance(0.5) else x
    centred = d.add(f"{stray(d, x, y)} - {mean(y)}", FORMULA) if d.chance(0.6) else y
    variance = f"{mean(f'{centred} * {stray(d, x, centred)}')} + {d.choice([1e-5, 1e-3, 1])}"
    scaled = f"{centred} * lax.rsqrt({variance})" if d.chance(0.6) else f"{centred} / jnp.sqrt({variance})"
    y = d.add(scaled, FORMULA)
    for sign in d.some("*+", 0.6):
        y = d.add(f"{y} {sign} {d.fresh(x.shape[-1:], y.dtype)}", ONCE)
    if y.dtype != x.dtype:
        d.add(f"{y}.astype({spelled(x.dtype)})", BITS)


@recipe(3, "f", boost=8)
def attend(d, x):
    """Each operand has its own order of dimensions, and may lack some of the outer ones."""
    lengths = [1, 1, 2, *RAGGED, *ALIGNED, *d.sizes * 4] if d.is_large else range(1, 10)
    sizes = {"a": d.randint(1, 2), "b": d.randint(1, 3), "c": d.randint(1, 2), "q": d.choice(lengths)}
    sizes["d"] = d.choice([16, 32, 40, 64, 64, 64, 128, 128]) if d.is_large else d.choice([1, 3, 4, 8, 16])
    sizes |= {"k": sizes["q"] if d.chance(0.5) else d.choice(lengths), "e": sizes["d"] if d.chance(0.8) else 8}
    if d.size is not None:
        sizes |= dict.fromkeys(d.some("qk", 0.7), d.language.size(d))
    is_usual = d.chance(0.6)

    def arranged(outer, inner):
        if is_usual:
            return "".join(outer) + inner
        return "".join(d.shuffled([*outer, *inner]))

    outer = d.some("abc", 0.6)
    shared = outer if d.chance(0.7) else d.some(outer, 0.6)
    query, key, value, grid = (
        arranged(outer, "qd"),
        arranged(shared, "kd"),
        arranged(shared, "ke"),
        "".join(outer) + "qk",
    )
    if 2 <= x.rank <= 4 and d.chance(0.4):
        outer = tuple("abc"[: x.rank - 2])
        query, key, value, grid = ("".join(outer) + inner for inner in ("qd", "kd", "ke", "qk"))
        sizes |= zip(query, x.shape)
        q = x
    else:
        q = d.fresh([sizes[axis] for axis in query], x.dtype)
    k, v = (d.fresh([sizes[axis] for axis in axes], x.dtype) for axes in (key, value))
    shape = tuple(sizes[axis] for axis in grid)
    require(math.prod(d.concrete(shape)) < d.most_elements * 4)

    def part_of_grid(dtype):
        return d.fresh([size if d.chance(0.6) else 1 for size in shape], dtype)

    scale = 1 / math.sqrt(d.concrete([sizes["d"]])[0] or 1)
    scores = d.choice(["jnp.einsum({}, {}, {}) * {}", "jnp.einsum({0}, {1} * {3}, {2})"])
    scores = scores.format(f"'{query},{key}->{grid}'", q, k, round(scale, 3))
    rows, columns = (f"lax.broadcasted_iota(jnp.int32, {shape[-2:]}, {axis})" for axis in (0, 1))
    hidden = d.choice(["-inf", "-inf", f"jnp.finfo({spelled(x.dtype)}).min", "-1e4", "-3.0"])
    if d.chance(0.25):
        scores = f"{scores} + {part_of_grid(x.dtype)}"
    causal = f"{columns} <= {rows} + {d.choice([0, 0, 0, 2, -1, sizes['k'] - sizes['q']])}"
    seen = d.choice([None, None, causal, causal, f"({causal}) & ({rows} - {columns} < 5)", part_of_grid(np.bool_)])
    if causal in str(seen):  # The values that a query does not see may be skipped.
        values = d.inputs[v.name].array
        values[~np.isfinite(values)] = 1
    scores = f"jnp.where({seen}, {scores}, {hidden})" if seen else scores
    weights = f"jax.nn.softmax({scores})"
    if x.dtype.itemsize < 4 and d.chance(0.6):
        weights = f"jax.nn.softmax(({scores}).astype(jnp.float32)).astype({v}.dtype)"
    result = arranged(outer, "qe")
    d.add(f"jnp.einsum('{grid},{value}->{result}', {weights}, {v})", FORMULA)


@recipe(0.5, "f", rank=1)
def rotate_halves(d, x):
    require(isinstance(x.shape[-1], int))
    half, (cosine, sine) = x.shape[-1] // 2, (d.fresh(x.shape[-2:], x.dtype) for _ in range(2))
    turned = d.add(f"jnp.concatenate([-{x}[..., {half}:], {x}[..., :{half}]], -1)")
    d.add(f"{x} * {cosine} + {turned} * {sine}", FORMULA)


def step_to_transform(d, x):
    require(d.steps and d.steps[-1].results == (x,) and d.steps[-1].rounding is not BITS)
    return d.steps[-1]


@recipe(5, "f")
def differentiate(d, x):
    """Gradients have the strides, reversals, batch groups and scatters that no forward op does."""
    step = step_to_transform(d, x)
    floats = [name for name in step.operands if d.value(name).kind == "f"]
    require(floats and d.data != "special")
    name = d.choice(floats)
    require(step.text != f"{name} / {name}")  # its gradient is the difference of two equal terms of any size
    d.add(f"jax.vjp(lambda {name}: {step.text}, {name})[1]({d.like(x)})[0]", FINITE_FORMULA)


@recipe(4)
def vectorize(d, x):
    """The last step again, with a batch of some of its operands."""
    step, count = step_to_transform(d, x), d.randint(1, 4)
    batched = d.some(step.operands, 0.7)
    require(batched)
    stacks, axes = [], []
    for value in map(d.value, batched):
        axes.append(d.randint(0, value.rank))
        copies = [f"jnp.roll({value}, {shift})" if value.rank else str(value) for shift in range(count)]
        stacks.append(f"jnp.stack([{', '.join(copies)}], {axes[-1]})")
    d.add(f"jax.vmap(lambda {', '.join(batched)}: {step.text}, {tuple(axes)})({', '.join(stacks)})", step.rounding)

"""Steps of about one StableHLO op each. `d` is the drawing, and `x` the value to start from."""

import math

import numpy as np

from .drawing import Recipes, require
from .program import Rounding, kind_of

NONE, BITS, ZERO_SIGN, ONCE, SUM, APPROXIMATE, FORMULA, FINITE_FORMULA = Rounding
recipe = Recipes()

UNARY = [
    ("fi", NONE, ["-{x}", "jnp.abs({x})", "lax.sign({x})", "jnp.maximum({x}, 0)", "jnp.clip({x}, 0, 6)", "-(-{x})"]),
    (
        "fi",
        ONCE,
        ["{x} + 1", "{x} * 3", "{x} * {x}", "{x} * 0", "{x} + 0", "0 - {x}", "{x} - {x}", "{x} * 1", "{x} ** 3"],
    ),
    ("f", NONE, ["jnp.floor({x})", "jnp.ceil({x})", "jnp.round({x})", "lax.round({x})", "jnp.isfinite({x})"]),
    ("f", NONE, ["jnp.isnan({x})", "jnp.where(jnp.isnan({x}), 0, {x})", "jnp.where({x} > 0, {x}, 0)"]),
    ("f", ONCE, ["{x} + -0.0", "{x} * -1", "{x} / 4", "{x} * 0.3", "jnp.where({x} >= 0, {x}, {x} * 0.125)"]),
    ("f", APPROXIMATE, ["jnp.exp({x})", "jnp.expm1({x})", "jnp.tanh({x})", "jnp.sin({x})", "jnp.cos({x})", "{x} / 3"]),
    ("f", APPROXIMATE, ["jnp.log(jnp.abs({x}))", "jnp.log1p({x})", "jnp.sqrt({x})", "lax.rsqrt(jnp.abs({x}))"]),
    ("f", APPROXIMATE, ["lax.cbrt({x})", "lax.erf({x})", "jnp.tan({x})", "1 / {x}", "{x} / {x}", "jnp.arctan({x})"]),
    ("f", APPROXIMATE, ["{x} ** 2.0", "{x} ** 0.5", "{x} ** -1.0", "2.0 ** {x}"]),
    ("f", FORMULA, ["lax.logistic({x})", "jax.nn.softplus({x})", "jnp.sinh({x})", "jnp.arcsinh({x})", "lax.erfc({x})"]),
    ("f", BITS, ["lax.reduce_precision({x}, 5, 2)", "lax.reduce_precision({x}, 8, 7)"]),
    ("i", NONE, ["lax.population_count({x})", "lax.clz({x})", "{x} // 3", "{x} % 5", "lax.div({x}, {x} * 0 + 4)"]),
    ("ib", NONE, ["~{x}"]),
]
BINARY = [
    ("fi", ONCE, ["{x} + {y}", "{x} - {y}", "{x} * {y}", "{y} - {x}"]),
    ("fi", ONCE, ["{x} + {y}", "{x} * {y}"]),
    ("fib", NONE, ["jnp.maximum({x}, {y})", "jnp.minimum({x}, {y})", "jnp.where({x} > {y}, {x}, {y})"]),
    ("fib", NONE, ["{x} < {y}", "{x} <= {y}", "{x} == {y}", "{x} != {y}", "{x} >= {y}", "~({x} > {y})"]),
    (
        "f",
        APPROXIMATE,
        ["{x} / {y}", "{y} / {x}", "jnp.arctan2({x}, {y})", "jnp.abs({x}) ** {y}", "jnp.fmod({x}, {y})"],
    ),
    ("i", NONE, ["{x} // {y}", "{x} % {y}", "{x} << {y}", "{x} >> {y}", "{x} >> ({y} & 7)"]),
    ("ib", NONE, ["{x} & {y}", "{x} | {y}", "jnp.bitwise_xor({x}, {y})"]),
]


def from_table(d, table, x, **operands):
    _, rounding, texts = d.choice([row for row in table if x.kind in row[0]])
    return d.add(d.choice(texts).format(x=x, **operands), rounding)


def spelled(dtype):
    return f"jnp.{np.dtype(dtype).name}"


def scalar(d, x):
    choices = ["0", "0", "1", "-0.0", "-inf", "nan", "2.5"] if x.kind == "f" else ["0", "1"]
    return f"np.array({d.choice(choices)}, {x}.dtype)"


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def static_size(d, x, axis):
    """The least that the size can be."""
    return x.shape[axis] if isinstance(x.shape[axis], int) else min(d.size, 4)


@recipe(7)
def unary(d, x):
    from_table(d, UNARY, x)


@recipe(8)
def binary(d, x):
    from_table(d, BINARY, x, y=d.partner(x))


@recipe(2)
def select(d, x):
    condition = d.partner(x, np.bool_)
    if x.rank and d.chance(0.5):
        rows, columns = (f"lax.broadcasted_iota(jnp.int32, {x}.shape, {d.axis(x)})" for _ in range(2))
        condition = d.choice([f"{rows} % 3 == 1", f"{rows} <= {columns}", f"{rows} < {d.dimension()}"])
    d.add(f"jnp.where({condition}, {x}, {d.partner(x) if d.chance(0.6) else scalar(d, x)})")


@recipe(4, "b")
def use_mask(d, x):
    y = d.like(x, d.dtype("fi"))
    d.add(f"jnp.where({x}, {y}, {d.partner(y)})")


@recipe(0.5, "fi")
def clamp(d, x):
    d.add(f"lax.clamp({d.like(x)}, {x}, {d.like(x)})")


def converted(x, dtype):
    """On the way to a narrow float XLA rounds to f32 first, and Ferrule does not, so the program says to."""
    rounds_twice = kind_of(dtype) == "f" and dtype.itemsize < 4 <= x.dtype.itemsize and x.dtype != np.float32
    return f"{x}{'.astype(jnp.float32)' * rounds_twice}.astype({spelled(dtype)})"


@recipe(3)
def convert(d, x):
    if x.kind != "b" and d.chance(0.2):
        narrow = ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"] if x.kind == "f" else ["int4", "uint4", "int8"]
        d.add(f"{converted(x, np.dtype(d.choice(narrow)))}.astype({spelled(x.dtype)})", BITS)
    else:
        d.add(converted(x, np.dtype(d.dtype())), BITS)


@recipe(0.7, "i")
def bitcast(d, x):
    """Not from a float, since the bits of a NaN are unspecified."""
    d.add(f"lax.bitcast_convert_type({x}, {spelled(d.dtype('i'))})", BITS)


@recipe(0.7, "fi", rank=1)
def add_iota(d, x):
    d.add(f"{x} + (lax.broadcasted_iota(jnp.int32, {x}.shape, {d.axis(x)}) % 50).astype({x}.dtype)", ONCE)


@recipe(4, rank=2)
def transpose(d, x):
    d.add(f"{x}.transpose({d.shuffled(range(x.rank))})")


def factors_of(d, count):
    shape = []
    for _ in range(d.randrange(4)):
        shape.append(d.choice([size for size in range(1, 66) if count % size == 0]))
        count //= shape[-1]
    return d.shuffled([*shape, count])


@recipe(4)
def reshape(d, x):
    start = d.randint(0, x.rank) if d.chance(0.6) else 0
    end = d.randint(start, x.rank) if d.chance(0.6) else x.rank
    merged = math.prod(x.shape[start:end])
    middle = factors_of(d, merged) if isinstance(merged, int) else (merged,)
    d.add(f"{x}.reshape({(*x.shape[:start], *middle, *x.shape[end:])})")


@recipe(1.5)
def broadcast(d, x):
    shape = [d.dimension() if size == 1 and d.chance(0.5) else size for size in x.shape]
    place = d.randint(0, x.rank)
    shape.insert(place, d.choice([1, 2, 3, d.dimension()]))
    d.add(f"lax.broadcast_in_dim({x}, {tuple(shape)}, {tuple(a for a in range(x.rank + 1) if a != place)})")


@recipe(1, rank=1)
def chain_of_views(d, x):
    for _ in range(d.randint(3, 5)):
        d.choice([transpose, transpose, reshape, reshape, broadcast, cut, reverse] if x.rank else [reshape])(d, x)
        x = d.values[-1]


@recipe(3, rank=1)
def cut(d, x):
    def piece(axis):
        size = static_size(d, x, axis)
        start, end = d.randint(0, size // 2), d.choice(["", "", -1, d.randint(size // 2, size)])
        return f"{start}:{end}:{d.choice([1, 1, 1, 2, 3])}" if d.chance(0.6) else ":"

    d.add(f"{x}[{', '.join(map(piece, range(x.rank)))}]")


@recipe(1, rank=1)
def reverse(d, x):
    d.add(f"lax.rev({x}, {d.some(range(x.rank), 0.6)})")


@recipe(2.5, rank=1)
def pad(d, x):
    edges = [(d.randint(-1, 3), d.randint(-1, 3), d.choice([0, 0, 0, 1, 2])) for _ in x.shape]
    edges = tuple(each if d.chance(0.6) else (0, 0, 0) for each in edges)
    d.add(f"lax.pad({x}, {scalar(d, x) if d.chance(0.8) else d.fresh((), x.dtype)}, {edges})")


@recipe(2.5, rank=1)
def concatenate(d, x):
    axis = d.axis(x)
    parts = [x] + [
        d.like(x) if d.chance(0.6) else d.fresh(replaced(x.shape, axis, d.dimension()), x.dtype)
        for _ in range(d.randint(1, 3))
    ]
    joiner = "stack" if all(part.shape == x.shape for part in parts) and d.chance(0.3) else "concatenate"
    d.add(f"jnp.{joiner}([{', '.join(map(str, d.shuffled(parts)))}], {axis})")


@recipe(1, rank=1)
def rearrange(d, x):
    axis, shift = d.axis(x), d.randint(-3, 5)
    widths = replaced(((0, 0),) * x.rank, axis, (d.randint(0, 2), d.randint(0, 2)))
    mode = d.choice(["edge", "reflect", "wrap"])
    texts = [
        f"jnp.roll({x}, {shift}, {axis})",
        f"jnp.repeat({x}, 2, {axis})",
        f"jnp.tile({x}, 2)",
        f"jnp.tril({x}, {shift})",
    ]
    d.add(d.choice([*texts, f"jnp.pad({x}, {widths}, '{mode}')", f"jnp.diagonal({x}, {shift})"]))


def starts(d, x):
    """Some are out of range, and so are clamped."""
    dtype = d.choice([np.int32, np.int32, np.int64, np.uint8, np.int8])
    chosen = [d.indices((), -1, min(size + 2, 127), dtype) for size in d.concrete(x.shape)]
    return f"[{', '.join(map(str, chosen))}], allow_negative_indices={d.chance(0.3)}"


def window_of(d, x):
    return tuple(
        size if d.chance(0.5) else d.randint(0, static_size(d, x, a) + 1) // 2 for a, size in enumerate(x.shape)
    )


@recipe(1.5, rank=1)
def dynamic_slice(d, x):
    d.add(f"lax.dynamic_slice({x}, slice_sizes={window_of(d, x)}, start_indices={starts(d, x)})")


@recipe(1.5, rank=1)
def dynamic_update_slice(d, x):
    update = d.fresh(window_of(d, x), x.dtype)
    if d.chance(0.5):  # the update is read from the memory that it goes to
        update = d.add(f"lax.dynamic_slice({x}, slice_sizes={update.shape}, start_indices={starts(d, x)})")
    d.add(f"lax.dynamic_update_slice({x}, {update}, {starts(d, x)})")


def subscript(d, x):
    """Arrays of indices for one or two axes, and the shape that they select."""
    axis, sizes = d.axis(x), d.concrete(x.shape)
    count = 2 if axis + 1 < x.rank and d.chance(0.3) else 1
    shape = tuple(d.choice([d.dimension(), d.randint(1, 5)]) for _ in range(d.choice([0, 1, 1, 1, 2])))
    dtype = d.choice([np.int32, np.int32, np.int64, np.uint32])
    arrays = [d.indices(shape, 0 if dtype is np.uint32 else -2, size + 2, dtype) for size in sizes[axis : axis + count]]
    return ", ".join([":"] * axis + list(map(str, arrays))), (*x.shape[:axis], *shape, *x.shape[axis + count :])


@recipe(2.5, rank=1)
def gather(d, x):
    axis = d.axis(x)
    if d.chance(0.3):
        places = d.indices(replaced(x.shape, axis, d.dimension()), 0, d.concrete(x.shape)[axis])
        d.add(f"jnp.take_along_axis({x}, {places}, {axis})")
    else:
        d.add(f"{x}.at[{subscript(d, x)[0]}].get(mode='{d.choice(['clip', 'fill'])}')")


@recipe(2, "fi", rank=1)
def scatter(d, x):
    """XLA on a CPU applies the updates in order, as Ferrule does."""
    places, shape = subscript(d, x)
    method, rounding = d.choice([("add", SUM), ("add", SUM), ("set", NONE), ("max", NONE), ("min", NONE)])
    rounding = FORMULA if rounding is SUM and x.dtype.itemsize < 4 else rounding
    d.add(f"{x}.at[{places}].{method}({d.fresh(shape, x.dtype)}, mode='{d.choice(['clip', 'drop'])}')", rounding)


@recipe(6, rank=1)
def reduce(d, x):
    axes = d.some(range(x.rank)) if d.chance(0.3) else (d.axis(x),)
    choices = {
        "f": [("sum", SUM), ("sum", SUM), ("mean", FORMULA), ("max", NONE), ("min", NONE), ("var", FORMULA)],
        "i": [("sum", NONE), ("max", NONE), ("min", NONE), ("prod", NONE), ("bitwise_xor.reduce", NONE)],
        "b": [("any", NONE), ("all", NONE), ("sum", NONE)],
    }
    name, rounding = d.choice(choices[x.kind])
    y = d.add(f"jnp.{name}({x}, {axes}, keepdims={d.chance(0.5)})", rounding)
    if y.rank == x.rank and y.dtype == x.dtype and x.kind != "b" and d.chance(0.6):
        d.add(f"{x} {d.choice('-*+')} {y}", ONCE)


@recipe(0.7, "fi", rank=1)
def plain_reduce(d, x):
    """In the operand's own type, which `jnp.sum` would widen."""
    d.add(f"lax.reduce({x}, np.array(0, {x}.dtype), lax.add, {d.some(range(x.rank), 0.6)})", SUM)


@recipe(1.5, rank=1)
def arg_extremum(d, x):
    d.add(f"jnp.{d.choice(['argmax', 'argmin'])}({x}, {d.axis(x)})")


@recipe(1.5, "fi", rank=1)
def cumulate(d, x):
    name, rounding = d.choice([("cumsum", SUM), ("cumsum", SUM), ("cummax", NONE), ("cummin", NONE)])
    rounding = FORMULA if rounding is SUM and x.dtype.itemsize < 4 else rounding
    d.add(f"lax.{name}({x}, {d.axis(x)}, reverse={d.chance(0.3)})", rounding)


@recipe(2, "fi", rank=1)
def pool(d, x):
    sliding = d.sample(range(x.rank), min(x.rank, d.randint(1, 2)))

    def each(draw, other):
        return tuple(draw() if axis in sliding else other for axis in range(x.rank))

    window, strides = each(lambda: d.randint(1, 4), 1), each(lambda: d.randint(1, 3), 1)
    padding = each(lambda: (d.randint(0, 2), d.randint(0, 2)), (0, 0))
    spread = [each(lambda: d.choice([1, 1, 1, 1, 2]), 1) for _ in range(2)]
    lowest = "-inf" if x.kind == "f" else np.iinfo(x.dtype).min
    initial, combine, rounding = d.choice([(0, "add", FORMULA), (lowest, "max", NONE)])
    text = f"np.array({initial}, {x}.dtype), lax.{combine}, {window}, {strides}, {padding}"
    if x.kind == "f" and d.chance(0.25):  # `select_and_scatter`, or a padded sum
        require(d.data != "special")
        y = d.add(f"lax.reduce_window({x}, {text})", rounding)
        d.add(f"jax.vjp(lambda x: lax.reduce_window(x, {text}), {x})[1]({d.like(y)})[0]", FORMULA)
    else:
        d.add(f"lax.reduce_window({x}, {text}, {spread[0]}, {spread[1]})", rounding)


@recipe(2, "fi", rank=1)
def sort(d, x):
    axis, way = d.axis(x), d.randrange(4)
    if way == 0:
        d.add(f"jnp.sort({x}, {axis}, descending={d.chance(0.3)})")
    elif way == 1:
        d.add(f"jnp.argsort({x}, {axis}, descending={d.chance(0.3)})")
    elif way == 2:
        d.add(f"lax.sort(({x}, {d.like(x, d.dtype())}), {axis}, True, {d.randint(1, 2)})", count=2)
    else:  # `top_k` orders NaNs by their signs, which are unspecified.
        y = d.add(f"jnp.where(jnp.isnan({x}), 1, {x})") if x.kind == "f" else x
        d.add(f"lax.top_k({y}, {min(static_size(d, x, -1), d.choice([1, 2, 5, 40]))})", count=2)


@recipe(0.6, "f", rank=1)
def fourier(d, x):
    require(d.data != "special" and x.dtype.itemsize >= 4 and 0 not in x.shape and isinstance(x.shape[-1], int))
    forward = d.choice([f"jnp.fft.rfft({x})", f"jnp.fft.fft({x})", f"jnp.fft.ifft(lax.complex({x}, {d.like(x)}))"])
    d.add(f"(lambda z: jnp.stack([z.real, z.imag]))({forward}) / {math.isqrt(x.shape[-1])}", FINITE_FORMULA)


@recipe(0.3)
def barrier(d, x):
    d.add(f"lax.optimization_barrier({x})")


def block(d, x, depth, outer):
    """The text of a function from three values like `x` to three others. It may also read those of `outer`."""
    own = [f"s{depth}[{index}]" for index in range(3)]

    def pick():
        return d.choice(own if d.chance(0.8) else outer)

    def expression():
        a, b, axis = pick(), pick(), d.axis(x)
        row = f"lax.slice_in_dim({b}, 0, 1, axis={axis})"
        texts = [a, a, f"{a} + {b}", f"{a} - {b}", f"jnp.flip({a}, {axis}) + {b}", f"jnp.roll({a}, 1, {axis})"]
        texts += [f"jnp.minimum({a}, {b}.max({axis}, keepdims=True))", f"({a}.reshape(-1) + 1).reshape({a}.shape)"]
        texts += [f"lax.dynamic_update_slice_in_dim({a}, {row}, {d.indices((), 0, 4)}, {axis})"] * 2
        return d.choice(texts)

    state = f"({', '.join(expression() for _ in range(3))})"
    return f"lambda s{depth}: {control(d, x, depth - 1, outer + own, state) if depth and d.chance(0.5) else state}"


def control(d, x, depth, outer, state):
    body, number = block(d, x, depth, outer), d.indices((), -1, 4)
    match d.randrange(5):
        case 0:
            return f"lax.fori_loop(0, {d.randint(0, 3)}, lambda i, s: ({body})(s), {state})"
        case 1:
            return f"lax.while_loop(lambda c: c[0] > 0, lambda c: (c[0] - 1, ({body})(c[1])), ({number}, {state}))[1]"
        case 2:
            return f"lax.cond({number} > 1, {body}, {block(d, x, depth, outer)}, {state})"
        case 3:
            return f"lax.switch({number}, [{body}, {block(d, x, depth, outer)}, lambda s: s], {state})"
    return f"lax.scan(lambda s, _: (({body})(s), None), {state}, length=2)[0]"


@recipe(2, "fi", rank=1)
def nest(d, x):
    """Loops and branches on state that may be updated in place, where a tensor can be overwritten too soon."""
    state = [str(x), str(d.like(x)), str(d.like(x))]
    d.add(control(d, x, d.randint(0, 2), state, f"({', '.join(state)})"), FORMULA, count=3)


@recipe(1, "fi", rank=2)
def scan(d, x):
    require(d.concrete(x.shape)[0] <= 40)
    body = d.choice(["(c + r, c)", "(jnp.maximum(c, r), c - r)", "(r, c[::-1] * r)"])
    if x.kind == "f" and d.chance(0.5):
        weight = d.fresh((x.shape[-1],) * 2, x.dtype, 0.5 / math.sqrt(d.concrete(x.shape)[-1] + 1))
        body = f"(jnp.tanh(c @ {weight} + r), c)"
    d.add(f"lax.scan(lambda c, r: {body}, {d.fresh(x.shape[1:], x.dtype)}, {x}, reverse={d.chance(0.3)})", FORMULA, 2)

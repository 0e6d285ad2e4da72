"""Products whose sizes reach the edges of the GPU's tiles, pipelines and clusters.

Sums of small whole numbers are exact in any order, so one misplaced or stale element shows.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from .cases import DTYPES, FLOATS, case, exact_case, indices, normal, special, spell, whole
from .compare import assert_matches
from .harness import compile_to_file, differential, evaluate_in_f64
from .sandbox import compile_and_run
from .test_convolution import convolve
from .test_dot import weight, widening

HALVES = ("bf16", "f16")


def product(name, m, k, n, layouts="mk,kn", dtypes=HALVES, **settings):
    sizes = {"m": m, "k": k, "n": n}
    operands = [whole(*(sizes[letter] for letter in layout), limit=2) for layout in layouts.split(",")]
    return exact_case(
        f"{name}-{layouts.replace(',', '.')}-{spell((m, k, n))}",
        lambda a, b: jnp.einsum(f"{layouts}->mn", a, b),
        *operands,
        dtypes=dtypes,
        **settings,
    )


def transposed(m, k, n):
    operands = whole(m, k, limit=1), whole(k, n, limit=1), whole(n, m)
    return exact_case(f"transposed-{spell((m, k, n))}", lambda a, b, y: (a @ b).T + y, *operands, dtypes=FLOATS)


def conv(name, image, kernel, *arguments, **options):
    operands = whole(*image, limit=2), whole(*kernel, limit=2)
    return exact_case(name, lambda x, w: convolve(x, w, *arguments, **options), *operands, dtypes=HALVES)


PRODUCTS = [
    *(product("overhang", 328, 200, 280, layouts) for layouts in ("mk,kn", "mk,nk", "km,kn", "km,nk")),
    *(product("split-depth", m, k, n) for m, k, n in [(100, 1160, 136), (16, 8192, 24), (9, 4099, 10)]),
    *(product("short-vectors", 70, k, n) for k, n in [(130, 66), (132, 68), (64, 77)]),
    *(product("last-tiles-overlap", 1031, 264, 1100, layouts, slow=True) for layouts in ("mk,kn", "mk,nk")),
    exact_case(
        "overlap-in-place",
        lambda a, b, y: a @ b + y.T.cumsum(0),
        whole(203, 72, limit=1),
        whole(72, 200, limit=1),
        whole(200, 203, limit=1),
        dtypes=HALVES,
    ),
    *(product("parts-in-memory", 203, 16400, 264, layouts, slow=True) for layouts in ("mk,nk", "mk,kn")),
    *(product("tiles-of-the-transpose", 1031, 2100, 1016, layouts) for layouts in ("mk,kn", "mk,nk")),
    product("many-tiles-of-the-transpose", 777, 1096, 18936, "mk,nk", slow=True),
    *(product("four-sharers", 508, 2100, 760, layouts) for layouts in ("mk,kn", "mk,nk")),
    product("idle-slabs", 1160, 200, 4360),
    product("one-step", 20000, 16, 72),
    product("padded-copy", 515, 517, 519),
    product("plain", 300, 50, 2000, dtypes=("f32", "i32")),
    product("many-tiles-for-each-block", 5000, 328, 4360, slow=True),
    product("long-sum-of-large-tiles", 2200, 1096, 4360, slow=True),
    product("large-plain-tiles", 1500, 100, 1601, "km,nk", dtypes=("f32",), slow=True),
    *(product("half-steps", 200, 88, 136, layouts) for layouts in ("mk,kn", "mk,nk", "km,kn", "km,nk")),
    *(transposed(m, k, n) for m, k, n in [(328, 200, 277), (100, 1160, 136), (70, 67, 40)]),
    exact_case("batches", widening(jnp.float32), whole(5, 72, 136), whole(5, 136, 88), dtypes=HALVES),
    *(
        exact_case(
            f"picked-{layout}",
            lambda x, w, picks, layout=layout: jnp.einsum(f"bmk,{layout}->bmn", x, w[picks]),
            whole(9, rows, 136),
            whole(3, 136, 136),
            indices(9, below=3, lowest=-3),
            dtypes=HALVES,
        )
        for layout, rows in [("bkn", 200), ("bnk", 40)]
    ),
    exact_case("aligned-slice", lambda a, b: a[8:, 16:87] @ b[:71, 8:], whole(80, 96), whole(72, 56), dtypes=FLOATS),
    case(
        "overhang-stays-finite",
        lambda a, b: a[:, :72] @ b[:72],
        special(40, 80, share=0.002),
        special(80, 48, share=0.002),
    ),
    case(
        "long-epilogue",
        lambda x, w, bias, y: jax.nn.gelu(x @ w + bias) + y,
        (3000, 136),
        weight(136, 1600),
        (1600,),
        (3000, 1600),
        dtypes=HALVES,
        slow=True,
    ),
]

CONVOLUTIONS = [
    conv("windows-cross-images", (3, 13, 11, 72), (3, 3, 72, 40)),
    conv("uneven-windows", (2, 17, 15, 64), (2, 5, 64, 64), (3, 1), [(0, 2), (3, 1)], rhs_dilation=(2, 3)),
    conv("strided-pointwise", (2, 9, 8, 64), (1, 1, 64, 48), (2, 2)),
    conv("padded-pointwise", (2, 5, 6, 32), (1, 1, 32, 16), padding=[(1, 2), (2, 0)]),
    conv("one-row", (2, 1, 300, 40), (1, 5, 40, 24), (1, 2)),
    conv("wide-stride", (2, 40, 40, 32), (2, 2, 32, 16), (9, 9)),
    conv("half-steps", (2, 12, 9, 96), (3, 3, 96, 96)),
    conv("split-taps", (1, 7, 7, 512), (3, 3, 512, 64)),
    exact_case(
        "filter-with-taps-innermost",
        lambda x, w: convolve(x, w.transpose(2, 3, 1, 0)),
        whole(2, 9, 9, 64, limit=2),
        whole(40, 64, 3, 3, limit=2),
        dtypes=HALVES,
    ),
    conv("patches", (2, 28, 15, 3), (14, 5, 3, 24), (14, 5)),
    conv("padded-channels", (2, 64, 64, 3), (7, 7, 3, 64), (2, 2)),
    case("infinities-stay-in-their-windows", convolve, special(2, 9, 9, 40, share=0.001), normal(3, 3, 40, 16)),
]

test_tiled_matmul = differential(PRODUCTS)
test_tiled_convolution = differential(CONVOLUTIONS)


SYMBOLIC = {
    "rows": (jnp.matmul, "a, 72", "72, 40"),
    "every-size": (jnp.matmul, "b, a, c", "b, c, a"),
    "aligned-sizes": (jnp.matmul, "8*a, 8*c", "8*c, 8*b"),
    "images": (convolve, "b, a, c, 16", "3, 3, 16, 24"),
    "deep-images": (convolve, "b, a, c, 32", "3, 3, 32, 24"),
    "sequences": (jnp.matmul, "b, a, 1544", "1544, 520"),
    "batches": (jnp.matmul, "c, a, 72", "c, 72, 8*b"),
    "gradient": (lambda x, y: x.T @ y, "a, 136", "a, 264"),
    "moving-start": (lambda x, w: x[x.shape[0] // 2 :] @ w, "8*a, 72", "72, 40"),
}
# On sm_90 these reach kernels with different tiles.
SIZES = [(1, 1, 1), (139, 3, 37), (40, 2, 5), (530, 9, 4)]


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize("name", SYMBOLIC)
def test_tiles_of_symbolic_sizes(name, dtype, configuration, sandbox, tmp_path):
    if not configuration.is_cuda:
        pytest.skip("these sizes are chosen for the GPU's tiles")
    function, *shapes = SYMBOLIC[name]
    scope = jax.export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), DTYPES[dtype]) for shape in shapes]
    text = jax.export.export(jax.jit(function), platforms=["cuda"])(*specs).mlir_module()
    if not configuration.runs:
        assert compile_to_file(text, configuration.options, {}, tmp_path).stat().st_size > 0
        return
    rng = np.random.default_rng(0)
    for values in SIZES:
        sizes = dict(zip("abc", values))
        sizes |= {f"8*{symbol}": 8 * size for symbol, size in sizes.items()}
        operands = [
            whole(*(sizes.get(size) or int(size) for size in shape.split(", ")))(rng, DTYPES[dtype]) for shape in shapes
        ]
        (result,) = sandbox.call(compile_and_run, text, configuration.options, {}, operands)
        # A sum starts from +0, which XLA forgets when there is one term.
        assert_matches(result, evaluate_in_f64(function, operands)[0] + 0.0, exact=True)

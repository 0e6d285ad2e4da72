"""dot_general in every form, and what fuses with it."""

import jax
import jax.numpy as jnp
from jax import lax

from .cases import FLOATS, case, exact_case, indices, normal, special, spell, whole
from .harness import differential


def weight(rows, columns):
    return normal(rows, columns, deviation=rows**-0.5)


def product(m, k, n, **settings):
    return case(spell((m, k, n)), jnp.matmul, (m, k), (k, n), **settings)


def einsum(spec, **sizes):
    shapes = [tuple(sizes[letter] for letter in operand) for operand in spec.split("->")[0].split(",")]
    name = f"{spec.replace('->', '=').replace(',', '.')}-{spell(sizes.values())}"
    return case(name, lambda *operands: jnp.einsum(spec, *operands), *shapes)


def widening(dtype):
    """In the reference the operands are wider than `dtype` already."""
    return lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.promote_types(a.dtype, dtype))


def epilogue(name, function, *extra):
    """At a size that libraries and tiles like, and at one that they do not."""
    for m, k, n in (64, 96, 128), (37, 50, 29):
        shapes = [tuple({"m": m, "n": n, "1": 1}[letter] for letter in operand) for operand in extra]
        yield case(f"{name}-{m}", lambda a, b, *rest: function(a @ b, *rest), (m, k), weight(k, n), *shapes)


PRODUCTS = [
    *(product(*size) for size in [(1, 1, 1), (2, 3, 4), (6, 16, 16), (7, 1, 17), (13, 17, 19), (16, 16, 8)]),
    *(product(*size) for size in [(64, 64, 64), (128, 256, 128), (127, 129, 131), (200, 72, 264), (5, 2049, 33)]),
    *(product(*size) for size in [(1000, 8, 3), (3, 8, 1000), (384, 768, 520), (32, 4096, 48)]),
    *(product(*size) for size in [(0, 4, 5), (3, 0, 5), (3, 4, 0)]),
    *(product(*size) for size in [(13, 330, 1560), (295, 330, 150)]),
    product(1100, 1030, 1500, slow=True),
]

VECTORS = [
    *(product(1, k, n) for k, n in [(7, 5), (576, 960), (2048, 64), (1001, 1003), (64, 9000)]),
    *(product(m, 512, 384) for m in (2, 4, 8)),
    *(einsum("nk,k->n", n=n, k=k) for n, k in [(5, 7), (960, 576), (1003, 1001), (3, 20000)]),
    einsum("mk,nk->mn", m=1, k=256, n=3001),
    einsum("k,kn->n", k=130, n=72),
    einsum("k,k->", k=5003),
    einsum("bk,bkn->bn", b=6, k=129, n=64),
    einsum("bk,bk->b", b=70, k=33),
]

FORMS = [
    *(einsum(spec, m=40, k=64, n=72) for spec in ["mk,nk->mn", "km,kn->mn", "km,nk->mn", "mk,kn->nm"]),
    *(einsum(spec, m=21, k=35, n=19) for spec in ["mk,nk->mn", "km,kn->mn", "km,nk->nm"]),
    einsum("m,n->mn", m=19, n=33),
    einsum("bmk,bkn->bmn", b=3, m=32, k=64, n=48),
    einsum("bmk,bkn->bmn", b=200, m=3, k=3, n=3),
    einsum("bmk,bnk->bmn", b=5, m=17, k=23, n=9),
    einsum("bmk,kn->bmn", b=3, m=11, k=40, n=24),
    einsum("mk,bkn->bmn", b=3, m=11, k=40, n=24),
    einsum("mbk,knb->bmn", b=3, m=11, k=20, n=13),
    einsum("mkb,knb->mnb", b=16, m=5, k=7, n=6),
    einsum("bqhd,bkhd->bhqk", b=2, q=24, k=40, h=3, d=32),
    einsum("bhqk,bkhd->bqhd", b=2, q=24, k=40, h=3, d=32),
    einsum("bshd,hdn->bsn", b=2, s=9, h=4, d=16, n=40),
    einsum("bsk,khd->bhsd", b=2, s=9, h=4, d=16, k=40),
    einsum("imj,jni->mn", i=5, j=7, m=11, n=13),
    einsum("ij,ij->", i=33, j=65),
    einsum("ab,bc,cd->ad", a=9, b=30, c=17, d=21),
    case("scalars", lambda a, b: lax.dot_general(a, b, (((), ()), ((), ()))), (), ()),
    case("with-itself", lambda x: (x @ x.T, x.T @ x), (40, 24)),
    case("highest-precision", lambda a, b: jnp.matmul(a, b, precision="highest"), (32, 200), (200, 48)),
    case("into-f32", widening(jnp.float32), (48, 200), (200, 40), dtypes=("bf16", "f16")),
    case("vector-into-f32", widening(jnp.float32), (1, 200), (200, 40), dtypes=("bf16", "f16")),
    exact_case("into-i32", widening(jnp.int32), (33, 200), (200, 40), dtypes=("i8",)),
    exact_case("integers", jnp.matmul, (19, 45), (45, 37), dtypes=("i32", "i8", "u16")),
    exact_case("integer-vector", jnp.matmul, (45,), (45, 37), dtypes=("i32", "i8", "u16")),
    exact_case("booleans", jnp.matmul, (19, 3), (3, 37), dtypes=("bool",)),
    exact_case("long-sum-stays-wide", jnp.matmul, whole(16, 4096), whole(4096, 24), dtypes=FLOATS),
    case("infinities-stay-in-place", jnp.matmul, special(37, 21, share=0.01), special(21, 29, share=0.01)),
]

FUSIONS = [
    *epilogue("bias", jnp.add, "n"),
    *epilogue("column-bias", jnp.add, "m1"),
    *epilogue("relu", lambda y, bias: jax.nn.relu(y + bias), "n"),
    *epilogue("relu-before-bias", lambda y, bias: jax.nn.relu(y) + bias, "n"),
    *epilogue("gelu", lambda y, bias: jax.nn.gelu(y + bias), "n"),
    *epilogue("exact-gelu", lambda y, bias: jax.nn.gelu(y + bias, approximate=False), "n"),
    *epilogue("residual", lambda y, bias, x: jax.nn.relu(x + y + bias), "n", "mn"),
    *epilogue("residual-after-relu", lambda y, x: x + jax.nn.relu(y), "mn"),
    *epilogue("subtracted", lambda y, x: x - y, "mn"),
    *epilogue("transposed-residual", lambda y, x: y.T + x, "nm"),
    *epilogue("used-twice", lambda y, bias: (jax.nn.relu(y + bias), y), "n"),
    *epilogue("reduced", lambda y: (y.max(1), y.max(0))),
    *(
        case(f"relu-keeps-nan-{k}", lambda a, b: jax.nn.relu(a @ b), special(m, k, share=0.01), (k, n))
        for m, k, n in [(64, 32, 64), (3584, 1, 15), (64, 7, 15)]
    ),
    case("gated", lambda x, w: jax.nn.silu((y := x @ w)[:, :96]) * y[:, 96:], (24, 64), weight(64, 192)),
    case("gated-vector", lambda x, w: jax.nn.silu((y := x @ w)[:, :96]) * y[:, 96:], (1, 64), weight(64, 192)),
    case("two-products-added", lambda x, a, y, b: x @ a + y @ b, (32, 48), (48, 40), (32, 24), (24, 40)),
    case("shared-operand", lambda x, a, b: (x @ a, x @ b), (32, 48), (48, 40), (48, 16)),
    case("shared-weight", lambda x, w: (x @ w) @ w.T + w[:, 0], (20, 48), weight(48, 40)),
    case("computed-operands", lambda a, b: jnp.abs(a) @ (b * 2), (33, 48), (48, 40)),
    case("prologue-is-not-zero-at-zero", lambda a, b: jnp.cos(a) @ jnp.cos(b), (13, 21), (21, 19)),
    case("sliced-operands", lambda a, b: a[1:, 3:35] @ b[:32, 1::2], (33, 41), (40, 48)),
    case("concatenated-operand", lambda a, b, w: jnp.concatenate([a, b], 1) @ w, (20, 24), (20, 9), (33, 16)),
    case("gathered-operand", lambda i, table, w: table[i] @ w, indices(24, below=50), (50, 32), (32, 40)),
    case("broadcast-operand", lambda v, w: jnp.broadcast_to(v, (16, 32)) @ w, (32,), (32, 40)),
]

test_matmul = differential(PRODUCTS)
test_matrix_vector = differential(VECTORS)
test_dot_general = differential(FORMS)
test_fused_matmul = differential(FUSIONS)

"""What runs on LAPACK and cuSOLVER, from text lowered for each platform.

Vectors are not unique, so each program puts its factors together again, and NumPy or SciPy gives the values.
"""

import itertools
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax

from . import commands
from .expanded import assert_near, by_jax, check_program, normal, sample, text_of, widened
from .harness import compile_to_file
from .sandbox import compile_and_run

SVD = lax.linalg.SvdAlgorithm


def adjoint(a):
    return a.conj().mT


def gram(q):
    return adjoint(q) @ q


def identity(a, n):
    return np.broadcast_to(np.eye(n), (*a.shape[:-2], n, n))


def qr(a):
    q, r = jnp.linalg.qr(a, "complete")
    return q @ r, gram(q), r


def qr_truth(a):
    return a, identity(a, a.shape[-2]), np.linalg.qr(a, "complete").R


def pivoted_qr(a):
    q, r, order = lax.linalg.qr(a, pivoting=True, full_matrices=False)
    return jnp.take_along_axis(q @ r, jnp.argsort(order)[..., None, :], -1), order


def pivoted_qr_truth(a):
    return a, np.stack([scipy.linalg.qr(matrix, pivoting=True)[2] for matrix in a])


def apply_q(a):
    reflectors, taus = jnp.linalg.qr(a, "raw")
    on = partial(lax.linalg.ormqr, reflectors.mT, taus)
    return on(a, transpose=True), on(adjoint(a), left=False)


def apply_q_truth(a):
    r = np.linalg.qr(a, "complete").R
    return r, adjoint(r)


def eigh(a):
    """It must read only the upper triangle."""
    v, w = lax.linalg.eigh(jnp.where(np.tri(a.shape[-1], k=-1), np.nan, gram(a)), lower=False, symmetrize_input=False)
    return w, v * w[..., None, :] @ adjoint(v)


def eigh_truth(a):
    return np.linalg.eigvalsh(gram(a)), gram(a)


def svd(a, **settings):
    u, s, vh = lax.linalg.svd(a, **settings)
    k = s.shape[-1]
    values = lax.linalg.svd(a, compute_uv=False, **settings)
    return (
        s,
        values,
        u[..., :k] * s[..., None, :] @ vh[..., :k, :],
        gram(u)[..., -k:, -k:],
        gram(adjoint(vh))[..., -k:, -k:],
    )


def svd_truth(a):
    s = np.linalg.svdvals(a)
    return s, s, a, *2 * [identity(a, s.shape[-1])]


def eig(a):
    w, left, right = lax.linalg.eig(a)
    rebuilt = right * w[..., None, :] + (1 - a @ right), adjoint(left) * w[..., None] + (1 - adjoint(left) @ a)
    return jnp.sort(abs(w)), *rebuilt, jnp.linalg.norm(right, axis=-2)


def eig_truth(a):
    return np.sort(abs(np.linalg.eigvals(a))), np.ones(a.shape), np.ones(a.shape), np.ones(a.shape[:-1])


def schur(a):
    t, z = lax.linalg.schur(a)
    return z @ jnp.triu(t, -1) @ adjoint(z), gram(z)


def hessenberg_truth(a):
    return (np.stack([scipy.linalg.hessenberg(matrix) for matrix in a]),)


def tridiagonal(a):
    return lax.linalg.tridiagonal(gram(a))[1:3]


def tridiagonal_truth(a):
    (h,) = hessenberg_truth(gram(a))
    return np.diagonal(h, 0, -2, -1).real, np.diagonal(h, -1, -2, -1).real


def update(a):
    r = jnp.linalg.cholesky(gram(a[0]), upper=True)
    return gram(lax.linalg.cholesky_update(r, a[1, 0])), lax.linalg.symmetric_product(a, a @ a.mT, alpha=2, beta=3)


def update_truth(a):
    return gram(a[0]) + np.outer(a[1, 0], a[1, 0]), 5 * a @ a.mT


BOTH, TYPES = ("cpu", "cuda"), (np.float32, np.float64, np.complex64, np.complex128)
PROGRAMS = {
    "qr": (qr, qr_truth, (7, 4), BOTH),
    "wide-qr": (qr, qr_truth, (35, 50), ["cuda"]),
    "pivoted-qr": (pivoted_qr, pivoted_qr_truth, (5, 6), BOTH),
    "apply-q": (apply_q, apply_q_truth, (6, 4), BOTH),
    "eigh": (eigh, eigh_truth, (5, 5), BOTH),
    "large-eigh": (eigh, eigh_truth, (40, 40), ["cpu"]),
    "svd": (svd, svd_truth, (4, 7), BOTH),
    "thin-svd": (partial(svd, full_matrices=False), svd_truth, (45, 34), BOTH),
    "svd-by-qr": (partial(svd, algorithm=SVD.QR, full_matrices=False), svd_truth, (3, 40), BOTH),
    "polar-svd": (partial(svd, algorithm=SVD.POLAR), svd_truth, (36, 5), ["cuda"]),
    "eig": (eig, eig_truth, (6, 6), BOTH),
    "schur": (schur, lambda a: (a, identity(a, 5)), (5, 5), ["cpu"]),
    "hessenberg": (lambda a: [jax.scipy.linalg.hessenberg(a)], hessenberg_truth, (5, 5), ["cpu"]),
    "tridiagonal": (tridiagonal, tridiagonal_truth, (5, 5), BOTH),
    "update": (update, update_truth, (9, 4), ["cuda"]),
}


def variants():
    """Each program runs once in an ordinary run, and the types and platforms take turns."""
    for turn, (name, (*_, platforms)) in enumerate(PROGRAMS.items()):
        pairs = list(itertools.product(TYPES[:2] if name == "update" else TYPES, platforms))
        for index, (dtype, platform) in enumerate(pairs):
            marks = [pytest.mark.slow] * (index != 3 * turn % len(pairs))
            yield pytest.param(name, dtype, platform, id=f"{name}-{np.dtype(dtype)}-{platform}", marks=marks)


@pytest.mark.parametrize(("name", "dtype", "platform"), list(variants()))
def test_decomposition(name, dtype, platform, main_configuration, sandbox, tmp_path):
    function, truth, shape, _ = PROGRAMS[name]
    a = normal((3, *shape), dtype)
    with jax.default_matmul_precision("highest"):
        text = text_of(function, [a], platform)
    check_program(text, [a], truth(widened(a)), main_configuration, sandbox, tmp_path, roundings=512)


@pytest.mark.parametrize(
    "function", [jnp.linalg.svdvals, jnp.linalg.eigvalsh, jnp.linalg.eigvals], ids=["svd", "eigh", "eig"]
)
def test_a_nan_spoils_only_its_matrix(function, main_configuration, sandbox):
    a = np.stack([np.eye(3, dtype=np.float32), np.full((3, 3), np.nan, np.float32)])
    (got,) = sandbox.call(compile_and_run, text_of(function, [a]), main_configuration.options, {}, [a])
    np.testing.assert_allclose(got, [[1, 1, 1], 3 * [np.nan]], rtol=1e-6)


@pytest.mark.parametrize("shape", sample([(2, 5, 5), (0, 5, 5), (2, 0, 0)], (2, 5, 5)), ids=str)
def test_sizes_that_vary_or_vanish(shape, main_configuration, sandbox):
    def program(a):
        return jnp.linalg.inv(a), jnp.linalg.cholesky(a), jnp.linalg.eigvalsh(a), jnp.linalg.qr(a).R

    a = gram(normal(shape, np.float32)) + 4 * np.eye(shape[-1], dtype=np.float32)
    declared = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, n") if a.size else shape, a.dtype)
    text = jax.export.export(jax.jit(program))(declared).mlir_module()
    results = sandbox.call(compile_and_run, text, main_configuration.options, {}, [a])
    for got, truth in zip(results, by_jax(program, [a]), strict=True):
        assert_near(got, truth, roundings=64)


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("(tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<4xf32>, tensor<i32>)", "needs the operands and options"),
        ("(tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<5xf32>, tensor<i32>)", "gives 'tensor<4xf32>' as result 1"),
    ],
)
def test_a_malformed_call_is_refused(signature, message, tmp_path):
    operand, results = signature.split(" -> ")
    (tmp_path / "bad.mlir").write_text(f"""func.func @main(%a: {operand[1:-1]}) -> {results} {{
      %r:3 = stablehlo.custom_call @lapack_ssyevd_ffi(%a) : {signature}
      return %r#0, %r#1, %r#2 : {results[1:-1]}
    }}""")
    result = commands.run("ferrule-compile", tmp_path / "bad.mlir", "-o", tmp_path / "bad.fexe")
    assert result.returncode == 1
    assert f"the custom call 'lapack_ssyevd_ffi' {message}" in result.stderr


@pytest.mark.parametrize(("function", "opens"), [(jnp.linalg.inv, False), (jnp.linalg.eigvalsh, True)])
def test_lapack_is_opened_only_when_needed(function, opens, tmp_path):
    a = np.eye(4, dtype=np.float32)
    np.save(tmp_path / "a.npy", a)
    executable = compile_to_file(text_of(function, [a]), {}, {}, tmp_path)
    site = str(Path(scipy.__file__).parents[1])
    result = commands.run(
        "ferrule-run", executable, f"--input={tmp_path / 'a.npy'}", LD_DEBUG="files", FERRULE_LIBRARY_PATH=site
    )
    assert result.returncode == 0
    assert ("openblas" in result.stderr) == opens

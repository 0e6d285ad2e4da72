"""Exported graphs against eager mode, where OpInfo's samples do not reach: sizes, control flow, extremes and chance."""

import itertools
import math

import pytest

import ferrule

torch = pytest.importorskip("torch")

from torch._higher_order_ops import map as map_rows  # noqa: E402
from torch._higher_order_ops import scan, while_loop  # noqa: E402
from torch.export import Dim  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from ferrule.torch import _aten  # noqa: E402
from ferrule.torch._aten import dtypes  # noqa: E402

ROWS = {0: Dim.DYNAMIC}


def numbers(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape)))


class Compiled:
    def __init__(self, function, arguments, configuration, dynamic=None):
        class Module(torch.nn.Module):
            def forward(self, arguments):
                return function(*arguments)

        program = torch.export.export(Module(), (arguments,), dynamic_shapes=dynamic and (dynamic,))
        self.constants = list(program.constants.values())
        self.model = ferrule.compile(_aten.translate(program.graph_module).text, **configuration.options)

    def __call__(self, *arguments):
        results = self.model(*self.constants, *arguments)
        return [torch.from_dlpack(x).cpu() for x in (results if isinstance(results, tuple) else [results])]


def check(configuration, function, *calls, dynamic=None):
    """Compiles for the first call's arguments, and makes every call."""
    compiled = Compiled(function, calls[0], configuration, dynamic)
    for arguments in calls:
        expected = [torch.as_tensor(x) for x in tree_leaves(function(*arguments))]
        torch.testing.assert_close(compiled(*arguments), expected, equal_nan=True, rtol=2e-5, atol=1e-5)
    return compiled


def test_sizes_in_arithmetic(main_configuration):
    def function(x, y):
        n = x.shape[0]
        return x + y[1:], torch.cat([x, y])[::2], x[-3:], x / n**0.5, torch.arange(n), x.roll(7), n * 2

    check(main_configuration, function, *[(numbers(n), numbers(n + 1)) for n in (5, 8, 4)], dynamic=(ROWS, ROWS))


def test_sizes_that_must_agree_are_checked(main_configuration):
    n = Dim("n", max=50)
    calls = [(numbers(k), numbers(2 * k + 1)) for k in (5, 8, 1)]
    compiled = check(main_configuration, lambda x, y: x.repeat(2) + y[1:], *calls, dynamic=({0: n}, {0: 2 * n + 1}))
    with pytest.raises(ferrule.Error, match="must be"):
        compiled(numbers(5), numbers(13))
    with pytest.raises(ferrule.Error, match=r"1\.\.50"):
        compiled(numbers(51), numbers(103))


def test_size_from_a_float(main_configuration):
    def function(x):
        return functional.interpolate(x, scale_factor=1.5, mode="bilinear"), functional.interpolate(x, scale_factor=2)

    calls = [(numbers(1, 2, 6, 8),), (numbers(1, 2, 5, 9),)]
    check(main_configuration, function, *calls, dynamic=({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},))


def test_composite_ops_are_decomposed(main_configuration):
    def function(x):
        square = torch.einsum("ij,kj->ik", x, x) + torch.eye(x.shape[0])
        return torch.linalg.inv(square), functional.normalize(x), x.std(1), x.mT.square(), torch.isclose(x, x.round())

    check(main_configuration, function, (numbers(4, 3),), (numbers(2, 3),), dynamic=(ROWS,))


# Export keeps these whole. OpInfo's samples arrive with them already taken apart.
COMPOSITES = [
    lambda x: (x[0] @ x.T, x[None] @ x[0], x.narrow(1, -2, 2), x.chunk(3), x.flatten(), x.unflatten(0, (2, -1))),
    lambda x: (x[:1].expand_as(x), x[0].broadcast_to(2, 3), x.T.contiguous(), x.T.reshape(2, 6), torch.concat([x, x])),
    lambda x: ((x > 0) & (x < 1), (x > 0) | True, (x > 0) ^ (x < 1), x.true_divide(3), torch.where(x > 0, 1, 2.5)),
    lambda x: (
        x.var(1, False),
        x.std(0, True, True),
        torch.var_mean(x, 1),
        torch.ops.aten.norm(x, 3, [1]),
        x.argsort(),
    ),
    lambda x: (torch.linalg.pinv(x, rtol=0.4), torch.linalg.matrix_rank(x, atol=1.5), torch.linalg.cholesky(x.T @ x)),
    lambda x: (torch.linalg.eigvals(x[1:]).real.sort()[0], torch.linalg.svdvals(x), torch.linalg.solve(x[1:], x[0])),
    lambda x: (
        functional.dropout(x, 0.5, False),
        torch.fft.irfft2(torch.fft.rfft2(x)),
        x.nanmean(0),
        x.conj_physical(),
    ),
    lambda x: functional.grid_sample(x[None, None], x.view(1, 2, 3, 2), align_corners=False),
    lambda x: functional.interpolate(x[None, None], (3, 5), mode="bicubic", antialias=True),
    lambda x: functional.interpolate(x[None], scale_factor=1.7, mode="nearest-exact"),
    lambda x: (functional.cross_entropy(x, x.argmin(1)), x.repeat_interleave(2, 0), x.to(torch.int8), x.max(x.flip(0))),
]


def test_composite_ops_that_are_kept(main_configuration):
    check(main_configuration, lambda x: [function(x) for function in COMPOSITES], (numbers(4, 3),))


def test_sizes_from_data(main_configuration):
    def function(x):
        return x[x > 0] * 2, x[x > 0].sum(), x.relu().nonzero(), *x.round().unique(return_counts=True)

    check(main_configuration, function, (numbers(4, 3),), (numbers(6, 3),), (-numbers(2, 3).abs(),), dynamic=(ROWS,))


def test_items_and_their_checks(main_configuration):
    def function(x, n):
        count = n.item()
        torch._check(count >= 0)
        torch._check(count <= x.shape[0])
        return x[:count] + 1, torch.ones(count), x * x.max().item(), count + 1

    compiled = check(main_configuration, function, *[(numbers(5), torch.tensor(n)) for n in (3, 0, 5)])
    with pytest.raises(ferrule.Error, match=r"test_aten\.py:\d+"):
        compiled(numbers(5), torch.tensor(6))


def test_branches_of_different_sizes(main_configuration):
    def function(x):
        by_value = torch.cond(x.sum() > 0, torch.sin, lambda x: x[1:].cos(), (x,))
        return by_value, torch.cond(x.shape[0] > 4, lambda x: x + 1, lambda x: x * 2, (x,))

    check(main_configuration, function, (numbers(4, 3).abs(),), (-numbers(6, 3).abs(),), dynamic=(ROWS,))


LOOPS = {
    "while": lambda x: while_loop(lambda i, x: i < 5, lambda i, x: (i + 1, x * 2), (torch.tensor(0), x)),
    "counted": lambda x: while_loop(lambda i, x: i < x.shape[0], lambda i, x: (i + 1, x * 2 + i), (0, x))[1],
    "scan": lambda x: scan(lambda total, row: (total + row, total * row), torch.zeros(3), x),
    "map": lambda x: map_rows(lambda row, all: all @ row, x, x + 1),
    "associative": lambda x: torch.ops.higher_order.associative_scan(lambda a, b: [a * b], [x], ()),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops(name, main_configuration):
    check(main_configuration, LOOPS[name], (numbers(4, 3),), (numbers(7, 3),), dynamic=(ROWS,))


def test_views_of_memory(main_configuration):
    def function(x):
        y = (x * 2).t()
        return (
            y[1:].as_strided((2, 2), (1, 3)),
            y[1:].as_strided((3,), (5,), 0),
            x.view(torch.int16),
            x.view(torch.cfloat),
        )

    check(main_configuration, function, (numbers(3, 4),))


EXTREMES = torch.tensor([0, -0.0, 1, -1, 0.5, -3.5, 8, 1000, -11.5, 1e-20, 1e10, math.inf, -math.inf, math.nan])


def test_extreme_values(main_configuration):
    unary = [torch.sign, torch.signbit, torch.trunc, torch.round, torch.frac, torch.log2, torch.log10, torch.exp2]
    unary += [torch.frexp, torch.nan_to_num, torch.angle, torch.digamma, torch.relu, torch.i0]
    binary = [torch.floor_divide, torch.remainder, torch.fmod, torch.hypot, torch.copysign, torch.logaddexp]
    binary += [torch.fmax, torch.minimum, torch.atan2, torch.pow, torch.xlogy]

    def function(x):
        return [f(x) for f in unary] + [f(x[:, None], x) for f in binary]

    check(main_configuration, function, (EXTREMES,))


def test_special_functions_far_out(main_configuration):
    def function(x):
        special = torch.special
        return (
            special.zeta(3, x - 20),
            special.gammainc(x * 1e7, x * 1.0002e7),
            special.ndtri((-x).exp()),
            special.i0e(x),
        )

    check(main_configuration, function, (torch.tensor([0.25, 1.5, 8.5, 19.5, 70.0]),))


def test_ties_and_nans_in_orderings(main_configuration):
    def function(x):
        ordered = [x.sort(stable=True), x.sort(stable=True, descending=True), x.max(1), x.min(1), x.cummax(1)]
        return (
            ordered,
            x.median(1)[0],
            x.nanmedian(1)[0],
            x.logcumsumexp(1),
            torch.searchsorted(EXTREMES[:-1].sort()[0], x),
        )

    picks = torch.randint(len(EXTREMES), (12, 9), generator=torch.Generator().manual_seed(0))
    check(main_configuration, function, (EXTREMES[picks],))


def test_promotion_is_pytorchs():
    types = [
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int64,
        torch.bfloat16,
        torch.float32,
        torch.float64,
        torch.cfloat,
    ]
    operands = [*(torch.ones(shape, dtype=dtype) for dtype in types for shape in [(), (2,)]), True, 1, 1.0, 1j]
    for pair in itertools.product(operands, repeat=2):
        tensors = [(x.dtype, x.ndim) for x in pair if isinstance(x, torch.Tensor)]
        assert dtypes.promote(tensors, [x for x in pair if not isinstance(x, torch.Tensor)]) == torch.result_type(*pair)


def test_singular_matrix_fails_the_call(main_configuration):
    compiled = check(main_configuration, torch.linalg.inv, (numbers(3, 3),))
    with pytest.raises(ferrule.Error, match="singular"):
        compiled(torch.ones(3, 3))


@pytest.mark.parametrize(
    "read", [lambda x, i: x[i], lambda x, i: x.index_add(0, i, x[:2]), lambda x, i: functional.embedding(i, x)]
)
def test_index_out_of_range_fails_the_call(read, main_configuration):
    compiled = check(main_configuration, read, (numbers(4, 3), torch.tensor([0, 3])))
    for index in (4, -5):
        with pytest.raises(ferrule.Error, match=r"test_aten\.py:\d+: aten\..*an index is out of range"):
            compiled(numbers(4, 3), torch.tensor([0, index]))


def test_indefinite_matrices(main_configuration):
    def function(a, b):
        factors, pivots = torch.linalg.ldl_factor(a, hermitian=True)
        return factors, pivots, torch.linalg.ldl_solve(factors, pivots, b, hermitian=True)

    a = torch.view_as_complex(numbers(5, 7, 7, 2).double())
    a = (a + a.mH) * (1 - 0.9 * torch.eye(7))
    assert (function(a, a)[1] < 0).any(), "no pivot has two columns"
    check(main_configuration, function, (a, a[..., :2].square()))


def test_unsupported_op_is_named_with_its_line(main_configuration):
    with pytest.raises(_aten.Unsupported, match=r"test_aten\.py:\d+: aten\.special_airy_ai") as error:
        Compiled(torch.special.airy_ai, (numbers(3),), main_configuration)
    assert not _aten.is_supported(error.value.node)


DRAWS = 20_000
WEIGHTS = [1.0, 0.0, 2.0, 5.0]
# Each with its mean and its variance.
DISTRIBUTIONS = [
    (torch.rand_like, 1 / 2, 1 / 12),
    (lambda x: torch.normal(x * 3, 2), 3, 4),
    (lambda x: torch.randn(DRAWS, dtype=torch.cfloat).imag, 0, 1 / 2),
    (lambda x: torch.randint(-2, 4, [DRAWS]), 1 / 2, 35 / 12),
    (lambda x: torch.bernoulli(x / 4), 1 / 4, 3 / 16),
    (lambda x: functional.dropout(x, 0.2), 1, 1 / 4),
    (lambda x: torch.ops.aten.exponential(x, 2), 1 / 2, 1 / 4),
    (lambda x: torch.ops.aten.geometric(x, 0.25), 4, 12),
    (lambda x: torch.ops.aten.log_normal(x, 1, 0.5).log(), 1, 1 / 4),
    (lambda x: torch.ops.aten.cauchy(x).atan(), 0, math.pi**2 / 12),
    (lambda x: torch.tensor(WEIGHTS).multinomial(DRAWS, replacement=True), 19 / 8, 63 / 64),
    (lambda x: torch.tensor(WEIGHTS).expand(DRAWS, 4).multinomial(2)[:, 0], 19 / 8, 63 / 64),
]


def test_distributions(main_configuration):
    ones = torch.ones(DRAWS)
    compiled = Compiled(lambda x: [draw(x) for draw, _, _ in DISTRIBUTIONS], (ones,), main_configuration)
    for x, (_, mean, variance) in zip(compiled(ones), DISTRIBUTIONS, strict=True):
        assert x.double().mean().item() == pytest.approx(mean, abs=5 * math.sqrt(variance / DRAWS))
        assert x.double().var().item() == pytest.approx(variance, rel=0.1)


def test_seed_restarts_the_draws(main_configuration):
    compiled = Compiled(lambda x: torch.randperm(x.shape[0]), (numbers(50),), main_configuration)
    compiled.model.seed(7)
    (first,), (second,) = compiled(numbers(50)), compiled(numbers(50))
    compiled.model.seed(7)
    assert first.tolist() == compiled(numbers(50))[0].tolist() != second.tolist()
    assert sorted(first.tolist()) == list(range(50))

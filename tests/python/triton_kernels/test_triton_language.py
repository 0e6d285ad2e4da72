"""The parts of Triton's language, one by one, against PyTorch."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

import ferrule


@triton.jit
def cells(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def store_all(out, values, COUNT: tl.constexpr):
    for i in tl.static_range(len(values)):
        tl.store(out + i * COUNT + tl.arange(0, COUNT), tl.reshape(values[i], (COUNT,)))


@triton.jit
def maths(inputs, out):
    x = tl.load(inputs + tl.arange(0, 64))
    a, u = tl.abs(x), x / 8
    own = (tl.exp(x), tl.exp2(x), tl.log(a), tl.log2(a), tl.sin(x), tl.cos(x), tl.erf(x), tl.sqrt(a), tl.rsqrt(a))
    more = (tl.floor(x), tl.ceil(x), tl.sigmoid(x), tl.clamp(x, -1.0, 2.0), tl.fma(x, x, u), x % 0.75, tl.div_rn(u, x))
    angles = (libdevice.asin(u), libdevice.acos(u), libdevice.atan(x), libdevice.tan(x), libdevice.atan2(x, u - 0.25))
    areas = (libdevice.sinh(x), libdevice.cosh(x), libdevice.tanh(x), libdevice.asinh(x), libdevice.acosh(a + 1))
    rest = (libdevice.atanh(u), libdevice.pow(a, u), libdevice.log1p(a), libdevice.expm1(u), libdevice.hypot(x, u))
    last = (libdevice.log10(a), libdevice.trunc(x), libdevice.rint(x), libdevice.isnan(tl.log(x)).to(x.dtype))
    store_all(out, own + more + angles + areas + rest + last, 64)


def test_maths(device):
    given = torch.linspace(-7, 7, 64)
    x = given.double()
    a, u = x.abs(), x / 8
    expected = [x.exp(), x.exp2(), a.log(), a.log2(), x.sin(), x.cos(), x.erf(), a.sqrt(), a.rsqrt()]
    expected += [x.floor(), x.ceil(), x.sigmoid(), x.clamp(-1, 2), x * x + u, x.fmod(0.75), u / x]
    expected += [u.asin(), u.acos(), x.atan(), x.tan(), x.atan2(u - 0.25)]
    expected += [x.sinh(), x.cosh(), x.tanh(), x.asinh(), (a + 1).acosh()]
    expected += [u.atanh(), a**u, a.log1p(), u.expm1(), x.hypot(u), a.log10(), x.trunc(), x.round(), (x < 0).double()]
    out = torch.empty(len(expected), 64)
    maths[(1,)](given, out)
    assert_close(out.double(), torch.stack(expected), rtol=2e-6, atol=1e-7)


@triton.jit
def binary_log(x, out):
    tl.store(out + tl.arange(0, 256), tl.log2(tl.load(x + tl.arange(0, 256))))


def test_log2_of_a_power_of_two_is_whole(device):
    exponents, out = torch.arange(-126, 130).clamp(max=127).float(), torch.empty(256)
    binary_log[(1,)](torch.exp2(exponents.double()).float(), out)
    assert torch.equal(out, exponents)


@triton.jit
def integers(inputs, out):
    x = tl.load(inputs + tl.arange(0, 32))
    y = tl.load(inputs + 32 + tl.arange(0, 32), mask=tl.arange(0, 32) < 30)  # The last two divide by zero.
    high = tl.umulhi(x.to(tl.uint32), y.to(tl.uint32))
    store_all(out, (x // y, x % y, x >> 3, x.to(tl.uint32) >> 3, tl.minimum(x, y), x.to(tl.int8), high), 32)


def test_integers(device):
    given, out = torch.randint(-(2**31), 2**31, (2, 32), dtype=torch.int32), torch.empty(7, 32, dtype=torch.int64)
    given[1] >>= 10
    integers[(1,)](given, out)
    x, y = given.long()[:, :30]
    high = torch.tensor([a % 2**32 * (b % 2**32) >> 32 for a, b in zip(x.tolist(), y.tolist())])
    expected = [x.div(y, rounding_mode="trunc"), x.fmod(y), x >> 3, x % 2**32 >> 3, x.minimum(y), x.char().long(), high]
    assert torch.equal(out[:, :30], torch.stack(expected))


@triton.jit
def convert(x, out, ROUNDING: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_8_bit_floats_saturate(device, dtype):
    x, out = torch.randn(64) * torch.logspace(-3, 6, 64), torch.empty(64, dtype=dtype)
    convert[(1,)](x, out, "rtne")
    assert torch.equal(out.float(), x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max).to(dtype).float())


def test_rounding_toward_zero(device):
    x, out = torch.randn(64), torch.empty(64, dtype=torch.bfloat16)
    convert[(1,)](x, out, "rtz")
    assert torch.equal(out.view(torch.int16), (x.view(torch.int32) >> 16).short())


@triton.jit
def nearer_zero(a, b):
    if tl.abs(a) < tl.abs(b):
        return a
    return b


@triton.jit
def reductions(inputs, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr):
    x = tl.load(inputs + cells(ROWS, COLUMNS))
    spread = tl.max(x - tl.min(x, AXIS, keep_dims=True), AXIS)
    results = (tl.sum(x, AXIS), tl.argmax(x, AXIS), tl.reduce(x, AXIS, nearer_zero), spread)
    store_all(out, results, ROWS if AXIS else COLUMNS)


SHAPES = pytest.mark.parametrize("shape", [(4, 8), (32, 128), (256, 2), (1, 512)], ids=str)


@SHAPES
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(device, shape, axis):
    x, out = torch.randn(shape), torch.empty(4, shape[1 - axis])
    reductions[(1,)](x, out, *shape, axis)
    nearest = x.gather(axis, x.abs().argmin(axis, True)).flatten()
    expected = [x.sum(axis), x.argmax(axis).float(), nearest, x.amax(axis) - x.amin(axis)]
    assert_close(out, torch.stack(expected), rtol=1e-5, atol=1e-5)


@triton.jit
def compose(factor, term, next_factor, next_term):
    return factor * next_factor, term * next_factor + next_term


@triton.jit
def recurrence(inputs, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    at = cells(ROWS, COLUMNS)
    steps = tl.load(inputs + at), tl.load(inputs + ROWS * COLUMNS + at)
    tl.store(out + at, tl.associative_scan(steps, AXIS, compose, reverse=REVERSE)[1])


@SHAPES
@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, True)])
def test_a_scan_keeps_its_order(device, shape, axis, reverse):
    given, out, expected = torch.rand(2, *shape), torch.empty(shape), torch.empty(shape)
    recurrence[(1,)](given, out, *shape, axis, reverse)
    state = 0
    for i in range(shape[axis])[:: -1 if reverse else 1]:
        state = state * given[0].select(axis, i) + given[1].select(axis, i)
        expected.select(axis, i).copy_(state)
    assert_close(out, expected)


@triton.jit
def rearrange(inputs, picks, out):
    x = tl.load(inputs + cells(8, 16))
    even, odd = tl.split(tl.reshape(x, (8, 8, 2)))
    turned = tl.permute(tl.reshape(x, (2, 4, 16)), (2, 0, 1))
    taken = tl.gather(x, tl.load(picks + cells(8, 16)), 1)
    store_all(out, (x.T, tl.join(odd, even), turned, taken, tl.flip(x, 1), tl.sort(x, 1)), 128)


def test_rearrangements(device):
    x, picks, out = torch.randn(8, 16), torch.randint(16, (8, 16)), torch.empty(6, 128)
    rearrange[(1,)](x, picks, out)
    expected = [
        x.T,
        x.view(8, 8, 2).flip(2),
        x.view(2, 4, 16).permute(2, 0, 1),
        x.gather(1, picks),
        x.flip(1),
        x.sort()[0],
    ]
    assert torch.equal(out, torch.stack([each.flatten() for each in expected]))


@triton.jit
def count_values(values, out, count):
    at = tl.arange(0, 128)
    tl.store(out + tl.arange(0, 8), tl.histogram(tl.load(values + at), 8, mask=at < count))


def test_histogram(device):
    values, out = torch.randint(8, (128,), dtype=torch.int32), torch.empty(8, dtype=torch.int64)
    count_values[(1,)](values, out, 101)
    assert torch.equal(out, values[:101].bincount(minlength=8))


@triton.jit
def batched_dot(a, b, out, B: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    left = tl.reshape(tl.load(a + tl.arange(0, B * M * K)), (B, M, K))
    right = tl.reshape(tl.load(b + tl.arange(0, B * K * N)), (B, K, N))
    store_all(out, (tl.dot(left, right, out_dtype=out.dtype.element_ty),), B * M * N)


@pytest.mark.parametrize(
    ("given", "sums", "sizes"),
    [
        (torch.int8, torch.int32, (2, 16, 32, 32)),
        (torch.float64, torch.float64, (1, 16, 16, 16)),
        (torch.float16, torch.float16, (2, 4, 2, 16)),
        (torch.float8_e4m3fn, torch.float32, (1, 16, 16, 32)),
    ],
    ids=str,
)
def test_dot(device, given, sums, sizes):
    batch, m, n, k = sizes
    a, b = (torch.randint(-8, 8, shape).to(given) for shape in [(batch, m, k), (batch, k, n)])
    out = torch.empty(batch, m, n, dtype=sums)
    batched_dot[(1,)](a, b, out, *sizes)
    assert torch.equal(out.double(), a.double() @ b.double())


@triton.jit
def accumulate(values, places, sums, peaks, tickets, count):
    at = tl.program_id(0) * 64 + tl.arange(0, 64)
    x, place = tl.load(values + at, mask=at < count), tl.load(places + at, mask=at < count)
    tl.atomic_add(sums + place, x, mask=at < count)
    tl.atomic_max(peaks + place, x.to(peaks.dtype.element_ty), mask=at < count, sem="relaxed")
    tl.store(tickets + 1 + tl.atomic_add(tickets, 1), tl.program_id(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
def test_atomics(device, dtype):
    values, places = torch.randint(-3, 4, (20001,)).to(dtype), torch.randint(900, (20001,))
    sums, peaks, tickets = torch.zeros(900, dtype=dtype), torch.full((900,), -9.0), torch.zeros(314, dtype=torch.int32)
    accumulate[(313,)](values, places, sums, peaks, tickets, len(values))
    assert torch.equal(sums, torch.zeros_like(sums).index_add(0, places, values))
    assert torch.equal(peaks, torch.full((900,), -9.0).scatter_reduce(0, places, values.float(), "amax"))
    assert tickets[0] == 313
    assert tickets[1:].sort()[0].tolist() == list(range(313))


@triton.jit
def wander(even, odd, out, limit):
    """Swaps tiles, moves a pointer unevenly, picks buffers, and returns early."""
    program = tl.program_id(0) + 2 * tl.program_id(1) + 6 * tl.program_id(2)
    if program == 5:
        return
    at = tl.arange(0, 16)
    pointers = even + at if program % 2 == 0 else odd + 2 * at
    a, b, turn = tl.zeros((16,), tl.int64), tl.full((16,), 1, tl.int64), 0
    while tl.max(b) < limit:
        a, b = b, a + tl.flip(b, 0) + tl.load(pointers)
        pointers += turn + at % 2
        turn += 1
    for _ in range(program, 0, -3):
        pointers += 2
    tl.store(out + program * 16 + at, a + tl.load(tl.where(at < 4, pointers, even + at)))


def test_control_flow(device):
    even, odd = torch.randint(5, (2, 200))
    out, expected, at = torch.zeros(12, 16, dtype=torch.int64), torch.zeros(12, 16, dtype=torch.int64), torch.arange(16)
    wander[(2, 3, 2)](even, odd, out, 300)
    for program in set(range(12)) - {5}:
        table, places = (odd, 2 * at) if program % 2 else (even, at)
        a, b, turn = 0 * at, 0 * at + 1, 0
        while b.max() < 300:
            a, b, places, turn = b, a + b.flip(0) + table[places], places + turn + at % 2, turn + 1
        expected[program] = a + torch.where(at < 4, table[places + 2 * len(range(program, 0, -3))], even[at])
    assert torch.equal(out, expected)


@triton.jit
def follow(addresses, out):
    at = tl.arange(0, 8)
    rows = tl.load(addresses + tl.arange(0, 2)).to(tl.pointer_type(tl.float32))
    tl.store(out + cells(2, 8), tl.load(rows[:, None] + at[None, :]))
    halves = tl.load(addresses).to(tl.pointer_type(tl.float32)).to(tl.pointer_type(tl.int16))
    tl.store(out + 16 + at, tl.load(halves + at))


def test_pointers_in_memory(device):
    x, y, out = torch.randn(8), torch.randn(8), torch.empty(3, 8)
    follow[(1,)](torch.tensor([x.data_ptr(), y.data_ptr()]), out)
    assert torch.equal(out, torch.stack([x, y, x.view(torch.int16)[:8].float()]))


@triton.jit
def shift(x, y):
    at = tl.arange(0, 256)
    tl.store(y + at, tl.load(x + at) + 1)


@pytest.mark.parametrize("distance", [-3, 0, 1, 40])
def test_a_tile_is_loaded_before_any_of_it_is_stored(device, distance):
    memory = torch.arange(400.0)
    expected = memory.clone()
    expected[64 + distance : 320 + distance] = memory[64:320] + 1
    shift[(1,)](memory[64:], memory[64 + distance :], num_warps=1)
    assert torch.equal(memory, expected)


@triton.jit
def through_descriptors(source, target, sums, rows, columns):
    top = tl.program_id(0) * 16 - 8
    block = source.load((top, 16))
    tl.make_tensor_descriptor(target, (rows, columns), (columns, 1), (16, 32)).store((top + 8, 0), block)
    tl.make_tensor_descriptor(sums, (16, 32), (32, 1), (16, 32)).atomic_add((0, 0), tl.where(block == block, block, 0))


def test_descriptors(device):
    x, out, sums = torch.randint(9, (21, 40)).float(), torch.zeros(30, 28), torch.zeros(16, 32)
    source = TensorDescriptor.from_tensor(x, [16, 32], padding="nan")
    through_descriptors[(2,)](source, out, sums, *out.shape)
    padded = torch.nn.functional.pad(x, (-16, 8, 8, 3), value=torch.nan)
    assert_close(out, padded[:30, :28], equal_nan=True, rtol=0, atol=0)
    assert torch.equal(sums, padded.nan_to_num().view(2, 16, 32).sum(0))


@triton.jit
def gather_rows(table, picks, out):
    rows = tl.make_tensor_descriptor(table, (10, 24), (24, 1), (1, 32))
    tl.store(out + cells(8, 32), rows.gather(tl.load(picks + tl.arange(0, 8)), 0))


def test_a_descriptor_gathers_rows(device):
    table, picks, out = torch.randn(10, 24), torch.tensor([3, 9, 10, 0, 3, 11, 7, 1]).int(), torch.empty(8, 32)
    gather_rows[(1,)](table, picks, out)
    assert torch.equal(out, torch.nn.functional.pad(table, (0, 8, 0, 2))[picks])


@triton.jit
def scalars(out, a, b, c, d, e: tl.float64, f: tl.float16, pair):
    given = (a, b, c, d, e, f, pair[0], tl.load(pair[1]))
    for i in tl.static_range(8):
        tl.store(out + i, given[i])


def test_scalar_arguments(device):
    out, given = torch.empty(8, dtype=torch.float64), [-7, -(2**40) - 3, True, 0.375, 0.1, -2.5, 2**31 + 1]
    scalars[(1,)](out, *given[:6], (given[6], torch.tensor(9)))
    assert out.tolist() == [*given, 9]


@triton.jit
def talk(x):
    tl.device_print("value", tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2)))
    tl.device_print("less", tl.program_id(0) - 1)


def test_print(device, capfd):
    talk[(2,)](torch.tensor([0.5, -1, 2, 3]))
    assert capfd.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0) value: 0.500000",
        "pid (0, 0, 0) idx (1) value: -1.000000",
        "pid (0, 0, 0) idx () less: -1",
        "pid (1, 0, 0) idx (0) value: 2.000000",
        "pid (1, 0, 0) idx (1) value: 3.000000",
        "pid (1, 0, 0) idx () less: 0",
    ]


@triton.jit(debug=True)
def look_up(table, picks, out, count):
    pick = tl.load(picks + tl.arange(0, 4))
    tl.device_assert(pick < count, "no such entry")
    tl.store(out + tl.arange(0, 4), tl.load(table + pick))


def test_a_failed_assertion_stops_the_accesses_after_it(device):
    table, out = torch.arange(5.0), torch.zeros(4)
    with pytest.raises(
        ferrule.Error, match=r"language.py:\d+: assertion failed: no such entry, at pid \(0, 0, 0\) idx \(2\)"
    ):
        look_up[(1,)](table, torch.tensor([0, 1, 2**40, 3]), out, 5)
    look_up[(1,)](table, torch.tensor([4, 1, 2, 3]), out, 5)
    assert out.tolist() == [4, 1, 2, 3]


@triton.jit
def double_in_ptx(x, out):
    at = tl.arange(0, 512)
    doubled = tl.inline_asm_elementwise("add.f16x2 $0, $1, $1;", "=r,r", [tl.load(x + at)], tl.float16, True, 2)
    tl.store(out + at, doubled)


def test_inline_ptx(device):
    x, out = torch.randn(2, 512, dtype=torch.float16)
    if device == "cuda":
        double_in_ptx[(1,)](x, out)
        assert torch.equal(out, 2 * x)
        return
    line = double_in_ptx.fn.__code__.co_firstlineno + 3
    with pytest.raises(ferrule.Error, match=rf"test_triton_language.py:{line}:\d+: error: inline PTX .* on a CPU"):
        double_in_ptx[(1,)](x, out)

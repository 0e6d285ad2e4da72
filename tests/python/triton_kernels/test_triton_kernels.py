"""The usual kinds of Triton kernel against PyTorch in f64, on sizes that are no multiple of a block."""

import pytest
import torch
import torch.nn.functional as F

from benchmarks.triton import kernels

FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)


def assert_close(found, expected, dtype, units=4):
    """To a few of the type's roundings, at the size of the largest element."""
    tolerance = units * max(torch.finfo(dtype).eps, 1e-6) * expected.abs().max().item()
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=tolerance)


@FLOATS
@pytest.mark.parametrize("count", [98431, 3088])
def test_add(device, dtype, count):
    x, y = torch.randn(2, count + 1, dtype=dtype)[:, :count]  # The second row may be misaligned.
    assert torch.equal(kernels.add(x, y), x + y)


@FLOATS
@pytest.mark.parametrize(("columns", "programs"), [(781, 7), (2064, None), (3, None)])
def test_softmax(device, dtype, columns, programs):
    x = 3 * torch.randn(37, columns + 16, dtype=dtype)[:, :columns]
    assert_close(kernels.softmax(x, programs=programs), x.double().softmax(1), dtype)


@FLOATS
@pytest.mark.parametrize(("m", "n", "k", "tile"), [(583, 131, 75, (64, 64, 32)), (144, 208, 112, (128, 64, 64))])
def test_matmul(device, dtype, m, n, k, tile):
    a, b = torch.randn(m, k, dtype=dtype), torch.randn(k, n, dtype=dtype)
    assert_close(kernels.matmul(a, b, tile=tile), a.double() @ b.double(), dtype, units=1)


@FLOATS
def test_matmul_of_transposes(device, dtype):
    a, b = torch.randn(48, 50, dtype=dtype).T, torch.randn(70, 48, dtype=dtype).T
    assert_close(kernels.matmul(a, b, tile=(32, 16, 16), num_warps=8), a.double() @ b.double(), dtype, units=1)


def philox(seed, counter):
    """The first word of Philox-4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"."""
    low = 2**32 - 1
    (a, b, c, d), (first, second) = (counter, 0, 0, 0), (seed & low, seed >> 32)
    for _ in range(10):
        x, y = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = y >> 32 ^ b ^ first, y & low, x >> 32 ^ d ^ second, x & low
        first, second = first + 0x9E3779B9 & low, second + 0xBB67AE85 & low
    return a


@pytest.mark.parametrize("seed", [123, 2**40 + 5])
def test_dropout(device, seed):
    x = torch.randn(2501)
    words = torch.tensor([philox(seed, i) for i in range(len(x))])
    # Triton folds the negative half of a word's range onto the positive one.
    uniform = torch.minimum(words, 2**32 - 1 - words) / 2**31
    assert_close(kernels.dropout(x, 0.3, seed), torch.where(uniform > 0.3, x.double() / 0.7, 0), torch.float32)


@FLOATS
@pytest.mark.parametrize("columns", [1151, 80])
def test_layer_norm_and_its_gradients(device, dtype, columns):
    x, dy = torch.randn(2, 301, columns, dtype=dtype) - 2
    scale, shift = torch.randn(2, columns, dtype=dtype)
    wide = [tensor.double().requires_grad_() for tensor in (x, scale, shift)]
    expected = F.layer_norm(wide[0], (columns,), *wide[1:])
    found, *statistics = kernels.layer_norm(x, scale, shift)
    assert_close(found, expected.detach(), dtype)
    gradients = kernels.layer_norm_backward(dy, x, scale, *statistics)
    for gradient, wanted in zip(gradients, torch.autograd.grad(expected, wide, dy.double()), strict=True):
        assert_close(gradient, wanted, dtype)


@FLOATS
@pytest.mark.parametrize(("causal", "size", "rows"), [(False, 32, 32), (True, 64, 64)])
def test_attention(device, dtype, causal, size, rows):
    q, k, v = torch.randn(3, 2, 3, 201, size, dtype=dtype)
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double(), is_causal=causal)
    assert_close(kernels.attention(q, k, v, causal, rows), expected, dtype)

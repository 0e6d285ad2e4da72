"""The layers that are kept whole, and their gradients."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

import ferrule

from .pytorch import DEVICE, as_tensors, assert_close, compiled, fresh_start, randn, slow_but_for  # noqa: F401

attend = functional.scaled_dot_product_attention
HEADS = (2, 4, 8, 16)


def sees(x):
    """The first query sees no key."""
    positions = torch.arange(8, device=x.device)
    return positions[:, None] > positions


# Each is a function, and the shapes of its operands.
LAYERS = {
    "attention": (attend, (2, 4, 5, 16), HEADS, HEADS),
    "causal attention": (lambda *qkv: attend(*qkv, is_causal=True, scale=0.3), HEADS, HEADS, HEADS),
    "masked attention": (lambda q, k, v: attend(q, k, v, sees(q)), HEADS, HEADS, HEADS),
    "biased attention": (attend, HEADS, HEADS, HEADS, (4, 8, 8)),
    "grouped attention": (lambda *qkv: attend(*qkv, enable_gqa=True), HEADS, (2, 2, 8, 16), (2, 2, 8, 16)),
    "layer norm": (lambda x, *affine: functional.layer_norm(x, (3, 5), *affine), (2, 3, 5), (3, 5), (3, 5)),
    "rms norm": (lambda x, gain: functional.rms_norm(x, (9,), gain), (4, 9), (9,)),
    "group norm": (lambda x, *affine: functional.group_norm(x, 2, *affine), (3, 4, 5), (4,), (4,)),
    "batch norm": (lambda x, *affine: functional.batch_norm(x, None, None, *affine, True), (3, 4, 5), (4,), (4,)),
    "softmax": (lambda x: functional.gelu(x.softmax(0) + x.log_softmax(-1), approximate="tanh"), (4, 7)),
    "embedding": (lambda x: functional.embedding(torch.arange(9, device=x.device) % 4, x, padding_idx=1), (5, 3)),
    "conv1d": (lambda *xwb: functional.conv1d(*xwb, 3, 1, groups=2), (2, 4, 12), (6, 2, 3), (6,)),
    "conv2d": (lambda x, w: functional.conv2d(x, w, None, (2, 1), (0, 2), (1, 2)), (2, 3, 8, 7), (4, 3, 3, 2)),
    "conv3d": (lambda x, w: functional.conv3d(x, w, padding=1), (2, 2, 3, 4, 5), (3, 2, 2, 3, 1)),
    "transposed": (lambda *xwb: functional.conv_transpose2d(*xwb, 2, 1, 1, 2), (2, 4, 3, 5), (4, 3, 3, 3), (6,)),
    "max pool": (lambda x: functional.max_pool2d(x.clamp(min=0.5), 3, 2, 1, ceil_mode=True), (2, 3, 8, 7)),
    "dilated max pool": (lambda x: functional.max_pool3d(x, 2, 1, 0, 2, return_indices=True), (2, 4, 5, 6)),
    "average pool": (lambda x: functional.avg_pool2d(x, 3, 2, 1, True, False), (2, 3, 8, 7)),
    "padded average pool": (lambda x: functional.avg_pool1d(x, 4, 3, 2, True), (2, 3, 9)),
    "adaptive average pool": (lambda x: functional.adaptive_avg_pool2d(x, (3, 9)), (2, 3, 8, 7)),
    "adaptive max pool": (lambda x: functional.adaptive_max_pool2d(x, (3, 4), True), (2, 3, 8, 7)),
}
DYNAMIC = ["causal attention", "conv2d", "transposed", "max pool", "average pool", "group norm"]


def with_gradients(function, operands):
    results = function(*operands)
    first = results[0] if isinstance(results, tuple) else results
    weights = torch.arange(first.numel(), device=DEVICE).cos().view(first.shape).to(first.dtype)
    return results, torch.autograd.grad(first, operands, weights)


@pytest.mark.parametrize("name", slow_but_for(LAYERS, "masked attention", "conv1d", "layer norm", "max pool"))
def test_layer(name):
    function, *shapes = LAYERS[name]
    operands = [randn(*shape, requires_grad=True) for shape in shapes]
    assert_close(with_gradients(compiled(function), operands), with_gradients(function, operands))


@pytest.mark.slow
@pytest.mark.parametrize("name", DYNAMIC)
def test_layer_of_dynamic_size(name):
    function, *shapes = LAYERS[name]
    operands = [randn(*shape, requires_grad=True) for shape in shapes]
    for operand in operands[1:] if "attention" not in name else ():
        torch._dynamo.mark_static(operand)
    assert_close(with_gradients(compiled(function, dynamic=True), operands), with_gradients(function, operands))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LAYERS if "attention" in name or "norm" in name])
def test_layer_in_bf16(name):
    function, *shapes = LAYERS[name]
    operands = [randn(*shape, requires_grad=True, dtype=torch.bfloat16) for shape in shapes]
    assert_close(with_gradients(compiled(function), operands), with_gradients(function, operands), tolerance=8e-2)


def test_a_maximum_among_infinities_and_nans():
    x = torch.tensor([[[-math.inf, -math.inf, 1, math.nan, 5, 2, 2]]])
    pool = nn.MaxPool1d(3, 2, 1, return_indices=True)
    assert_close(compiled(pool)(x), pool(x))


UNUSUAL_ATTENTION = {
    "repeated mask": (lambda q, k, v: attend(q, k, v, sees(q)[:, :1].expand(2, 1, 8, 8)), HEADS, HEADS, HEADS),
    "permuted bias": (lambda q, k, v, b: attend(q, k, v, attn_mask=b.permute(2, 0, 1)), HEADS, HEADS, HEADS, (8, 8, 4)),
    "three axes": (lambda q, k, v: attend(q, key=k, value=v, is_causal=True), (3, 5, 6), (3, 7, 6), (3, 7, 4)),
}


@pytest.mark.parametrize("name", UNUSUAL_ATTENTION)
@pytest.mark.parametrize("autocast", slow_but_for([False, True], False))
def test_attention_that_pytorch_has_no_kernel_for_stays_whole(name, autocast, capsys):
    function, *shapes = UNUSUAL_ATTENTION[name]
    operands = [randn(*shape) for shape in shapes]
    with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
        found = compiled(function, options={"explain": True})(*operands)
        assert_close(found, function(*operands), 3e-2 if autocast else 1e-4, check_stride=True)
    assert "attention" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "masks"),
    [
        ({}, {"src_key_padding_mask": torch.arange(5) > torch.tensor([[4], [2]])}),
        ({"norm_first": True, "activation": "gelu"}, {"src_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}),
    ],
)
@torch.no_grad()
def test_transformer_encoder_layer(options, masks):
    layer, x = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options).eval().to(DEVICE), randn(2, 5, 16)
    for parameter in layer.parameters():
        parameter.normal_(std=0.3)
    masks = {name: mask.to(DEVICE) for name, mask in masks.items()}
    assert_close(compiled(layer)(x, **masks), layer(x, **masks), tolerance=1e-3)


@torch.no_grad()
@torch._dynamo.config.patch(allow_rnn=True)
def test_an_lstm_that_dynamo_is_allowed_to_trace():
    layer, x = nn.LSTM(5, 6, 2, bidirectional=True), torch.randn(4, 3, 5)
    assert_close(compiled(layer)(x), layer(x))


RECURRENT = {
    "lstm": lambda: nn.LSTM(5, 6, 2, bidirectional=True, batch_first=True),
    "projected lstm": lambda: nn.LSTM(5, 6, proj_size=3, bias=False),
    "gru": lambda: nn.GRU(5, 6, 2),
    "rnn": lambda: nn.RNN(5, 6, nonlinearity="relu", bidirectional=True),
}


@pytest.mark.parametrize("name", slow_but_for(RECURRENT, "lstm"))
def test_a_recurrent_layer_is_a_loop(name):
    layer, x = RECURRENT[name](), torch.randn(9, 7, 5)
    model = ferrule.compile(layer, (x,), DEVICE, dynamic_shapes=[{int(layer.batch_first): torch.export.Dim("steps")}])
    for each in x, x[:, :3] if layer.batch_first else x[:3]:
        assert_close(as_tensors(model(each)), layer(each), check_device=False)
    program = torch.export.export(layer, (x,))
    assert_close(as_tensors(ferrule.compile(program, target=DEVICE)(x)), layer(x), check_device=False)
    loops = ferrule.compile(program, stop_after="import").count("stablehlo.while")
    assert loops == layer.num_layers * (1 + layer.bidirectional)


def test_a_gelu_that_is_spelled_out_in_bf16_is_recognised(capsys):
    def gelu(x):
        return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))

    x = randn(8, 64, dtype=torch.bfloat16)
    assert_close(compiled(gelu, options={"explain": True})(x), gelu(x.double()).bfloat16(), tolerance=1e-2)
    assert "gelu" in capsys.readouterr().out

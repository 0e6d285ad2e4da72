"""Each model is built from its configuration with seeded weights, at a size for the tests, a CPU or a GPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import torch
import transformers

type Size = Literal["tiny", "cpu", "gpu"]
type Example = tuple[Any, dict[str, Any]]  # a module, and the keywords to call it with

TEXT = {"tiny": (2, 12), "cpu": (1, 128), "gpu": (8, 512)}  # sentences, and their length
IMAGES = {"tiny": (2, 3, 32, 32), "cpu": (1, 3, 224, 224), "gpu": (32, 3, 224, 224)}
# Dynamo cannot trace the making of an encoder and decoder's cache, and would hand over the decoder in pieces.
ONE_GRAPH = {"use_cache": False}
TINY = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}


def _tokens(size: Size, model: Any, shrink: int = 1) -> Any:
    sentences, length = TEXT[size]
    return torch.randint(3, model.config.vocab_size, (sentences, length // shrink))


def _padding(size: Size) -> Any:
    """Each sentence is shorter than the one before."""
    sentences, length = TEXT[size]
    return (torch.arange(length) < torch.linspace(length, length / 2, sentences)[:, None]).long()


def bert(size: Size) -> Example:
    tiny = {**TINY, "intermediate_size": 64, "vocab_size": 99}
    model = transformers.BertModel(transformers.BertConfig(**tiny if size == "tiny" else {}))
    return model, {"input_ids": _tokens(size, model), "attention_mask": _padding(size)}


def gpt2(size: Size) -> Example:
    tiny = {**TINY, "vocab_size": 99, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**tiny if size == "tiny" else {}))
    return model, {"input_ids": _tokens(size, model)}


def t5(size: Size) -> Example:
    tiny = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4, "vocab_size": 99}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**tiny if size == "tiny" else {}))
    sources = {"input_ids": _tokens(size, model), "attention_mask": _padding(size)}
    return model, {**sources, "decoder_input_ids": _tokens(size, model, shrink=4), **ONE_GRAPH}


def vit(size: Size) -> Example:
    tiny = {**TINY, "intermediate_size": 64, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(**tiny if size == "tiny" else {}, num_labels=1000)
    return transformers.ViTForImageClassification(config), {"pixel_values": torch.randn(IMAGES[size])}


def resnet(size: Size) -> Example:
    import timm

    name = "test_resnet" if size == "tiny" else "resnet50"
    return timm.create_model(name, zero_init_last=False), {"x": torch.randn(IMAGES[size])}


def whisper(size: Size) -> Example:
    width, layers, heads = {"tiny": (32, 1, 4), "cpu": (384, 4, 6), "gpu": (512, 6, 8)}[size]
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    tiny = {"vocab_size": 99, "max_source_positions": 20, "begin_suppress_tokens": None, **tokens}
    half = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    halves = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in half.items()}
    config = transformers.WhisperConfig(d_model=width, **halves, **tiny if size == "tiny" else {})
    model = transformers.WhisperForConditionalGeneration(config)
    features = torch.randn(TEXT[size][0], config.num_mel_bins, 2 * config.max_source_positions)
    return model, {"input_features": features, "decoder_input_ids": _tokens(size, model, shrink=4), **ONE_GRAPH}


def llama(size: Size) -> Example:
    """On a GPU it has the layers of Llama 3.2 1B."""
    sizes = {"tiny": (32, 64, 2, 4, 99), "cpu": (1024, 2816, 8, 16, 32000), "gpu": (2048, 8192, 16, 32, 32000)}
    width, inner, layers, heads, words = sizes[size]
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=max(heads // 4, 2),
        vocab_size=words,
    )
    model = transformers.LlamaForCausalLM(config)
    return model, {"input_ids": _tokens(size, model)}


MODELS: dict[str, Callable[[Size], Example]] = {f.__name__: f for f in (bert, gpt2, t5, vit, resnet, whisper, llama)}


def build(name: str, size: Size, device: str) -> Example:
    torch.manual_seed(0)
    with torch.device(device), torch.no_grad():
        model, inputs = MODELS[name](size)
        # Biases, gains and statistics start as zeros and ones, which would hide a fault in their use.
        for tensor in model.state_dict().values():
            if tensor.dim() == 1 and tensor.is_floating_point():
                tensor += torch.rand_like(tensor) / 8 - 1 / 16
    return model.eval(), inputs


def tensors_in(result: Any) -> list[Any]:
    """The floats of a result, those in a cache of keys and values included."""
    if isinstance(result, torch.Tensor):
        return [result] if result.is_floating_point() and result.numel() else []
    if isinstance(result, dict | list | tuple):
        return [x for part in (result.values() if isinstance(result, dict) else result) for x in tensors_in(part)]
    if hasattr(result, "__dlpack__") and not isinstance(result, type):
        return tensors_in(torch.from_dlpack(result))
    is_object = hasattr(result, "__dict__") and not callable(result)
    return tensors_in([part for _, part in sorted(vars(result).items())]) if is_object else []


def difference(result: Any, reference: Any) -> float:
    """The worst, among the tensors, of the norm of the difference over that of the reference."""
    found, needed = tensors_in(result), tensors_in(reference)
    if not needed or [x.shape for x in found] != [x.shape for x in needed]:
        raise ValueError(f"the results have shapes {[x.shape for x in found]}, not {[x.shape for x in needed]}")
    errors = [(a.detach().to(b) - b.detach()).norm() / b.detach().norm() for a, b in zip(found, needed)]
    return float(torch.stack([error.float() for error in errors]).max())  # unlike the built-in, this keeps a NaN

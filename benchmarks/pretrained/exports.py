"""Exports the models that their publishers do not offer as ONNX, with PyTorch's default exporter."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
import transformers


class Function(torch.nn.Module):  # type: ignore[misc]
    """`function(model, *inputs)`, as a module of flat tensors."""

    def __init__(self, model: Any, function: Any) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: Any) -> Any:
        return self.function(self.model, *inputs)


def export(module: Function, inputs: dict[str, tuple[Any, dict[int, str]]], outputs: list[str], path: Path) -> None:
    """Each input is an example, and the names of its dynamic axes."""
    examples, axes = zip(*inputs.values())
    torch.onnx.export(
        module.eval(),
        examples,
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(axes,),
        verbose=False,
    )


def resnet50(path: Path) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    inputs = {"pixels": (torch.zeros(2, 3, 224, 224), {0: "batch"})}
    export(Function(model, lambda model, pixels: model(pixels).logits), inputs, ["logits"], path)


def gpt2(path: Path) -> None:
    def step(model: Any, tokens: Any, mask: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2])))
        result = model(input_ids=tokens, attention_mask=mask, past_key_values=cache)
        return result.logits, *(x for layer in result.past_key_values.layers for x in (layer.keys, layer.values))

    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    names = [f"{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    inputs = {
        "input_ids": (torch.zeros(2, 3, dtype=torch.long), {0: "batch", 1: "length"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.long), {0: "batch", 1: "total"}),
        **{f"past.{name}": (torch.zeros(2, 12, 5, 64), {0: "batch", 2: "past"}) for name in names},
    }
    export(Function(model, step), inputs, ["logits", *(f"present.{name}" for name in names)], path)


def whisper_tiny(path: Path) -> None:
    def transcribe(model: Any, features: Any, tokens: Any) -> Any:
        return model(input_features=features, decoder_input_ids=tokens, use_cache=False).logits

    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    inputs = {
        "features": (torch.zeros(2, 80, 3000), {0: "batch"}),
        "tokens": (torch.zeros(2, 4, dtype=torch.long), {0: "batch", 1: "length"}),
    }
    export(Function(model, transcribe), inputs, ["logits"], path)

"""Where each model comes from, and what it is given."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

CACHE = Path(
    os.environ.get("FERRULE_CACHE") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "ferrule")
).expanduser()

type Feed = dict[str, Any]


@dataclass(frozen=True)
class Pretrained:
    fetch: Callable[[], Path]
    # Draws inputs of some sizes. The first sizes are the ones that are timed.
    draw: Callable[..., Feed]
    sizes: list[tuple[int, ...]]
    # The most that the norm of the difference from ONNX Runtime may be, relative to the norm of its result.
    tolerance: float = 1e-4
    # The model that this one was quantised from.
    original: Pretrained | None = None

    def feeds(self) -> list[Feed]:
        return [self.draw(np.random.default_rng(0), *sizes) for sizes in self.sizes]

    def allowance(self, feed: Feed, references: list[Any]) -> float:
        """In a quantised model, one activation that rounds the other way changes all that follows, even between
        ONNX Runtime's own levels of optimisation. So it may differ by as much as quantising changed it."""
        if not self.original:
            return self.tolerance
        return difference(references, onnxruntime.InferenceSession(self.original.fetch()).run(None, feed))


def download(repository: str, file: str) -> Path:
    import huggingface_hub

    return Path(huggingface_hub.hf_hub_download(repository, file))


def export(name: str) -> Path:
    folder = CACHE / "onnx-exports-1" / name
    if not folder.exists():
        from benchmarks.pretrained import exports

        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            os.mkdir(whole := Path(draft, name))
            getattr(exports, name)(whole / "model.onnx")
            whole.rename(folder)
    return folder / "model.onnx"


def sentences(rng: np.random.Generator, batch: int, length: int) -> Feed:
    """Each is shorter than the one before, and padded."""
    mask = np.arange(length) < np.linspace(length, length / 2, batch)[:, None]
    tokens = rng.integers(1000, 30000, (batch, length)) * mask
    return {"input_ids": tokens, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * tokens}


def images(rng: np.random.Generator, batch: int) -> Feed:
    return {"pixels": rng.standard_normal((batch, 3, 224, 224), np.float32)}


def continuation(rng: np.random.Generator, batch: int, length: int, past: int) -> Feed:
    names = [f"past.{layer}.{part}" for layer in range(12) for part in ("key", "value")]
    return {
        "input_ids": rng.integers(50257, size=(batch, length)),
        "attention_mask": np.ones((batch, past + length), np.int64),
        **{name: rng.standard_normal((batch, 12, past, 64), np.float32) for name in names},
    }


def speech(rng: np.random.Generator, batch: int, length: int) -> Feed:
    features = rng.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)
    return {"features": features, "tokens": rng.integers(50257, size=(batch, length))}


def phonemes(rng: np.random.Generator, length: int) -> Feed:
    """The scales turn the noise off, which no two runtimes draw alike."""
    spoken = rng.integers(14, 60, (1, length)) * (np.arange(length) % 2)
    return {"input": spoken, "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


minilm = functools.partial(download, "Xenova/all-MiniLM-L6-v2")
piper = functools.partial(download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

MINILM = Pretrained(functools.partial(minilm, "onnx/model.onnx"), sentences, [(4, 64), (1, 7), (3, 130)])
MODELS = {
    "minilm": MINILM,
    "minilm-int8": replace(MINILM, fetch=functools.partial(minilm, "onnx/model_quantized.onnx"), original=MINILM),
    "resnet50": Pretrained(functools.partial(export, "resnet50"), images, [(1,), (3,)]),
    "gpt2": Pretrained(functools.partial(export, "gpt2"), continuation, [(1, 1, 128), (1, 9, 0), (2, 3, 17)]),
    "whisper-tiny": Pretrained(functools.partial(export, "whisper_tiny"), speech, [(1, 16), (2, 3)]),
    "piper": Pretrained(piper, phonemes, [(61,), (9,)], 1e-3),
}


def difference(results: list[Any], references: list[Any]) -> float:
    """The worst, among the outputs, of the norm of the difference over that of the reference."""
    if (found := [x.shape for x in results]) != (needed := [x.shape for x in references]):
        raise ValueError(f"the results have shapes {found}, not {needed}")
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(results, references)]))

"""Sources that name a PyTorch module and imply its inputs: Hugging Face models and KernelBench-style files."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ferrule._runtime import Error

type Shapes = dict[str, list[int | None]]  # None is a size that may vary
type Loaded = tuple[Any, Any, Any]  # a module, its example inputs, and their dynamic shapes

HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[\w.-]+)?")
FILE_SUFFIXES = (".mlir", ".mlirbc", ".onnx", ".pt2", ".py")
TOKENS = 128


def find(source: Any) -> Callable[[str, Shapes], Loaded] | None:
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fsdecode(source)
    if os.path.isdir(name):
        return load_transformer
    if os.path.exists(name):
        return load_script if name.endswith(".py") else None
    is_hub_name = isinstance(source, str) and HUB_NAME.fullmatch(name) and not name.endswith(FILE_SUFFIXES)
    return load_transformer if is_hub_name and not os.path.isdir(os.path.dirname(name)) else None


def read_shapes(given: Mapping[str, Any] | None) -> Shapes:
    """Each shape is a sequence of sizes, or text such as "?,128"."""
    shapes: Shapes = {}
    for name, sizes in (given or {}).items():
        words = sizes.split(",") if isinstance(sizes, str) else ["?" if x is None else str(x) for x in sizes]
        if not all(re.fullmatch(r"\?|[1-9]\d{0,8}", word) for word in words):
            raise Error(f"each size of '{name}' must be a positive number or '?'; got '{','.join(words)}'")
        shapes[name] = [None if word == "?" else int(word) for word in words]
    return shapes


def load_script(path: str, shapes: Shapes) -> Loaded:
    """Runs the file, with the random numbers seeded so that its weights are the same each time."""
    torch = _need("torch", path)
    try:
        with torch.random.fork_rng(devices=[]), contextlib.redirect_stdout(sys.stderr):
            torch.manual_seed(0)
            names = runpy.run_path(path, run_name=Path(path).stem)
            if missing := [name for name in ("Model", "get_inputs") if name not in names]:
                raise Error(f"{path}: the file must define Model and get_inputs; it lacks {' and '.join(missing)}")
            model = names["Model"](*names.get("get_init_inputs", list)()).eval()
            inputs = inspect.signature(model.forward).bind(*names["get_inputs"]())
    except Error:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        raise Error(f"{path}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error
    if not shapes:
        return model, inputs.args, None
    return model, *_reshaped(torch, inputs.arguments, shapes)


def load_transformer(name: str, shapes: Shapes) -> Loaded:
    """No code that comes with the model is run."""
    torch, transformers = _need("torch", name), _need("transformers", name)
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        known = [getattr(transformers, kind, None) for kind in config.architectures or ()]
        model = next(filter(None, known), transformers.AutoModel).from_pretrained(name, config=config).eval()
    except Exception as error:
        reason = next(iter(str(error).splitlines()), type(error).__name__)
        raise Error(f"cannot load '{name}' as a Hugging Face model: {reason}") from error
    inputs = _inputs_of(torch, model)
    if "input_ids" in shapes and "attention_mask" in inputs:
        shapes = {"attention_mask": shapes["input_ids"]} | shapes
    for part in model.modules():
        if hasattr(getattr(part, "config", None), "use_cache"):
            part.config.use_cache = False
    return model, *_reshaped(torch, inputs, shapes)


def _inputs_of(torch: Any, model: Any) -> dict[str, Any]:
    config, main = model.config, model.main_input_name
    takes = inspect.signature(model.forward).parameters
    tokens = torch.zeros(1, min(getattr(config, "max_position_embeddings", None) or TOKENS, TOKENS), dtype=torch.int64)
    if main == "input_ids":
        inputs = {main: tokens} | ({"attention_mask": torch.ones_like(tokens)} if "attention_mask" in takes else {})
    elif main == "pixel_values":
        vision = getattr(config, "encoder", config)
        size = getattr(vision, "image_size", 224)
        shape = (getattr(vision, "num_channels", 3), *((size, size) if isinstance(size, int) else size))
        inputs = {main: torch.zeros(1, *shape, dtype=model.dtype)}
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        inputs = {main: torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions, dtype=model.dtype)}
    elif main == "input_values":
        inputs = {main: torch.zeros(1, 16000, dtype=model.dtype)}
    else:
        raise Error(f"the shape of '{main}' is not known; give ferrule.ingress.import_model the model and its inputs")
    if config.is_encoder_decoder and "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = tokens[:, : getattr(config, "max_target_positions", TOKENS)].clone()
    return inputs


def _reshaped(torch: Any, inputs: Mapping[str, Any], shapes: Shapes) -> tuple[dict[str, Any], Any]:
    inputs, dynamic = dict(inputs), dict.fromkeys(inputs)
    tensors = [name for name, x in inputs.items() if isinstance(x, torch.Tensor)]
    for name, sizes in shapes.items():
        if name not in tensors:
            raise Error(f"--shape names '{name}', but the inputs are {', '.join(map(repr, tensors))}")
        if len(sizes) != inputs[name].ndim:
            raise Error(f"--shape gives '{name}' {len(sizes)} sizes, but it has the shape {list(inputs[name].shape)}")
        # PyTorch takes a size of 1 to be fixed.
        inputs[name] = inputs[name].new_ones([size or max(usual, 2) for size, usual in zip(sizes, inputs[name].shape)])
        dynamic[name] = {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(sizes) if size is None} or None
    return inputs, dynamic if any(dynamic.values()) else None


def _need(package: str, source: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise Error(f"reading '{source}' needs the package {package}: {error}") from None

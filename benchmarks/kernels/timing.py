"""Makes a case's calls into CUDA graphs, so that only the GPU's time counts, and checks their answers."""

from __future__ import annotations

import ctypes
import functools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import ferrule
from benchmarks.deployed import Tensor, check, runtime
from benchmarks.kernels.cases import Case, Operand

# The calls of a graph take several sets of operands in turn, so that none stays in the L2 cache.
ROTATED_BYTES = 150 << 20
MOST_SETS = 16
TURN_MS = 10
MLIR_TYPES = {
    torch.bfloat16: b"bf16",
    torch.float32: b"f32",
    torch.float8_e4m3fn: b"f8E4M3FN",
    torch.int8: b"i8",
    torch.int32: b"i32",
}


class CallOptions(ctypes.Structure):
    """Python's own calls are synchronous, so a graph can capture only those of the C API."""

    _fields_ = (("stream", ctypes.c_void_p), ("asynchronous", ctypes.c_int))


def describe(arrays: Sequence[Any]) -> tuple[Any, ctypes.c_size_t]:
    tensors = [
        Tensor(MLIR_TYPES[x.dtype], x.dim(), (ctypes.c_int64 * x.dim())(*x.shape), x.data_ptr(), (1, 0)) for x in arrays
    ]
    return (Tensor * len(tensors))(*tensors), ctypes.c_size_t(len(tensors))


def draw(operand: Operand) -> Any:
    """Integers of 4 bits are held in 8."""
    if operand.values:
        return torch.tensor(operand.values, dtype=getattr(torch, operand.dtype), device="cuda")
    normal = torch.randn(operand.shape, device="cuda") * operand.deviation
    if operand.dtype in ("int4", "int8"):
        limit = 8 if operand.dtype == "int4" else 128
        return normal.round().clamp(-limit, limit - 1).to(torch.int8)
    return normal.to(getattr(torch, operand.dtype))


def on_host(array: Any, operand: Operand) -> Any:
    bits = array.view(torch.uint8).cpu().numpy()
    return (bits & 15 if operand.dtype == "int4" else bits).view(jnp.dtype(operand.dtype))


@dataclass(frozen=True)
class Compiled:
    path: Path
    weights: dict[int, Any]


def compile_case(case: Case, path: Path, options: dict[str, Any]) -> Compiled:
    specs = [jax.ShapeDtypeStruct(x.shape, jnp.dtype(x.dtype)) for x in case.operands]  # type: ignore[no-untyped-call]
    text = jax.jit(case.function).trace(*specs).lower(lowering_platforms=("cuda",)).as_text()
    weights = {at: draw(operand) for at, operand in enumerate(case.operands) if operand.is_weight}
    bound = {at: on_host(weight, case.operands[at]) for at, weight in weights.items()}
    ferrule.compile(text, target="cuda", weights=bound, **options).save(path)
    return Compiled(path, weights)


class Contender:
    def __init__(self, calls: Sequence[Callable[[], Any]]) -> None:
        self.calls, self.graph, stream = calls, torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for call in calls:
                call()
            stream.synchronize()
            self.graph.capture_begin()
            self.results = [call() for call in calls]
            self.graph.capture_end()
        self.replays = 1
        self.replays = math.ceil(TURN_MS * 1e3 / len(calls) / self.microseconds())

    def microseconds(self) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()  # keeps the GPU busy until the timed ones are queued
        start.record()
        for _ in range(self.replays):
            self.graph.replay()
        end.record()
        end.synchronize()
        return float(1e3 * start.elapsed_time(end) / self.replays / len(self.calls))

    def error(self, reference: Any) -> float:
        return float((self.results[0].float() - reference).norm() / reference.norm())


@dataclass(frozen=True)
class Measurement:
    microseconds: float
    peer_microseconds: float
    speed: float
    error: float
    allowed_error: float


def measure(case: Case, compiled: Compiled, rounds: int) -> Measurement:
    def draw_set() -> list[Any]:
        return [compiled.weights[at].clone() if x.is_weight else draw(x) for at, x in enumerate(case.operands)]

    sets = [draw_set()]
    sets += [draw_set() for _ in range(min(ROTATED_BYTES // sum(x.nbytes for x in sets[0]), MOST_SETS - 1))]
    reference = case.reference(*(x if x.dtype == torch.int32 else x.float() for x in sets[0]))

    # A model holds its own copy of the weights.
    models = [ctypes.c_void_p() for _ in (sets if compiled.weights else sets[:1])]
    for model in models:
        check(runtime().ferrule_load_file(bytes(compiled.path), ctypes.byref(model)))
        check(runtime().ferrule_initialize(model, 0))

    def call(model: ctypes.c_void_p, operands: list[Any], result: Any) -> Any:
        inputs = [x for at, x in enumerate(operands) if at not in compiled.weights]
        options = CallOptions(torch.cuda.current_stream().cuda_stream)
        check(
            runtime().ferrule_call(
                model, ctypes.c_size_t(0), *describe(inputs), *describe([result]), ctypes.byref(options)
            )
        )
        return result

    results = [torch.full(reference.shape, math.nan, dtype=torch.bfloat16, device="cuda") for _ in sets]
    ours = Contender([functools.partial(call, models[i % len(models)], sets[i], results[i]) for i in range(len(sets))])
    peer = Contender([case.peer(*operands) for operands in sets])
    turns = [(ours.microseconds(), peer.microseconds()) for _ in range(rounds)]
    rounding = float((reference.bfloat16().float() - reference).norm() / reference.norm())
    allowed = 2 * (rounding if peer.results[0] is None else peer.error(reference))
    own_time, peer_time = np.median(turns, axis=0)
    speed = statistics.median(theirs / own for own, theirs in turns)
    measurement = Measurement(own_time, peer_time, speed, ours.error(reference), allowed)
    for model in models:
        runtime().ferrule_destroy(model)
    return measurement

"""What a run is asked to do, and what it finds."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from typing import Any

FERRULE = "ferrule"
PEERS = {
    "cpu": ("onnxruntime", "openvino", "torch", "torch-compile", "xla"),
    "gpu": ("torch", "torch-compile", "xla", "xla-cudnn-attention"),
}
# Ferrule's error may be this many times XLA's in the same type.
ERROR_ALLOWANCE = 2.0


@dataclass(frozen=True)
class Settings:
    device: str
    suite: str
    peers: list[str]
    rounds: int
    ferrule_options: dict[str, Any]

    @property
    def gpu(self) -> bool:
        return self.device == "gpu"


@dataclass
class Measurement:
    """One contender on one workload."""

    round_ms: list[float] = field(default_factory=list)
    error: float | None = None
    compile_seconds: float | None = None
    peak_bytes: int | None = None

    @property
    def ms(self) -> float | None:
        return statistics.median(self.round_ms) if self.round_ms else None


@dataclass
class Result:
    workload: str
    device: str = ""
    weight_bytes: int = 0
    contenders: dict[str, Measurement] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def of(self, name: str) -> Measurement:
        return self.contenders.get(name, Measurement())

    @property
    def best_peer(self) -> str | None:
        times = {name: found.ms for name, found in self.contenders.items() if name != FERRULE and found.ms}
        return min(times, key=times.__getitem__, default=None)

    @property
    def speed(self) -> float | None:
        """The fastest peer's time over Ferrule's: the median over the rounds, so that drift cancels."""
        if self.best_peer is None or not self.of(FERRULE).round_ms:
            return None
        pairs = zip(self.of(self.best_peer).round_ms, self.of(FERRULE).round_ms)
        return statistics.median(peer / own for peer, own in pairs)

    @property
    def accurate(self) -> bool:
        own, framework = self.of(FERRULE).error, self.of("xla").error
        return own is not None and framework is not None and own <= ERROR_ALLOWANCE * framework

"""What a run measured."""

from dataclasses import dataclass, field
from statistics import median

from benchmarks.dialects import Pair


@dataclass
class Sample:
    requests: int = 0
    cpu_seconds: float = 0


@dataclass
class CpuResult:
    workload: str
    gateway: str
    pair: Pair
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None

    def round_microseconds(self) -> list[float]:
        return [] if self.error else [1e6 * sample.cpu_seconds / sample.requests for sample in self.samples]

    def microseconds(self) -> float | None:
        rounds = self.round_microseconds()
        return median(rounds) if rounds else None


@dataclass
class Footprint:
    gateway: str
    ready_seconds: float
    idle_bytes: int
    bytes_per_stream: dict[str, float] = field(
        default_factory=dict
    )  # By the workload whose request opened it.
    after_traffic_bytes: int | None = None
    error: str | None = None


@dataclass
class StalledReader:
    pair: Pair
    provider_sent_bytes: int = 0
    growth_bytes: int = 0
    error: str | None = None


@dataclass
class Results:
    cpu: list[CpuResult] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)
    stalled_readers: list[StalledReader] = field(default_factory=list)

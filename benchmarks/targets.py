"""Holds Dragoman's figures to their targets."""

from dataclasses import dataclass

from benchmarks.dialects import CLIENTS
from benchmarks.gateways import dragoman
from benchmarks.gateways.peers import BASELINE
from benchmarks.memory import OPEN_STREAM_WORKLOADS
from benchmarks.results import CpuResult, Footprint, Results, StalledReader
from benchmarks.workloads import Workload

KB, MB = 2**10, 2**20

_SNAPSHOT_ALLOWANCE = 2  # A stream that repeats the whole reply in every frame may cost this many times more.
_READY_SECONDS = 1
_IDLE_MB = 100
_OPEN_STREAM_KB = 45
# Not zero: before a stall reaches the gateway, it has handled the few megabytes that fill the sockets.
_STALLED_GROWTH_MB = 10


@dataclass(frozen=True)
class CpuVerdict:
    result: CpuResult
    ratio: float | None  # SMG's CPU time divided by this gateway's.
    target: str = ""
    met: bool | None = None  # None when the run has nothing to judge it by.


@dataclass(frozen=True)
class Figure:
    """One line of the memory table: a value for each gateway, and the limit on Dragoman's."""

    name: str
    values: dict[str, float]
    limit: float | None
    met: bool | None


@dataclass(frozen=True)
class Verdicts:
    cpu: list[CpuVerdict]
    figures: list[Figure]
    errors: list[str]

    def misses(self) -> int:
        return [line.met for line in self.cpu].count(False) + [line.met for line in self.figures].count(False)


def judge(results: Results, workloads: dict[str, Workload]) -> Verdicts:
    errors = [
        *(f"{it.workload}, {it.gateway}, {it.pair}: {it.error}" for it in results.cpu if it.error),
        *(f"open streams, {it.gateway}: {it.error}" for it in results.footprints if it.error),
        *(f"stalled reader, {it.pair}: {it.error}" for it in results.stalled_readers if it.error),
    ]
    cpu = [_judge_cpu(result, results.cpu, workloads[result.workload]) for result in results.cpu]
    figures = _footprint_figures(results.footprints)
    figures += [_stalled_figure(stalled) for stalled in results.stalled_readers if not stalled.error]
    return Verdicts(cpu, [figure for figure in figures if figure.values], errors)


def _judge_cpu(result: CpuResult, everything: list[CpuResult], workload: Workload) -> CpuVerdict:
    timed = [
        (other, cost)
        for other in everything
        if other.workload == workload.name and (cost := other.microseconds())
    ]
    baseline = next((cost for other, cost in timed if other.gateway == BASELINE), None)
    ours = result.microseconds()
    ratio = baseline / ours if baseline and ours else None
    if result.gateway != dragoman.NAME:
        return CpuVerdict(result, ratio)
    target = workload.target
    if workload.request.stream and CLIENTS[result.pair.client].STREAMS_SNAPSHOTS:
        other_clients = [
            cost
            for other, cost in timed
            if (other.gateway, other.pair.provider) == (dragoman.NAME, result.pair.provider)
            and not CLIENTS[other.pair.client].STREAMS_SNAPSHOTS
        ]
        if other_clients and ours:
            limit = _SNAPSHOT_ALLOWANCE * max(other_clients)
            return CpuVerdict(
                result, ratio, f"≤ {limit:,.0f} µs ({_SNAPSHOT_ALLOWANCE}x other clients)", ours <= limit
            )
        # With no other client in this run, go by what they would be allowed.
        target /= _SNAPSHOT_ALLOWANCE
    return CpuVerdict(result, ratio, f"≥ {target:g}", None if ratio is None else ratio >= target)


def _footprint_figures(footprints: list[Footprint]) -> list[Figure]:
    after_traffic = {it.gateway: it.after_traffic_bytes / MB for it in footprints if it.after_traffic_bytes}
    figures = [
        _figure("Ready, s", {it.gateway: it.ready_seconds for it in footprints}, _READY_SECONDS),
        _figure("Idle, MB", {it.gateway: it.idle_bytes / MB for it in footprints}, _IDLE_MB),
        # No limit: an allocator keeps freed memory on purpose, and how much depends on the workloads run.
        _figure("Idle after traffic, MB", after_traffic, None),
    ]
    for name in OPEN_STREAM_WORKLOADS:
        values = {it.gateway: it.bytes_per_stream[name] / KB for it in footprints if not it.error}
        figures.append(_figure(f"Each open stream, {name} request, KB", values, _OPEN_STREAM_KB))
    return figures


def _stalled_figure(stalled: StalledReader) -> Figure:
    name = (
        f"Growth with a stalled reader, {stalled.pair} ({stalled.provider_sent_bytes / MB:.0f} MB sent), MB"
    )
    return _figure(name, {dragoman.NAME: stalled.growth_bytes / MB}, _STALLED_GROWTH_MB)


def _figure(name: str, values: dict[str, float], limit: float | None) -> Figure:
    ours = values.get(dragoman.NAME)
    return Figure(name, values, limit, None if ours is None or limit is None else ours < limit)

"""Times a workload on every gateway, in interleaved rounds so that all share the machine's noise."""

import asyncio
from dataclasses import dataclass

from benchmarks.errors import BenchmarkError
from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Gateway
from benchmarks.mock_provider import MockProvider
from benchmarks.process_tree import cpu_seconds
from benchmarks.results import CpuResult, Sample
from benchmarks.traffic import Traffic, client_session
from benchmarks.workloads import Workload

_DEFERRED_WORK_SECONDS = 2.2


class _Meter:
    """Charges a gateway's CPU time to its latest sample.

    Gateways put work off, such as writing a ledger. So a sample stays open for two seconds after its traffic
    ends, or until the same gateway's next one begins.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._began = 0.0
        self._sample: Sample | None = None
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, sample: Sample) -> None:
        self._close()
        self._sample = sample

    def end(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_DEFERRED_WORK_SECONDS, self._close)

    def _close(self) -> None:
        if self._timer:
            self._timer.cancel()
        now = cpu_seconds(self._pid)
        if self._sample:
            self._sample.cpu_seconds = now - self._began
        self._sample, self._began = None, now


@dataclass(frozen=True)
class _Case:
    traffic: Traffic
    meter: _Meter
    result: CpuResult


async def time_workload(
    mock: MockProvider, gateways: list[Gateway], workload: Workload, rounds: int, seconds: float
) -> list[CpuResult]:
    cases = [case for gateway in gateways for case in _cases(mock, gateway, workload)]
    for case in cases:
        await _sample(case, seconds / 2)
        case.result.samples.clear()  # That one was the warm-up.
    for round_number in range(rounds):
        # Each round starts one case later, so that none always follows the same neighbour.
        for index in range(len(cases)):
            await _sample(cases[(round_number + index) % len(cases)], seconds)
    await asyncio.sleep(_DEFERRED_WORK_SECONDS + 0.05)
    return [case.result for case in cases]


def _cases(mock: MockProvider, gateway: Gateway, workload: Workload) -> list[_Case]:
    # A peer sends the nearest thing in its own dialect, so that the workload still has its baseline.
    pairs = [
        pair
        for pair in gateway.pairs
        if gateway.name != dragoman.NAME or workload.only_client in (None, pair.client)
    ]
    meter = _Meter(gateway.pid)
    return [
        _Case(Traffic(mock, gateway, pair, workload), meter, CpuResult(workload.name, gateway.name, pair))
        for pair in pairs
    ]


async def _sample(case: _Case, seconds: float) -> None:
    if case.result.error:
        return
    sample = Sample()
    try:
        async with client_session() as session:
            case.meter.begin(sample)
            sample.requests = await case.traffic.run(session, seconds)
    except BenchmarkError as error:
        case.result.error = str(error)
    else:
        case.result.samples.append(sample)
    case.meter.end()

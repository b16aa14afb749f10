"""Start-up time and memory. Each is measured on a fresh process, since freed memory would hide growth.

`python -m benchmarks.memory [STREAMS]` holds many streams open on one worker.
"""

import asyncio
import resource
import sys
from dataclasses import replace
from statistics import median

from benchmarks.conversation import Answer
from benchmarks.dialects import PAIRS, PROVIDERS, Pair
from benchmarks.errors import BenchmarkError
from benchmarks.gateways import dragoman
from benchmarks.gateways.dragoman import without_routes
from benchmarks.gateways.process import Contender, Gateway, running
from benchmarks.mock_provider import MockProvider
from benchmarks.process_tree import resident_bytes
from benchmarks.results import Footprint, StalledReader
from benchmarks.scripts import FloodScript, HeldScript
from benchmarks.traffic import Traffic, client_session
from benchmarks.workloads import Workload, build_workloads

OPEN_STREAM_WORKLOADS = ("small", "agent")  # The second shows whether the request's body is let go.

_OPEN_STREAMS = 192
_MOST_KB_PER_STREAM = 45
_SETTLE_SECONDS = 0.5
_STALL_SECONDS = 2


async def idle_bytes(gateway: Gateway) -> int:
    await asyncio.sleep(_SETTLE_SECONDS)
    return resident_bytes(gateway.pid)


async def measure_footprint(
    mock: MockProvider, contender: Contender, workloads: dict[str, Workload], starts: int
) -> Footprint:
    ready_seconds = []
    for _ in range(starts - 1):
        async with running(contender, mock.origin) as gateway:
            ready_seconds.append(gateway.ready_seconds)
    async with running(contender, mock.origin) as gateway:
        footprint = Footprint(
            gateway.name, median([*ready_seconds, gateway.ready_seconds]), await idle_bytes(gateway)
        )
        streamed = [_streamed(workloads[name]) for name in OPEN_STREAM_WORKLOADS]
        try:
            footprint.bytes_per_stream = await _bytes_per_stream(mock, gateway, streamed)
        except BenchmarkError as error:
            footprint.error = str(error)
    return footprint


async def _bytes_per_stream(
    mock: MockProvider, gateway: Gateway, workloads: list[Workload]
) -> dict[str, float]:
    """The mean over streams spread evenly across the gateway's pairs."""
    release = asyncio.Event()
    figures, streams = {}, []
    streams_per_pair = _OPEN_STREAMS // len(gateway.pairs)
    async with client_session() as session:
        for workload in workloads:
            for pair in gateway.pairs:
                await Traffic(mock, gateway, pair, workload).run(session, 0)
        try:
            # Earlier streams stay open, or later ones would move into their memory.
            for workload in workloads:
                before = await idle_bytes(gateway)
                for pair in gateway.pairs:
                    script = HeldScript(PROVIDERS[pair.provider], workload, release)
                    # On a route, Merge's stream can restart, and so must keep its request.
                    target = without_routes(gateway) if pair.client == "merge" else gateway
                    traffic = Traffic(mock, target, pair, workload, script)
                    streams += [(traffic, await traffic.start(session)) for _ in range(streams_per_pair)]
                growth = await idle_bytes(gateway) - before
                figures[workload.name] = growth / (streams_per_pair * len(gateway.pairs))
        finally:
            release.set()
        for traffic, response in streams:
            await traffic.finish(response)
    return figures


async def measure_stalled_reader(
    mock: MockProvider, contender: Contender, pair: Pair, workload: Workload
) -> StalledReader:
    """How much a gateway grows while its client reads nothing and the provider sends all that it can."""
    workload = _streamed(workload)
    # Long pieces, so that even a slow gateway would hoard plenty in the time allowed.
    pieces = [piece * 200 for piece in workload.answer.pieces]
    flood = replace(workload, answer=Answer(pieces, workload.answer.input_tokens))
    script = FloodScript(PROVIDERS[pair.provider], flood)
    async with running(contender, mock.origin) as gateway, client_session() as session:
        try:
            await Traffic(mock, gateway, pair, workload).run(session, 0)
            before = resident_bytes(gateway.pid)
            response = await Traffic(mock, gateway, pair, flood, script).start(session)
        except BenchmarkError as error:
            return StalledReader(pair, error=str(error))
        await asyncio.sleep(_STALL_SECONDS)
        growth = resident_bytes(gateway.pid) - before
        # Dropping the stream keeps memory flat too, but proves nothing.
        dropped = "the gateway dropped the stream instead of waiting" if script.cut_off else None
        response.close()
        return StalledReader(pair, script.bytes_sent, growth, dropped)


def _streamed(workload: Workload) -> Workload:
    return replace(workload, request=replace(workload.request, stream=True), concurrency=1)


async def _hold_streams(count: int) -> int:
    """Each pair of dialects opens its share all at once."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    mock, release, workload = MockProvider(), asyncio.Event(), _streamed(build_workloads(0)["small"])
    async with (
        mock.serving(),
        running(dragoman.contender(PAIRS, []), mock.origin) as gateway,
        client_session() as session,
    ):
        for pair in PAIRS:
            await Traffic(mock, gateway, pair, workload).run(session, 0)
        before, streams = await idle_bytes(gateway), []
        for pair in PAIRS:
            traffic = Traffic(
                mock, gateway, pair, workload, HeldScript(PROVIDERS[pair.provider], workload, release)
            )
            opened = await asyncio.gather(*(traffic.start(session) for _ in range(count // len(PAIRS))))
            streams += [(traffic, response) for response in opened]
        each = (await idle_bytes(gateway) - before) / len(streams) / 1000
        release.set()
        for traffic, response in streams:
            await traffic.finish(response)
    print(f"{len(streams):,} open streams took {each:.1f} KB each, and all ended whole")
    return int(each >= _MOST_KB_PER_STREAM)


if __name__ == "__main__":
    sys.exit(asyncio.run(_hold_streams(int(sys.argv[1]) if sys.argv[1:] else 10_000)))

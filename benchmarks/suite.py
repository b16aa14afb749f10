"""Takes every measurement that the options ask for, in order."""

import sys
from contextlib import AsyncExitStack

from benchmarks import memory
from benchmarks.cpu import time_workload
from benchmarks.gateways import dragoman, peers
from benchmarks.gateways.process import Contender, running
from benchmarks.mock_provider import MockProvider
from benchmarks.options import Options
from benchmarks.results import Results
from benchmarks.workloads import Workload


async def run_suite(options: Options, workloads: dict[str, Workload]) -> Results:
    ours = [dragoman.contender(options.pairs, options.wrap)] if options.pairs else []
    contenders = ours + [peers.contender(name, options.peers_dir) for name in options.peers]
    results, mock = Results(), MockProvider()
    async with mock.serving():
        if options.memory:
            for contender in contenders:
                _progress(f"start-up and memory: {contender.name}")
                starts = min(options.rounds, 3)
                results.footprints.append(await memory.measure_footprint(mock, contender, workloads, starts))
            for pair in options.pairs:
                _progress(f"stalled reader: {pair}")
                results.stalled_readers.append(
                    await memory.measure_stalled_reader(mock, ours[0], pair, workloads["small"])
                )
        if options.workloads:
            await _time_workloads(
                mock, contenders, [workloads[name] for name in options.workloads], options, results
            )
    return results


async def _time_workloads(
    mock: MockProvider,
    contenders: list[Contender],
    workloads: list[Workload],
    options: Options,
    results: Results,
) -> None:
    async with AsyncExitStack() as stack:
        gateways = {}
        for contender in contenders:
            gateway = gateways[contender.name] = await stack.enter_async_context(
                running(contender, mock.origin)
            )
            _progress(f"{gateway.name} is running as pid {gateway.pid}")
        for workload in workloads:
            _progress(f"timing {workload.name}")
            results.cpu += await time_workload(
                mock, [*gateways.values()], workload, options.rounds, options.seconds
            )
        for footprint in results.footprints:
            footprint.after_traffic_bytes = await memory.idle_bytes(gateways[footprint.gateway])


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)

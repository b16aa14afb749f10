"""`python -m benchmarks.soak [SECONDS]`: memory and descriptors under good and bad traffic."""

import asyncio
import contextlib
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from random import Random
from statistics import median

import aiohttp
import psutil

from benchmarks.conversation import Answer, Message, Request, Text
from benchmarks.dialects import CLIENTS, PAIRS, PROVIDERS
from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Gateway, running
from benchmarks.mock_provider import MockProvider
from benchmarks.scripts import FloodScript, HeldScript, Script, json_response
from benchmarks.traffic import client_session
from benchmarks.workloads import Workload, build_workloads

_CALLS_PER_SECOND = 25
_WEIGHTS = {"whole": 30, "streamed": 30, "aborted": 20, "refused": 6, "cut": 7, "dropped": 6, "stalled": 1}
_STALL_SECONDS = 6
# The gateway, not the client, ends a stalled stream. Failures must not steer the other calls.
_SETTINGS = "\n[server]\nsend_timeout = 3\n[routing]\ncooldown = 0\n"
_MOST_GROWTH_MB, _MOST_NEW_DESCRIPTORS = 5, 20


class _Failing(HeldScript):
    """Refuses the call, ends its stream early, or hangs up without a word."""

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        if self._workload.name == "refused":
            writer.write(json_response("500 Internal Server Error", b'{"error": {"message": "down"}}'))
            return
        if self._workload.name == "cut":
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(super()._deliver(writer), 0.1)
        writer.close()


class _Switchboard(Script):
    """Each prompt names the script that answers it."""

    def __init__(self, scripts: dict[bytes, Script]) -> None:
        self._scripts = scripts

    async def answer(self, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        await self._scripts[body.split(b"@@")[1]].answer(path, body, writer)


def _workload(kind: str, provider: str, answer: Answer) -> Workload:
    request = Request([Message("user", [Text(f"@@{kind} {provider}@@")])], stream=kind != "whole")
    if kind == "stalled":
        answer = replace(answer, pieces=[piece * 200 for piece in answer.pieces])
    return Workload(kind, request, answer, concurrency=1, target=0)


def _script(provider: str, workload: Workload) -> Script:
    dialect, kind = PROVIDERS[provider], workload.name
    if kind in ("whole", "streamed", "stalled"):
        return (FloodScript if kind == "stalled" else Script)(dialect, workload)
    if kind == "aborted":
        return Script(dialect, replace(workload, event_gap=0.05))
    return _Failing(dialect, workload, asyncio.Event())


async def _call(
    session: aiohttp.ClientSession, gateway: Gateway, client: str, provider: str, workload: Workload
) -> bool:
    """Whether it ended as its kind should."""
    dialect, model, kind = CLIENTS[client], gateway.models[provider], workload.name
    url = gateway.origin + dialect.path(model, workload.request.stream)
    body = dialect.write_request(workload.request, model)
    async with session.post(url, data=body, headers=dialect.headers(gateway.key)) as reply:
        if kind in ("aborted", "stalled"):
            await asyncio.sleep(_STALL_SECONDS if kind == "stalled" else 0.1)
            reply.close()
        elif b"error" not in await reply.read() and kind not in ("whole", "streamed"):
            return False
        return kind == "cut" or (reply.status >= 500 if kind in ("refused", "dropped") else reply.ok)


async def _every(interval: float, seconds: float, step: Callable[[], Awaitable[None]]) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        await step()
        await asyncio.sleep(interval)


async def main(seconds: float) -> int:
    mock, random = MockProvider(), Random(0)
    answer = build_workloads(0)["small"].answer
    workloads = {(kind, name): _workload(kind, name, answer) for kind in _WEIGHTS for name in PROVIDERS}
    mock.script = _Switchboard(
        {" ".join(key).encode(): _script(key[1], each) for key, each in workloads.items()}
    )
    outcomes: Counter[tuple[str, bool]] = Counter()
    samples: list[tuple[float, int]] = []

    async with (
        mock.serving(),
        running(dragoman.contender(PAIRS, [], _SETTINGS), mock.origin) as routed,
        client_session() as session,
        asyncio.TaskGroup() as calls,
    ):
        gateway, process = dragoman.without_routes(routed), psutil.Process(routed.pid)

        async def call() -> None:
            [kind], pair = random.choices(list(_WEIGHTS), list(_WEIGHTS.values())), random.choice(PAIRS)
            outcomes[kind, await _call(session, gateway, *pair, workloads[kind, pair.provider])] += 1

        async def begin_call() -> None:
            calls.create_task(call())

        async def sample() -> None:
            samples.append((process.memory_info().rss / 2**20, process.num_fds()))

        await asyncio.gather(_every(1 / _CALLS_PER_SECOND, seconds, begin_call), _every(1, seconds, sample))
    return _report(samples, outcomes)


def _report(samples: list[tuple[float, int]], outcomes: Counter[tuple[str, bool]]) -> int:
    """Compares the medians of the sixth tenth of the run and the last."""
    tenths = [samples[len(samples) * at // 10 : len(samples) * (at + 1) // 10] for at in range(10)]
    memory, descriptors = ([median(each[column] for each in tenth) for tenth in tenths] for column in (0, 1))
    print("MB:         ", *(f"{each:6.1f}" for each in memory))
    print("descriptors:", *(f"{each:6.0f}" for each in descriptors))
    for (kind, expected), count in sorted(outcomes.items()):
        print(f"{count:7,} {kind}{'' if expected else ', which ended wrongly'}")
    grew = (
        memory[-1] - memory[5] > _MOST_GROWTH_MB or descriptors[-1] - descriptors[5] > _MOST_NEW_DESCRIPTORS
    )
    return int(grew or not all(expected for _, expected in outcomes))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(max(float(sys.argv[1]), 15) if sys.argv[1:] else 600)))

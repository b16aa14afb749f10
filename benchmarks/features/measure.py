"""Times each case at both sizes: on Dragoman, on a peer that has the feature, and as bare bytes."""

import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.errors import MALFORMED, BenchmarkError
from benchmarks.features import embeddings, operating
from benchmarks.features.rig import Case, Moved, Operation, Prepare, Provider, Rig
from benchmarks.gateways import dragoman, peers
from benchmarks.gateways.process import Contender, Launch, running
from benchmarks.process_tree import cpu_seconds
from benchmarks.traffic import client_session

SCALES = (1, 10)

_ROUNDS = 3
_FAILURES = (BenchmarkError, aiohttp.ClientError, TimeoutError, *MALFORMED)


@dataclass
class Cost:
    """Microseconds for one operation."""

    ours: float
    bare: float
    peer: float | None = None


@dataclass
class Result:
    feature: str
    interface: str
    size: int
    unit: str
    peer: str | None = None
    costs: list[Cost] = field(default_factory=list)  # One for each scale.
    error: str | None = None


class Bench:
    def __init__(self, ours: list[Rig], relay: Rig, others: dict[str, Rig], seconds: float) -> None:
        self._ours, self._relay, self._peers, self._seconds = ours, relay, others, seconds
        self._peer_costs: dict[tuple[Prepare, int], float] = {}

    async def measure(self, case: Case) -> Result:
        peer = case.peer[0] if case.peer and case.peer[0] in self._peers else None
        result = Result(case.feature, case.interface, case.size, case.unit, peer)
        try:
            result.costs = [await self._cost(case, rig) for rig in self._ours]
        except _FAILURES as error:
            result.error = str(error) if isinstance(error, BenchmarkError) else repr(error)
        return result

    async def _cost(self, case: Case, rig: Rig) -> Cost:
        rig.size = case.size * rig.scale
        operation = await case.prepare(rig)
        if case.command:
            empty = partial(operating.run_python, rig, "-c", "")
            return Cost(*[await self._time(it, rig, time.perf_counter) for it in (operation, empty)])
        ours = await self._time(operation, rig, most=case.most)
        cost = Cost(ours, await self._time(partial(self._move, rig.moved[:]), self._relay, share=1 / 3))
        if case.peer and case.peer[0] in self._peers:
            name, prepare = case.peer
            if (prepare, rig.scale) not in self._peer_costs:
                other = replace(self._peers[name], scale=rig.scale, size=rig.size)
                self._peer_costs[prepare, rig.scale] = await self._time(await prepare(other), other, share=3)
            cost.peer = self._peer_costs[prepare, rig.scale]
        return cost

    async def _time(
        self,
        operation: Operation,
        rig: Rig,
        clock: Callable[[], float] | None = None,
        most: int = 10**6,
        share: float = 1,
    ) -> float:
        """The median of a few samples after a warm-up. Of an operation that outlasts them all, one sample."""
        clock, seconds = clock or partial(cpu_seconds, rig.gateway.pid), self._seconds * share
        await operation()
        samples, began = [], time.monotonic()
        while len(samples) < _ROUNDS and time.monotonic() - began < 1.5 * _ROUNDS * seconds:
            count, before, deadline = 0, clock(), time.monotonic() + seconds
            while not count or (count < most and time.monotonic() < deadline):
                rig.moved.clear()
                await operation()
                count += 1
            samples.append((clock() - before) / count * 1e6)
        return median(samples)

    async def _move(self, exchanges: list[Moved]) -> None:
        for moved in exchanges:
            # Few enough calls to a request for its line to stay short.
            for at in range(0, len(moved.calls) or 1, 200):
                calls = "".join(f"&call={sent}:{received}" for sent, received in moved.calls[at : at + 200])
                sent, received = (0, 0) if at else (moved.sent, moved.received)
                await self._relay.send("merge", f"/?reply={received}{calls}", bytes(sent) or None)


def _dragoman(scale: int, wrapper: list[str], homes: list[Path]) -> Contender:
    names = [*embeddings.MODELS.values(), *map(operating.LISTED_MODEL.format, range(operating.STOCK * scale))]
    prices = "".join(f'[models."{name}"]\ninput_per_million = 0.1\n' for name in names)
    plain = dragoman.contender([], wrapper, prices)

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        homes.append(home)
        return plain.prepare(home, port, mock_origin)

    return replace(plain, prepare=prepare)


def _relay() -> Contender:
    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        script = str(Path(__file__).with_name("relay.py"))
        return Launch([sys.executable, "-P", script, str(port), mock_origin], {}, home)

    async def no_key(origin: str) -> str:
        return "none"

    return Contender("relay", [], {}, "/", prepare, no_key)


@asynccontextmanager
async def open_bench(
    peer_names: list[str], peers_dir: Path, seconds: float, wrapper: list[str]
) -> AsyncIterator[Bench]:
    """Each size has a gateway of its own. `wrapper` runs the larger."""
    provider, homes = Provider(), list[Path]()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(provider.serving())
        session = await stack.enter_async_context(client_session())

        async def start(contender: Contender, scale: int = 1) -> Rig:
            return Rig(
                await stack.enter_async_context(running(contender, provider.origin)), provider, session, scale
            )

        ours = []
        for scale in SCALES:
            rig = await start(_dragoman(scale, wrapper if scale > 1 else [], homes), scale)
            ours.append(replace(rig, data_dir=homes[-1] / "data"))
        others = {name: await start(peers.contender(name, peers_dir)) for name in peer_names}
        yield Bench(ours, await start(_relay()), others, seconds)

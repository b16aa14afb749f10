"""What a request costs a worker and PostgreSQL, for sizing a cluster: `python -m benchmarks.cluster`."""

import asyncio
import contextlib
import time
from dataclasses import replace
from pathlib import Path

import psutil
import psycopg

from benchmarks import workloads
from benchmarks.cpu import time_workload
from benchmarks.dialects import Pair
from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Contender, Gateway, Launch, running
from benchmarks.mock_provider import MockProvider
from benchmarks.process_tree import cpu_seconds
from benchmarks.traffic import Traffic, client_session
from tests.support.postgres import Postgres, postgres

_PAIR = Pair("openai-chat", "anthropic")
_SECONDS = 8
_LOG_BYTES = "SELECT pg_total_relation_size('requests') / greatest(count(*), 1) FROM requests"


def _variant(name: str, database: str | None = None, workers: int = 1, config: str = "") -> Contender:
    plain = dragoman.contender([_PAIR], [], config)

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        launch = plain.prepare(home, port, mock_origin)
        urls = {"DRAGOMAN_DATABASE_URL": database, "DRAGOMAN_STORAGE_URL": (home / "bucket").as_uri()}
        environment = launch.environment | (urls if database else {})
        return Launch([*launch.command, "--workers", str(workers)], environment, launch.directory)

    return replace(plain, name=name, prepare=prepare)


async def _worker_costs(mock: MockProvider, server: Postgres) -> None:
    variants = [
        _variant("One process"),
        _variant("Two workers", workers=2),
        _variant("A node", server.new_database()),
    ]
    async with contextlib.AsyncExitStack() as stack:
        gateways = [await stack.enter_async_context(running(each, mock.origin)) for each in variants]
        print(f"| CPU for a request, µs | {' | '.join(each.name for each in variants)} |\n|---|--:|--:|--:|")
        for name in ("small", "agent", "paced"):
            results = await time_workload(mock, gateways, workloads.build_workloads(0)[name], 3, 1.5)
            print(f"| {name} | {' | '.join(f'{each.microseconds():,.0f}' for each in results)} |")


async def _while_idle(pid: int) -> float:
    """Cores."""
    began, before = time.monotonic(), cpu_seconds(pid)
    await asyncio.sleep(_SECONDS / 2)
    return (cpu_seconds(pid) - before) / (time.monotonic() - began)


async def _under_load(mock: MockProvider, gateway: Gateway, pid: int) -> tuple[float, int]:
    """The CPU seconds of a process, and the requests that the gateway served meanwhile."""
    traffic = Traffic(mock, gateway, _PAIR, workloads.build_workloads(0)["small"])
    async with client_session() as session:
        await traffic.run(session, 1)
        await asyncio.sleep(2)
        before, requests = cpu_seconds(pid), await traffic.run(session, _SECONDS)
    await asyncio.sleep(2)
    return cpu_seconds(pid) - before, requests


async def _database_costs(mock: MockProvider, server: Postgres) -> None:
    for name, config in (("with the log", ""), ("without the log", "[log]\nmax_rows = 0\n")):
        url = server.new_database()
        async with running(_variant(name, url, config=config), mock.origin) as node:
            idle = await _while_idle(server.pid)
            seconds, requests = await _under_load(mock, node, server.pid)
            print(
                f"PostgreSQL {name}: {idle:.2%} of a core for an idle worker; "
                f"{seconds / requests * 1e6:.1f} µs a request at {requests / _SECONDS:,.0f} a second"
            )
            if not config:
                with psycopg.connect(url) as connection:
                    print(f"A log row takes {connection.execute(_LOG_BYTES).fetchall()[0][0]} bytes")
                print(f"The worker has {psutil.Process(node.pid).memory_info().rss >> 20} MB")


async def main() -> None:
    mock = MockProvider()
    with postgres() as server:
        async with mock.serving():
            await _worker_costs(mock, server)
            print()
            await _database_costs(mock, server)


if __name__ == "__main__":
    asyncio.run(main())

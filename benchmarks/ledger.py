"""Times reports and calls on a large request log: `python -m benchmarks.ledger [ROWS]`."""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import aiohttp
import msgspec

from benchmarks import workloads
from benchmarks.cpu import time_workload
from benchmarks.dialects import Pair
from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Launch, running
from benchmarks.mock_provider import MockProvider
from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.books import open_books
from dragoman.accounts.entries import Entry
from dragoman.accounts.periods import DAY
from dragoman.catalog.config import Config
from dragoman.core.calls import Attempt
from dragoman.core.usage import Usage

KEYS, MODELS, CUSTOMERS, DAYS = 200, 8, 2000, 28
_ROWS_PER_FILE = 100_000
_LIMIT_MS = 100


async def fill(folder: Path, rows: int) -> list[str]:
    """Goes through the journal, as real calls do. Returns queries that suit the data."""
    async with open_books(folder, "", Config()) as books:
        admin = Administration(books.registry)
        projects = [await admin.create_project(forms.NewProject(name=f"p{at}")) for at in range(20)]
        keys = [
            (await admin.create_key(forms.NewKey(name="k", project=projects[at % 20].id, budget_usd=1e6)))[0]
            for at in range(KEYS)
        ]
    dice, first = random.Random(0), time.time() - DAYS * DAY
    encode = msgspec.json.Encoder().encode_lines

    def entry(at: int) -> Entry:
        moment, number = first + at * DAYS * DAY / rows, dice.randrange(KEYS)
        key, model = keys[number], f"lab/m{(number + dice.randrange(3)) % MODELS}"
        return Entry(
            f"req_{int(moment * 1000):011x}{at:013x}",
            moment,
            key.id,
            key.project,
            model,
            502 if dice.random() < 0.01 else 200,
            customer=f"c{number * 10 + dice.randrange(CUSTOMERS // KEYS)}" if at % 2 else None,
            tags={"team": f"t{number % 7}"} if at % 3 else {},
            usage=Usage(dice.randrange(9000), dice.randrange(900)),
            cost=dice.randrange(10**7),
            dialect="gemini",
            requested_model=model,
            duration_ms=812.5,
            attempts=[Attempt(model, 0.1, 812.4)],
        )

    for start in range(0, rows, _ROWS_PER_FILE):
        entries = map(entry, range(start, min(start + _ROWS_PER_FILE, rows)))
        (folder / "journal" / f"{time.time_ns():020}.jsonl").write_bytes(encode(list(entries)))
        async with open_books(folder, "", Config()):
            print(f"\r{start + _ROWS_PER_FILE:,} rows", end="", file=sys.stderr)
    print(file=sys.stderr)
    key, other = keys[0].id, keys[1].project
    return [
        *(f"usage?group_by={by}" for by in ("", "day", "model", "project", "key", "customer", "tag")),
        *(
            f"usage?{one}&group_by=day"
            for one in (f"key={key}", f"project={other}", "customer=c7", "tag=team=t1")
        ),
        *(f"logs?{one}" for one in ("", f"key={key}", f"project={other}", "customer=c7", "tag=team=t1")),
        *(f"logs?{one}" for one in ("model=lab/m1", "failed=true", f"cursor={rows // 2}", "order=oldest")),
        f"logs?key={key}&model=lab/m5",  # They never occur together.
        f"logs?tag=team=t1&key={key}&failed=true",
        f"logs/{entry(rows // 3).id}",
    ]


async def main(rows: int) -> int:
    empty = dragoman.contender([Pair("openai-chat", "openai-chat")], [])
    with tempfile.TemporaryDirectory() as scratch:
        queries = await fill(Path(scratch), rows)

        def prepare(home: Path, port: int, mock_origin: str) -> Launch:
            (home / "data").symlink_to(scratch)
            return empty.prepare(home, port, mock_origin)

        mock, slowest = MockProvider(), 0.0
        headers = {"Authorization": f"Bearer {dragoman.ADMIN_KEY}"}
        async with (
            mock.serving(),
            running(replace(empty, name="full log", prepare=prepare), mock.origin) as full,
            running(replace(empty, name="empty log"), mock.origin) as fresh,
            aiohttp.ClientSession(headers=headers, raise_for_status=True) as session,
        ):
            print(f"ready in {full.ready_seconds:.2f} s")
            for query in queries:
                samples = []
                for _ in range(5):
                    began = time.perf_counter()
                    await (await session.get(f"{full.origin}/admin/{query}")).read()
                    samples.append((time.perf_counter() - began) * 1000)
                slowest = max(slowest, statistics.median(samples))
                print(f"{statistics.median(samples):7.1f} ms (first {samples[0]:6.1f})  {query}")
            for result in await time_workload(
                mock, [full, fresh], workloads.build_workloads(0)["small"], 5, 1.0
            ):
                print(f"{result.microseconds():7.1f} µs for a small request, {result.gateway}")
    return int(slowest > _LIMIT_MS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)))

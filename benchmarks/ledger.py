"""Times reports, console pages and calls on a large request log: `python -m benchmarks.ledger [ROWS]`."""

import asyncio
import contextlib
import random
import sqlite3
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
from dragoman.accounts.books import AdminKey, open_books
from dragoman.accounts.entries import Entry
from dragoman.accounts.periods import DAY
from dragoman.catalog.config import Config
from dragoman.core.calls import Attempt
from dragoman.core.usage import Usage
from dragoman.store.schema import request_tags, requests
from dragoman.store.site import Site

KEYS, MODELS, CUSTOMERS, DAYS = 200, 8, 2000, 28
_SAMPLE, _RECENT = 100_000, 20_000
_LIMIT_MS = 100


async def fill(folder: Path, rows: int) -> list[str]:
    """A sample goes through the journal, as real calls do, and SQL repeats it. Returns paths to time."""
    async with open_books(Site(folder), AdminKey(""), Config()) as books:
        admin = Administration(books.registry)
        projects = [await admin.create_project(forms.NewProject(name=f"p{at}")) for at in range(20)]
        keys = [
            (await admin.create_key(forms.NewKey(name="k", project=projects[at % 20].id, budget_usd=1e6)))[0]
            for at in range(KEYS)
        ]
    dice, now = random.Random(0), time.time()
    encode = msgspec.json.Encoder().encode_lines

    def entry(at: int) -> Entry:
        # The last hour and day are dense, so that the sums have as many rows as the whole log would give.
        reach = DAYS * DAY if at < _SAMPLE - 2 * _RECENT else DAY if at < _SAMPLE - _RECENT else 3600
        moment, number = now - dice.random() * reach, dice.randrange(KEYS)
        key, model = keys[number], f"lab/m{(number + dice.randrange(3)) % MODELS}"
        return Entry(
            f"req_{at + 1:024x}",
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

    entries = list(map(entry, range(_SAMPLE)))
    (folder / "journal" / f"{time.time_ns():020}.jsonl").write_bytes(encode(entries))
    async with open_books(Site(folder), AdminKey(""), Config()):
        pass
    repeat(folder / "dragoman.db", rows)
    key, other = keys[0].id, keys[1].project
    reports = [
        *(f"usage?group_by={by}" for by in ("", "day", "model", "project", "key", "customer", "tag")),
        *(
            f"usage?{one}&group_by=day"
            for one in (f"key={key}", f"project={other}", "customer=c7", "tag=team=t1")
        ),
        *(f"logs?{one}" for one in ("", f"key={key}", f"project={other}", "customer=c7", "tag=team=t1")),
        *(f"logs?{one}" for one in ("model=lab/m1", "failed=true", f"cursor={rows // 2}", "order=oldest")),
        f"logs?key={key}&model=lab/m5",  # They never occur together.
        f"logs?tag=team=t1&key={key}&failed=true",
        f"logs/req_{rows // 3:024x}",
    ]
    pages = [
        *(f"?range={span}&by={by}" for span in ("1h", "24h", "90d") for by in ("model", "key", "tag")),
        *(f"requests?{one}" for one in ("", "failed=true", f"key={key}&model=lab/m5", f"cursor={rows // 2}")),
        f"requests/req_{rows // 3:024x}",
        *("keys", "projects", "budgets", "routes", "models", "files", "caches", "batches", "playground"),
    ]
    return [*(f"admin/{path}" for path in reports), *(f"console/{path}" for path in pages)]


def repeat(database: Path, rows: int) -> None:
    new_id = "printf('req_%024x', seq + :shift)"
    changed = {"seq": "seq + :shift", "id": new_id, "entry": f"replace(entry, id, {new_id})"}
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000")
        for shift in range(_SAMPLE, rows, _SAMPLE):
            for table in (requests, request_tags):
                names = table.columns.keys()
                values = ", ".join(changed.get(name, name) for name in names)
                connection.execute(
                    f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE seq <= :n",
                    {"shift": shift, "n": min(_SAMPLE, rows - shift)},
                )
            print(f"\r{shift + _SAMPLE:,} rows", end="", file=sys.stderr)
    print(file=sys.stderr)


async def main(rows: int) -> int:
    empty = dragoman.contender([Pair("openai-chat", "openai-chat")], [])
    with tempfile.TemporaryDirectory() as scratch:
        queries = await fill(Path(scratch), rows)

        def prepare(home: Path, port: int, mock_origin: str) -> Launch:
            (home / "data").symlink_to(scratch)
            return empty.prepare(home, port, mock_origin)

        mock, slowest = MockProvider(), 0.0
        jar = aiohttp.CookieJar(unsafe=True)  # The default one keeps no cookies for an IP address.
        headers = {"Authorization": f"Bearer {dragoman.ADMIN_KEY}"}
        async with (
            mock.serving(),
            running(replace(empty, name="full log", prepare=prepare), mock.origin) as full,
            running(replace(empty, name="empty log"), mock.origin) as fresh,
            aiohttp.ClientSession(headers=headers, raise_for_status=True, cookie_jar=jar) as session,
        ):
            print(f"ready in {full.ready_seconds:.2f} s")
            await session.post(f"{full.origin}/console/sign-in", data={"admin_key": dragoman.ADMIN_KEY})
            for query in queries:
                samples = []
                for _ in range(5):
                    began = time.perf_counter()
                    await (await session.get(f"{full.origin}/{query}")).read()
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

"""Speed and memory of large batches against the mock: `python -m benchmarks.batch [ITEMS ...]`.

With `--embed`, the items are texts for the embedded model.
"""

import argparse
import asyncio
import dataclasses
import json
import statistics
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Contender, Launch, running
from benchmarks.mock_provider import MockProvider
from benchmarks.process_tree import cpu_seconds, resident_bytes
from benchmarks.scripts import MODEL, chat_response
from dragoman.cli import places

_LEAST_RATE = 1000
_MOST_GROWTH_MB = 30
_MOST_SLOWING = 1.5
_TEXT = "Say in one sentence what review {} is about. " + "The parcel came late, but whole. " * 6


class _Echo(MockProvider):
    async def _answer(self, method: str, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        writer.write(chat_response(json.loads(body)["messages"][0]["content"]))


def _contender() -> Contender:
    """It finds the embedded models where the caller's own gateway would."""
    plain = dragoman.contender([], [])

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        launch = plain.prepare(home, port, mock_origin)
        launch.environment["DRAGOMAN_MODELS_DIR"] = str(places.models_dir())
        return launch

    return dataclasses.replace(plain, prepare=prepare)


async def _lines(count: int, embed: bool) -> AsyncIterator[bytes]:
    for number in range(count):
        content = {
            "parts": [{"text": f"Review {number}: the parcel came late." if embed else _TEXT.format(number)}]
        }
        request = {"content": content} if embed else {"contents": [content]}
        yield json.dumps({"key": str(number), "request": request}).encode() + b"\n"


async def _measure(mock: MockProvider, count: int, embed: bool) -> tuple[float, float]:
    """Items a second, and megabytes at the peak."""
    model = "local/embed" if embed else f"mock-openai-chat/{MODEL}"
    async with (
        running(_contender(), mock.origin) as gateway,
        aiohttp.ClientSession(
            gateway.origin, headers={"x-goog-api-key": gateway.key}, raise_for_status=True
        ) as session,
    ):

        async def post(path: str, **body: Any) -> Any:
            return await (await session.post(path, **body)).json()

        async def live_call() -> float:
            began, content = time.perf_counter(), {"parts": [{"text": "Hello"}]}
            method, body = ("embed", {"content": content}) if embed else ("generate", {"contents": content})
            await post(f"/v1beta/models/{model}:{method}Content", json=body)
            return time.perf_counter() - began

        await live_call()
        file = (await post("/upload/v1beta/files?uploadType=media", data=_lines(count, embed)))["file"]
        began, cpu, peak, waits = time.perf_counter(), cpu_seconds(gateway.pid), 0, []
        batch = await post(
            f"/v1beta/models/{model}:{'asyncBatchEmbedContent' if embed else 'batchGenerateContent'}",
            json={"batch": {"inputConfig": {"fileName": file["name"]}}},
        )
        while not batch["done"]:
            await asyncio.sleep(0.1)
            peak = max(peak, resident_bytes(gateway.pid))
            waits.append(await live_call())
            batch = await (await session.get(f"/v1beta/{batch['name']}")).json()
        seconds, cpu = time.perf_counter() - began, cpu_seconds(gateway.pid) - cpu

        number = 0
        async for line in (
            await session.get(f"/v1beta/{batch['response']['responsesFile']}:download")
        ).content:
            expected = b'"embedding"' if embed else _TEXT.format(number).encode()
            if json.loads(line)["key"] != str(number) or expected not in line:
                raise SystemExit(f"result {number} is wrong: {line[:300]!r}")
            number += 1
        if number != count:
            raise SystemExit(f"{number} results for {count} items")
    print(
        f"{count} items: {seconds:.1f} s, {count / seconds:.0f} a second, "
        f"{cpu / count * 1e6:.0f} µs of CPU each, {peak / 2**20:.0f} MB at the peak; "
        f"a live call takes {statistics.median(waits) * 1000:.1f} ms (median)"
    )
    return count / seconds, peak / 2**20


async def main(counts: list[int], embed: bool) -> int:
    mock = _Echo()
    async with mock.serving():
        figures = [await _measure(mock, count, embed) for count in counts]
    (first_rate, first_peak), (rate, peak) = figures[0], figures[-1]
    met = rate > max(_LEAST_RATE, first_rate / _MOST_SLOWING) and peak - first_peak < _MOST_GROWTH_MB
    return int(not (met or embed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=int, nargs="*")
    parser.add_argument("--embed", action="store_true")
    options = parser.parse_args()
    sys.exit(
        asyncio.run(main(options.items or ([1000] if options.embed else [10_000, 100_000]), options.embed))
    )

"""A long stored conversation's space and time: `python -m benchmarks.conversations [TURNS]`."""

import argparse
import asyncio
import dataclasses
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Launch, running
from benchmarks.mock_provider import MockProvider
from benchmarks.scripts import MODEL, chat_response

_MOST_ADDED_MS = 20
_MOST_SPACE_GROWTH = 1.1
_SAMPLES = 20
_TEXT = "Turn {:06}. " + "The parcel came late, but whole. " * 6


class _Counter(MockProvider):
    """Answers with the number of turns that it was shown."""

    async def _answer(self, method: str, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        writer.write(chat_response(_TEXT.format(body.count(b'"user"'))))


async def main(turns: int) -> int:
    mock, plain, homes = _Counter(), dragoman.contender([], []), []

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        homes.append(home)
        return plain.prepare(home, port, mock_origin)

    def space() -> int:
        return sum(path.stat().st_size for path in homes[0].rglob("*.tape"))

    async with (
        mock.serving(),
        running(dataclasses.replace(plain, prepare=prepare), mock.origin) as gateway,
        aiohttp.ClientSession(
            gateway.origin, headers={"authorization": f"Bearer {gateway.key}"}, raise_for_status=True
        ) as session,
    ):

        async def turn(number: int, previous: str | None) -> tuple[str, float]:
            body = {"model": f"mock-openai-chat/{MODEL}", "input": _TEXT.format(number)}
            began = time.perf_counter()
            response = await session.post("/v1/responses", json=body | {"previous_response_id": previous})
            reply: Any = await response.json()
            if reply["output"][0]["content"][0]["text"] != _TEXT.format(number):
                raise SystemExit(f"turn {number} reached the model with the wrong history")
            return reply["id"], (time.perf_counter() - began) * 1000

        ids: list[str] = []
        times, sizes = [], [0]
        for number in range(1, turns + 1):
            id, taken = await turn(number, ids[-1] if ids else None)
            ids.append(id)
            times.append(taken)
            if number in (turns // 2, turns):
                sizes.append(space())
        alone = statistics.median([(await turn(1, None))[1] for _ in range(_SAMPLES)])
        # Going backwards, no turn finds its history in memory.
        numbers = range(turns - 2, turns - 2 - _SAMPLES, -1)
        cold = statistics.median([(await turn(number + 1, ids[number - 1]))[1] for number in numbers])

    added, growth = statistics.median(times[-_SAMPLES:]) - alone, (sizes[2] - sizes[1]) / sizes[1]
    print(
        f"{turns} turns: {sizes[2] / turns:.0f} bytes each; the later half takes {growth:.2f} of the first's "
        f"space. A first turn takes {alone:.1f} ms; the last add {added:.1f} ms, "
        f"or {cold - alone:.1f} ms when read from disk (medians)"
    )
    return int(added > _MOST_ADDED_MS or growth > _MOST_SPACE_GROWTH)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turns", type=int, nargs="?", default=1000)
    sys.exit(asyncio.run(main(max(parser.parse_args().turns, 2 * _SAMPLES))))

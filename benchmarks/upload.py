"""Memory and speed of a large upload and its download: `python -m benchmarks.upload [MIB]`."""

import asyncio
import random
import sys
import time
from collections.abc import AsyncIterator

import aiohttp
import psutil

from benchmarks.gateways import dragoman
from benchmarks.gateways.process import running

_PIECE_MB = 8  # As Google's SDKs send.
_LIMIT_MB = 50


async def main(megabytes: int) -> int:
    block = random.Random(0).randbytes(_PIECE_MB << 20)
    count, worst = megabytes // _PIECE_MB, 0.0

    async def blocks(number: int) -> AsyncIterator[bytes]:
        for _ in range(number):
            yield block

    for label, requests in ((f"{_PIECE_MB} MiB requests", count), ("one request", 1)):
        async with (
            running(dragoman.contender([], []), "http://127.0.0.1:9") as gateway,
            aiohttp.ClientSession(headers={"x-goog-api-key": gateway.key}, raise_for_status=True) as session,
        ):
            process = psutil.Process(gateway.pid)
            idle, began = process.memory_info().rss, time.perf_counter()
            opening = {"X-Goog-Upload-Protocol": "resumable"}
            url = (await session.post(f"{gateway.origin}/upload/v1beta/files", headers=opening)).headers[
                "X-Goog-Upload-URL"
            ]
            for number in range(requests):
                headers = {
                    "X-Goog-Upload-Command": "upload, finalize" if number == requests - 1 else "upload",
                    "X-Goog-Upload-Offset": str(number * len(block)),
                }
                reply = await session.post(url, data=blocks(count // requests), headers=headers)
            file, uploaded = (await reply.json())["file"], time.perf_counter()
            content = (await session.get(f"{file['uri']}:download")).content
            if sum([len(piece) async for piece in content.iter_any()]) != count * len(block):
                raise SystemExit("the download is not the size of the upload")
            with open(f"/proc/{gateway.pid}/status") as status:
                peak = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
            worst = max(worst, added := (peak - idle) / 2**20)
            rates = megabytes / (uploaded - began), megabytes / (time.perf_counter() - uploaded)
            print(f"{label}: {added:.0f} MB at the peak; {rates[0]:.0f} MiB/s up, {rates[1]:.0f} MiB/s down")
    return int(worst >= _LIMIT_MB)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 2048)))

"""Latency under load while the first of two providers fails in each way: `python -m benchmarks.faults`."""

import asyncio
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

from aiohttp import web

from benchmarks.gateways import dragoman
from benchmarks.gateways.process import Launch, running
from benchmarks.traffic import client_session

FAULTS = ("refusing", "hanging", "429", "500", "garbage")
_CLIENTS, _ANSWER_SECONDS = 32, 0.05
_NORMAL_SECONDS, _DETECTION_SECONDS, _FAULTY_SECONDS = 3, 6, 6
_QUESTION = {"model": "both", "messages": [{"role": "user", "content": "Hello"}]}
_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
_REPLY = {
    "id": "c",
    "model": "m",
    "choices": [_CHOICE],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1},
}


class Provider:
    fault = ""

    async def start(self) -> str:
        self.runner = web.ServerRunner(
            web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        await request.read()
        if self.fault.isdigit():
            return web.json_response({"error": {"message": "No"}}, status=int(self.fault))
        await asyncio.sleep(3600 if self.fault == "hanging" else _ANSWER_SECONDS)
        return web.Response(body=b"<html>") if self.fault == "garbage" else web.json_response(_REPLY)


async def measure(fault: str) -> bool:
    first, second, plain = Provider(), Provider(), dragoman.contender([], [])
    config = '[routes]\nboth = ["first/m", "second/m"]\n'
    for name, provider in (("first", first), ("second", second)):
        config += f'[providers.{name}]\ndialect = "openai-chat"\nbase_url = "{await provider.start()}"\n'
        config += f'[models."{name}/m"]\ninput_per_million = 1\noutput_per_million = 1\n'

    def prepare(home: Path, port: int, mock_origin: str) -> Launch:
        launch = plain.prepare(home, port, mock_origin)
        (home / "dragoman.toml").write_text(config)
        return launch

    calls: list[tuple[float, float, int]] = []  # When each began, how long it took, and its status.
    async with (
        running(replace(plain, prepare=prepare), "http://127.0.0.1") as gateway,
        client_session() as session,
    ):
        headers, fault_at = {"Authorization": f"Bearer {gateway.key}"}, time.monotonic() + _NORMAL_SECONDS

        async def keep_asking() -> None:
            while (began := time.monotonic()) < fault_at + _DETECTION_SECONDS + _FAULTY_SECONDS:
                async with session.post(
                    f"{gateway.origin}/v1/chat/completions", json=_QUESTION, headers=headers
                ) as reply:
                    await reply.read()
                calls.append((began - fault_at, time.monotonic() - began, reply.status))

        async def break_first() -> None:
            await asyncio.sleep(_NORMAL_SECONDS)
            first.fault = fault
            if fault == "refusing":
                await first.runner.cleanup()

        await asyncio.gather(break_first(), *(keep_asking() for _ in range(_CLIENTS)))
    await second.runner.cleanup()
    await first.runner.cleanup()
    normal = statistics.median(took for at, took, _ in calls if at < 0)
    after = statistics.median(took for at, took, _ in calls if at > _DETECTION_SECONDS)
    failed, slowest = sum(status != 200 for *_, status in calls), max(took for _, took, _ in calls)
    print(
        f"{fault:9} {failed} of {len(calls)} failed; median {normal * 1000:.1f} ms before, "
        f"{after * 1000:.1f} ms after ({after / normal - 1:+.1%}); slowest {slowest:.2f} s"
    )
    return not failed and after <= 1.1 * normal


if __name__ == "__main__":
    met = [asyncio.run(measure(fault)) for fault in FAULTS]
    sys.exit(not all(met))

"""A provider on loopback that answers as a test tells it to."""

import asyncio
import json
import threading
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Answer:
    """`chunks` are written one by one; a number among them is a pause in seconds."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    cut: bool = False


def whole(document, status=200, **headers):
    body = document if isinstance(document, str) else json.dumps(document)
    return Answer([body], status, {"content-type": "application/json", **headers})


def stream(*events, cut=False):
    """Objects become events; text is sent as it is."""
    chunks = [f"data: {json.dumps(event)}\n\n" if isinstance(event, dict) else event for event in events]
    return Answer(chunks, headers={"content-type": "text/event-stream"}, cut=cut)


def named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def named_events(events):
    return stream(*(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events))


class MockProvider:
    def __init__(self, host="127.0.0.1"):
        self.seen = []
        self._answers = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._runner = self._call(self._start(host))
        self.url = f"http://{host}:{self._runner.addresses[0][1]}"

    def answer(self, *answers):
        """Given in order; the last one repeats. A function gets the request and returns an answer."""
        self._answers, self.seen = list(answers), []

    @property
    def body(self):
        return self.seen[-1].body

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, host):
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, host, 0, backlog=2048).start()
        return runner

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(request.raw_path, headers, await request.content.read())
        self.seen.append(seen)
        answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        answer = answer(seen) if callable(answer) else answer
        response = web.StreamResponse(status=answer.status, headers=answer.headers)
        try:
            for chunk in answer.chunks:
                if isinstance(chunk, int | float):
                    await asyncio.sleep(chunk)
                    continue
                await response.prepare(request)
                await response.write(chunk.encode() if isinstance(chunk, str) else chunk)
            if answer.cut:
                await asyncio.sleep(0.05)
                request.transport.abort()
        except (asyncio.CancelledError, ConnectionError):
            seen.hung_up.set()
        return response

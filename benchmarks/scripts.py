"""What the mock provider expects of a call, and the ways in which it can deliver the answer."""

import asyncio
import json
from urllib.parse import unquote

from benchmarks.checks import check_upstream_request
from benchmarks.conversation import Answer
from benchmarks.dialects import ProviderDialect
from benchmarks.errors import MALFORMED, WrongMessage
from benchmarks.workloads import Workload

MODEL = "bench-model"

_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_LAST_CHUNK = b"0\r\n\r\n"
_OPENING_EVENTS = 8  # Enough to hold some text in every dialect.
_FLOOD_LIMIT = 2**29  # Spares the machine when a gateway buffers without bound.


def json_response(status: str, body: bytes) -> bytes:
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def reply_writes(dialect: ProviderDialect, answer: Answer, stream: bool) -> list[bytes]:
    """An HTTP response, with a chunk for each event."""
    if not stream:
        return [json_response("200 OK", dialect.write_reply(answer, MODEL))]
    writes = [b"%x\r\n%b\r\n" % (len(event), event) for event in dialect.write_stream(answer, MODEL)]
    writes[0] = _STREAM_HEAD + writes[0]
    writes[-1] += _LAST_CHUNK
    return writes


class Script:
    """Answers as the workload says: in one write, or an event at a time."""

    def __init__(self, dialect: ProviderDialect, workload: Workload) -> None:
        self.calls = 0
        self.fault: WrongMessage | None = None
        self._dialect = dialect
        self._workload = workload
        self._path = dialect.path(MODEL, workload.request.stream)
        self._last_whole_body: bytes | None = None
        self._writes = reply_writes(dialect, workload.answer, workload.request.stream)

    async def answer(self, path: str, body: bytes, writer: asyncio.StreamWriter) -> None:
        self.calls += 1
        try:
            self._check(unquote(path), body)
        except WrongMessage as fault:
            self.fault = fault
            raise
        await self._deliver(writer)

    def _check(self, path: str, body: bytes) -> None:
        if path != self._path:
            raise WrongMessage(f"the upstream path is {path}, not {self._path}")
        # Parsing a repeat would take the harness longer than the request takes the gateway.
        if body == self._last_whole_body:
            return
        try:
            received = self._dialect.read_request(path, body, MODEL)
        except MALFORMED as error:
            raise WrongMessage(f"malformed upstream request ({error!r:.200}): {body[:200]!r}") from error
        check_upstream_request(received, self._workload.request)
        self._last_whole_body = body

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        if not self._workload.event_gap:
            _write(writer, b"".join(self._writes))
            return
        _write(writer, self._writes[0])
        for data in self._writes[1:]:
            # No catching up after a late event: two sent together would cost the gateway one read.
            await asyncio.sleep(self._workload.event_gap)
            _write(writer, data)


class HeldScript(Script):
    """Begins each stream, and ends it only on `release`."""

    def __init__(self, dialect: ProviderDialect, workload: Workload, release: asyncio.Event) -> None:
        super().__init__(dialect, workload)
        self._release = release

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        _write(writer, b"".join(self._writes[:_OPENING_EVENTS]))
        await self._release.wait()
        _write(writer, b"".join(self._writes[_OPENING_EVENTS:]))


class FloodScript(Script):
    """Repeats the middle of a stream for as long as the gateway will take it."""

    bytes_sent = 0
    cut_off = False

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        _write(writer, b"".join(self._writes[:_OPENING_EVENTS]))
        middle = b"".join(self._writes[_OPENING_EVENTS:-_OPENING_EVENTS])
        try:
            while self.bytes_sent < _FLOOD_LIMIT:
                _write(writer, middle)
                self.bytes_sent += len(middle)
                await writer.drain()
                await asyncio.sleep(0)  # drain() yields only when the socket is full.
        except ConnectionError:
            self.cut_off = True
            raise


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError("the gateway hung up")
    writer.write(data)


def chat_response(text: str) -> bytes:
    """A whole reply in OpenAI's chat dialect, for mocks that make up their own answers."""
    message = {"role": "assistant", "content": text}
    reply = {
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 60, "completion_tokens": 60},
    }
    return json_response("200 OK", json.dumps(reply).encode())

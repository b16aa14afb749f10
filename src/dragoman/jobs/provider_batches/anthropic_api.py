"""Anthropic's Message Batches."""

import contextlib
import io
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from datetime import datetime
from typing import ClassVar
from urllib.parse import quote

from msgspec import Raw, Struct

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.anthropic.write_request import VERSION
from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.wire import encode
from dragoman.jobs.provider_batches.api import CLOCK_SLACK_SECONDS, BatchApi, Ended, Result

_PATH = "/v1/messages/batches"


class _Batch(Struct):
    id: str
    processing_status: str = ""
    created_at: datetime | None = None
    request_counts: dict[str, int] = {}


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _Outcome(Struct):
    type: str
    message: Raw = Raw(b"null")
    error: Raw = Raw(b"null")


class _Line(Struct):
    custom_id: str
    result: _Outcome


def _place(handle: str | None) -> str:
    return f"{_PATH}/{quote(handle or '', safe='')}"


class AnthropicBatches(BatchApi):
    headers: ClassVar[Mapping[str, str]] = dict(VERSION)

    def line(self, label: str, outgoing: Outgoing) -> bytes:
        return encode({"custom_id": label, "params": Raw(outgoing.encoded())})

    async def submit(self, lines: list[bytes], headers: Mapping[str, str]) -> str:
        body = io.BytesIO(b'{"requests":[%s]}' % b",".join(lines))
        return (await self.ask(_Batch, "POST", _PATH, body, headers)).id

    async def _recent(self) -> AsyncIterator[_Batch]:
        after, since = "", self.chunk.created_at - CLOCK_SLACK_SECONDS
        while (page := await self.ask(_Page, "GET", f"{_PATH}?limit=100{after}")).data:
            for batch in page.data:
                if batch.created_at and batch.created_at.timestamp() < since:
                    return
                yield batch
            if not page.has_more:
                return
            after = f"&after_id={quote(page.data[-1].id, safe='')}"

    async def find(self, taken: Collection[str | None]) -> str | None:
        """A batch carries no name of ours, so only its results tell it from a stranger's of its size."""
        undecided = False
        async for batch in self._recent():
            if batch.id in taken or sum(batch.request_counts.values()) != self.chunk.total:
                continue
            if batch.processing_status != "ended":
                undecided = True
            elif await self._is_ours(batch.id):
                return batch.id
        if undecided:
            raise GatewayError(Fault.CONFLICT, "A batch that may be this one has not ended")
        return None

    async def _is_ours(self, handle: str) -> bool:
        try:
            async with contextlib.aclosing(self._lines(handle)) as lines:
                first = await anext(lines, None)
        except GatewayError as error:
            if error.status == 404:  # Its owner has just deleted it.
                return False
            raise
        return first is not None and first.custom_id.startswith(self.chunk.id)

    def _lines(self, handle: str | None) -> AsyncGenerator[_Line, None]:
        return self.lines(f"{_place(handle)}/results", _Line)

    async def poll(self) -> Ended | None:
        batch = await self.ask(_Batch, "GET", _place(self.chunk.handle))
        return Ended(self._results()) if batch.processing_status == "ended" else None

    async def _results(self) -> AsyncIterator[Result]:
        async for line in self._lines(self.chunk.handle):
            if line.result.type == "succeeded":
                yield line.custom_id, bytes(line.result.message)
            elif line.result.type == "errored":  # With 200, the error's type gives the status.
                yield line.custom_id, self.remote.side.read_error(200, bytes(line.result.error))

    async def cancel(self) -> None:
        await self.ask(object, "POST", f"{_place(self.chunk.handle)}/cancel")

    async def erase(self) -> None:
        if self.chunk.handle:
            await self.remove(_place(self.chunk.handle))

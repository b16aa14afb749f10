"""Gemini's batch mode. Requests go inline, so there is no file to upload or to lose track of."""

import io
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any
from urllib.parse import quote

from msgspec import Raw, Struct

from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.wire import encode
from dragoman.jobs.provider_batches.api import BatchApi, Ended, Result, decoded

_EMBED = ":batchEmbedContents"
_ENDINGS = ("_SUCCEEDED", "_FAILED", "_CANCELLED", "_EXPIRED")
_CANCELLED, _EXHAUSTED = 1, 8
_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}  # By google.rpc.Code


class _Line(Struct):
    key: str = ""
    metadata: dict[str, Any] | None = None
    response: Raw = Raw(b"null")
    error: dict[str, Any] | None = None


class _Inlined(Struct):
    inlinedResponses: list[_Line] = []


class _Output(Struct):
    inlinedResponses: _Inlined | None = None
    responsesFile: str | None = None


class _Metadata(Struct):
    displayName: str = ""
    state: str = ""
    output: _Output | None = None


class _Operation(Struct):
    name: str
    done: bool = False
    metadata: _Metadata | None = None
    response: _Output | None = None
    error: dict[str, Any] | None = None


class _Page(Struct):
    operations: list[_Operation] = []
    nextPageToken: str | None = None


class _Embedded(Struct):
    embedding: Any = None
    usageMetadata: Any = None
    tokenCount: int | str | None = None


def _as_batch_of_one(response: Raw) -> bytes:
    reply = decoded(response, _Embedded)
    counted = {"promptTokenCount": int(reply.tokenCount or 0)} if str(reply.tokenCount).isdecimal() else None
    return encode({"embeddings": [reply.embedding], "usageMetadata": reply.usageMetadata or counted})


class GeminiBatches(BatchApi):
    most_items = 1000  # The results come in one reply.

    @staticmethod
    def takes(outgoing: Outgoing) -> bool:
        document = outgoing.document
        return not outgoing.path.endswith(_EMBED) or len(document) == len(document["requests"]) == 1

    @property
    def _embeds(self) -> bool:
        return self.chunk.path.endswith(_EMBED)

    @property
    def _place(self) -> str:
        return f"/v1beta/{quote(self.chunk.handle or '')}"

    def line(self, label: str, outgoing: Outgoing) -> bytes:
        request = outgoing.document["requests"][0] if self._embeds else Raw(outgoing.encoded())
        return encode({"request": request, "metadata": {"key": label}})

    async def submit(self, lines: list[bytes], headers: Mapping[str, str]) -> str:
        method = "asyncBatchEmbedContent" if self._embeds else "batchGenerateContent"
        form = b'{"batch":{"displayName":"%s","inputConfig":{"requests":{"requests":[%s]}}}}'
        body = io.BytesIO(form % (self.chunk.id.encode(), b",".join(lines)))
        path = f"{self.chunk.path.rpartition(':')[0]}:{method}"
        return (await self.ask(_Operation, "POST", path, body, headers)).name

    async def find(self, taken: Collection[str | None]) -> str | None:
        after = ""
        while True:
            page = await self.ask(_Page, "GET", f"/v1beta/batches?pageSize=100{after}")
            for each in page.operations:
                if each.metadata and each.metadata.displayName == self.chunk.id:
                    return each.name
            if not page.nextPageToken:
                return None
            after = f"&pageToken={quote(page.nextPageToken, safe='')}"

    async def poll(self) -> Ended | None:
        operation = await self.ask(_Operation, "GET", self._place)
        batch = operation.metadata or _Metadata()
        if not (operation.done or batch.state.endswith(_ENDINGS)):
            return None
        busy = (operation.error or {}).get("code") == _EXHAUSTED
        return Ended(self._results(batch.output or operation.response or _Output()), busy)

    async def _lines(self, output: _Output) -> AsyncIterator[_Line]:
        for line in output.inlinedResponses.inlinedResponses if output.inlinedResponses else ():
            yield line
        if file := output.responsesFile:
            async for line in self.lines(f"/download/v1beta/{quote(file)}:download?alt=media", _Line):
                yield line

    async def _results(self, output: _Output) -> AsyncIterator[Result]:
        async for line in self._lines(output):
            label = line.key or str((line.metadata or {}).get("key"))
            if line.error is None and line.response != Raw(b"null"):
                yield label, _as_batch_of_one(line.response) if self._embeds else bytes(line.response)
            elif line.error and (code := line.error.get("code")) != _CANCELLED:
                status = _STATUSES.get(code, code if code >= 400 else 500) if isinstance(code, int) else 500
                yield label, self.failure(status, {**line.error, "code": status})

    async def cancel(self) -> None:
        await self.ask(object, "POST", f"{self._place}:cancel", b"{}")

    async def erase(self) -> None:
        if self.chunk.handle:
            await self.remove(self._place)

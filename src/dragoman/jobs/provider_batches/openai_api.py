"""OpenAI's batch API: a file of requests in, and files of results and errors out."""

import io
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any
from urllib.parse import quote

from aiohttp import FormData
from msgspec import Raw, Struct

from dragoman.dialects.common.sides import Outgoing
from dragoman.dialects.common.wire import encode
from dragoman.jobs.provider_batches.api import CLOCK_SLACK_SECONDS, BatchApi, Ended, Result

_MARK = "dragoman_chunk"
_ENDINGS = ("completed", "failed", "expired", "cancelled")


class _Errors(Struct):
    data: list[dict[str, Any]] | None = None


class _Object(Struct):
    """A batch or a file."""

    id: str
    created_at: float | None = None
    status: str | None = None
    filename: str | None = None
    metadata: dict[str, Any] | None = None
    errors: _Errors | None = None
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None


class _Page(Struct):
    data: list[_Object]
    has_more: bool = False


class _Response(Struct):
    body: Raw
    status_code: int = 200


class _Line(Struct):
    custom_id: str
    response: _Response | None = None


class OpenAIBatches(BatchApi):
    @staticmethod
    def takes(outgoing: Outgoing) -> bool:
        # A batch may embed 50,000 inputs in all.
        inputs = outgoing.document.get("input") if outgoing.path == "/embeddings" else None
        return not isinstance(inputs, list) or len(inputs) * OpenAIBatches.most_items <= 50_000

    @property
    def _place(self) -> str:
        return f"/batches/{quote(self.chunk.handle or '', safe='')}"

    def line(self, label: str, outgoing: Outgoing) -> bytes:
        line = {"custom_id": label, "method": "POST", "url": f"/v1{outgoing.path}"}
        # Parts that were never decoded keep the client's own line breaks between their values.
        return encode({**line, "body": Raw(outgoing.encoded())}).translate(None, b"\r\n")

    async def submit(self, lines: list[bytes], headers: Mapping[str, str]) -> str:
        form = FormData({"purpose": "batch"})
        content = io.BytesIO(b"\n".join([*lines, b""]))
        form.add_field("file", content, filename=f"{self.chunk.id}.jsonl", content_type="application/jsonl")
        upload = form()
        file = await self.ask(_Object, "POST", "/files", upload, {"Content-Type": upload.content_type})
        order = {"input_file_id": file.id, "endpoint": f"/v1{self.chunk.path}", "completion_window": "24h"}
        body = encode({**order, "metadata": {_MARK: self.chunk.id}})
        return (await self.ask(_Object, "POST", "/batches", body, headers)).id

    async def _recent(self, path: str) -> AsyncIterator[_Object]:
        after, since = "", self.chunk.created_at - CLOCK_SLACK_SECONDS
        while (page := await self.ask(_Page, "GET", path + after)).data:
            for each in page.data:
                yield each
            if not page.has_more or (page.data[-1].created_at or since) < since:
                return
            after = f"&after={quote(page.data[-1].id, safe='')}"

    async def find(self, taken: Collection[str | None]) -> str | None:
        async for batch in self._recent("/batches?limit=100"):
            if (batch.metadata or {}).get(_MARK) == self.chunk.id:
                return batch.id
        return None

    async def poll(self) -> Ended | None:
        batch = await self.ask(_Object, "GET", self._place)
        codes = [each.get("code") for each in (batch.errors and batch.errors.data) or ()]
        busy = "token_limit_exceeded" in codes
        return Ended(self._results(batch), busy) if batch.status in _ENDINGS else None

    async def _results(self, batch: _Object) -> AsyncIterator[Result]:
        for file in filter(None, (batch.output_file_id, batch.error_file_id)):
            async for line in self.lines(f"/files/{quote(file, safe='')}/content", _Line):
                if response := line.response:  # Otherwise it never ran.
                    status, body = response.status_code, bytes(response.body)
                    yield line.custom_id, body if status < 300 else self.remote.side.read_error(status, body)

    async def cancel(self) -> None:
        await self.ask(object, "POST", f"{self._place}/cancel")

    async def erase(self) -> None:
        if self.chunk.handle:
            batch = await self.ask(_Object, "GET", self._place)
            files = [batch.input_file_id, batch.output_file_id, batch.error_file_id]
        else:
            uploads = self._recent("/files?purpose=batch&limit=100")
            files = [file.id async for file in uploads if file.filename == f"{self.chunk.id}.jsonl"]
        for file in filter(None, files):
            await self.remove(f"/files/{quote(file, safe='')}")

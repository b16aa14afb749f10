"""The three batch APIs, as `dragoman batch` uses them."""

import codecs
import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec

from dragoman.cli.admin_client import AdminClient
from dragoman.cli.terminal import CommandError
from dragoman.core.errors import GatewayError
from dragoman.jobs.lines import check_opening

Document = dict[str, Any]

_NO_MODEL = "--model: required, as this file's lines name none; `dragoman models` lists them"
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Status(NamedTuple):
    total: int
    succeeded: int
    failed: int
    ended: bool
    results: list[str]  # The paths to download.
    problem: str | None = None


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        for piece in file:
            yield from (line.removeprefix(codecs.BOM_UTF8).strip() for line in piece.splitlines())


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _entries(path: Path) -> Iterator[Document]:
    """A line that is no object is left for the gateway to report."""
    for line in _lines(path):
        try:
            entry = msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue
        if isinstance(entry, dict):
            yield entry


class Form(ABC):
    collection: str
    cancel_suffix = "/cancel"
    listed_as, id_field = "data", "id"
    holder: str  # The member of a line that holds its request.
    shows_progress = True

    def __init__(self, path: Path, first: Document, model: str | None) -> None:
        self.path, self.first, self.model = path, first, model

    def models(self) -> set[str]:
        if self.model:
            return {self.model}
        named = (_member(entry.get(self.holder), "model") for entry in _entries(self.path))
        if not (names := {name for name in named if isinstance(name, str) and name}):
            raise CommandError(_NO_MODEL)
        return names

    def _with_model(self, line: bytes) -> bytes:
        """A line that holds no request is left for the gateway to report."""
        if self.model:
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
                entry = _members(line)
                request = _members(entry[self.holder]) | {"model": self.model}
                return msgspec.json.encode(entry | {self.holder: request})
        return line

    @contextlib.contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile() if self.model else self.path.open("rb") as file:
            if self.model:
                file.writelines(self._with_model(line) + b"\n" for line in _lines(self.path))
                file.seek(0)
            yield file

    @abstractmethod
    async def create(self, client: AdminClient, label: str, headers: Document) -> Document: ...

    @abstractmethod
    def is_labelled(self, batch: Document, label: str) -> bool: ...

    @abstractmethod
    def status(self, batch: Document) -> Status: ...

    def id_of(self, batch: Document) -> str:
        return str(batch[self.id_field]).rpartition("/")[2]


@contextlib.asynccontextmanager
async def _deleting(client: AdminClient, path: str) -> AsyncIterator[None]:
    """A batch keeps its own copy of the file that it was made from."""
    try:
        yield
    finally:
        with contextlib.suppress(CommandError):
            await client.fetch("DELETE", path)


class Gemini(Form):
    collection, cancel_suffix, holder = "/gemini/v1beta/batches", ":cancel", "request"
    listed_as, id_field = "operations", "name"

    def models(self) -> set[str]:
        named = _member(self.first.get(self.holder, self.first), "model")
        self.model = (self.model or (named if isinstance(named, str) else "")).removeprefix("models/")
        if not self.model:
            raise CommandError(_NO_MODEL)
        return {self.model}

    async def create(self, client: AdminClient, label: str, headers: Document) -> Document:
        embeds = _member(self.first.get(self.holder, self.first), "content")
        method = "asyncBatchEmbedContent" if embeds else "batchGenerateContent"
        raw = {"X-Goog-Upload-Protocol": "raw", "Content-Type": "application/jsonl"}
        with self._opened() as file:
            upload = await client.fetch("POST", "/gemini/upload/v1beta/files", data=file, headers=raw)
        name, path = upload["file"]["name"], f"/gemini/v1beta/models/{quote(self.model or '')}:{method}"
        async with _deleting(client, f"/gemini/v1beta/{name}"):
            body = {"batch": {"displayName": label, "inputConfig": {"fileName": name}}}
            batch: Document = await client.fetch("POST", path, json=body, headers=headers)
        return batch

    def is_labelled(self, batch: Document, label: str) -> bool:
        return bool(batch["metadata"]["displayName"] == label)

    def status(self, batch: Document) -> Status:
        counts, file = (
            batch["metadata"]["batchStats"],
            _member(batch["metadata"].get("output"), "responsesFile"),
        )
        total, succeeded, failed = (
            int(counts[name]) for name in ("requestCount", "successfulRequestCount", "failedRequestCount")
        )
        results = [f"/gemini/v1beta/{file}:download?alt=media"] if file else []
        return Status(
            total, succeeded, failed, batch["done"], results, _member(batch.get("error"), "message")
        )


class OpenAI(Form):
    collection, holder = "/openai/v1/batches", "body"

    async def create(self, client: AdminClient, label: str, headers: Document) -> Document:
        endpoint = self.first.get("url") or "/v1/chat/completions"
        fields = {"endpoint": endpoint, "completion_window": "24h", "metadata": {"label": label}}
        with self._opened() as file:
            form = aiohttp.FormData({"purpose": "batch"})
            form.add_field("file", file, filename="batch.jsonl", content_type="application/jsonl")
            fields["input_file_id"] = (await client.fetch("POST", "/openai/v1/files", data=form))["id"]
        async with _deleting(client, f"/openai/v1/files/{fields['input_file_id']}"):
            batch: Document = await client.fetch("POST", self.collection, json=fields, headers=headers)
        return batch

    def is_labelled(self, batch: Document, label: str) -> bool:
        return bool(_member(batch.get("metadata"), "label") == label)

    def status(self, batch: Document) -> Status:
        counts, state = batch["request_counts"], batch["status"]
        stopped = state in ("failed", "expired", "cancelled")
        files = filter(None, [batch["output_file_id"], batch["error_file_id"]])
        results = [f"/openai/v1/files/{file}/content" for file in files]
        problem = (
            batch["errors"]["data"][0]["message"]
            if batch["errors"]
            else f"The batch is {state}"
            if stopped
            else None
        )
        return Status(
            counts["total"],
            counts["completed"],
            counts["failed"],
            stopped or state == "completed",
            results,
            problem,
        )


class Anthropic(Form):
    collection, holder = "/anthropic/v1/messages/batches", "params"
    shows_progress = False

    def models(self) -> set[str]:
        self._requests()
        return super().models()

    def _requests(self) -> list[bytes]:
        """Its API takes one document, so a line that is not JSON cannot fail alone."""
        for number, line in enumerate(lines := list(_lines(self.path)), 1):
            try:
                _members(line or b"{}")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                raise CommandError(f"{self.path}: line {number} is not a JSON object") from None
        return [self._with_model(line) for line in lines if line]

    async def create(self, client: AdminClient, label: str, headers: Document) -> Document:
        body = aiohttp.BytesPayload(b'{"requests":[%s]}' % b",".join(self._requests()))
        batch: Document = await client.fetch("POST", self.collection, data=body, headers=headers)
        return batch

    def is_labelled(self, batch: Document, label: str) -> bool:
        """Its batches carry no label. One that is new since we began and has the same size is ours."""
        return self.status(batch).total == len(self._requests())

    def status(self, batch: Document) -> Status:
        counts, ended = batch["request_counts"], batch["processing_status"] == "ended"
        total, results = sum(counts.values()), [f"{self.collection}/{batch['id']}/results"]
        return Status(
            total, counts["succeeded"], total - counts["succeeded"] - counts["processing"], ended, results
        )


_FORMS: dict[str, type[Gemini | OpenAI | Anthropic]] = {
    "params": Anthropic,
    "body": OpenAI,
    "request": Gemini,
    "contents": Gemini,
    "content": Gemini,
}


def form_of(path: Path, model: str | None) -> Form:
    """The first line that has a known form decides."""
    if path.exists() and not path.is_file():
        raise CommandError(f"{path} is not a regular file, which a batch needs so that it can resume")
    try:
        with path.open("rb") as file:
            check_opening(file.read(4096))
    except GatewayError as error:
        raise CommandError(f"{path}: {error.message}") from None
    for entry in _entries(path):
        if form := next((form for member, form in _FORMS.items() if member in entry), None):
            return form(path, entry, model)
    raise CommandError(
        f'{path} holds no requests. Each line is {{"key", "request"}} (Gemini), '
        '{"custom_id", "url", "body"} (OpenAI) or {"custom_id", "params"} (Anthropic)'
    )

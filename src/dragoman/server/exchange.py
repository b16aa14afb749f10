"""One HTTP request and its reply, as the handlers see them."""

import contextlib
import math
import re
import string
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from msgspec import Struct

from dragoman.accounts.books import Books
from dragoman.accounts.purses import dollars
from dragoman.accounts.records import Key
from dragoman.accounts.tab import Tab
from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, malformed
from dragoman.core.models import ModelCard
from dragoman.core.requests import Attribution, BaseRequest
from dragoman.dialects.common.sides import ClientSide
from dragoman.dialects.common.wire import encode
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.background import Background
from dragoman.jobs.batches import Batches
from dragoman.jobs.studio import Studio
from dragoman.resources.shelf import Shelf
from dragoman.server.bodies import UNCHECKED_BYTES, check_values
from dragoman.server.connections import close_after
from dragoman.server.load import Load
from dragoman.server.reloading import Reloader
from dragoman.telemetry.observer import Telemetry

R = TypeVar("R", bound=BaseRequest)

JSON = "application/json"
_MAX_REPORT_LENGTH = 3000  # Proxies refuse replies with more than 4 to 8 KB of headers.
_SMALL_BODY_BYTES = 2**14  # No more than an open call costs anyway, so it is not counted.
_HEADER_SAFE = "/:@[]*$+=~"
_BUDGET_HEADERS = {
    "key": ("X-Key-Limit-USD", "X-Key-Limit-Remaining-USD", "X-Key-Limit-Warning"),
    "project": ("X-Project-Budget-Limit-USD", "X-Project-Budget-Remaining-USD", "X-Project-Budget-Warning"),
    "gateway": ("X-Budget-Limit-USD", "X-Credit-Balance-USD", "X-Budget-Warning"),
}
_PLAIN = f"{string.ascii_letters}{string.digits}_.[]".encode()
_INDEX = re.compile(r"\[\d+]")


class Services(Struct, frozen=True):
    gateway: Gateway
    books: Books
    shelf: Shelf
    studio: Studio
    batches: Batches
    reloader: Reloader
    background: Background
    telemetry: Telemetry
    load: Load


class Exchange:
    __slots__ = (
        "_recorded",
        "body_bytes",
        "books",
        "call",
        "client",
        "gateway",
        "http",
        "max_body",
        "path_values",
        "services",
        "tab",
    )

    tab: Tab  # Set once the key has been checked.

    def __init__(self, http: web.BaseRequest, services: Services, client: ClientSide) -> None:
        self.http = http
        self.services = services
        self.gateway = services.gateway
        self.books = services.books
        self.max_body = services.gateway.config.server.max_body_mb << 20
        self.client = client
        self.call = Call(client.name)
        self.path_values: dict[str, str] = {}
        self.body_bytes = 0  # Its share of the load.
        self._recorded = False

    def open_tab(self, key: Key) -> None:
        header = self.http.headers.get
        self.tab = Tab(self.books.directory, key, self.call)
        project = header("x-dragoman-project") or header("x-project-id")
        customer, tags = header("x-dragoman-customer"), header("x-dragoman-tags")
        if project or customer or tags:
            self.tab.attribute(Attribution((), project, customer, _read_tags(tags or "")))

    def open_call(self, operation: str, body: bytes, read: Callable[[bytes], R]) -> R:
        """Reads a model call. From here on it ends in the ledger, whatever becomes of it."""
        self.books.ledger.check_writable()
        call, tab = self.call, self.tab
        call.operation = operation
        if tracer := self.services.telemetry.tracer:
            tracer.receive(call, self.http)
        try:
            request = read(body)
            if request.attribution:
                tab.attribute(request.attribution)
        finally:
            if tab.stores_bodies:
                call.bodies = {}
                call.keep_body("request", body)
        return request

    def close_call(self) -> None:
        """Raises if the ledger cannot be written; the reply must then not be completed."""
        if self.call.operation and not self._recorded:
            self._recorded = True
            self.tab.release()
            self.books.ledger.record(self.tab)

    def hand_over(self) -> None:
        """The call may outlive this exchange, and the job that runs it puts it in the ledger."""
        self._recorded = True

    def close_failed_call(self) -> None:
        with contextlib.suppress(GatewayError):  # The entry waits in memory, and no answer rests on it.
            self.close_call()

    async def body(self) -> bytes:
        """Reads the body without keeping it, as `request.read()` would for as long as a stream lasts."""
        http = self.http
        if (announced := http.content_length or 0) > _SMALL_BODY_BYTES:
            self._check_size(announced)
        if "Expect" in http.headers:
            await self.invite_body()
        content, pieces, size = http.content, [], 0
        try:
            while not content.at_eof():
                pieces.append(await content.readany())
                size += len(pieces[-1])
                if size > _SMALL_BODY_BYTES:
                    self._check_size(size)
                    self.count_body(size)
        except (HttpProcessingError, web.RequestPayloadError):
            raise malformed("", "its encoding is damaged or incomplete") from None
        body = b"".join(pieces)
        if size > UNCHECKED_BYTES:
            pieces.clear()
            check_values(body)
        return body.removeprefix(b"\xef\xbb\xbf")

    def count_body(self, size: int) -> None:
        self.services.load.body_bytes += size - self.body_bytes
        self.body_bytes = size

    async def invite_body(self) -> None:
        if "Expect" in self.http.headers:
            await self.http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.http.writer.output_size = 0

    @property
    def origin(self) -> str:
        """The gateway's address as this client knows it."""
        if public_url := self.gateway.config.server.public_url:
            return public_url.rstrip("/")
        secure = self.http.headers.get("X-Forwarded-Proto", self.http.scheme) == "https"
        return f"{'https' if secure else 'http'}://{quote(self.http.host, '[]:')}"

    def _check_size(self, size: int) -> None:
        if size > self.max_body:
            raise GatewayError(
                Fault.TOO_LARGE, f"The request body is larger than the limit of {self.max_body >> 20} MiB"
            )
        self.services.load.check_room(size - self.body_bytes, self.body_bytes)

    def model_cards(self) -> list[ModelCard]:
        return self.gateway.router.cards(self.tab)

    def model_card(self, name: str) -> ModelCard:
        return self.gateway.router.card(name, self.tab)

    def headers(self, content_type: str) -> dict[str, str]:
        call = self.call
        headers = {"Content-Type": content_type, "x-request-id": call.id}
        if call.model:
            headers["x-dragoman-model"] = (
                call.model if call.model.isascii() else quote(call.model, _HEADER_SAFE)
            )
            if call.dialect == "merge":
                headers["x-merge-model"], headers["x-merge-vendor"] = (
                    headers["x-dragoman-model"],
                    call.provider,
                )
        if call.operation and call.dialect == "merge":
            headers.update(_budget_headers(self.tab))
        if call.dialect == "anthropic":
            headers["request-id"] = call.id
        if call.cache_hit is not None:
            headers["x-dragoman-cache"] = "hit" if call.cache_hit else "miss"
        if call.output_cap:
            headers["x-dragoman-output-cap"] = str(call.output_cap)
        if call.losses.dropped:
            headers["x-dragoman-dropped"] = _report(call.losses.dropped)
        if call.losses.emulated:
            headers["x-dragoman-emulated"] = _report(call.losses.emulated)
        return headers

    def respond(self, body: bytes, content_type: str = JSON) -> web.Response:
        if self.call.bodies is not None:
            self.call.keep_body("reply", body)
        return web.Response(body=body, headers=self.headers(content_type))

    def respond_json(self, document: Any) -> web.Response:
        return self.respond(encode(document))

    def refuse(self, error: GatewayError) -> web.Response:
        # Their frames hold the body, in a cycle that only a rare collection would free.
        error.__context__ = error.__cause__ = None
        self.call.error = error.with_traceback(None)
        if not self.call.operation:
            self.services.telemetry.tally.add_refusal(error)
        reply, headers = self.client.write_error(error), self.headers(JSON)
        if error.retry_after is not None:
            headers["Retry-After"] = str(math.ceil(error.retry_after))
        body = encode(reply.body)
        if self.call.bodies is not None:
            self.call.keep_body("reply", body, anew=True)
        self.close_failed_call()
        if "Content-Encoding" in self.http.headers and not self.http.content.is_eof():
            close_after(self.http)
            self.http.protocol.close()  # The rest is thrown away as it comes, without being unpacked.
        return web.Response(status=reply.status, body=body, headers=headers)


def header_key(http: web.BaseRequest) -> str | None:
    header = http.headers.get
    if key := header("x-goog-api-key"):
        return key
    scheme, _, credentials = header("Authorization", "").partition(" ")
    if credentials and scheme.lower() == "bearer":
        return credentials.strip()
    return header("x-api-key") or header("api-key")


def _read_tags(header: str) -> tuple[tuple[str, str], ...]:
    pairs = (item.partition("=") for item in header.split(",") if item.strip())
    return tuple((unquote(name.strip()), unquote(value.strip())) for name, _, value in pairs)


def _budget_headers(tab: Tab) -> dict[str, str]:
    """Merge's names. Where a key or project has several budgets, the one with least left is shown."""
    headers, now = {}, time.time()
    purses = tab.purses
    for purse in sorted(purses, key=lambda purse: -purse.left(now)) if len(purses) > 1 else purses:
        if names := _BUDGET_HEADERS.get(purse.budget.scope):
            amount, left = purse.budget.amount, max(purse.left(now), 0)
            headers[names[0]], headers[names[1]] = dollars(amount)[1:], dollars(left)[1:]
            if left * 5 <= amount:
                headers[names[2]] = "approaching_limit" if left else "limit_reached"
    return headers


def _report(paths: Collection[str]) -> str:
    """Field names are the client's text, so they are escaped. A long list has its indexes folded."""
    text = ", ".join(paths)
    if (
        len(text) <= _MAX_REPORT_LENGTH // 3
        and text.isascii()
        and not "".join(paths).encode().translate(None, _PLAIN)
    ):
        return text
    if len(text) > _MAX_REPORT_LENGTH // 3:
        paths = dict.fromkeys(_INDEX.sub("[*]", "\0".join(paths)).split("\0"))
    text = ", ".join(quote(path[:200], _HEADER_SAFE) for path in paths)
    return (
        text if len(text) <= _MAX_REPORT_LENGTH else text[:_MAX_REPORT_LENGTH].rpartition(", ")[0] + ", ..."
    )

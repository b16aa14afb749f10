"""One HTTP request and its reply, as the handlers see them."""

import math
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from dragoman.core.calls import Call
from dragoman.core.errors import Fault, GatewayError, malformed
from dragoman.core.models import ModelCard
from dragoman.dialects.common.sides import ClientSide
from dragoman.dialects.common.wire import encode
from dragoman.gateway.pipeline import Gateway

JSON = "application/json"
_MAX_REPORT_LENGTH = 3000  # Proxies refuse replies with more than 4 to 8 KB of headers.
_HEADER_SAFE = "/:@[]*$+=~"
_INDEX = re.compile(r"\[\d+]")


class Exchange:
    __slots__ = ("_max_body", "call", "client", "gateway", "http", "path_values")

    def __init__(self, http: web.BaseRequest, gateway: Gateway, client: ClientSide, max_body: int) -> None:
        self.http = http
        self.gateway = gateway
        self.client = client
        self.call = Call(client.name)
        self.path_values: dict[str, str] = {}
        self._max_body = max_body

    async def body(self) -> bytes:
        """Reads the body without keeping it, as `request.read()` would for as long as a stream lasts."""
        http = self.http
        if (http.content_length or 0) > self._max_body:
            raise self._too_large()
        if "Expect" in http.headers:
            await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            http.writer.output_size = 0
        content, pieces, size = http.content, [], 0
        try:
            while not content.at_eof():
                pieces.append(await content.readany())
                size += len(pieces[-1])
                if size > self._max_body:
                    raise self._too_large()
        except (HttpProcessingError, web.RequestPayloadError):
            raise malformed("", "its encoding is damaged or incomplete") from None
        return b"".join(pieces).removeprefix(b"\xef\xbb\xbf")

    def _too_large(self) -> GatewayError:
        return GatewayError(
            Fault.TOO_LARGE, f"The request body is larger than the limit of {self._max_body >> 20} MiB"
        )

    def model_cards(self) -> list[ModelCard]:
        return self.gateway.catalog.cards

    def model_card(self, name: str) -> ModelCard:
        return self.gateway.catalog.card(name)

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
        if call.losses.dropped:
            headers["x-dragoman-dropped"] = _report(call.losses.dropped)
        if call.losses.emulated:
            headers["x-dragoman-emulated"] = _report(call.losses.emulated)
        return headers

    def respond(self, body: bytes, content_type: str = JSON) -> web.Response:
        return web.Response(body=body, headers=self.headers(content_type))

    def respond_json(self, document: Any) -> web.Response:
        return self.respond(encode(document))

    def refuse(self, error: GatewayError) -> web.Response:
        self.call.error = error.with_traceback(None)
        reply, headers = self.client.write_error(error), self.headers(JSON)
        if error.retry_after is not None:
            headers["Retry-After"] = str(math.ceil(error.retry_after))
        return web.Response(status=reply.status, body=encode(reply.body), headers=headers)


def _report(paths: Iterable[str]) -> str:
    """Field names are the client's text, so they are escaped. A long list has its indexes folded."""
    listed = [quote(path[:200], _HEADER_SAFE) for path in paths]
    if sum(map(len, listed)) + 2 * len(listed) > _MAX_REPORT_LENGTH // 3:
        listed = list(dict.fromkeys(_INDEX.sub("[*]", path) for path in listed))
    text = ", ".join(listed)
    return (
        text if len(text) <= _MAX_REPORT_LENGTH else text[:_MAX_REPORT_LENGTH].rpartition(", ")[0] + ", ..."
    )

"""Endpoints whose handlers' annotations say what they take and give, for checking and for OpenAPI."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches
from functools import cached_property, partial
from inspect import getdoc
from typing import Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web

from dragoman.accounts.administration import Administration
from dragoman.accounts.records import digest
from dragoman.accounts.registry import Registry
from dragoman.core.errors import GatewayError, malformed
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route

T = TypeVar("T")

MAX_FORM_BYTES = 2**20


class Endpoint:
    """A handler may ask for `admin`, `exchange`, `form` (the body), `query`, and the path's values."""

    def __init__(
        self, method: str, path: str, handler: Callable[..., Awaitable[Any]], admin_only: bool = True
    ) -> None:
        self.method = method
        self.path = path
        self.handler = handler
        self.summary = getdoc(handler) or ""
        self._admin_only = admin_only

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    def route(self) -> Route:
        return Route(self.method, self.path, self._serve, self._admin_only)

    async def _serve(self, exchange: Exchange) -> web.StreamResponse:
        registry, types = exchange.books.registry, self.types
        offered: dict[str, Any] = {
            "exchange": exchange,
            "admin": Administration(registry),
            **exchange.path_values,
        }
        if "form" in types:
            exchange.max_body = MAX_FORM_BYTES
            offered["form"] = convert(_parse(await exchange.body()), types["form"])
        if "query" in types:
            given = {
                name: value
                for name, value in exchange.http.query.items()
                if value and digest(value) != exchange.tab.key.digest  # Not the caller's own credential.
            }
            check_text(given.values(), "query")
            offered["query"] = convert(given, types["query"], strict=False)
        arguments = {name: value for name, value in offered.items() if name in types}
        if self.method == "GET" and "admin" in types:
            await exchange.books.catch_up()
        work = partial(self.handler, **arguments)
        result = await (work() if self.method == "GET" else change(registry, work))
        response = web.Response(status=204) if result is None else exchange.respond_json(result)
        response.headers["Cache-Control"] = "no-store"
        return response


async def change(registry: Registry, work: Callable[[], Awaitable[T]]) -> T:
    """A client that hangs up must not part a change in the database from its twin in memory."""

    async def locked() -> T | GatewayError:
        async with registry.lock:
            try:
                return await work()
            except GatewayError as error:
                return error

    result = await asyncio.shield(locked())
    if isinstance(result, GatewayError):
        raise result
    return result


def check_text(values: Iterable[str], field: str) -> None:
    if any("\0" in value or value.encode(errors="replace").decode() != value for value in values):
        raise malformed(field, "not valid text")


def _parse(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise malformed("", f"not valid JSON ({str(error).removeprefix('JSON is malformed: ')})") from None


def convert(value: Any, kind: Any, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        fields = kind.__struct_encode_fields__
        close = get_close_matches(unknown[1], fields, n=1)
        hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(fields)}"
        raise malformed(unknown[1][:80], f"unknown field; {hint}")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        raise malformed(missing[1], "this field is required")
    raise malformed(path.rstrip("`"), problem[0].lower() + problem[1:200])

"""The table of routes, and how a request finds its dialect and handler."""

import re
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache
from urllib.parse import unquote

from aiohttp import web
from msgspec import Struct

from dragoman.dialects.common.sides import ClientSide
from dragoman.server.exchange import Exchange

Handler = Callable[[Exchange], Awaitable[web.StreamResponse]]


class Route(Struct, frozen=True):
    """In a path, `{name}` matches one segment and `{name+}` any number of them."""

    method: str
    path: str
    handler: Handler
    admin_only: bool = False
    keyless: bool = False  # Its URL is the credential.


class Api(Struct, frozen=True):
    """One dialect's routes. `prefix` is a pattern for what comes before their paths."""

    client: ClientSide
    prefix: str
    routes: tuple[Route, ...]


class Match(Struct, frozen=True):
    client: ClientSide | None = None
    route: Route | None = None
    values: dict[str, str] = {}
    allowed_methods: tuple[str, ...] = ()


def _compile(prefix: str, path: str) -> re.Pattern[str]:
    pattern = re.sub(r"\{(\w+)(\+?)}", lambda slot: f"(?P<{slot[1]}>{'.+' if slot[2] else '[^/]+'})", path)
    return re.compile(f"(?:{prefix}){pattern}/?")


class Router:
    def __init__(self, apis: Iterable[Api]) -> None:
        """Where dialects share a path, the one that the request's headers suggest wins, then the first."""
        self._apis = [
            (
                api,
                re.compile(f"(?:{api.prefix})(?:/|$)"),
                [(_compile(api.prefix, each.path), each) for each in api.routes],
            )
            for api in apis
        ]
        self.match = lru_cache(maxsize=1024)(self._match)

    def _match(self, method: str, raw_path: str, suggested: str) -> Match:
        path = unquote(raw_path)
        owners = [entry for entry in self._apis if entry[1].match(path)]
        owners.sort(key=lambda entry: entry[0].client.name != suggested)
        wrong_method = None
        for api, _, routes in owners:
            found = [(route, match) for pattern, route in routes if (match := pattern.fullmatch(path))]
            for route, match in found:
                if route.method == method:
                    return Match(api.client, route, match.groupdict())
            if found and wrong_method is None:
                wrong_method = Match(
                    api.client, allowed_methods=tuple({route.method: 1 for route, _ in found})
                )
        return wrong_method or Match(owners[0][0].client if owners else None)

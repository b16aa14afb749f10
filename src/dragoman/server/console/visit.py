"""One request to the console: who may make it, what it says, and how it is answered."""

import csv
import hmac
import io
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from aiohttp import web

from dragoman.accounts.administration import Administration
from dragoman.core.cells import csv_cell
from dragoman.core.errors import Fault, GatewayError, malformed
from dragoman.server.admin.endpoints import MAX_FORM_BYTES, check_text, convert
from dragoman.server.admin.reports import name_of
from dragoman.server.console import sessions
from dragoman.server.console.rendering import render
from dragoman.server.exchange import Exchange
from dragoman.server.routes import Route

T = TypeVar("T")

PAGE_SIZE = 50
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Visit:
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.books = exchange.books
        self.admin = Administration(exchange.books.registry)
        self.token = exchange.http.cookies.get(sessions.COOKIE, "")
        self.csrf = ""  # Set once the session has been checked.
        self.query = {name: text for name, value in exchange.http.query.items() if (text := value.strip())}
        self.form: dict[str, str] = {}
        _, slash, self.path = exchange.http.rel_url.raw_path[1:].partition("/")
        # Links are relative, so they hold under whatever prefix a proxy has taken off.
        self.root = ("../" * self.path.count("/") or "./") if slash else "console/"

    def link(self, path: str = "", /, **query: Any) -> str:
        given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
        return self.root + path + (f"?{given}" if given else "")

    def varied(self, **changes: Any) -> str:
        """This page, with another query."""
        return self.link(self.path, **(self.query | {"done": None} | changes))

    def name(self, scope: str, subject: str) -> str:
        return name_of(self.books.directory, scope, subject) or subject

    def parsed(self, kind: type[T]) -> T:
        known = kind.__struct_fields__  # type: ignore[attr-defined]
        found: T = convert({name: self.query[name] for name in known if name in self.query}, kind, False)
        return found

    def paged(self, items: Iterable[T], text: Callable[[T], str]) -> dict[str, Any]:
        """One page of those whose text holds what was searched for."""
        wanted, cursor = self.query.get("q", "").casefold(), self.query.get("cursor", "0")
        if not cursor.isdecimal() or len(cursor) > 9:
            raise malformed("cursor", "not from an earlier page")
        found, end = [item for item in items if wanted in text(item).casefold()], int(cursor) + PAGE_SIZE
        return {"items": found[end - PAGE_SIZE : end], "cursor": end if end < len(found) else None}

    async def admit(self) -> bool:
        if not await sessions.is_open(self.books, self.token):
            return False
        self.csrf = sessions.csrf_token(self.books, self.token)
        return True

    async def read_form(self) -> None:
        self.exchange.max_body = MAX_FORM_BYTES
        body = (await self.exchange.body()).decode(errors="replace")
        self.form = {name: value.strip() for name, value in parse_qsl(body)}
        check_text(self.form.values(), "form")

    def check_origin(self, csrf: str) -> None:
        foreign = self.exchange.http.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if foreign or not hmac.compare_digest(csrf.encode(errors="replace"), self.csrf.encode()):
            problem = "This form is out of date, or came from another site. Reload the page and try again."
            raise GatewayError(Fault.FORBIDDEN, problem)

    def page(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        return _respond(render(template, visit=self, **values), "text/html", status)

    def redirect(self, location: str) -> web.Response:
        return web.Response(status=303, headers=_HEADERS | {"Location": location})

    def download(self, name: str, text: str, content_type: str = "text/plain") -> web.Response:
        response = _respond(text, content_type)
        response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
        return response

    def table(self, name: str, headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> web.Response:
        text = io.StringIO()
        csv.writer(text).writerows([headings, *(map(csv_cell, row) for row in rows)])
        # Without the mark, Excel does not read it as UTF-8.
        return self.download(f"{name}.csv", "\ufeff" + text.getvalue(), "text/csv")


View = Callable[[Visit], Awaitable[web.StreamResponse]]


def _respond(text: str, content_type: str, status: int = 200) -> web.Response:
    body = text.encode(errors="replace")
    return web.Response(
        body=body, status=status, content_type=content_type, charset="utf-8", headers=_HEADERS
    )


def page(method: str, path: str, view: View, public: bool = False) -> Route:
    """A route that a browser navigates to. Its errors are pages."""

    async def serve(exchange: Exchange) -> web.StreamResponse:
        visit = Visit(exchange)
        try:
            if not (public or await visit.admit()):
                back = visit.varied().removeprefix(visit.root) if method == "GET" else None
                return visit.redirect(visit.link("sign-in", next=back))
            check_text([*visit.query.values(), *exchange.path_values.values()], "address")
            if method == "POST":
                await visit.read_form()
                visit.check_origin(visit.form.get("csrf", ""))
            return await view(visit)
        except GatewayError as error:
            return visit.page("error", error.status, error=error)

    return Route(method, path, serve, keyless=True)


def action(path: str, view: View) -> Route:
    """A route that the console's script posts to, as the admin. Its errors are JSON."""

    async def serve(exchange: Exchange) -> web.StreamResponse:
        visit = Visit(exchange)
        if not await visit.admit():
            raise GatewayError(Fault.NO_KEY, "The session has ended. Reload the page and sign in again.")
        visit.check_origin(exchange.http.headers.get("x-csrf-token", ""))
        exchange.open_tab(exchange.books.directory.admin)
        return await view(visit)

    return Route("POST", path, serve, keyless=True)

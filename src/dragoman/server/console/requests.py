"""The request log, and one request."""

import contextlib
from urllib.parse import quote

import msgspec
from aiohttp import web

from dragoman.core.errors import Fault, GatewayError
from dragoman.server.admin.reports import LogQuery, LogView, get_log, list_logs
from dragoman.server.console.visit import Visit, page

_EXPORTED_PAGES, _EXPORTED_PAGE_SIZE = 40, 250
_SHOWN_CHARACTERS = 100_000
_BODIES = {"request": "The client sent", "provider_request": "The provider got", "reply": "The client got"}
_NOT_EXPORTED = ("bodies", "usage", "decision", "attempts")


async def _list(visit: Visit) -> web.Response:
    if wanted := visit.query.get("id"):
        return visit.redirect(visit.link(f"requests/{quote(wanted, safe='')}"))
    found = await list_logs(visit.exchange, visit.admin, visit.parsed(LogQuery))
    directory = visit.books.directory
    return visit.page(
        "requests",
        found=found,
        keys=[(key.id, key.name) for key in (directory.admin, *directory.keys.values())],
        projects=[(project.id, project.name) for project in directory.projects.values()],
        models=sorted({name for view in found.data for name in (view.model, view.route) if name}),
    )


async def _export(visit: Visit) -> web.Response:
    query, rows = visit.parsed(LogQuery), list[list[object]]()
    query.limit = _EXPORTED_PAGE_SIZE
    headings = [name for name in LogView.__struct_fields__ if name not in _NOT_EXPORTED]
    for _ in range(_EXPORTED_PAGES):
        found = await list_logs(visit.exchange, visit.admin, query)
        rows += [[getattr(view, name) for name in headings] for view in found.data]
        if found.next_cursor is None:
            break
        query.cursor = int(found.next_cursor)
    return visit.table("requests", headings, rows)


def _readable(body: str) -> str:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        if len(body) <= _SHOWN_CHARACTERS:
            return msgspec.json.format(body)
    return body


async def _show(visit: Visit) -> web.Response:
    call = await get_log(visit.exchange, visit.exchange.path_values["id"])
    texts = {name: _readable(getattr(call.bodies, name)) for name in _BODIES if call.bodies}
    bodies = [
        (name, _BODIES[name], text[:_SHOWN_CHARACTERS], len(text) > _SHOWN_CHARACTERS)
        for name, text in texts.items()
    ]
    return visit.page("request", call=call, bodies=bodies)


async def _body(visit: Visit) -> web.Response:
    values = visit.exchange.path_values
    call = await get_log(visit.exchange, values["id"])
    if call.bodies is None or values["body"] not in _BODIES:
        raise GatewayError(Fault.NOT_FOUND, "No such body was kept")
    return visit.download(f"{call.id}-{values['body']}.txt", getattr(call.bodies, values["body"]))


ROUTES = (
    page("GET", "/requests", _list),
    page("GET", "/requests.csv", _export),
    page("GET", "/requests/{id}", _show),
    page("GET", "/requests/{id}/{body}", _body),
)

"""Signing in and out, and what needs no session."""

import hmac
import re
from pathlib import Path

from aiohttp import web

from dragoman.accounts.records import digest
from dragoman.core.errors import Fault, GatewayError
from dragoman.server.console import sessions
from dragoman.server.console.visit import Visit, page

_STATIC = Path(__file__).with_name("static")
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILE_NAME = re.compile(rf"[a-z]+\.({'|'.join(_TYPES)})")
_OWN_PAGE = re.compile(r"[\w/-]*(?:\?[!-~]*)?", re.ASCII)


async def _sign_in_form(visit: Visit) -> web.Response:
    return visit.page("sign_in", problem=None)


async def _sign_in(visit: Visit) -> web.Response:
    if not hmac.compare_digest(digest(visit.form.get("admin_key", "")), visit.books.directory.admin.digest):
        return visit.page("sign_in", 401, problem="That is not this gateway's admin key.")
    wanted = visit.query.get("next", "")
    response = visit.redirect(visit.link(wanted if _OWN_PAGE.fullmatch(wanted) else ""))
    return _with_cookie(visit, response, await sessions.begin(visit.books), sessions.SECONDS)


async def _sign_out(visit: Visit) -> web.Response:
    await sessions.end(visit.books, visit.token)
    return _with_cookie(visit, visit.redirect(visit.link("sign-in")), "", 0)


def _with_cookie(visit: Visit, response: web.Response, token: str, seconds: int) -> web.Response:
    # Without a path, the browser takes the console's own as it sees it, prefix and all.
    secure = visit.exchange.origin.startswith("https:")
    response.set_cookie(
        sessions.COOKIE, token, max_age=seconds, path="", httponly=True, samesite="Lax", secure=secure
    )
    return response


async def _static(visit: Visit) -> web.StreamResponse:
    name = _FILE_NAME.fullmatch(visit.exchange.path_values["name"])
    if not (name and (_STATIC / name[0]).is_file()):
        return await _missing(visit)
    headers = {"Content-Type": f"{_TYPES[name[1]]}; charset=utf-8", "Cache-Control": "no-cache"}
    return web.FileResponse(_STATIC / name[0], headers=headers)


async def _missing(visit: Visit) -> web.Response:
    raise GatewayError(Fault.NOT_FOUND, "The console has no such page.")


ROUTES = (
    page("GET", "/sign-in", _sign_in_form, public=True),
    page("POST", "/sign-in", _sign_in, public=True),
    page("POST", "/sign-out", _sign_out),
    page("GET", "/static/{name}", _static, public=True),
    page("GET", "/{rest+}", _missing),
)

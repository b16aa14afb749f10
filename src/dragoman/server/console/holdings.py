"""Every project's files, caches and batches."""

import time
from typing import Any

from aiohttp import web
from sqlalchemy import ColumnElement, Table, func

from dragoman.core.batches import Batch
from dragoman.core.files import Cache, File
from dragoman.server.console.visit import PAGE_SIZE, Visit, page
from dragoman.store.rows import newest_first
from dragoman.store.schema import batches, caches, files


def _unexpired(column: ColumnElement[Any]) -> ColumnElement[bool]:
    return func.coalesce(column > time.time(), True)


async def _list(visit: Visit, kind: Any, table: Table, shown: ColumnElement[bool]) -> web.Response:
    if project := visit.query.get("project"):
        shown &= table.c.project == visit.admin.project(project).id
    # Through the ledger, as a batch's progress is in its journal.
    items, cursor = await visit.books.ledger.report(
        lambda open: newest_first(open, kind, table, shown, PAGE_SIZE, visit.query.get("cursor"))
    )
    return visit.page(table.name, items=items, cursor=cursor)


async def _files(visit: Visit) -> web.Response:
    shown = files.c.name.is_not(None) & (files.c.purpose != "held") & _unexpired(files.c.expires_at)
    return await _list(visit, File, files, shown)


async def _caches(visit: Visit) -> web.Response:
    return await _list(visit, Cache, caches, _unexpired(caches.c.expires_at))


async def _batches(visit: Visit) -> web.Response:
    return await _list(visit, Batch, batches, ~batches.c.deleted & _unexpired(batches.c.kept_until))


ROUTES = (page("GET", "/files", _files), page("GET", "/caches", _caches), page("GET", "/batches", _batches))

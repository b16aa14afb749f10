"""Rows as records, and pages of them."""

import re
import secrets
import time
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Double, Select, Table, bindparam, select

from dragoman.core.errors import invalid

R = TypeVar("R", bound=Struct)

# For statements that are built once, since building one costs more than running it.
NOW = bindparam("now", callable_=time.time, type_=Double)

_ID = re.compile(r"dg[0-9a-f]{30}")


def new_row_id() -> str:
    """In order of time, and of letters and digits only, which is all that Google's SDKs take."""
    return f"dg{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"


def is_row_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def records(connection: Connection, kind: type[R], query: Select[Any], **values: Any) -> list[R]:
    """`values` are for the query's parameters."""
    result = connection.execute(query, values)
    names = list(map(str, result.keys()))
    return [msgspec.convert(dict(zip(names, row, strict=True)), kind) for row in result.all()]


def newest_first(
    connection: Connection,
    kind: type[R],
    table: Table,
    where: ColumnElement[bool],
    size: int,
    token: str | None,
    reverse: bool = False,
    **values: Any,
) -> tuple[list[R], str | None]:
    """A page, and the token of the next. A token stays good when the list changes."""
    if token and not is_row_id(token):
        raise invalid("pageToken", "not a token from an earlier page")
    query = _page_query(table, where, bool(token), reverse)
    found: list[Any] = records(connection, kind, query, most=size + 1, after=token, **values)
    return found[:size], found[size - 1].id if len(found) > size else None


@lru_cache(maxsize=64)
def _page_query(table: Table, where: ColumnElement[bool], continued: bool, reverse: bool) -> Select[Any]:
    id, after = table.c.id, bindparam("after", type_=table.c.id.type)
    query = select(table).where(where).order_by(id if reverse else id.desc()).limit(bindparam("most"))
    return query.where(id > after if reverse else id < after) if continued else query

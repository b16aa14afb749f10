"""Rows as records, and pages of them."""

import re
import secrets
import time
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, Table, select

from dragoman.core.errors import invalid

R = TypeVar("R", bound=Struct)

_ID = re.compile(r"dg[0-9a-f]{30}")


def new_row_id() -> str:
    """In order of time, and of letters and digits only, which is all that Google's SDKs take."""
    return f"dg{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"


def is_row_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def records(connection: Connection, kind: type[R], query: Select[Any]) -> list[R]:
    return [msgspec.convert(row, kind, from_attributes=True) for row in connection.execute(query)]


def newest_first(
    connection: Connection,
    kind: type[R],
    table: Table,
    where: ColumnElement[bool],
    size: int,
    token: str | None,
    reverse: bool = False,
) -> tuple[list[R], str | None]:
    """A page, and the token of the next. A token stays good when the list changes."""
    query = select(table).where(where).order_by(table.c.id if reverse else table.c.id.desc()).limit(size + 1)
    if token:
        if not is_row_id(token):
            raise invalid("pageToken", "not a token from an earlier page")
        query = query.where(table.c.id > token if reverse else table.c.id < token)
    found: list[Any] = records(connection, kind, query)
    return found[:size], found[size - 1].id if len(found) > size else None

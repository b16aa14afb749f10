"""Recent sums by the minute, hour and day, for each model, project, key and tag. Charts read them."""

import time
from collections.abc import Sequence
from operator import add
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Connection, delete, func, select

from dragoman.accounts.entries import Summary
from dragoman.accounts.periods import DAY
from dragoman.store.database import insert_rows
from dragoman.store.schema import TREND_COUNTERS, trends

Scope = Literal["model", "project", "key", "tag"]
Counts = dict[str, int]

MINUTE, HOUR = 60, 3600
_KEPT_FOR = {MINUTE: 2 * HOUR, HOUR: 2 * DAY, DAY: 100 * DAY}
_ADD = 'ON CONFLICT (span, scope, "start", subject) DO UPDATE SET ' + ", ".join(
    f"{name} = trends.{name} + excluded.{name}" for name in TREND_COUNTERS
)
_SUMS = [func.sum(trends.c[name]) for name in TREND_COUNTERS]


class Additions:
    """What one fold adds. Rows only ever grow, so several processes can fold into one database."""

    def __init__(self) -> None:
        self._now = time.time()
        self._rows: dict[tuple[int, str, int, str], Sequence[int]] = {}

    def add(self, like: Summary, counts: Sequence[int]) -> None:
        """`counts` are of calls that ended in the same minute as `like`, on the same model and account."""
        rows = self._rows
        subjects = [("model", like.model), ("project", like.project), ("key", like.key)]
        subjects += [("tag", f"{name}={value}") for name, value in like.tags.items()]
        for span, kept in _KEPT_FOR.items():
            if (start := int(like.ended_at // span) * span) >= self._now - kept:
                for scope, subject in subjects:
                    row = (span, scope, start, subject)
                    rows[row] = tuple(map(add, rows[row], counts)) if row in rows else counts

    def store(self, connection: Connection) -> None:
        # In a fixed order, so that writers cannot deadlock.
        insert_rows(connection, trends, [(*row, *self._rows[row]) for row in sorted(self._rows)], _ADD)


def prune(connection: Connection) -> None:
    for span, kept in _KEPT_FOR.items():
        stale = trends.c.scope.in_(get_args(Scope)), trends.c.start < int(time.time()) - kept
        connection.execute(delete(trends).where(trends.c.span == span, *stale))


def _since(span: int, scope: Scope, start: int) -> ColumnElement[bool]:
    return (trends.c.span == span) & (trends.c.scope == scope) & (trends.c.start >= start)


def _counts(values: Sequence[Any]) -> Counts:
    return dict(zip(TREND_COUNTERS, map(int, values), strict=True))


def overall(connection: Connection, span: int, start: int) -> dict[int, Counts]:
    """The whole gateway's sums, by the start of each span that had calls."""
    query = select(trends.c.start, *_SUMS).where(_since(span, "model", start)).group_by(trends.c.start)
    return {at: _counts(values) for at, *values in connection.execute(query)}


def ranked(connection: Connection, span: int, start: int, scope: Scope, limit: int) -> dict[str, Counts]:
    """Each subject's sums: the costliest first, then the busiest."""
    order = func.sum(trends.c.cost).desc(), func.sum(trends.c.calls).desc(), trends.c.subject
    query = select(trends.c.subject, *_SUMS).where(_since(span, scope, start)).group_by(trends.c.subject)
    return {
        name: _counts(values) for name, *values in connection.execute(query.order_by(*order).limit(limit))
    }


def series(
    connection: Connection, span: int, start: int, scope: Scope, subjects: Sequence[str]
) -> dict[str, dict[int, Counts]]:
    found: dict[str, dict[int, Counts]] = {subject: {} for subject in subjects}
    query = select(trends.c.subject, trends.c.start, *(trends.c[name] for name in TREND_COUNTERS))
    for subject, at, *values in connection.execute(
        query.where(_since(span, scope, start), trends.c.subject.in_(subjects))
    ):
        found[subject][at] = _counts(values)
    return found

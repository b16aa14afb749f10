"""Sums of usage and cost by day and month, for the gateway and each project, key, customer and tag."""

from collections.abc import Iterable, Sequence
from operator import add
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, func, literal, literal_column, select, union_all

from dragoman.accounts import trends
from dragoman.accounts.entries import Summary
from dragoman.accounts.periods import DAY, END_OF_TIME, bounds
from dragoman.core.errors import invalid
from dragoman.store.database import insert_rows
from dragoman.store.schema import COUNTERS, totals

Grouping = Literal["day", "month", "model", "project", "key", "customer", "tag"]
Counts = dict[str, int]

_LONGEST_LATENCY_MS = 600_000  # Nobody waits for a longer call, such as an item of a provider's batch.
_ADD = 'ON CONFLICT (span, scope, "start", subject, project, model) DO UPDATE SET ' + ", ".join(
    f"{name} = totals.{name} + excluded.{name}" for name in COUNTERS
)


class Selection(Struct, frozen=True, kw_only=True):
    """`start` and `end` are midnights, and `end` is left out."""

    start: int = 0
    end: int = END_OF_TIME
    project: str | None = None
    model: str | None = None
    key: str | None = None
    customer: str | None = None
    tag: str | None = None  # name=value


def add_entries(connection: Connection, entries: Iterable[Summary]) -> None:
    alike: dict[tuple[Any, ...], list[Summary]] = {}
    for entry in entries:
        if entry.operation != "count":
            tags = tuple(entry.tags.items()) if entry.tags else ()
            group = (
                entry.ended_at // trends.MINUTE,
                entry.model,
                entry.project,
                entry.key,
                entry.customer,
                tags,
            )
            alike.setdefault(group, []).append(entry)
    rows: dict[tuple[Any, ...], Sequence[int]] = {}
    recent = trends.Additions()
    for (_, model, project, key, customer, tags), members in alike.items():
        sums, day = _sum(members), members[0].ended_at // DAY
        recent.add(members[0], sums)
        counts = sums[: len(COUNTERS)]
        subjects = [("gateway", "", ""), ("project", project, project), ("key", key, project)]
        subjects += [("customer", customer, project)] if customer else []
        subjects += [("tag", f"{name}={value}", project) for name, value in tags]
        for span, start in (("day", int(day) * DAY), ("month", bounds("month", day * DAY)[0])):
            for scope, subject, owner in subjects:
                row = (span, scope, start, subject, owner, model)
                rows[row] = tuple(map(add, rows[row], counts)) if row in rows else counts
    # In a fixed order, so that writers cannot deadlock.
    insert_rows(connection, totals, [(*row, *rows[row]) for row in sorted(rows)], _ADD)
    recent.store(connection)


def _sum(entries: list[Summary]) -> tuple[int, ...]:
    """In the order of TREND_COUNTERS."""
    served = errors = estimated = unpriced = given = made = read = written = reasoning = cost = 0
    timed = hits = saved = 0
    duration = 0.0
    for entry in entries:
        if entry.status >= 400:
            errors += 1
        elif entry.duration_ms <= _LONGEST_LATENCY_MS:
            timed += 1
            duration += entry.duration_ms
        if usage := entry.usage:
            served += 1
            estimated += entry.estimated
            unpriced += entry.unpriced
            given += usage.billed_input
            made += usage.billed_output
            read += usage.cache_read
            written += usage.cache_write + usage.cache_write_1h
            reasoning += usage.reasoning
            cost += entry.cost or 0
            saved += entry.saved
            if entry.cache_hit:
                hits += 1
    counts = served, errors, estimated, unpriced, given, made, read, written, reasoning, cost
    return *counts, len(entries), timed, int(duration * 1000), hits, saved


def total(connection: Connection, selection: Selection) -> Counts:
    found = grouped(connection, selection, None)
    return found[0][1] if found else dict.fromkeys(COUNTERS, 0)


def grouped(
    connection: Connection, selection: Selection, by: Grouping | None, limit: int | None = None
) -> list[tuple[Any, Counts]]:
    """Days and months come in order, and other groups with the costliest first."""
    scope, conditions = _conditions(selection, by)
    # The sum hides the column, or SQLite would walk every subject's rows by date to save itself a sort.
    narrowed = selection.project or selection.key or selection.customer or selection.tag
    date = totals.c.start + literal_column("0") if narrowed else totals.c.start
    columns = {
        "day": date,
        "month": date,
        "model": totals.c.model,
        "project": totals.c.project,
    }
    group = literal("") if by is None else columns.get(by, totals.c.subject)
    parts: list[Select[Any]] = []
    for span, start, end in _spans(selection.start, selection.end, by):
        # The rows of a part month all carry that part's start.
        label = literal(bounds("month", start)[0]) if (by, span) == ("month", "day") else group
        part = select(
            label.label("name"), *(func.sum(totals.c[name]).label(name) for name in COUNTERS)
        ).where(
            totals.c.span == span,
            totals.c.scope == scope,
            date >= start,
            date < end,
            *conditions,
        )
        parts.append(part.group_by(group) if by else part.having(func.count() > 0))
    if not parts:
        return []
    rows = union_all(*parts).subquery()
    order = [rows.c.name] if by in ("day", "month") else [func.sum(rows.c.cost).desc(), rows.c.name]
    query = select(rows.c.name, *(func.sum(rows.c[name]) for name in COUNTERS)).group_by(rows.c.name)
    return [
        (name, dict(zip(COUNTERS, map(int, counts), strict=True)))
        for name, *counts in connection.execute(query.order_by(*order).limit(limit))
    ]


def _conditions(selection: Selection, by: Grouping | None) -> tuple[str, list[ColumnElement[bool]]]:
    subjects = {"key": selection.key, "customer": selection.customer, "tag": selection.tag}
    named = [scope for scope, subject in subjects.items() if subject is not None or scope == by]
    if len(named) > 1:
        raise invalid(named[1], f"totals are kept apart for each {named[0]} and each {named[1]}; choose one")
    scope = named[0] if named else "project" if selection.project or by == "project" else "gateway"
    wanted = {"subject": subjects.get(scope), "project": selection.project, "model": selection.model}
    return scope, [totals.c[name] == value for name, value in wanted.items() if value is not None]


def _spans(start: int, end: int, by: Grouping | None) -> list[tuple[str, int, int]]:
    """Whole months where they fit, and days at either end."""
    if by == "day":
        return [("day", start, end)]
    first = min(start if bounds("month", start)[0] == start else bounds("month", start)[1], end)
    last = max(bounds("month", end)[0], first)
    spans = [("day", start, first), ("month", first, last), ("day", last, end)]
    return [span for span in spans if span[1] < span[2]]

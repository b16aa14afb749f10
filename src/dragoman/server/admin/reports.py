"""Endpoints for usage, the request log and the audit trail."""

from calendar import timegm
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict
from sqlalchemy import Connection

from dragoman.accounts import log, totals
from dragoman.accounts.administration import Administration
from dragoman.accounts.directory import Directory
from dragoman.accounts.entries import Bodies, Entry
from dragoman.accounts.periods import DAY, END_OF_TIME
from dragoman.accounts.records import ADMIN
from dragoman.core.calls import Attempt, Decision
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.core.usage import Usage
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.views import Page, PageSize, moment, usd
from dragoman.server.exchange import Exchange

Position = Annotated[int, Meta(ge=0, le=2**62)]


class Filters(Struct, kw_only=True, forbid_unknown_fields=True):
    key: str | None = None
    project: str | None = None
    customer: str | None = None
    tag: Annotated[str | None, Meta(description="As name=value.")] = None
    model: Annotated[
        str | None, Meta(description="The provider/model that served. For the log, also a route.")
    ] = None

    def resolved(self, admin: Administration) -> dict[str, Any]:
        """A mistyped key or project is an error, not an empty report."""
        return {
            "key": self.key if self.key in (None, ADMIN) else admin.key(self.key or "").id,
            "project": self.project and admin.project(self.project).id,
            "customer": self.customer,
            "tag": self.tag and (self.tag if "=" in self.tag else self.tag + "="),
            "model": self.model,
        }


class UsageQuery(Filters, kw_only=True):
    start: Annotated[date | None, Meta(description="The first day, in UTC.")] = None
    end: Annotated[date | None, Meta(description="The last day, which is included.")] = None
    group_by: totals.Grouping | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000, description="The most groups to list.")] = 1000


class Totals(Struct):
    requests: Annotated[int, Meta(description="Calls that a provider served, wholly or in part.")]
    errors: Annotated[int, Meta(description="Calls that were refused, failed or were abandoned.")]
    estimated_requests: int
    unpriced_requests: Annotated[int, Meta(description="Calls whose cost is missing from cost_usd.")]
    input_tokens: Annotated[int, Meta(description="With cached tokens.")]
    output_tokens: Annotated[int, Meta(description="With reasoning tokens.")]
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    cost_usd: Annotated[float | None, Meta(description="Null if no call has a known cost.")]


class Group(Totals):
    group: str
    name: str | None


class UsageReport(Totals):
    groups: list[Group]
    has_more: bool


def days(start: date | None, end: date | None) -> dict[str, Any]:
    if start and end and start > end:
        raise invalid("start", "is after the end")
    first = timegm(start.timetuple()) if start else 0
    after = timegm(end.timetuple()) + DAY if end else END_OF_TIME
    return {"start": min(max(first, 0), END_OF_TIME), "end": min(max(after, 0), END_OF_TIME)}


def figures(counts: totals.Counts) -> dict[str, Any]:
    unknown = not counts["cost"] and 0 < counts["unpriced_requests"] == counts["requests"]
    shown = {name: count for name, count in counts.items() if name != "cost"}
    return shown | {"cost_usd": None if unknown else usd(counts["cost"])}


def group_label(by: totals.Grouping, group: Any) -> str:
    if by in ("day", "month"):
        return moment(group).strftime("%Y-%m-%d" if by == "day" else "%Y-%m")
    return str(group)


def name_of(directory: Directory, by: str, group: str) -> str | None:
    records: Any = {"key": directory.keys, "project": directory.projects, "customer": directory.customers}
    record = records.get(by, {}).get(group)
    return record.name if record else None


async def get_usage(exchange: Exchange, admin: Administration, query: UsageQuery) -> UsageReport:
    """Sum requests, tokens and cost. Totals outlive the log."""
    selection, by = totals.Selection(**query.resolved(admin), **days(query.start, query.end)), query.group_by

    def read(connection: Connection) -> tuple[totals.Counts, list[tuple[Any, totals.Counts]]]:
        groups = totals.grouped(connection, selection, by, query.limit + 1) if by else []
        return totals.total(connection, selection), groups

    total, found = await exchange.books.ledger.report(read)
    groups = [
        Group(**figures(counts), group=group_label(by, group), name=name_of(admin.directory, by, group))
        for group, counts in found[: query.limit]
        if by
    ]
    return UsageReport(**figures(total), groups=groups, has_more=len(found) > query.limit)


class LogQuery(Filters, kw_only=True):
    failed: bool = False
    order: Literal["newest", "oldest"] = "newest"
    limit: PageSize = 50
    cursor: Position | None = None


class LogView(Struct):
    id: str
    started_at: datetime
    operation: str
    dialect: str
    key: str
    key_name: str
    project: str
    customer: str | None
    tags: dict[str, str]
    requested_model: str
    route: str | None
    model: str
    streamed: bool
    status: Annotated[
        int, Meta(description="Of the outcome, even if a stream began with 200. 499: abandoned.")
    ]
    error_code: str | None
    error: str | None
    duration_ms: float
    first_output_ms: float | None
    decision: Decision | None
    cache_hit: bool | None
    attempts: list[Attempt]
    input_tokens: int | None
    output_tokens: int | None
    usage: Usage | None
    cost_usd: float | None
    saved_usd: Annotated[float, Meta(description="By prompt caching, less what writing to the cache cost.")]
    estimated: bool
    unpriced: bool
    output_cap: int | None
    dropped: list[str]
    emulated: list[str]
    reply_dropped: list[str]
    reply_emulated: list[str]
    bodies: Annotated[Bodies | None, Meta(description="Only for one request, of a project that stores them.")]


class LogPage(Page[LogView]):
    latest_cursor: Annotated[
        str, Meta(description="With order=oldest, lists what comes after this page was made.")
    ]


def _log_view(directory: Directory, entry: Entry) -> LogView:
    fields, usage = asdict(entry), entry.usage
    ended_at, cost, saved = fields.pop("ended_at"), fields.pop("cost"), fields.pop("saved")
    return LogView(
        **fields,
        started_at=moment(ended_at - entry.duration_ms / 1000),
        key_name=name_of(directory, "key", entry.key) or entry.key,
        input_tokens=usage.billed_input if usage else None,
        output_tokens=usage.billed_output if usage else None,
        cost_usd=None if cost is None else usd(cost),
        saved_usd=usd(saved),
    )


async def list_logs(exchange: Exchange, admin: Administration, query: LogQuery) -> LogPage:
    """List calls. With several filters, a page can be short and still have more after it."""
    filters = query.resolved(admin)
    if query.model and "/" not in query.model:  # No model that serves has such a name.
        filters["requested_model"] = filters.pop("model")
    wanted, forwards = log.LogFilter(**filters, failed=query.failed), query.order == "oldest"
    page = await exchange.books.ledger.report(
        partial(log.page, wanted=wanted, position=query.cursor, forwards=forwards, limit=query.limit)
    )
    cursor = str(page.position) if page.has_more else None
    views = [_log_view(admin.directory, entry) for entry in page.entries]
    return LogPage(views, page.has_more, cursor, str(page.newest))


async def get_log(exchange: Exchange, id: str) -> LogView:
    """Show one call, by its x-request-id."""
    entry = await exchange.books.ledger.report(partial(log.find, request_id=id))
    if entry is None:
        raise GatewayError(Fault.NOT_FOUND, "There is no such request in the log")
    return _log_view(exchange.books.directory, entry)


class AuditQuery(Struct, forbid_unknown_fields=True):
    limit: PageSize = 100
    cursor: Position | None = None


class AuditView(Struct):
    seq: int
    at: datetime
    actor: str
    action: str
    subject: str
    details: dict[str, Any]


async def list_audit(exchange: Exchange, query: AuditQuery) -> Page[AuditView]:
    """List the admin's actions, newest first."""
    rows = await exchange.books.registry.audit_trail(query.cursor, query.limit + 1)
    views = [msgspec.convert(row | {"at": moment(row["at"])}, AuditView) for row in rows[: query.limit]]
    has_more = len(rows) > query.limit
    return Page(views, has_more, str(views[-1].seq) if has_more else None)


ENDPOINTS = (
    Endpoint("GET", "/usage", get_usage),
    Endpoint("GET", "/logs", list_logs),
    Endpoint("GET", "/logs/{id}", get_log),
    Endpoint("GET", "/audit", list_audit),
)

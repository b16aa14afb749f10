"""Merge's /tags and /usage. The admin key sees the gateway; any other, its own project or customer."""

from datetime import UTC, date, datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import Any

from msgspec import Struct

from dragoman.accounts import totals
from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.sides import Document
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.reports import days, group_label
from dragoman.server.admin.views import usd
from dragoman.server.exchange import Exchange

_DEFAULT_DAYS = 30
_MOST_ROWS = 10_000


class Dates(Struct):
    start: date | None = None
    end: date | None = None

    def __post_init__(self) -> None:
        self.end = self.end or datetime.now(UTC).date()
        self.start = self.start or max(self.end, date(2000, 1, 1)) - timedelta(_DEFAULT_DAYS - 1)


def _selection(exchange: Exchange, dates: Dates | None, **wanted: str) -> totals.Selection:
    tab = exchange.tab
    own = {} if tab.is_admin else {"project": tab.key.project, "customer": tab.key.customer}
    for name, value in own.items():
        if value and wanted.setdefault(name, value) != value:
            raise GatewayError(Fault.FORBIDDEN, f"This key belongs to another {name}")
    return totals.Selection(**wanted, **(days(dates.start, dates.end) if dates else {}))  # type: ignore[arg-type]


async def _grouped(
    exchange: Exchange, by: totals.Grouping, dates: Dates | None, **wanted: str
) -> list[tuple[str, totals.Counts]]:
    selection = _selection(exchange, dates, **wanted)
    if by == "tag" and selection.customer:
        raise GatewayError(Fault.FORBIDDEN, "A customer's key cannot see its project's tags")
    found = await exchange.books.ledger.report(
        partial(totals.grouped, selection=selection, by=by, limit=_MOST_ROWS)
    )
    return [(group_label(by, group), counts) for group, counts in found]


def _figures(*rows: totals.Counts) -> Document:
    given, made = (sum(row[name] for row in rows) for name in ("input_tokens", "output_tokens"))
    return {
        "total_spend_usd": usd(sum(row["cost"] for row in rows)),
        "request_count": sum(row["requests"] for row in rows),
        "unpriced_request_count": sum(row["unpriced_requests"] for row in rows),
        "total_prompt_tokens": given,
        "total_completion_tokens": made,
        "total_tokens": given + made,
    }


def _report(dates: Dates, rows: list[Document]) -> Document:
    return {"data": rows, "start": dates.start, "end": dates.end}


def _tag(tag: str) -> Document:
    name, _, value = tag.partition("=")
    return {"tag_key": name, "tag_value": value}


async def _tags(exchange: Exchange) -> Document:
    """Tags need no declaring: these are the ones that calls have carried."""
    tags = sorted(tag for tag, _ in await _grouped(exchange, "tag", None))
    data = [
        {"id": f"tag-{sha256(tag.encode()).hexdigest()[:16]}", "object": "tag", **_tag(tag)} for tag in tags
    ]
    return {"object": "list", "data": data, "has_more": False, "next_cursor": None}


async def _daily(exchange: Exchange, query: Dates, project: str = "", customer: str = "") -> Document:
    wanted = {"customer": customer} if customer else {}
    if project:
        found = exchange.books.directory.find_project(project)
        if found is None and exchange.tab.is_admin:
            raise GatewayError(Fault.NOT_FOUND, "There is no such project")
        wanted["project"] = found.id if found else project
    rows = await _grouped(exchange, "day", query, **wanted)
    return _report(query, [{"date": day, **_figures(counts)} for day, counts in rows])


async def _projects(exchange: Exchange, query: Dates) -> Document:
    projects = exchange.books.directory.projects
    rows = [
        {"project_id": project, "project_name": projects[project].name, **_figures(counts)}
        for project, counts in await _grouped(exchange, "project", query)
    ]
    return _report(query, rows) | {"unattributed_spend_usd": 0.0}  # Every call has a project.


async def _by_tag(exchange: Exchange, query: Dates) -> Document:
    return _report(
        query, [_tag(tag) | _figures(counts) for tag, counts in await _grouped(exchange, "tag", query)]
    )


async def _customers(exchange: Exchange, query: Dates) -> Document:
    rows = await _grouped(exchange, "customer", query)
    return _report(query, [{"customer_id": customer, **_figures(counts)} for customer, counts in rows])


async def _summary(exchange: Exchange, query: Dates, customer: str) -> dict[str, Any]:
    models = await _grouped(exchange, "model", query, customer=customer)
    projects = await _grouped(exchange, "project", query, customer=customer)
    providers: dict[str, list[totals.Counts]] = {}
    for model, counts in models:
        providers.setdefault(model.partition("/")[0], []).append(counts)
    total = _figures(*(counts for _, counts in models))
    return {
        "customer_id": customer,
        **total,
        "managed_spend_usd": 0.0,
        "byok_spend_usd": total["total_spend_usd"],  # The provider keys are always the operator's own.
        "models": [{"model": model, **_figures(counts)} for model, counts in models if model],
        "providers": [{"provider": name, **_figures(*rows)} for name, rows in providers.items() if name],
        "projects": [{"project_id": project, **_figures(counts)} for project, counts in projects],
        "start": query.start,
        "end": query.end,
    }


async def _customer_usage(exchange: Exchange, query: Dates, customer: str) -> Document:
    summary = await _summary(exchange, query, customer)
    return {
        "customer_byok_spend": 0.0,
        "organization_byok_spend": summary["total_spend_usd"],
        "merge_spend": 0.0,
        "request_count": summary["request_count"],
        **{
            f"per_{kind}": [{kind: row[kind], "spend": row["total_spend_usd"]} for row in summary[f"{kind}s"]]
            for kind in ("model", "provider")
        },
    }


ROUTES = [
    Endpoint("GET", path, handler, admin_only=False).route()
    for path, handler in (
        ("/tags", _tags),
        ("/usage/daily", _daily),
        ("/usage/projects", _projects),
        ("/usage/projects/{project}/daily", _daily),
        ("/usage/tags", _by_tag),
        ("/usage/customers", _customers),
        ("/usage/customers/{customer}/summary", _summary),
        ("/usage/customers/{customer}/daily", _daily),
        ("/customers/{customer}/usage", _customer_usage),
    )
]

"""`dragoman usage` and `logs`."""

from dataclasses import asdict, dataclass
from datetime import date
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

from cyclopts import Parameter, validators

from dragoman.cli import output
from dragoman.cli.options import DEFAULTS, Common, Flag

if TYPE_CHECKING:
    from dragoman.cli.admin_client import AdminClient

_FOLLOW_SECONDS = 0.5
_MOST_GROUPS = 100_000


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class Filters:
    key: Annotated[str | None, Parameter(help="A key's id.")] = None
    project: Annotated[str | None, Parameter(help="A project's id or name.")] = None
    customer: Annotated[str | None, Parameter(help="An end customer's id.")] = None
    tag: Annotated[str | None, Parameter(help="As name=value.")] = None
    model: Annotated[str | None, Parameter(help="The provider/model that served.")] = None


_NO_FILTERS = Filters()


def _total_cost(row: output.Row) -> str:
    partly = row["cost_usd"] is not None and row["unpriced_requests"]
    return output.money(row["cost_usd"]) + (f" + {partly:,} unpriced" if partly else "")


def _call_cost(row: output.Row) -> str:
    return "~" * row["estimated"] + output.money(row["cost_usd"]) if row["usage"] else ""


_USAGE_COLUMNS: output.Columns = {
    "requests": itemgetter("requests"),
    "errors": itemgetter("errors"),
    "input": itemgetter("input_tokens"),
    "cached": itemgetter("cache_read_tokens"),
    "output": itemgetter("output_tokens"),
    "cost": _total_cost,
}
_LOG_COLUMNS: output.Columns = {
    "time (UTC)": lambda row: output.when(row["started_at"]),
    "request": itemgetter("id"),
    "key": itemgetter("key_name"),
    "model": lambda row: row["model"] or row["requested_model"],
    "status": itemgetter("status"),
    "ms": lambda row: round(row["duration_ms"]),
    "input": itemgetter("input_tokens"),
    "output": itemgetter("output_tokens"),
    "cost": _call_cost,
    "note": lambda row: (row["error"] or "dropped " * bool(row["dropped"]) + ", ".join(row["dropped"]))[:80],
}


def usage(
    *,
    by: Literal["model", "day", "month", "project", "key", "customer", "tag"] = "model",
    start: Annotated[date | None, Parameter(help="The first day, in UTC.")] = None,
    end: Annotated[date | None, Parameter(help="The last day.")] = None,
    filters: Filters = _NO_FILTERS,
    common: Common = DEFAULTS,
) -> None:
    """Show requests, tokens and cost."""
    from dragoman.cli.admin_client import with_admin

    query = asdict(filters) | {"group_by": by, "start": start, "end": end, "limit": _MOST_GROUPS}
    report = with_admin(common, lambda admin: admin.call("GET", "/usage", **query))
    if common.json:
        output.print_json(report)
        return
    rows = [{by: row.pop("group"), "name": row.pop("name"), **row} for row in report["groups"]]
    if len(rows) > 1 and not common.csv:
        rows.append({by: "total", "name": None, **report})
    columns: output.Columns = {by: lambda row: row["name"] or row[by], **_USAGE_COLUMNS}
    output.show(common, rows, columns, "No calls match.")


def logs(
    request: Annotated[str | None, Parameter(help="Show all of one request, by its id.")] = None,
    /,
    *,
    limit: Annotated[int, Parameter(alias="-n", validator=validators.Number(gt=0))] = 20,
    failed: Annotated[Flag, Parameter(help="Only calls that did not succeed.")] = False,
    follow: Annotated[
        Flag, Parameter(alias="-f", help="Keep printing; with --json, an object a line.")
    ] = False,
    filters: Filters = _NO_FILTERS,
    common: Common = DEFAULTS,
) -> None:
    """Show the latest calls, oldest first."""
    from dragoman.cli.admin_client import with_admin

    query = asdict(filters) | {"failed": "true" if failed else None}
    if request:
        output.print_json(
            with_admin(common, lambda admin: admin.call("GET", f"/logs/{quote(request, safe='')}"))
        )
    elif follow:
        with_admin(common, lambda admin: _follow(admin, common, limit, query), needs_server=True)
    else:
        rows, _ = with_admin(common, lambda admin: admin.listed("/logs", limit, **query))
        output.show(common, rows[::-1], _LOG_COLUMNS, "No calls match.")


async def _follow(admin: "AdminClient", common: Common, limit: int, query: dict[str, Any]) -> None:
    import asyncio

    printer = output.Printer(common, _LOG_COLUMNS)
    rows, page = await admin.listed("/logs", limit, **query)
    printer.add(rows[::-1])
    cursor = page["latest_cursor"]
    while True:
        page = await admin.call("GET", "/logs", order="oldest", cursor=cursor, limit=1000, **query)
        printer.add(page["data"])
        cursor = page["next_cursor"] or page["latest_cursor"]
        if not page["has_more"]:
            await asyncio.sleep(_FOLLOW_SECONDS)

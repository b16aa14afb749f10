"""Spend, tokens, errors and latency over time, with budgets and health."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Literal

from aiohttp import web
from msgspec import Struct
from sqlalchemy import Connection

from dragoman.accounts import trends
from dragoman.accounts.periods import DAY
from dragoman.accounts.trends import HOUR, MINUTE, Counts
from dragoman.server.admin.reports import figures
from dragoman.server.admin.views import budget_view, usd
from dragoman.server.console.catalog import health_of_models
from dragoman.server.console.charts import Chart, Series, draw
from dragoman.server.console.rendering import compact, duration, money
from dragoman.server.console.visit import Visit, page
from dragoman.store.schema import TREND_COUNTERS

Range = Literal["1h", "24h", "7d", "30d", "90d"]

_RANGES: dict[Range, tuple[int, int]] = {
    "1h": (MINUTE, 60),
    "24h": (HOUR, 24),
    "7d": (DAY, 7),
    "30d": (DAY, 30),
    "90d": (DAY, 90),
}
_CHARTED, _LISTED, _RANKED, _EXPORTED = 5, 12, 1000, 100_000
_BUDGETS_SHOWN, _MODELS_SHOWN = 6, 12
_NOTHING = dict.fromkeys(TREND_COUNTERS, 0)


class Query(Struct):
    range: Range | None = None
    by: trends.Scope = "model"
    tag: str | None = None


class Report(Struct):
    range: Range
    overall: dict[int, Counts]
    ranked: dict[str, Counts]
    series: dict[str, dict[int, Counts]]
    tags: list[str]
    tag: str | None


def _starts(name: Range, now: float) -> range:
    span, count = _RANGES[name]
    end = (int(now // span) + 1) * span
    return range(end - count * span, end, span)


def _fitting_range(connection: Connection, now: float) -> Range:
    """A young gateway is shown by the minute, and a quiet one by the day."""
    hours = trends.overall(connection, HOUR, _starts("24h", now).start)
    if not hours:
        return "30d"
    minutes = trends.overall(connection, MINUTE, _starts("1h", now).start)
    return "1h" if _sum(minutes.values())["calls"] * 2 > _sum(hours.values())["calls"] else "24h"


def _read(query: Query, now: float, limit: int, connection: Connection) -> Report:
    name = query.range or _fitting_range(connection, now)
    starts = _starts(name, now)
    since = connection, starts.step, starts.start
    ranked, tags, tag = trends.ranked(*since, query.by, limit), [], None
    if query.by == "tag" and ranked:
        # A call can have several tags, so only the values of one add up.
        tags = list(dict.fromkeys(subject.partition("=")[0] for subject in ranked))
        tag = query.tag or tags[0]
        ranked = {subject: counts for subject, counts in ranked.items() if subject.startswith(f"{tag}=")}
    series = trends.series(*since, query.by, list(ranked)[:_CHARTED])
    return Report(name, trends.overall(*since), ranked, series, tags[:_LISTED], tag)


def _sum(parts: Collection[Counts]) -> Counts:
    return {name: sum(counts[name] for counts in parts) for name in TREND_COUNTERS}


def _latency(counts: Counts) -> float | None:
    return counts["duration_us"] / counts["timed"] / 1000 if counts["timed"] else None


_CHARTS: tuple[tuple[str, Callable[[Counts], float | None], Callable[[float], str]], ...] = (
    ("Spend", lambda counts: usd(counts["cost"]), money),
    ("Tokens", lambda counts: counts["input_tokens"] + counts["output_tokens"], compact),
    ("Errors", lambda counts: counts["errors"], compact),
    ("Latency", _latency, duration),
)


def _charts(report: Report, starts: range, label: Callable[[str], str]) -> tuple[list[Chart], dict[str, str]]:
    """The charts, and each colour's name."""
    drawn = [
        (label(subject), f"c{at}", [by_start.get(start, _NOTHING) for start in starts])
        for at, (subject, by_start) in enumerate(report.series.items())
    ]
    rest = []
    for at, start in enumerate(starts):
        whole, shown = report.overall.get(start, _NOTHING), _sum([counts[at] for *_, counts in drawn])
        rest.append({name: whole[name] - shown[name] for name in whole})
    if any(counts["calls"] for counts in rest):
        drawn.append(("Other", "rest", rest))
    charts = []
    for title, measure, spell in _CHARTS:
        series = [Series(name, colour, list(map(measure, counts))) for name, colour, counts in drawn]
        charts.append(draw(title, starts, series, spell, lines=measure is _latency))
    return charts, {colour: name for name, colour, _ in drawn}


def _figures(counts: Counts) -> dict[str, object]:
    shown = {name: count for name, count in figures(counts).items() if name not in ("timed", "duration_us")}
    saved = shown.pop("saved")
    return shown | {"saved_usd": usd(saved), "latency_ms": _latency(counts)}


async def _overview(visit: Visit) -> web.Response:
    if not visit.root.startswith("."):
        return visit.redirect(visit.varied())
    query, now = visit.parsed(Query), time.time()
    await visit.books.catch_up()
    report = await visit.books.ledger.report(partial(_read, query, now, _RANKED))

    def label(subject: str) -> str:
        return visit.name(query.by, subject) or "No model"

    charts, legend = _charts(report, _starts(report.range, now), label)
    budgets = list(map(budget_view, visit.books.directory.purses.values()))
    budgets.sort(key=lambda view: view.remaining_usd / view.limit_usd if view.limit_usd else 0)
    health = await health_of_models(visit)
    health.sort(key=lambda view: (view.status == "healthy", view.model))
    return visit.page(
        "overview",
        report=report,
        by=query.by,
        ranges=_RANGES,
        total=_figures(_sum(report.overall.values())),
        charts=charts,
        legend=legend,
        rows=[
            (name, label(name), _figures(counts)) for name, counts in list(report.ranked.items())[:_LISTED]
        ],
        budgets=budgets[:_BUDGETS_SHOWN],
        health=health[:_MODELS_SHOWN],
    )


async def _export(visit: Visit) -> web.Response:
    query = visit.parsed(Query)
    report = await visit.books.ledger.report(partial(_read, query, time.time(), _EXPORTED))
    rows = (
        [subject, visit.name(query.by, subject), *_figures(counts).values()]
        for subject, counts in report.ranked.items()
    )
    return visit.table(f"usage-by-{query.by}", [query.by, "name", *_figures(_NOTHING)], rows)


ROUTES = (page("GET", "", _overview), page("GET", "/usage.csv", _export))

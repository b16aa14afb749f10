"""`dragoman models`."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase
from operator import itemgetter
from pathlib import Path
from typing import Any

from dragoman.cli import output
from dragoman.cli.options import Common
from dragoman.cli.visits import Access, running_gateway

Document = dict[str, Any]

_KINDS = {
    "generateContent": "chat",
    "embedContent": "embedding",
    "predict": "image",
    "predictLongRunning": "video",
}
_COLUMNS: output.Columns = {
    "name": itemgetter("name"),
    "kind": itemgetter("kind"),
    "window": itemgetter("context_window"),
    "max output": itemgetter("max_output_tokens"),
    "input/M": lambda row: output.money(row["input_per_million"]),
    "output/M": lambda row: output.money(row["output_per_million"]) if row["kind"] == "chat" else "",
    "routes to": lambda row: (
        ", ".join(row["route"] or ())
        + ("" if row["strategy"] in (None, "priority") else f" ({row['strategy']})")
    ),
}


def show_models(
    words: Sequence[str], provider: str | None, only_routes: bool, config: Path | None, common: Common
) -> None:
    output.check_format(common)
    access = running_gateway(common, any_key=True) if common.url or not config else None
    rows = [
        row
        for row in (asyncio.run(_of_gateway(access)) if access else _of_config(config))
        if all(_matches(row["name"].lower(), word.lower()) for word in words)
        and (row["route"] or not only_routes)
        and (
            not provider
            or any(each.lower().startswith(f"{provider.lower()}/") for each in row["route"] or [row["name"]])
        )
    ]
    rows.sort(key=lambda row: (not row["route"], row["name"]))
    output.show(common, rows, _COLUMNS, "No models match. `dragoman check` shows which providers are on.")


def _matches(name: str, word: str) -> bool:
    return word in name or fnmatchcase(name, word) or fnmatchcase(name.partition("/")[2], word)


def _rows(
    listed: list[Document], prices: dict[str, Document], routes: dict[str, tuple[str, list[str]]]
) -> list[Document]:
    """`listed` is in Gemini's form. A route has the figures of its first model."""
    models = {model["name"].removeprefix("models/"): model for model in listed}
    rows = []
    for name in models | routes:
        strategy, members = routes.get(name, (None, []))
        like = name if name in models else members[0]
        model, price = models.get(like, {}), prices.get(like, {})
        kind = _KINDS[model.get("supportedGenerationMethods", ["generateContent"])[0]]
        rows.append(
            {
                "name": name,
                "kind": kind,
                "context_window": model.get("inputTokenLimit"),
                "max_output_tokens": model.get("outputTokenLimit"),
                "input_per_million": price.get("input_per_million"),
                "output_per_million": price.get("output_per_million") if kind == "chat" else None,
                "route": members or None,
                "strategy": strategy,
            }
        )
    return rows


def _of_config(path: Path | None) -> list[Document]:
    from dragoman.cli.setup import load_catalog
    from dragoman.dialects.gemini.models import write_model

    _, catalog = load_catalog(path)
    prices = {
        card.name: {
            "input_per_million": card.input_per_million,
            "output_per_million": card.output_per_million,
        }
        for card in catalog.cards
    }
    routes: dict[str, tuple[str, list[str]]] = {
        name: (route.strategy, catalog.check(name, route, [])) for name, route in catalog.routes.items()
    }
    return _rows(list(map(write_model, catalog.cards)), prices, routes)


async def _of_gateway(access: Access) -> list[Document]:
    """Gemini's list has the limits, and Merge's the prices and routes."""
    from dragoman.cli.admin_client import connected

    async with connected(access) as client:

        async def every(
            path: str, member: str, size: Document, cursor: str, following: str
        ) -> list[Document]:
            page = await client.fetch("GET", path, params=size)
            found: list[Document] = page.get(member, [])
            while page.get(following):
                page = await client.fetch("GET", path, params=size | {cursor: page[following]})
                found += page[member]
            return found

        listed = await every(
            "/gemini/v1beta/models", "models", {"pageSize": 1000}, "pageToken", "nextPageToken"
        )
        offers = await every("/merge/v1/models", "data", {"limit": 100}, "cursor", "next_cursor")
        policies = (await client.fetch("GET", "/merge/v1/routing/policies"))["data"]
    prices = {each["model"]: offer["pricing"] for each in offers for offer in each["vendors"].values()}
    routes = {
        each["name"]: (
            each["strategy"],
            [f"{member['provider']}/{member['model']}" for member in each["providers"]],
        )
        for each in policies
        if each["providers"]
    }
    return _rows(listed, prices, routes)

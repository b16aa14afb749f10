"""Routes, and models with their prices."""

from aiohttp import web

from dragoman.server.admin import routing
from dragoman.server.console.visit import Visit, page
from dragoman.telemetry.observer import HEALTH_LEVELS


async def health_of_models(visit: Visit) -> list[routing.HealthView]:
    """Another worker may have met a failure that this one has not, or have had all of the calls."""
    views = (await routing.health(visit.exchange)).data
    here = {view.model: view.status for view in sorted(views, key=lambda view: HEALTH_LEVELS[view.status])}
    elsewhere = {
        model: routing.HealthView(model, 0, status, 0, None, 0, None, None)
        for model, status in (await visit.exchange.services.telemetry.health_elsewhere()).items()
        if model not in here or HEALTH_LEVELS[status] < HEALTH_LEVELS[here[model]]
    }
    return [*(view for view in views if view.model not in elsewhere), *elsewhere.values()]


async def _routes(visit: Visit) -> web.Response:
    catalog = visit.exchange.gateway.catalog
    health = await health_of_models(visit)
    # A model is as well as the best of its credentials.
    statuses = {view.model: view.status for view in sorted(health, key=lambda view: view.status)}
    return visit.page(
        "routes",
        routes=[catalog.compile(name, route, None) for name, route in sorted(catalog.routes.items())],
        policies=[policy for policy in visit.books.directory.policies.values() if not policy.draft_until],
        statuses=statuses,
        warnings=catalog.warnings,
    )


async def _models(visit: Visit) -> web.Response:
    catalog = visit.exchange.gateway.catalog
    cards = [card for card in catalog.cards if card.name not in catalog.routes]
    found = visit.paged(cards, lambda card: f"{card.name} {card.display_name}")

    def cached_price(name: str) -> float | None:
        price = catalog.resolve(name).targets[0].pricing.at()
        return price.per_million("cache_read") if price else None

    return visit.page("models", **found, cached_price=cached_price, providers=sorted(catalog.providers))


ROUTES = (page("GET", "/routes", _routes), page("GET", "/models", _models))

"""Policies, the health of models, and reloading the config."""

import time
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.records import Policy, Scope
from dragoman.catalog.config import ConfigError, RouteConfig
from dragoman.core.errors import invalid
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.views import Page, Paging, moment, page_of
from dragoman.server.exchange import Exchange
from dragoman.server.reloading import Reloaded


class PolicyView(Struct):
    id: str
    name: str
    scope: Scope
    subject: str
    route: RouteConfig
    is_default: bool
    created_at: datetime


class HealthView(Struct):
    model: str
    credential: int
    status: Literal["healthy", "degraded", "cooling"]
    recent_failures: int
    last_status: int | None
    cooling_for_seconds: float
    first_output_ms: float | None
    whole_reply_ms: float | None


class HealthReport(Struct):
    data: list[HealthView]


def checked(exchange: Exchange, route: RouteConfig) -> RouteConfig:
    """Unlike a config that is shared between machines, a policy has no reason to name an absent provider."""
    absent: list[str] = []
    try:
        exchange.gateway.catalog.check("", route, absent)
    except ConfigError as error:
        absent.append(str(error))
    if absent:
        raise invalid("route", absent[0].partition(": ")[2].replace("skipping", "cannot use"))
    return route


def _view(policy: Policy) -> PolicyView:
    return PolicyView(
        policy.id,
        policy.name,
        policy.scope,
        policy.subject,
        policy.route,
        policy.is_default,
        moment(policy.created_at),
    )


async def create_policy(exchange: Exchange, admin: Administration, form: forms.NewPolicy) -> PolicyView:
    """Make a policy: a route for the gateway, a project, a customer or a key."""
    checked(exchange, form.route)
    return _view(await admin.create_policy(form))


async def list_policies(admin: Administration, query: Paging) -> Page[PolicyView]:
    """List policies, oldest first."""
    return page_of((each for each in admin.directory.policies.values() if not each.draft_until), query, _view)


async def get_policy(admin: Administration, id: str) -> PolicyView:
    """Show a policy."""
    return _view(admin.policy(id))


async def update_policy(
    exchange: Exchange, admin: Administration, id: str, form: forms.PolicyChange
) -> PolicyView:
    """Change a policy. It takes effect at once."""
    if isinstance(form.route, RouteConfig):
        checked(exchange, form.route)
    return _view(await admin.change_policy(id, form))


async def delete_policy(admin: Administration, id: str) -> PolicyView:
    """Remove a policy."""
    return _view(await admin.delete_policy(id))


async def health(exchange: Exchange) -> HealthReport:
    """Show how each model has been answering under each credential, since the gateway started."""
    now, views = time.monotonic(), []
    for (model, credential), vitals in exchange.gateway.router.health.tracked.items():
        whole, streamed = (round(seconds * 1000, 1) or None for seconds in vitals.latency)
        cooling = round(max(vitals.cool_until - now, 0), 1)
        views.append(
            HealthView(
                model,
                credential,
                vitals.status,
                vitals.failures,
                vitals.last_status,
                cooling,
                streamed,
                whole,
            )
        )
    return HealthReport(views)


async def reload(exchange: Exchange) -> Reloaded:
    """Read the config file again. A bad file is refused, and the old config stays in use."""
    return await exchange.services.reloader.reload_everywhere()


ENDPOINTS = (
    Endpoint("POST", "/policies", create_policy),
    Endpoint("GET", "/policies", list_policies),
    Endpoint("GET", "/policies/{id+}", get_policy),
    Endpoint("PATCH", "/policies/{id+}", update_policy),
    Endpoint("DELETE", "/policies/{id+}", delete_policy),
    Endpoint("GET", "/health", health),
    Endpoint("POST", "/reload", reload),
)

"""Merge's /routing and /models/health. Any key may look; changes take the admin key."""

import time
from typing import Annotated, get_args

from msgspec import Meta
from msgspec.structs import replace

from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.records import Policy
from dragoman.catalog.config import Axis, RouteConfig
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.dialects.common.sides import Document
from dragoman.routing.strategies import DESCRIPTIONS, EXPONENTS
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.routing import checked
from dragoman.server.exchange import Exchange

_DRAFT_SECONDS = 3600
# What Merge's API offers as strategies: ours, and one for each axis of the intelligent one.
_PRESETS = {name: RouteConfig(models=(), strategy=name) for name in DESCRIPTIONS} | {
    f"{axis}_optimized": RouteConfig(models=(), strategy="intelligent", axis=axis) for axis in get_args(Axis)
}
_SYNONYMS = {"fallback": "priority", "round_robin": "weighted"}


class Member(forms.Form, kw_only=True):
    provider: forms.Label
    model: Annotated[str, Meta(min_length=1, max_length=256)]
    weight: Annotated[float, Meta(ge=0, le=1e9)] = 1.0
    priority: int = 0


class NewDraft(forms.Form, kw_only=True):
    name: forms.Label
    strategy: str
    providers: Annotated[list[Member], Meta(min_length=1, max_length=200)]
    description: str | None = None


def _describe(exchange: Exchange, policy_id: str, name: str, config: RouteConfig) -> Document:
    try:
        route = exchange.gateway.router.permitted(policy_id, exchange.tab)
        members = list(zip(route.targets, route.weights, strict=True))
    except GatewayError:
        members = []
    return {
        "id": policy_id,
        "name": name,
        "strategy": config.strategy,
        "description": config.description,
        "is_intelligent": config.strategy == "intelligent",
        "providers": [
            {"provider": target.provider.name, "model": target.model, "weight": weight, "priority": at}
            for at, (target, weight) in enumerate(members, 1)
        ],
        "is_active": bool(members),
    }


async def _policies(exchange: Exchange) -> Document:
    tab = exchange.tab
    policies = [each for each in tab.policies if not each.draft_until]
    routes = {
        name: route
        for name, route in exchange.gateway.catalog.routes.items()
        if all(each.name != name for each in policies)
    }
    data = [_describe(exchange, each.id, each.name, each.route) for each in policies]
    data += [_describe(exchange, name, name, route) for name, route in routes.items()]
    return {"object": "list", "data": [each for each in data if each["is_active"] or tab.is_admin]}


async def _strategies() -> Document:
    data = [
        {
            "id": name,
            "name": name.replace("_", " ").capitalize(),
            "is_intelligent": (scored := preset.strategy == "intelligent"),
            "description": DESCRIPTIONS[preset.strategy],
            "ml_routing": {"score_exponent": EXPONENTS[preset.axis], "behavior": f"Favours {preset.axis}"}
            if scored
            else None,
        }
        for name, preset in _PRESETS.items()
    ]
    return {"object": "list", "data": data}


async def _health(exchange: Exchange) -> Document:
    models: Document = {}
    tracked = exchange.gateway.router.health.tracked.items()
    # A model is as healthy as its best credential, which is written last.
    for (name, _), vitals in sorted(tracked, key=lambda item: -item[1].failures):
        if exchange.tab.may_use(name):
            models[name] = {"status": vitals.status, "recent_failures": vitals.failures}
    return {"models": models}


def _write_draft(exchange: Exchange, policy: Policy) -> Document:
    left = round((policy.draft_until or 0) - time.time())
    return _describe(exchange, policy.id, policy.name, policy.route) | {
        "is_draft": True,
        "expires_in_seconds": left,
    }


def _draft(admin: Administration, draft_id: str) -> Policy:
    if not (policy := admin.policy(draft_id)).draft_until:
        raise GatewayError(Fault.NOT_FOUND, "This policy is not a draft")
    return policy


async def _create_draft(exchange: Exchange, admin: Administration, form: NewDraft) -> Document:
    preset = _PRESETS.get(_SYNONYMS.get(form.strategy.lower(), form.strategy.lower()))
    if preset is None:
        raise invalid("strategy", f"expected one of {', '.join(_PRESETS)}")
    members = sorted(form.providers, key=lambda member: member.priority)
    models = tuple(f"{each.provider}/{each.model.removeprefix(each.provider + '/')}" for each in members)
    weights = tuple(each.weight for each in members) if preset.strategy == "weighted" else ()
    if weights and not any(weights):
        raise invalid("providers", "the weights are all zero")
    route = checked(exchange, replace(preset, models=models, weights=weights, description=form.description))
    policy = await admin.create_policy(
        forms.NewPolicy(name=form.name, route=route), time.time() + _DRAFT_SECONDS
    )
    return _write_draft(exchange, policy) | {
        "draft_id": policy.id,
        "message": "Try it with routing_policy_id, then commit it",
    }


async def _list_drafts(exchange: Exchange, admin: Administration) -> Document:
    drafts = (
        each for each in admin.directory.policies.values() if each.draft_until and not each.has_lapsed()
    )
    return {"object": "list", "data": [_write_draft(exchange, each) for each in drafts]}


async def _get_draft(exchange: Exchange, admin: Administration, id: str) -> Document:
    return _write_draft(exchange, _draft(admin, id))


async def _commit_draft(admin: Administration, id: str) -> Document:
    policy = await admin.change_policy(_draft(admin, id).id, forms.PolicyChange())
    return {
        "message": "Committed",
        "policy_id": policy.id,
        "name": policy.name,
        "strategy": policy.route.strategy,
    }


async def _delete_draft(admin: Administration, id: str) -> Document:
    await admin.delete_policy(_draft(admin, id).id)
    return {"message": "Deleted"}


ROUTES = [
    endpoint.route()
    for endpoint in (
        Endpoint("GET", "/routing/policies", _policies, admin_only=False),
        Endpoint("GET", "/routing/strategies", _strategies, admin_only=False),
        Endpoint("GET", "/models/health", _health, admin_only=False),
        Endpoint("POST", "/routing/policies/draft", _create_draft),
        Endpoint("GET", "/routing/policies/drafts", _list_drafts),
        Endpoint("GET", "/routing/policies/draft/{id}", _get_draft),
        Endpoint("POST", "/routing/policies/draft/{id}/commit", _commit_draft),
        Endpoint("DELETE", "/routing/policies/draft/{id}", _delete_draft),
    )
]

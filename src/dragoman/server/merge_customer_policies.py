"""Merge's /customers/{id}/routing-policies."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from dragoman.accounts import forms
from dragoman.accounts.administration import Administration
from dragoman.accounts.records import Policy
from dragoman.catalog.config import RouteConfig
from dragoman.core.errors import Fault, GatewayError, invalid
from dragoman.dialects.common.sides import Document
from dragoman.server.admin.endpoints import Endpoint
from dragoman.server.admin.routing import checked
from dragoman.server.admin.views import moment
from dragoman.server.exchange import Exchange


class Ranked(forms.Form, kw_only=True):
    model: str
    priority: int = 0


class PolicyChange(forms.Form, kw_only=True):
    name: forms.Label | UnsetType = UNSET
    is_default: bool | UnsetType = UNSET
    strategy: Literal["PRIORITY", "INTELLIGENT"] | None = None
    description: str | None = None
    allowed_providers: list[str] | None = None
    allowed_models: Annotated[list[str], Meta(max_length=200)] | None = None
    priority_order: Annotated[list[Ranked], Meta(max_length=200)] | None = None


class NewPolicy(PolicyChange, kw_only=True):
    name: forms.Label
    strategy: Literal["PRIORITY", "INTELLIGENT"]


def _route(exchange: Exchange, form: PolicyChange, route: RouteConfig) -> RouteConfig:
    """The allow-lists are applied now, and what is left of the models is stored."""
    catalog = exchange.gateway.catalog
    if form.strategy:
        route = replace(
            route, strategy="priority" if form.strategy == "PRIORITY" else "intelligent", weights=()
        )
    ranked = [each.model for each in sorted(form.priority_order or (), key=lambda each: each.priority)]
    models = [
        model
        for model in ranked or form.allowed_models or route.models
        if not form.allowed_models or model in form.allowed_models
    ]
    if models:
        models = catalog.check("", checked(exchange, RouteConfig(models=tuple(models))), [])
    models = [
        each
        for each in models
        if not form.allowed_providers or each.partition("/")[0] in form.allowed_providers
    ]
    if not models:
        raise invalid("priority_order", "name at least one allowed model here or in allowed_models")
    if route.strategy == "intelligent" and not ranked and (form.allowed_models or form.strategy):
        # An allow-list has no order, so the price of output stands in for strength.
        prices = {model: catalog.card(model).output_per_million or 0 for model in models}
        models.sort(key=prices.__getitem__)
    weights = route.weights if tuple(models) == route.models else ()
    return replace(
        route, models=tuple(models), weights=weights, description=form.description or route.description
    )


def _write(policy: Policy) -> Document:
    route = policy.route
    return {
        "id": policy.id,
        "name": policy.name,
        "description": route.description,
        "strategy": "INTELLIGENT" if route.strategy == "intelligent" else "PRIORITY",
        "is_default": policy.is_default,
        "allowed_providers": list(dict.fromkeys(model.partition("/")[0] for model in route.models)),
        "allowed_models": route.models,
        "priority_order": [{"model": model, "priority": at} for at, model in enumerate(route.models, 1)],
        "created_at": moment(policy.created_at),
    }


def _owned(admin: Administration, customer: str, policy_id: str) -> Policy:
    policy = admin.policy(policy_id)
    if (policy.scope, policy.subject) != ("customer", admin.customer(customer).id):
        raise GatewayError(Fault.NOT_FOUND, "The customer has no policy with this id")
    return policy


async def _create(exchange: Exchange, admin: Administration, customer: str, form: NewPolicy) -> Document:
    owner, route = admin.customer(customer).id, _route(exchange, form, RouteConfig(models=()))
    wanted = forms.NewPolicy(
        name=form.name, route=route, scope="customer", subject=owner, is_default=form.is_default
    )
    return _write(await admin.create_policy(wanted))


async def _list(admin: Administration, customer: str) -> Document:
    policies = admin.directory.policies_by_subject.get(("customer", admin.customer(customer).id), ())
    return {"results": [_write(each) for each in policies], "next": None, "previous": None}


async def _get(admin: Administration, customer: str, id: str) -> Document:
    return _write(_owned(admin, customer, id))


async def _update(
    exchange: Exchange, admin: Administration, customer: str, id: str, form: PolicyChange
) -> Document:
    route = _route(exchange, form, _owned(admin, customer, id).route)
    return _write(
        await admin.change_policy(
            id, forms.PolicyChange(name=form.name, is_default=form.is_default, route=route)
        )
    )


async def _delete(admin: Administration, customer: str, id: str) -> None:
    await admin.delete_policy(_owned(admin, customer, id).id)


ROUTES = [
    Endpoint(method, f"/customers/{{customer}}/routing-policies{tail}", handler).route()
    for method, tail, handler in (
        ("POST", "", _create),
        ("GET", "", _list),
        ("GET", "/{id}", _get),
        ("PATCH", "/{id}", _update),
        ("DELETE", "/{id}", _delete),
    )
]

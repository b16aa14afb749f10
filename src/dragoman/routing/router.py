"""From a call to the models that may serve it, in the order in which to try them."""

import contextlib
from collections.abc import Sequence
from itertools import compress, count

from msgspec import Struct
from msgspec.structs import replace

from dragoman.accounts.records import Policy
from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Catalog, Route, Target
from dragoman.catalog.config import ConfigError
from dragoman.core.calls import Decision
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.models import ModelCard
from dragoman.core.requests import BaseRequest, Request
from dragoman.routing.affinity import Affinity
from dragoman.routing.health import Health
from dragoman.routing.rules import applies
from dragoman.routing.strategies import STRATEGIES

DEFAULT = "default"
_MOST_COMPILED = 10_000


class Itinerary(Struct, gc=False):
    route: Route
    candidates: list[Target]  # One for each model and credential.
    reason: str | None = None  # For the first of them.
    conversation: int | None = None


class Router:
    def __init__(self, catalog: Catalog) -> None:
        self.health = Health()
        self.affinity = Affinity()
        self._turn = count()
        self.use(catalog)

    def use(self, catalog: Catalog) -> None:
        """What is known of health and conversations outlasts a change of config."""
        self.catalog = catalog
        self._compiled: dict[tuple[str, str | None], tuple[Policy, Route]] = {}

    def route_named(self, name: str, tab: Tab, dialect: str | None = None) -> Route:
        """A policy that covers the caller comes before a route of the config."""
        for policy in tab.policies:
            if policy.draft_until:
                if policy.id == name and not policy.has_lapsed():
                    return self.compile(policy, dialect)
            elif name in (policy.id, policy.name) or (policy.is_default and name == DEFAULT):
                return self.compile(policy, dialect)
        return self.catalog.resolve(name, dialect)

    def compile(self, policy: Policy, dialect: str | None = None) -> Route:
        known = self._compiled.get((policy.id, dialect))
        if known is None or known[0] is not policy:
            try:
                route = replace(self.catalog.compile(policy.id, policy.route, dialect), name=policy.name)
            except ConfigError as error:
                problem = f"The policy {policy.name} cannot serve: {str(error).partition(': ')[2]}"
                raise GatewayError(Fault.UNKNOWN_MODEL, problem, field="model") from None
            if len(self._compiled) >= _MOST_COMPILED:
                self._compiled.clear()
            known = self._compiled[policy.id, dialect] = policy, route
        return known[1]

    def route_for(self, request: BaseRequest, tab: Tab) -> tuple[Route, str]:
        """The models that this caller may use, and the rule that chose them, if any."""
        wanted, name, why = request.attribution, request.model, ""
        if wanted and wanted.models:
            named = [(each, self.route_named(each, tab, request.dialect)) for each in wanted.models]
            targets = {
                target.name: target
                for each, route in named
                for target in _permitted(route, each, tab).targets
            }
            route = Route("priority_order", tuple(targets.values()), id="priority_order")
        else:
            route = self.route_named(name, tab, request.dialect)
            for at, (rule, chosen) in enumerate(route.rules, 1):
                if applies(rule, tab.tags):
                    route, why = replace(chosen, name=route.name, id=route.id), f"Tag rule {at}. "
                    break
            if tab.key.models is not None or tab.zero_retention:
                route = _permitted(route, name, tab)
        if wanted and wanted.vendors:
            serving = ", ".join(dict.fromkeys(target.provider.name for target in route.targets))
            route = _narrowed(route, [target.provider.name in wanted.vendors for target in route.targets])
            if not route.targets:
                raise GatewayError(
                    Fault.INVALID, f"vendor: {name} is served only by {serving}", field="vendor"
                )
        return route, why

    def itinerary(self, request: BaseRequest, tab: Tab) -> Itinerary:
        call = tab.call
        began = call.elapsed_ms()
        route, why = self.route_for(request, tab)
        plan = Itinerary(route, [])
        targets: Sequence[Target] = route.targets
        if route.id:
            decision = call.decision = Decision(route.id, route.config.strategy, call.elapsed_ms(began))
            targets, reason = STRATEGIES[route.config.strategy](route, request, self.health, decision)
            call.route, plan.reason = route.name, why + reason
        vendors = request.attribution.vendors if request.attribution else ()
        if len(vendors) > 1:
            targets = sorted(targets, key=lambda target: vendors.index(target.provider.name))
            plan.reason = "First of the request's vendors"
        for target in targets:
            keyed = (target.suited_to(request) if target.for_tools else target).with_each_key
            first = next(self._turn) % len(keyed) if len(keyed) > 1 else 0
            plan.candidates += keyed[first:] + keyed[:first] if first else keyed
        if len(plan.candidates) > 1 and isinstance(request, Request):
            self._keep_conversation(plan, request, (tab.project, route.id, request.model, why, vendors))
        if call.decision:
            call.decision.decision_ms = call.elapsed_ms(began + call.decision.lookup_ms)
        return plan

    def _keep_conversation(self, plan: Itinerary, request: Request, scope: tuple[object, ...]) -> None:
        plan.conversation, earlier = self.affinity.handles(request, scope)
        if earlier and (home := self.affinity.find(earlier, request, plan.candidates)):
            plan.candidates = [home, *(other for other in plan.candidates if other is not home)]
            plan.reason = "It holds this conversation's cache and signatures"

    def cards(self, tab: Tab) -> list[ModelCard]:
        """The models, routes and policies that a key may call."""
        policies = [policy for policy in tab.policies if not policy.draft_until]
        if not (policies or tab.key.models is not None or tab.zero_retention):
            return self.catalog.cards
        cards = []
        for name in sorted({card.name for card in self.catalog.cards} | {policy.name for policy in policies}):
            with contextlib.suppress(GatewayError):
                cards.append(self.card(name, tab))
        return cards

    def card(self, name: str, tab: Tab) -> ModelCard:
        return self.catalog.card(name, self.permitted(name, tab))

    def permitted(self, name: str, tab: Tab) -> Route:
        route = self.route_named(name, tab)
        return _permitted(route, name, tab)


def _narrowed(route: Route, kept: Sequence[bool]) -> Route:
    return replace(
        route, targets=tuple(compress(route.targets, kept)), weights=tuple(compress(route.weights, kept))
    )


def _permitted(route: Route, name: str, tab: Tab) -> Route:
    """A key that may use a route by its name may use all of its models that way."""
    if not (tab.may_use(name) or (route.name and tab.may_use(route.name))):
        route = _narrowed(route, [tab.may_use(target.name) for target in route.targets])
        if not route.targets:
            message = f"This key may not use {name}. It may use: {', '.join(tab.key.models or ['nothing'])}"
            raise GatewayError(Fault.FORBIDDEN, message, field="model", code="model_not_allowed")
    if tab.zero_retention:
        route = _narrowed(route, [target.provider.zero_retention for target in route.targets])
        if not route.targets:
            message = f"This project retains nothing, and no provider of {name} is marked zero_retention"
            raise GatewayError(Fault.INVALID, message, field="model", code="zero_retention")
    return route

"""Each strategy puts a route's models in order, and says why the first is first."""

import math
import random
import time
from collections.abc import Callable, Sequence

from dragoman.catalog.catalog import Route, Target
from dragoman.catalog.config import Axis, Strategy
from dragoman.catalog.prices import cost
from dragoman.core.calls import Decision
from dragoman.core.messages import Text, decoded
from dragoman.core.requests import BaseRequest, Request
from dragoman.core.usage import Usage
from dragoman.routing.complexity import complexity
from dragoman.routing.health import Health

EXPONENTS: dict[Axis, float] = {"cost": 2.0, "performance": 1.0, "capability": 0.5}
DESCRIPTIONS: dict[Strategy, str] = {
    "priority": "The models in the order given",
    "weighted": "At random, in proportion to the weights",
    "lowest_cost": "The cheapest model for the size of the request",
    "least_latency": "The model that has lately been quickest to its first output",
    "tags": "The first rule that the call's tags match; otherwise the models in order",
    "intelligent": "The tier that the prompt's complexity calls for, with models listed weakest first",
}

_USUAL_OUTPUT_TOKENS = 500
_REMEASURE_SECONDS = 30

Ordering = tuple[Sequence[Target], str]


def _priority(route: Route, request: BaseRequest, health: Health, decision: Decision) -> Ordering:
    return route.targets, "First in order"


def _weighted(route: Route, request: BaseRequest, health: Health, decision: Decision) -> Ordering:
    # Sorting by these keys draws every place by weight, so a failing model's share is spread fairly.
    draws = [random.expovariate(weight) if weight else math.inf for weight in route.weights]
    order = sorted(range(len(draws)), key=draws.__getitem__)
    share = route.weights[order[0]] / (sum(route.weights) or 1)
    return [route.targets[at] for at in order], f"Drawn by weight ({share:.0%})"


def _lowest_cost(route: Route, request: BaseRequest, health: Health, decision: Decision) -> Ordering:
    usage = Usage(1000)
    if isinstance(request, Request):
        output = min(request.max_output_tokens or _USUAL_OUTPUT_TOKENS, _USUAL_OUTPUT_TOKENS)
        usage = Usage(request.size // 4, output)

    def expected(target: Target) -> float:
        price = target.pricing.at()
        found = cost(price, usage) if price else None
        return math.inf if found is None else found

    return sorted(route.targets, key=expected), "Lowest expected cost"


def _least_latency(route: Route, request: BaseRequest, health: Health, decision: Decision) -> Ordering:
    streamed, now = isinstance(request, Request) and request.stream, time.monotonic()
    usual = {}
    for target in route.targets:
        vitals = [health.of(each) for each in target.with_each_key]
        measured = [each.latency[streamed] for each in vitals if each.latency[streamed]]
        if now - max(each.measured_at[streamed] for each in vitals) > _REMEASURE_SECONDS:
            vitals[0].measured_at[streamed] = now  # One call measures it, not all that come meanwhile.
            return [target, *(other for other in route.targets if other is not target)], "Due to be measured"
        usual[target.name] = min(measured, default=math.inf)
    ordered = sorted(route.targets, key=lambda target: usual[target.name])
    return ordered, f"Least latency ({usual[ordered[0].name] * 1000:.0f} ms)"


def _intelligent(route: Route, request: BaseRequest, health: Health, decision: Decision) -> Ordering:
    targets = route.targets
    decision.tiers = len(targets)
    if not (prompt := _latest_question(request)):
        decision.tier = len(targets)
        return targets[::-1], "No text to score, so the most capable"
    decision.complexity = complexity(prompt)
    decision.adjusted = decision.complexity ** EXPONENTS[route.config.axis]
    at = min(int(decision.adjusted * len(targets)), len(targets) - 1)
    decision.tier = at + 1
    tier = f"tier {at + 1} of {len(targets)} on the {route.config.axis} axis"
    reason = f"Complexity {decision.complexity:.2f} is {tier}"
    return [*targets[at:], *targets[:at][::-1]], reason  # A stronger model stands in before a weaker.


def _latest_question(request: BaseRequest) -> str:
    for message in reversed(request.messages if isinstance(request, Request) else ()):
        if message.role == "user" and (
            texts := [decoded(part.text) for part in message.parts if type(part) is Text]
        ):
            return "\n".join(texts)
    return ""


STRATEGIES: dict[Strategy, Callable[[Route, BaseRequest, Health, Decision], Ordering]] = {
    "priority": _priority,
    "tags": _priority,
    "weighted": _weighted,
    "lowest_cost": _lowest_cost,
    "least_latency": _least_latency,
    "intelligent": _intelligent,
}

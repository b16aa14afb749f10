"""From a client's request to what one model, and the caller's account, can take."""

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.requests import Request
from dragoman.gateway.adapt import Plan, adapt
from dragoman.gateway.guard import Guard
from dragoman.gateway.history import pair_up, survey, without_prefill
from dragoman.gateway.media import MediaAdapter
from dragoman.providers.fetching import Fetcher


async def make_plan(request: Request, target: Target, tab: Tab, fetcher: Fetcher | None) -> Plan:
    native, losses = request.dialect == target.provider.dialect, tab.call.losses
    plan = adapt(request, target.profile, native, losses)
    request = plan.request
    request.by_admin = tab.is_admin
    if (request.extras or request.hosted_tools) and not tab.is_admin:
        Guard(target).check_options(request)
    if request.hosted_tools:
        _without_unpriced_search(request, target, tab)
    unusual, paired = survey(request.messages)
    if unusual:
        adapter, request.messages = MediaAdapter(target, native, losses, fetcher), list(request.messages)
        adapted = await adapter.messages([request.messages[at] for at in unusual])
        for at, message in zip(unusual, adapted, strict=True):
            request.messages[at] = message
        plan.media = adapter.sent
        if not tab.is_admin:
            Guard(target).check_messages(adapted)
    if not native:
        if not paired:
            if request.extras and request.extras.essential:  # The calls may be in a stored conversation.
                losses.discard(request.extras)
            request.messages = pair_up(request.messages, losses)
        if (
            request.messages
            and request.messages[-1].role == "assistant"
            and "prefill" not in target.profile.has
        ):
            request.messages = without_prefill(request.messages, request.path("messages"), losses)
    return plan


def _without_unpriced_search(request: Request, target: Target, tab: Tab) -> None:
    """Under a hard budget, a search that has no price is treated like one that the model lacks."""
    price = target.pricing.at(tab.call.started_at)
    if price is None or "search" in price.rates or not any(purse.budget.hard for purse in tab.purses):
        return
    for tool in request.hosted_tools:
        if tool.kind == "web_search" and not request.tools:
            problem = f"this key has a hard budget, and searches on {target.name} have no price (per_search)"
            raise GatewayError(
                Fault.FORBIDDEN, f"{tool.path}: {problem}", field=tool.path, code="price_unknown"
            )
        if tool.kind == "web_search":
            tab.call.losses.drop(tool.path)
    request.hosted_tools = [tool for tool in request.hosted_tools if tool.kind != "web_search"]

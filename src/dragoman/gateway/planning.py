"""From a client's request to what one model, and the caller's account, can take."""

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.requests import Request
from dragoman.gateway.adapt import Plan, adapt
from dragoman.gateway.guard import Guard
from dragoman.gateway.media import MediaAdapter, is_plain


async def make_plan(request: Request, target: Target, tab: Tab) -> Plan:
    native, losses = request.dialect == target.provider.dialect, tab.call.losses
    plan = adapt(request, target.profile, native, losses)
    request = plan.request
    if (request.extras or request.hosted_tools) and not tab.is_admin:
        Guard(target).check_options(request)
    if request.hosted_tools:
        _without_unpriced_search(request, target, tab)
    if not is_plain(request.messages):
        adapter = MediaAdapter(target.profile, native, losses)
        request.messages, plan.media = await adapter.messages(request.messages), adapter.sent
        if not tab.is_admin:
            Guard(target).check_messages(request.messages)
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

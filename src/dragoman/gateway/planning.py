"""From a client's request to what one model, and the caller's account, can take."""

from msgspec.structs import replace

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.losses import Losses
from dragoman.core.requests import Request
from dragoman.dialects.gemini.wire import NAME as GEMINI
from dragoman.gateway.adapt import Plan, adapt
from dragoman.gateway.guard import Guard
from dragoman.gateway.history import pair_up, survey, without_prefill
from dragoman.gateway.hosted_work import with_own_work, without_held_code
from dragoman.gateway.media import MediaAdapter
from dragoman.gateway.stored_files import StoredFiles
from dragoman.providers.fetching import Fetcher
from dragoman.providers.remote import Remote
from dragoman.resources.shelf import Shelf


class Planner:
    def __init__(self, fetcher: Fetcher | None = None, shelf: Shelf | None = None) -> None:
        """Without a fetcher it makes previews, in which a note stands for what would be fetched."""
        self._fetcher = fetcher
        self._shelf = shelf

    def stored_files(self, target: Target, tab: Tab, remote: Remote | None) -> StoredFiles | None:
        if self._shelf and self._fetcher and remote:
            return StoredFiles(self._shelf, tab, target, remote, self._fetcher)
        return None

    async def plan(self, request: Request, target: Target, tab: Tab, remote: Remote | None = None) -> Plan:
        native, losses = request.dialect == target.provider.dialect, tab.call.losses
        if request.safety and target.provider.dialect == GEMINI:  # It enforces them itself.
            request = replace(request, safety=None)
        plan = adapt(request, target.profile, native, losses)
        request = plan.request
        request.by_admin = tab.is_admin and not tab.zero_retention
        if (request.extras or request.hosted_tools) and not tab.is_admin:
            Guard(target).check_options(request)
        if request.hosted_tools:
            _without_unpriced_search(request, target, tab)
            guard = None if tab.is_admin else Guard(target)
            request.messages = with_own_work(request.messages, target, guard)
        unusual, paired = survey(request.messages)
        if unusual:
            stored, request.messages = self.stored_files(target, tab, remote), list(request.messages)
            adapter = MediaAdapter(target, native, losses, self._fetcher, stored)
            chosen = [request.messages[at] for at in unusual]
            if native and not tab.is_admin:
                chosen = [without_held_code(each, target) for each in chosen]
            adapted = await adapter.messages(chosen)
            for at, message in zip(unusual, adapted, strict=True):
                request.messages[at] = message
            plan.media, plan.copies = adapter.sent, stored.copies if stored else []
            if not tab.is_admin:
                Guard(target, plan.copies).check_messages(adapted)
        if not native:
            if not paired:
                if request.extras:  # The calls may be in a stored conversation, which is then the cause.
                    Losses().discard(request.extras)
                request.messages = pair_up(request.messages, losses)
            last = request.messages[-1] if request.messages else None
            if last and last.role == "assistant" and "prefill" not in target.profile.has:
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

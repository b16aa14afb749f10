"""Webhook calls when a budget passes a threshold or first refuses a request, once in each period."""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime
from functools import partial

import aiohttp
from msgspec.structs import replace

from dragoman.accounts.purses import Purse, dollars
from dragoman.accounts.registry import Registry
from dragoman.cluster.claims import Claims
from dragoman.core.calls import NANOS_PER_USD
from dragoman.providers.egress import proxy_for
from dragoman.store.database import StoreError, until_stored

_CHECK_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 3600
_TIMEOUT = aiohttp.ClientTimeout(total=10)
_REFUSED = "refused"

_logger = logging.getLogger("dragoman")


class Alerts:
    def __init__(self, registry: Registry, claims: Claims, default_url: str | None) -> None:
        self._registry = registry
        self._claims = claims
        self._default_url = default_url
        self._checked: dict[str, object] = {}
        self._sending: set[str] = set()

    async def keep_watching(self) -> None:
        async with asyncio.TaskGroup() as deliveries:
            while True:
                await asyncio.sleep(_CHECK_SECONDS)
                for budget_id, purse in self._registry.directory.purses.items():
                    if (
                        (purse.budget.webhook_url or self._default_url)
                        and self._changed(purse)
                        and _due(purse)
                    ):
                        self._sending.add(budget_id)
                        deliveries.create_task(self._deliver(budget_id))

    def _changed(self, purse: Purse) -> bool:
        budget, state = purse.budget, (purse.spent, purse.refused, purse.budget)
        if budget.id in self._sending or self._checked.get(budget.id) == state:
            return False
        self._checked[budget.id] = state
        return True

    async def _deliver(self, budget_id: str) -> None:
        wait = 1
        while True:
            with contextlib.suppress(StoreError):
                async with self._claims.exclusive(f"alerts {budget_id}"):
                    await self._registry.load()  # Another worker may have sent them.
                    if await self._send_due(budget_id):
                        break
            await asyncio.sleep(wait)
            wait = min(wait * 2, _LONGEST_WAIT_SECONDS)
        self._sending.discard(budget_id)

    async def _send_due(self, budget_id: str) -> bool:
        """An alert is marked as sent only after it has been, so a crash can repeat one but not lose it."""
        purses = self._registry.directory.purses
        while (purse := purses.get(budget_id)) and (due := _due(purse)):
            start = purse.start
            if not (url := purse.budget.webhook_url or self._default_url):
                break
            if not await _post(url, purse, due[0]):
                return False
            await until_stored(partial(self._mark, budget_id, due[0], start))
        return True

    async def _mark(self, budget_id: str, alert: str, start: int) -> None:
        async with self._registry.lock:
            if purse := self._registry.directory.purses.get(budget_id):
                sent = {**purse.budget.alerts_sent, alert: start}
                await self._registry.save(None, [replace(purse.budget, alerts_sent=sent)])


def _due(purse: Purse) -> list[str]:
    budget = purse.budget
    spent = budget.amount - purse.left(time.time()) - purse.stranded
    reached = [
        str(percent) for percent in budget.alert_at if spent and spent * 100 >= budget.amount * percent
    ]
    reached += [_REFUSED] if purse.refused else []
    return [alert for alert in reached if budget.alerts_sent.get(alert) != purse.start]


async def _post(url: str, purse: Purse, alert: str) -> bool:
    budget = purse.budget
    news = "has refused a request" if alert == _REFUSED else f"has reached {alert}%"
    document = {
        "id": f"{budget.id}-{purse.start}-{budget.amount}-{alert}",
        "type": "budget.refused" if alert == _REFUSED else "budget.threshold",
        "text": f"{purse.title} ({budget.id}) {news}; {dollars(purse.spent)} is spent.",
        "budget": budget.id,
        "scope": budget.scope,
        "subject": budget.subject or None,
        "period": budget.period,
        "hard": budget.hard,
        "percent": None if alert == _REFUSED else int(alert),
        "limit_usd": budget.amount / NANOS_PER_USD,
        "spent_usd": purse.spent / NANOS_PER_USD,
        "at": datetime.now(UTC).isoformat(),
    }
    try:
        async with aiohttp.request(
            "POST", url, json=document, timeout=_TIMEOUT, allow_redirects=False, proxy=proxy_for(url)
        ) as reply:
            if reply.status < 300:
                return True
            problem = f"status {reply.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        problem = type(error).__name__  # Its message would show the URL, which is often a secret.
    _logger.warning(
        "An alert for budget %s was not delivered (%s), and will be sent again", budget.id, problem
    )
    return False

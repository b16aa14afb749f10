"""One chunk's life: submitted once, followed, billed item by item, and erased.

Its record is stored before the provider hears of it. Each result shares a journal line with its cost, so
reading the results again after a crash bills only the items that have none.
"""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import aiohttp

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError, internal_error
from dragoman.gateway.blame import another_model_might_serve
from dragoman.gateway.deferring import Returned
from dragoman.jobs.items import open_item, record_result, write_answer
from dragoman.jobs.provider_batches.api import BatchApi
from dragoman.jobs.provider_batches.chunks import Chunk, Ticket
from dragoman.jobs.runs import Run
from dragoman.store.database import StoreError, until_stored

if TYPE_CHECKING:
    from dragoman.jobs.provider_batches.depot import Depot

T = TypeVar("T")

_FIRST_WAIT_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 60
_LATE_ARRIVAL_SECONDS = 2  # A submission may still be on its way into the provider's list.
_PATIENCE_SECONDS = 3600  # With a provider that fails, once the batch has been stopped.
_NOT_FOUND_SECONDS = 10
_ERASE_SECONDS = 5
_ERASE_TRIES = 100
_MOST_FAILURES = 3
_MENDABLE = (Fault.CONTEXT_OVERFLOW, Fault.STALE_SIGNATURE)

_logger = logging.getLogger("dragoman")


class Holds:
    """What is held for a chunk's items, as one sum for each customer."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._amounts: Counter[str | None] = Counter()
        self._tabs: dict[str | None, Tab] = {}

    def change(self, customer: str | None, amount: int) -> None:
        if amount:
            tab = self._tabs[customer] = self._tabs.get(customer) or self._run.open_tab()
            self._amounts[customer] += amount
            tab.release()
            tab.customer = customer
            tab.hold_again(self._amounts[customer])

    def release(self) -> None:
        for tab in self._tabs.values():
            tab.release()


class Courier:
    def __init__(self, depot: "Depot", run: Run, chunk: Chunk) -> None:
        self._depot = depot
        self._store = depot.store
        self._run = run
        self._left: dict[str, Ticket] | None = None  # Read when the results are there, to spare memory.
        self._cancelled = False
        self.chunk = chunk
        self.holds = Holds(run)
        run.away += 1
        run.all_back.clear()

    async def deliver(self, tickets: list[Ticket], lines: list[bytes], headers: Mapping[str, str]) -> None:
        """Empties both lists."""
        chunk, refusal = self.chunk, None
        chunk.created_at, chunk.total = time.time(), len(tickets)
        try:
            await until_stored(partial(self._store.add, chunk, tickets))
            if self._run.reason is None:
                chunk.handle = await self._depot.api(chunk).submit(lines, headers)
        except GatewayError as error:
            refusal = error
        finally:
            self._run.unsent -= 1
            tickets.clear()
            lines.clear()
        if chunk.handle or (refusal and _may_have_arrived(refusal)):
            await self.follow(refusal)
        else:
            await self._close(refusal)

    async def follow(self, trouble: GatewayError | None = None) -> None:
        chunk = self.chunk
        try:
            for pause in (0, _LATE_ARRIVAL_SECONDS):
                if not chunk.handle:
                    await asyncio.sleep(pause)
                    chunk.handle = await self._persist(lambda api: api.find(self._depot.handles()))
            if chunk.handle:
                await until_stored(partial(self._store.change, chunk, handle=chunk.handle))
                trouble = await self._collect()
        except GatewayError as error:
            trouble = error
        except Exception as error:  # noqa: BLE001 - or its batch would never end
            trouble = internal_error(error)
        await self._close(trouble)

    async def _pause(self, wait: float) -> float:
        """Ends early when the batch is stopped. Returns the next wait."""
        if self._run.over.is_set():
            await asyncio.sleep(wait)
        else:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._run.over.wait(), wait)
                return _FIRST_WAIT_SECONDS
        return min(wait * 1.25, _LONGEST_WAIT_SECONDS)

    async def _persist(self, step: Callable[[BatchApi], Awaitable[T]]) -> T:
        """Paid work is at stake, so even a refused key is waited out: the operator can mend it."""
        wait, since = _FIRST_WAIT_SECONDS, time.monotonic()
        while True:
            try:
                return await step(self._depot.api(self.chunk))
            except GatewayError as error:
                failing = time.monotonic() - since
                if error.status == 404:  # The provider's keys may be in another order now.
                    self.chunk.credential += 1
                if error.status == 404 and failing > _NOT_FOUND_SECONDS:
                    raise
                if self._run.reason and failing > _PATIENCE_SECONDS:
                    raise
                wait = max(wait, min(error.retry_after or 0, _LONGEST_WAIT_SECONDS))
            wait = await self._pause(wait)

    async def _collect(self) -> GatewayError | None:
        wait = _FIRST_WAIT_SECONDS
        while (busy := await self._persist(self._look)) is None:
            wait = await self._pause(wait)
        return GatewayError(Fault.RATE_LIMITED, "The provider's queue is full") if busy else None

    async def _look(self, api: BatchApi) -> bool | None:
        """None until it has ended, and then whether the provider was too busy for it."""
        if self._run.reason and not self._cancelled:
            with contextlib.suppress(GatewayError):  # It may have just ended. If not, the next look retries.
                await api.cancel()
                self._cancelled = True
        if (ended := await api.poll()) is None:
            return None
        left, target = await self._open_tickets(), self._depot.target(self.chunk)
        async for label, outcome in ended.results:
            if ticket := left.get(label):
                if await self._settle(ticket, target, api, outcome):
                    del left[label]
                await asyncio.sleep(0)  # Live calls go between items.
        return ended.busy

    async def _open_tickets(self) -> dict[str, Ticket]:
        if self._left is None:
            tickets = await until_stored(partial(self._store.open_tickets, self.chunk))
            self._left = {self.chunk.label(ticket.item.position): ticket for ticket in tickets}
        return self._left

    async def _settle(
        self, ticket: Ticket, target: Target, api: BatchApi, reply: bytes | GatewayError
    ) -> bool:
        """Whether the item now has its result. Nothing here suspends, so hold, cost and entry move as one."""
        run, item, tab = self._run, ticket.item, open_item(self._run, ticket.item)
        outcome: bytes | GatewayError
        try:
            request = run.format.read(run.batch, item, tab.call)
            returned = Returned(self._depot.shelf, tab, ticket.receipt, target, api.remote, reply)
            outcome = await write_answer(run, request, tab, returned)
        except GatewayError as error:
            outcome = tab.call.error = error
            if not tab.call.usage and (another_model_might_serve(error) or error.fault in _MENDABLE):
                tab.release()
                with contextlib.suppress(StoreError):
                    self._depot.shelf.books.ledger.record(tab)
                return False
        except Exception as error:  # noqa: BLE001 - it fails this item alone
            outcome = internal_error(error)
        self.holds.change(ticket.receipt.customer, -ticket.receipt.held)
        record_result(run, item, tab, outcome, self._depot.shelf.books.ledger)
        return True

    async def _close(self, trouble: GatewayError | None) -> None:
        run, chunk, ledger = self._run, self.chunk, self._depot.shelf.books.ledger
        left = await self._open_tickets()

        async def mark_collected() -> None:
            ledger.check_writable()
            await ledger.flush()
            await self._store.change(chunk, tickets=None)

        # Before its items go elsewhere, or a restart would find them in two places.
        await until_stored(mark_collected)
        self.holds.release()
        if left and run.reason is None:
            self._hand_back(list(left.values()), trouble)
        left.clear()
        erasing = self._depot.spawn(erase(self._depot, chunk))
        await asyncio.wait([erasing], timeout=_ERASE_SECONDS)
        run.away -= 1
        if not run.away:
            run.all_back.set()
            run.end_if_done()

    def _hand_back(self, tickets: list[Ticket], trouble: GatewayError | None) -> None:
        """They go into another chunk if that could do better, and otherwise the ordinary way."""
        busy = trouble is not None and trouble.status == 429 and trouble.code != "insufficient_quota"
        unsent = not self.chunk.handle and (trouble is None or trouble.status >= 500)
        for ticket in tickets:
            item = ticket.item
            item.refusals += busy
            item.failures += unsent
            item.ordinary = not (busy or (unsent and item.failures < _MOST_FAILURES))
            if item.ordinary:
                item.failures = 0
            delay = (trouble and trouble.retry_after) or 2 ** min(item.refusals + item.failures - 1, 8)
            self._run.try_later(item, _FIRST_WAIT_SECONDS if item.ordinary else delay, 0)
        if count := sum(ticket.item.ordinary for ticket in tickets):
            why = f"status {trouble.status}" if trouble else "no result"
            message = "%s: its batch API gave %s for %d items of %s, which now run at the standard price"
            _logger.warning(message, self.chunk.target, why, count, self.chunk.batch)


def _may_have_arrived(error: GatewayError) -> bool:
    never_connected = isinstance(error.__context__, aiohttp.ClientConnectorError)
    return (error.status >= 500 or error.status == 408) and not never_connected


async def erase(depot: "Depot", chunk: Chunk) -> None:
    for tries in range(_ERASE_TRIES):
        try:
            await depot.api(chunk).erase()
            break
        except GatewayError as error:
            if error.status == 404:
                break
        await asyncio.sleep(min(2**tries, 900))
    else:
        _logger.warning("%s: could not delete the batch %s", chunk.target, chunk.handle or chunk.id)
    await until_stored(partial(depot.store.forget, chunk))

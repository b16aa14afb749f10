"""Gathering items into chunks, and taking chunks up again after a restart."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from sqlalchemy import select

from dragoman.accounts.tab import Tab
from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.requests import EmbedRequest, Request
from dragoman.dialects import anthropic, gemini, openai_chat, openai_responses
from dragoman.dialects.common.batching import Item
from dragoman.dialects.common.sides import Outgoing
from dragoman.gateway.deferring import defer
from dragoman.gateway.pipeline import Gateway
from dragoman.jobs.provider_batches.anthropic_api import AnthropicBatches
from dragoman.jobs.provider_batches.api import BatchApi
from dragoman.jobs.provider_batches.chunks import Chunk, ChunkStore, Ticket
from dragoman.jobs.provider_batches.courier import Courier, erase
from dragoman.jobs.provider_batches.gemini_api import GeminiBatches
from dragoman.jobs.provider_batches.openai_api import OpenAIBatches
from dragoman.jobs.runs import Run
from dragoman.resources.shelf import Shelf
from dragoman.store.rows import new_row_id
from dragoman.store.schema import batch_chunks, batches

_APIS: dict[str, type[BatchApi]] = {
    anthropic.PROVIDER.name: AnthropicBatches,
    gemini.PROVIDER.name: GeminiBatches,
    openai_chat.PROVIDER.name: OpenAIBatches,
    openai_responses.PROVIDER.name: OpenAIBatches,
}
_MOST_BYTES = 16 * 2**20  # Gemini takes 20 MB inline, and the others more.
_QUIET_SECONDS = 0.25
_LONGEST_QUIET_SECONDS = 5


def _takes(target: Target, outgoing: Outgoing) -> bool:
    api = _APIS.get(target.provider.dialect)
    return api is not None and api.takes(outgoing) and len(outgoing.encoded()) < _MOST_BYTES


class _Parcel:
    """A chunk that is still being filled."""

    def __init__(self, courier: Courier, api: BatchApi) -> None:
        self.courier = courier
        self.api = api
        self.tickets: list[Ticket] = []
        self.lines: list[bytes] = []
        self.size = 0
        self.added_at = time.monotonic()
        self.sealed = False


class Depot:
    def __init__(
        self,
        gateway: Gateway,
        shelf: Shelf,
        spawn: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"],
    ) -> None:
        self.shelf = shelf
        self.store = ChunkStore(shelf.books.database)
        self.spawn = spawn
        self._gateway = gateway
        self._parcels: dict[object, _Parcel] = {}
        self._chunks: dict[str, Chunk] = {}

    async def resume(self, runs: Mapping[str, Run]) -> None:
        """Every hold is back in place when it returns."""
        chunks = await self.store.matching(batch_chunks.c.batch.in_(runs))
        # All is read first, so that a failure leaves nothing half begun.
        for chunk, tickets in [(chunk, await self.store.open_tickets(chunk)) for chunk in chunks]:
            if tickets:
                courier = Courier(self, run := runs[chunk.batch], chunk)
                for ticket in tickets:
                    courier.holds.change(ticket.receipt.customer, ticket.receipt.held)
                    run.sent_earlier.add(ticket.item.position)
                self._watch(run, courier, courier.follow())
            else:
                self.spawn(erase(self, chunk))

    async def erase_leftovers(self) -> None:
        """Chunks of batches that have ended, which a worker stopped before it could delete."""
        unended = select(batches.c.id).where(batches.c.ended_at.is_(None))
        for chunk in await self.store.matching(batch_chunks.c.batch.not_in(unended)):
            self.spawn(erase(self, chunk))

    def _watch(self, run: Run, courier: Courier, work: Coroutine[Any, Any, None]) -> None:
        def ended(_: object) -> None:
            del self._chunks[courier.chunk.id]
            courier.holds.release()  # If it was cancelled, the worker that takes over holds anew.

        self._chunks[courier.chunk.id] = courier.chunk
        run.attach(task := self.spawn(work))
        task.add_done_callback(ended)

    def handles(self) -> set[str | None]:
        return {chunk.handle for chunk in self._chunks.values()}

    def target(self, chunk: Chunk) -> Target:
        """As the config is now, so that a reload can mend a key."""
        catalog = self._gateway.catalog
        if chunk.target.partition("/")[0] in catalog.providers:
            keyed = catalog.target(chunk.target, chunk.dialect).with_each_key
            if keyed[0].provider.dialect == chunk.dialect:
                return keyed[chunk.credential % len(keyed)]
        raise GatewayError(Fault.UNAVAILABLE, f"{chunk.target} is no longer in the gateway's config")

    def api(self, chunk: Chunk) -> BatchApi:
        return _APIS[chunk.dialect](self._gateway.remote_for(self.target(chunk)), chunk)

    async def take(self, run: Run, item: Item, request: Request | EmbedRequest, tab: Tab) -> bool:
        """False if the item must go the ordinary way."""
        if item.ordinary or not (deferred := await defer(self._gateway, request, tab, _takes)):
            return False
        target, remote, outgoing, receipt = deferred
        provider, size = target.provider, max(len(outgoing.encoded()), len(item.line)) + 100
        kind = run, target.name, provider.dialect, provider.credential, outgoing.path, outgoing.headers
        parcel = self._parcels.get(kind)
        if parcel and (parcel.size + size > _MOST_BYTES or len(parcel.lines) == parcel.api.most_items):
            self._seal(run, kind, parcel)
        if (parcel := self._parcels.get(kind)) is None:
            chunk = Chunk(
                id=new_row_id(),
                created_at=time.time(),
                batch=run.batch.id,
                target=target.name,
                dialect=provider.dialect,
                credential=provider.credential,
                path=outgoing.path,
            )
            api = _APIS[chunk.dialect](remote, chunk)
            parcel = self._parcels[kind] = _Parcel(Courier(self, run, chunk), api)
            self._watch(run, parcel.courier, self._send(run, kind, parcel, dict(outgoing.headers)))
        parcel.lines.append(parcel.api.line(parcel.courier.chunk.label(item.position), outgoing))
        parcel.tickets.append(Ticket(item, receipt))
        parcel.size, parcel.added_at = parcel.size + size, time.monotonic()
        tab.release()
        parcel.courier.holds.change(receipt.customer, receipt.held)
        return True

    def _seal(self, run: Run, kind: object, parcel: _Parcel) -> None:
        del self._parcels[kind]
        parcel.sealed = True
        run.unsent += 1

    async def _send(self, run: Run, kind: object, parcel: _Parcel, headers: dict[str, str]) -> None:
        """A chunk goes when it is full or no more items come, as when a budget has no room for them."""
        while not parcel.sealed:
            quiet = _LONGEST_QUIET_SECONDS if run.tasks else _QUIET_SECONDS
            if run.reason or time.monotonic() - parcel.added_at >= quiet:
                self._seal(run, kind, parcel)
            else:
                await asyncio.sleep(_QUIET_SECONDS)
        await parcel.courier.deliver(parcel.tickets, parcel.lines, headers)

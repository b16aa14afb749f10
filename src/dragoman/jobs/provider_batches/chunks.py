"""One batch at a provider, as it is kept: enough to find it, hold for it and read it after a restart."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, delete, insert, select, update

from dragoman.dialects.common.batching import Item
from dragoman.gateway.deferring import Receipt
from dragoman.store.database import Database
from dragoman.store.rows import records
from dragoman.store.schema import batch_chunks, batch_results


class Ticket(Struct, gc=False):
    item: Item
    receipt: Receipt


class Chunk(Struct, kw_only=True):
    id: str
    created_at: float
    batch: str
    target: str
    dialect: str
    credential: int
    path: str  # Where each of its requests would have gone by itself.
    total: int = 0
    handle: str | None = None  # The provider's name for it, once that is known.

    def label(self, position: int) -> str:
        return f"{self.id}-{position}"


class ChunkStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def _write(self, statement: Any) -> None:
        await self._database.write(lambda open: open.execute(statement))

    async def add(self, chunk: Chunk, tickets: list[Ticket]) -> None:
        text = msgspec.json.encode(tickets).decode()
        await self.forget(chunk)  # An earlier try may have been committed, and its answer lost.
        await self._write(insert(batch_chunks).values(**asdict(chunk), tickets=text))

    async def change(self, chunk: Chunk, **changes: Any) -> None:
        await self._write(update(batch_chunks).where(batch_chunks.c.id == chunk.id).values(changes))

    async def forget(self, chunk: Chunk) -> None:
        await self._write(delete(batch_chunks).where(batch_chunks.c.id == chunk.id))

    async def matching(self, where: ColumnElement[bool]) -> list[Chunk]:
        query = select(*(batch_chunks.c[name] for name in Chunk.__struct_fields__)).where(where)
        return await self._database.read(lambda open: records(open, Chunk, query))

    async def open_tickets(self, chunk: Chunk) -> list[Ticket]:
        """Those whose items have no result."""
        query = select(batch_chunks.c.tickets).where(batch_chunks.c.id == chunk.id)
        if not (text := await self._database.read(lambda open: open.scalar(query))):
            return []
        tickets = msgspec.json.decode(text, type=list[Ticket])
        positions, column = [ticket.item.position for ticket in tickets], batch_results.c.position
        within = (batch_results.c.batch == chunk.batch) & column.between(min(positions), max(positions))
        done = await self._database.read(lambda open: set(open.scalars(select(column).where(within))))
        return [ticket for ticket in tickets if ticket.item.position not in done]

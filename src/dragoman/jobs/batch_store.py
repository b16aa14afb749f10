"""Batches as they are kept: a record, a hold on the input, a result for each item, and then one output."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Collection
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, Select, delete, insert, or_, select, update

from dragoman.accounts.tab import Tab
from dragoman.catalog.config import Config
from dragoman.cluster.roster import announce, is_absent
from dragoman.core.batches import Batch
from dragoman.core.errors import Fault, GatewayError
from dragoman.core.files import File
from dragoman.dialects.common.batching import BatchFormat, Item
from dragoman.jobs.batch_outputs import write_outputs
from dragoman.jobs.lines import check_opening, read_items
from dragoman.resources.files import expire
from dragoman.resources.shelf import Shelf
from dragoman.resources.uploads import once
from dragoman.store.database import StoreError
from dragoman.store.rows import is_row_id, new_row_id, newest_first, records
from dragoman.store.schema import batch_results, batches, files

_RESULTS_AT_ONCE = 100
_READ_TRIES = 5
_UNENDED = batches.c.kept_until.is_(None)


class InputLost(GatewayError):
    def __init__(self) -> None:
        super().__init__(Fault.INTERNAL, "The batch's input can no longer be read from the file store")


class TakenOver(GatewayError):
    def __init__(self) -> None:
        super().__init__(Fault.CONFLICT, "Another worker runs this batch now")


def _input_name(batch: Batch) -> str:
    return f"{batch.id}.input"


def _file(batch: Batch, name: str) -> ColumnElement[bool]:
    return (files.c.project == batch.project) & (files.c.name == name)


def _shown(project: str, formats: list[str]) -> ColumnElement[bool]:
    kept = or_(batches.c.kept_until.is_(None), batches.c.kept_until > time.time())
    return (batches.c.project == project) & batches.c.format.in_(formats) & ~batches.c.deleted & kept


def _results(batch: Batch, first: int, last: int, *columns: Any) -> Select[Any]:
    position = batch_results.c.position
    query = select(position, *columns).where(batch_results.c.batch == batch.id)
    return query.where(position.between(first, last)).order_by(position)


def _missing() -> GatewayError:
    return GatewayError(Fault.NOT_FOUND, "There is no such batch. It may have been deleted.")


class BatchStore:
    def __init__(self, shelf: Shelf, settings: Callable[[], Config]) -> None:
        self._settings, config = settings, settings()
        self._shelf = shelf
        self._files = shelf.files
        self._uploads = shelf.uploads
        self._database = shelf.books.database
        self._cluster = shelf.books.cluster
        self._lifetime = config.batches.hours * 3600
        self._retention = config.batches.retention_days * 86400

    async def prepare(self, tab: Tab, inline: bytes, **fields: Any) -> Batch:
        """Secures and counts the input of a batch that is not stored yet. `fields` are Batch's."""
        now = time.time()
        fields |= {"project": tab.project, "key": tab.key.id, "customer": tab.customer, "tags": tab.tags}
        fields |= {"created_at": now, "updated_at": now, "expires_at": now + self._lifetime}
        batch = Batch(id=new_row_id(), strict=tab.call.strict, **fields)
        name, until = _input_name(batch), batch.expires_at + self._retention
        if batch.input_file is None:
            draft = self._files.draft(tab, name, purpose="held", expires_at=until, declared_size=len(inline))
            held = await self._uploads.create(draft, once(inline))
        else:
            held = self._files.hold(await self._usable_file(tab.project, batch.input_file), name, until)
            await self._files.add(held)
        try:
            total = sum([len(items) async for items in self._items(batch)])
            if not total:
                raise GatewayError(Fault.INVALID, "The batch's input file holds no requests")
        except BaseException:
            await asyncio.shield(self._files.delete(held))
            raise
        return replace(batch, total=total)

    async def _usable_file(self, project: str, name: str) -> File:
        file = await self._files.get(project, name)
        if file.location or file.state != "active":
            raise GatewayError(Fault.INVALID, "The batch's input must be an uploaded file that is ACTIVE")
        check_opening(await anext(self._files.read(file), b""))
        return file

    async def add(self, batch: Batch) -> None:
        """A project's batches run on one worker, so that their priorities count."""
        member = batches.c.member
        busy = select(member).where(batches.c.project == batch.project, _UNENDED, ~is_absent(member)).limit(1)

        def change(connection: Connection) -> None:
            runner = (self._cluster.shared and connection.scalar(busy)) or self._cluster.id
            connection.execute(insert(batches).values(**asdict(batch), member=runner))
            announce(connection, "jobs")

        await self._database.write(change)

    async def _matching(self, *conditions: ColumnElement[bool]) -> list[Batch]:
        query = select(batches).where(*conditions)
        return await self._database.read(partial(records, kind=Batch, query=query))

    async def get(self, project: str, formats: list[str], batch_id: str) -> Batch:
        if is_row_id(batch_id) and (
            found := await self._matching(_shown(project, formats), batches.c.id == batch_id)
        ):
            return found[0]
        raise _missing()

    async def page(
        self, project: str, formats: list[str], size: int, token: str | None, reverse: bool = False
    ) -> tuple[list[Batch], str | None]:
        return await self._database.read(
            lambda open: newest_first(open, Batch, batches, _shown(project, formats), size, token, reverse)
        )

    async def mine(self, among: Collection[str] | None) -> list[Any]:
        """The id, ending and priority of each batch for this worker to run, adopted ones included."""
        wanted = _UNENDED if among is None else _UNENDED & batches.c.id.in_(among)
        await self._shelf.books.claims.adopt(batches, wanted)
        query = select(batches.c.id, batches.c.ending, batches.c.priority)
        return await self._read(query.where(wanted, batches.c.member == self._cluster.id))

    async def is_unended(self, batch: Batch) -> bool:
        return bool(await self._read(select(batches.c.id).where(batches.c.id == batch.id, _UNENDED)))

    async def with_ids(self, ids: list[str]) -> list[Batch]:
        return await self._matching(batches.c.id.in_(ids))

    async def change(self, batch: Batch, **changes: Any) -> Batch:
        def change(connection: Connection) -> Batch:
            changed = _change(batch, changes, connection)
            announce(connection, "jobs")
            return changed

        return await self._database.write(change)

    async def mark_running(self, batch: Batch) -> None:
        this = update(batches).where(batches.c.id == batch.id, batches.c.state == "pending")
        await self._database.write(
            lambda open: open.execute(this.values(state="running", updated_at=time.time()))
        )

    def _check_mine(self, batch: Batch, connection: Connection, hold: bool = False) -> None:
        query = select(batches.c.id).where(batches.c.id == batch.id, batches.c.member == self._cluster.id)
        if not connection.scalar((query.with_for_update() if hold else query).where(_UNENDED)):
            raise TakenOver

    async def delete(self, batch: Batch) -> None:
        def change(connection: Connection) -> None:
            _drop_if_deleted(_change(batch, {"deleted": True}, connection), connection)

        await self._database.write(change)
        await self._files.sweep()

    async def sweep(self) -> None:
        old = delete(batches).where(batches.c.kept_until <= time.time())
        await self._database.write(lambda open: open.execute(old))

    async def inline_results(self, batch: Batch, most: int | None = None) -> bytes | None:
        """None if there are none, or more bytes of them than `most`."""
        if batch.input_file or not batch.ended_at:
            return None
        file = await self._files.find(batch.project, batch.output_file, held=True)
        return await self._files.read_all(file) if file and file.size <= (most or file.size) else None

    def _items(self, batch: Batch) -> AsyncIterator[list[Item]]:
        return read_items(self._input(batch), self._settings().server.max_body_mb << 20)

    async def _input(self, batch: Batch) -> AsyncIterator[bytes]:
        file, offset = await self._files.find(batch.project, _input_name(batch), held=True), 0
        for tries in range(_READ_TRIES):
            if file is None:
                break
            try:
                async for piece in self._files.read(file, offset):
                    offset += len(piece)
                    yield piece
                return
            except StoreError:
                await asyncio.sleep(tries)
        raise InputLost

    async def items_to_run(self, batch: Batch, start: int) -> AsyncIterator[list[Item]]:
        """The items from a position on that have no result."""
        async for items in self._items(batch):
            if items[-1].position >= start:
                done = await self._read(_results(batch, items[0].position, items[-1].position))
                positions = {row.position for row in done}
                if left := [
                    item for item in items if item.position >= start and item.position not in positions
                ]:
                    yield left

    async def _read(self, query: Select[Any]) -> list[Any]:
        return await self._database.read(lambda open: list(open.execute(query)))

    async def conclude(
        self, batch: Batch, format: BatchFormat, tab: Tab, not_run: Callable[[Item], bytes], **ending: Any
    ) -> None:
        """Writes the output and ends the batch. After a crash it can be done again."""
        check = partial(self._database.read, partial(self._check_mine, batch))
        await check()
        [batch] = await self.with_ids([batch.id])
        totals = await write_outputs(
            self._shelf, batch, format, tab, partial(self._output, batch, not_run), check
        )
        retention = min(self._retention, format.retention_days * 86400)

        def change(connection: Connection) -> None:
            self._check_mine(batch, connection, hold=True)
            now = time.time()
            ended = _change(
                batch,
                {**ending, "ended_at": now, "kept_until": now + retention, "totals": totals},
                connection,
            )
            connection.execute(delete(batch_results).where(batch_results.c.batch == batch.id))
            expire(_file(batch, _input_name(batch)), 0, connection)
            for name in (batch.output_file, batch.error_file):
                expire(_file(batch, name), now + batch.details.get("output_seconds", retention), connection)
            _drop_if_deleted(ended, connection)

        await self._database.write(change)

    async def _output(self, batch: Batch, not_run: Callable[[Item], bytes]) -> AsyncIterator[bytes]:
        async def stored(first: int, last: int) -> dict[int, bytes]:
            rows = await self._read(_results(batch, first, last, batch_results.c.result))
            return {position: result.encode() for position, result in rows}

        written = 0
        if batch.succeeded + batch.failed < batch.total:
            with contextlib.suppress(InputLost):
                async for items in self._items(batch):
                    for at in range(0, len(items), _RESULTS_AT_ONCE):
                        some = items[at : at + _RESULTS_AT_ONCE]
                        found = await stored(some[0].position, some[-1].position)
                        yield b"".join((found.get(item.position) or not_run(item)) + b"\n" for item in some)
                        written += len(some)
        for first in range(written, batch.total, _RESULTS_AT_ONCE):
            found = await stored(first, first + _RESULTS_AT_ONCE - 1)
            yield b"".join(result + b"\n" for result in found.values())


def _change(batch: Batch, changes: dict[str, Any], connection: Connection) -> Batch:
    this = batches.c.id == batch.id
    if not connection.execute(update(batches).where(this).values(**changes, updated_at=time.time())).rowcount:
        raise _missing()
    return records(connection, Batch, select(batches).where(this))[0]


def _drop_if_deleted(batch: Batch, connection: Connection) -> None:
    """An output file is the project's, like any other, and stays."""
    if batch.deleted and batch.ended_at:
        connection.execute(delete(batches).where(batches.c.id == batch.id))
        if batch.input_file is None:
            expire(_file(batch, batch.output_file), 0, connection)

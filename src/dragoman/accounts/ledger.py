"""Every finished call goes to the journal at once, and from there to the log and the totals."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import Connection

from dragoman.accounts import log, outcomes, totals
from dragoman.accounts.entries import Entry, Summary, entry_for
from dragoman.accounts.periods import DAY
from dragoman.accounts.tab import Tab
from dragoman.catalog.config import LogConfig
from dragoman.cluster.membership import Cluster
from dragoman.core.errors import GatewayError, abandoned
from dragoman.store.database import StoreError
from dragoman.store.journal import Journal, fold_abandoned

T = TypeVar("T")

_FOLD_SECONDS = 2  # Reports do not wait for it, and each fold has a fixed cost of some milliseconds.
_PRUNE_SECONDS = 30
_PRUNE_PAUSE_SECONDS = 0.05

_logger = logging.getLogger("dragoman")
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Summary).decode


class Ledger:
    def __init__(self, folder: Path, cluster: Cluster, config: LogConfig) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._config = config
        self._journal = Journal(folder, cluster.database, self._fold)
        self.flush = self._journal.flush
        self._problem = ""
        # Raises while an earlier call is still unwritten, so that no more is spent off the books.
        self.check_writable = self._journal.catch_up
        # Is shown each finished call once, and must not raise.
        self.observe: Callable[[Entry, Tab], None] = lambda entry, tab: None

    def record(self, tab: Tab, outcome: bytes = b"") -> None:
        """Must succeed before the reply's last byte goes out. `outcome` is a batch item's result."""
        self.observe(entry := entry_for(tab), tab)
        self._journal.append(_encode(entry) + outcome + b"\n")

    @contextlib.contextmanager
    def recording(self, tab: Tab) -> Iterator[Tab]:
        """For a call that no HTTP exchange stands for."""
        self.check_writable()
        try:
            yield tab
        except GatewayError as error:
            tab.call.error = error
            raise
        except asyncio.CancelledError:
            tab.call.error = abandoned()
            raise
        finally:
            tab.release()
            with contextlib.suppress(StoreError):  # The entry waits in memory.
                self.record(tab)

    def record_with(self, tab: Tab, change: Callable[[Connection], None]) -> "asyncio.Future[None]":
        """Stores the call and a change to the database: both, or neither."""
        line = _encode(entry := entry_for(tab)) + b"\n"

        def both(connection: Connection) -> None:
            change(connection)
            self._fold(connection, line)

        def observe(done: "asyncio.Future[None]") -> None:
            if not done.cancelled() and not done.exception():  # After a failure, the caller tries again.
                self.observe(entry, tab)

        (stored := self.up_to_now(both)).add_done_callback(observe)
        return stored

    def up_to_now(self, work: Callable[[Connection], T]) -> "asyncio.Future[T]":
        """Runs a transaction that sees every call recorded so far, and no later one."""
        mark = self._journal.mark()

        def job() -> T:
            self._journal.fold_until(mark)
            return self._database.transact(work)

        return self._database.in_turn(job)

    async def fold_abandoned(self, folder: Path) -> None:
        await fold_abandoned(folder, self._database, self._fold)

    async def report(self, query: Callable[[Connection], T]) -> T:
        """Raises rather than show figures that are behind."""
        await self._cluster.call("ledger")
        await self.flush()
        return await self._database.read(query)

    async def keep_folding(self) -> None:
        while True:
            await asyncio.sleep(_FOLD_SECONDS)
            try:
                await self.flush()
                self.check_writable()
                if self._problem:
                    _logger.warning("The ledger is being stored again")
                self._problem = ""
            except StoreError as error:
                if error.message != self._problem:
                    _logger.error("%s", error.for_operator)
                self._problem = error.message

    async def keep_pruning(self) -> None:
        while True:
            more = False
            with contextlib.suppress(StoreError):  # Folding reports it.
                before = time.time() - self._config.days * DAY
                more = self._cluster.leads and await self._database.write(
                    partial(log.prune, before=before, most_rows=self._config.max_rows)
                )
            await asyncio.sleep(_PRUNE_PAUSE_SECONDS if more else _PRUNE_SECONDS)

    async def close(self) -> None:
        with contextlib.suppress(StoreError):  # The next start folds what is left.
            self.check_writable()
            await self.flush()
            self._cluster.settled = True
        self._journal.close()

    def _fold(self, connection: Connection, data: bytes) -> None:
        lines = data.decode(errors="replace").split("\n")[:-1]
        if outcomes.SEPARATOR.encode() in data:
            lines = outcomes.take_outcomes(connection, lines)
        try:
            entries = list(map(_decode, lines))
        except msgspec.DecodeError:
            lines = list(filter(_is_whole, lines))
            entries = list(map(_decode, lines))
        if self._config.max_rows and self._config.days:
            log.add_entries(connection, entries, lines)
        totals.add_entries(connection, entries)


def _is_whole(line: str) -> bool:
    """A power cut can leave a block of zeros. The lines around it must still count."""
    try:
        _decode(line)
    except msgspec.DecodeError:
        _logger.error("Skipped a damaged line of %d bytes in the journal", len(line))
        return False
    return True

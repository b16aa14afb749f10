"""Opening the accounts in a data folder, with their background work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from msgspec import Struct

from dragoman.accounts.alerts import Alerts
from dragoman.accounts.directory import Directory
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.registry import Registry
from dragoman.catalog.config import Config
from dragoman.core.errors import internal_error
from dragoman.store import LOCK_FILE
from dragoman.store.database import Database, StoreError, sqlite_engine


class Books(Struct, frozen=True):
    database: Database
    directory: Directory
    ledger: Ledger
    registry: Registry


@contextlib.asynccontextmanager
async def open_books(
    folder: Path, admin_secret: str, config: Config, wait: float = 0
) -> AsyncIterator[Books]:
    """`wait` is how long another process may take to leave the folder."""
    async with contextlib.AsyncExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / LOCK_FILE, timeout=wait))
        except Timeout:
            # Budgets are counted in memory, so two gateways on one folder would each count alone.
            raise StoreError(f"Another gateway is using {folder}; give this one its own --data-dir") from None
        database = Database(sqlite_engine(folder / "dragoman.db"))
        stack.callback(database.close)
        await database.migrate()
        ledger = Ledger(folder / "journal", database, config.log)
        stack.push_async_callback(ledger.close)
        registry = Registry(database, ledger, Directory(admin_secret))
        await registry.load()
        alerts = Alerts(registry, config.alerts.webhook_url)
        for work in (ledger.keep_folding(), ledger.keep_pruning(), alerts.keep_watching()):
            stack.enter_context(background(work))
        yield Books(database, registry.directory, ledger, registry)


@contextlib.contextmanager
def background(work: Coroutine[Any, Any, None]) -> Iterator[None]:
    task = asyncio.create_task(work)
    task.add_done_callback(_report_crash)
    try:
        yield
    finally:
        task.cancel()


def _report_crash(task: "asyncio.Task[None]") -> None:
    if not task.cancelled() and (error := task.exception()):
        internal_error(error)

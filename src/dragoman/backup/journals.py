"""Calls and turns that have been answered, but are not in the database yet."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import IO

from sqlalchemy import Connection, func, select

from dragoman.accounts.ledger import Ledger
from dragoman.catalog.config import LogConfig
from dragoman.cluster import bells, roster
from dragoman.cluster.membership import Cluster
from dragoman.resources import shared_turns
from dragoman.store.database import Database
from dragoman.store.journal import FILE_PATTERN, fold_abandoned, position_of, set_position
from dragoman.store.schema import members
from dragoman.store.site import LEDGER_JOURNAL, NODE_FOLDER, TURNS_JOURNAL, WORKERS_FOLDER, Site

_TOPICS: tuple[roster.Topic, ...] = ("ledger", "turns")
_PATIENCE_SECONDS = 12  # Long enough for the others to take a silent worker for gone.
_PIECE_BYTES = 2**20


def ask_nodes_to_fold(database: Database) -> int:
    """Returns how many workers may have calls that the database still lacks."""

    def announce(connection: Connection) -> dict[str, int]:
        bells.ring(connection)
        return {topic: roster.announce(connection, topic) for topic in _TOPICS}

    def behind(connection: Connection) -> int:
        present = roster.present(connection)
        return sum(any(each.answered.get(topic, 0) < rounds[topic] for topic in rounds) for each in present)

    rounds, deadline = database.transact(announce), time.monotonic() + _PATIENCE_SECONDS
    while (silent := database.transact(behind)) and time.monotonic() < deadline:
        time.sleep(0.05)
    crashed = select(func.count()).where(members.c.gone_at.is_not(None), ~members.c.settled)
    return silent + (database.transact(lambda open: open.scalar(crashed)) or 0)


class OpenJournals:
    """A folder's journal files as they are now. They stay readable if a worker deletes them."""

    def __init__(self, site: Site, stack: contextlib.ExitStack) -> None:
        self._files: list[tuple[Path, IO[bytes], int]] = []
        for home in (f"{NODE_FOLDER}/*/",) if site.database_url else ("", f"{WORKERS_FOLDER}/*/"):
            for kind in (LEDGER_JOURNAL, TURNS_JOURNAL):
                for path in sorted(site.folder.glob(f"{home}{kind}/{FILE_PATTERN}")):
                    with contextlib.suppress(FileNotFoundError):  # It has been folded.
                        file = stack.enter_context(path.open("rb"))
                        self._files.append((path, file, os.fstat(file.fileno()).st_size))

    def all_exist(self) -> bool:
        """A file goes before its position does. So if they do, an earlier snapshot has every position."""
        return all(path.exists() for path, _, _ in self._files)

    async def fold_into(self, snapshot: Database, scratch: Path, config: LogConfig) -> None:
        ledger = Ledger(scratch / "ledger", Cluster(snapshot), config)
        folds: dict[str, Callable[[Path], Awaitable[None]]] = {
            LEDGER_JOURNAL: ledger.fold_abandoned,
            TURNS_JOURNAL: partial(fold_abandoned, database=snapshot, fold=shared_turns.fold),
        }
        try:
            for path, file, size in self._files:
                (folder := scratch / path.parent.name).mkdir(exist_ok=True)
                whole = _copy(file, size, folder / path.name)
                position = max(whole, snapshot.transact(partial(position_of, path.name)))
                await folds[folder.name](folder)
                # The original may meet the restored data, when a node starts on its old folder.
                snapshot.transact(partial(set_position, path.name, position))
        finally:
            await ledger.close()


def _copy(file: IO[bytes], size: int, path: Path) -> int:
    """Returns where the last whole line ends."""
    whole = 0
    with path.open("wb") as copy:
        while piece := file.read(min(size - copy.tell(), _PIECE_BYTES)):
            if end := piece.rfind(b"\n") + 1:
                whole = copy.tell() + end
            copy.write(piece)
    return whole

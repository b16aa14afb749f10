"""Opening the store that suits the number of workers, and moving turns over when that has changed."""

from functools import partial
from typing import Protocol

from sqlalchemy import Connection, delete, select

from dragoman.cluster.membership import Cluster
from dragoman.core.turns import Turn
from dragoman.resources import shared_turns, turn_index
from dragoman.resources.shared_turns import SharedTurns
from dragoman.resources.taped_turns import TapedTurns
from dragoman.resources.turn_index import Entry
from dragoman.store.database import Database
from dragoman.store.journal import fold_abandoned
from dragoman.store.schema import turn_contents, turns
from dragoman.store.site import TAPE_FOLDER, TURNS_JOURNAL, Site


class TurnStore(Protocol):
    def save(self, turn: Turn, names: tuple[str, ...]) -> None: ...

    def abandon(self, turn: Turn) -> None: ...

    async def find(self, id: str) -> Entry | None:
        """A turn that nothing runs any more has the status `interrupted`."""

    async def load(self, entries: list[Entry]) -> list[Turn]:
        """Leaves out those whose content is gone."""

    async def remove(self, id: str) -> None: ...

    async def flush(self) -> None:
        """The index then has all that this worker has saved."""

    async def sweep(self, most_bytes: float) -> bool:
        """Erases expired turns, and the oldest while there are too many. Returns whether any went early."""

    async def close(self) -> None: ...


async def open_turn_store(site: Site, cluster: Cluster) -> TurnStore:
    database = cluster.database
    for home in (site.home, *site.abandoned_homes()):
        await fold_abandoned(home / TURNS_JOURNAL, database, shared_turns.fold)
    if not site.shared:
        taped = await TapedTurns.open(site.home / TAPE_FOLDER, database)
        await _move_to_tape(database, taped)
        return taped
    if (site.home / TAPE_FOLDER).is_dir():
        await _move_to_rows(database, await TapedTurns.open(site.home / TAPE_FOLDER, database))
    return SharedTurns(site.home / TURNS_JOURNAL, cluster)


async def _move_to_tape(database: Database, taped: TapedTurns) -> None:
    while entries := await database.read(
        partial(turn_index.some, turns.c.id.in_(select(turn_contents.c.id)))
    ):
        for entry in entries:
            for turn in await database.read(partial(shared_turns.read, [entry])):
                turn.status = "interrupted" if turn.status == "running" else turn.status
                taped.save(turn, ())
        await taped.flush()
        taped.tape.sync()
        await database.write(partial(_drop_contents, [entry.id for entry in entries]))


def _drop_contents(ids: list[str], connection: Connection) -> None:
    connection.execute(delete(turn_contents).where(turn_contents.c.id.in_(ids)))


async def _move_to_rows(database: Database, taped: TapedTurns) -> None:
    def move_some(after: str, connection: Connection) -> str | None:
        entries = turn_index.some(turns.c.id > after, connection, in_order=True)
        ids = [entry.id for entry in entries]
        moved = set(connection.scalars(select(turn_contents.c.id).where(turn_contents.c.id.in_(ids))))
        for entry in entries:
            if entry.id not in moved:
                shared_turns.add_contents(connection, [("", turn) for turn in taped.read([entry])])
        return ids[-1] if ids else None

    after: str | None = ""
    while taped.tape.starts and after is not None:
        after = await database.write(partial(move_some, after))
    while taped.tape.starts:
        taped.tape.drop_first_file()
    await taped.close()

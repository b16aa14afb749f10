"""Jobs and locks that belong to one worker at a time, and pass on when it has gone."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial
from weakref import WeakValueDictionary

from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from dragoman.cluster.membership import Cluster
from dragoman.cluster.roster import is_absent
from dragoman.cluster.tasks import spawn
from dragoman.store.database import insert_rows, until_stored
from dragoman.store.schema import locks

_CLAIMED_AT_ONCE = 500
_LONGEST_PAUSE_SECONDS = 0.2


class Claims:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # Kept over a failure, as a commit may have held though its answer was lost.
        self._claimed: defaultdict[str, set[str]] = defaultdict(set)
        self._releases: set[asyncio.Task[None]] = set()

    async def adopt(self, table: Table, unfinished: ColumnElement[bool]) -> list[str]:
        """Takes the jobs whose worker has gone, and returns their ids."""
        me, member = self._cluster.id, table.c.member
        query = select(table.c.id).where(unfinished, member.is_distinct_from(me)).limit(_CLAIMED_AT_ONCE)
        if self._cluster.shared:
            query = query.where(is_absent(member))

        claimed = self._claimed[table.name]

        def claim(connection: Connection) -> bool:
            ids = list(connection.scalars(query.with_for_update(skip_locked=True, of=table)))
            connection.execute(update(table).where(table.c.id.in_(ids)).values(member=me))
            claimed.update(ids)
            return bool(ids)

        while await self._database.read(lambda open: open.scalar(query)):
            if not await self._database.write(claim):
                # Whoever has their rows locked may not be adopting them, and nobody would look again.
                await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
        if not claimed:
            return []
        mine = select(table.c.id).where(unfinished, member == me)
        taken = claimed & await self._database.read(lambda open: set(open.scalars(mine)))
        claimed.clear()
        return list(taken)

    @contextlib.asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[None]:
        """Waits until no task of any worker holds the name."""
        here = self._locks.setdefault(name, asyncio.Lock())
        if not self._cluster.shared:
            async with here:
                yield
            return
        await here.acquire()
        try:
            pause = 0.002
            while not await self._database.aside(partial(_take, name, self._cluster.id)):
                await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE_SECONDS))
            yield
        finally:
            # In a task, as it must outlast both a cancelled caller and a database that is down.
            spawn(self._release(name), self._releases)
            here.release()

    async def _release(self, name: str) -> None:
        mine = delete(locks).where(locks.c.name == name, locks.c.member == self._cluster.id)

        async def release() -> None:
            async with self._locks.setdefault(name, asyncio.Lock()):
                await self._database.aside(lambda open: open.execute(mine))

        await until_stored(release)

    def close(self) -> None:
        for task in self._releases:
            task.cancel()


def _take(name: str, me: str, connection: Connection) -> bool:
    this = locks.c.name == name
    connection.execute(delete(locks).where(this, is_absent(locks.c.member)))
    insert_rows(connection, locks, [(name, me)], "ON CONFLICT DO NOTHING")
    return bool(connection.scalar(select(locks.c.member).where(this)) == me)

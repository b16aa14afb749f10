"""One worker's place among the others: its heartbeat, and roll calls.

A roll call asks every worker to see to a topic, such as changed records, and returns when all have.
A worker that is alone only does its own duty, and never touches the tables.
"""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import get_args

from sqlalchemy import Connection

from dragoman.cluster import bells, roster
from dragoman.cluster.roster import Member, Topic
from dragoman.cluster.tasks import Carpool, background, report_crash
from dragoman.store.database import Database, StoreError, until_stored
from dragoman.store.rows import new_row_id

Duty = Callable[[], Awaitable[object]]

_BEAT_SECONDS = 1
_QUIET_SECONDS = 3.5  # After this long without a beat, a worker is not waited for.
_GONE_SECONDS = 10  # After this long, its jobs go to the others.
_CALL_SECONDS = 3
_PAUSE_SECONDS = 0.002
ID_FILE = "member"


class Cluster:
    def __init__(self, database: Database, shared: bool = False, works: bool = True) -> None:
        self.database = database
        self.shared = shared
        self.works = works  # Whether it takes on jobs and chores.
        self.id = new_row_id()
        self.settled = False  # Set it before leaving, once all that was journalled has been folded.
        self.joins = 0  # More than one if it has been taken for gone.
        self._duties: defaultdict[str, list[Duty]] = defaultdict(list)
        self._calls = {topic: Carpool(partial(self._call, topic)) for topic in get_args(Topic)}
        self._answered: dict[str, int] = {}
        self._stale: set[str] = set()  # To be seen to whatever their round.
        self._busy: dict[str, asyncio.Task[None]] = {}
        # Each worker's beat, and since when. Silence is timed here, so clocks need not agree.
        self._beats: dict[str, tuple[int, float]] = {}
        self._heard_at = time.monotonic()
        self._woken = asyncio.Event()
        self._port: int | None = None

    @property
    def size(self) -> int:
        return len(self._beats) or 1

    @property
    def leads(self) -> bool:
        """Whether chores fall to this worker. For a moment, two may think so."""
        return self.works and min(self._beats, default=self.id) == self.id

    @property
    def cut_off_for(self) -> float:
        """Seconds since the database last answered; zero while it does."""
        silence = time.monotonic() - self._heard_at
        return silence if self.shared and silence > _QUIET_SECONDS else 0

    @contextlib.contextmanager
    def on(self, topic: Topic, duty: Duty) -> Iterator[None]:
        """A duty that raises StoreError is tried again."""
        self._duties[topic].append(duty)
        try:
            yield
        finally:
            self._duties[topic].remove(duty)

    async def call(self, topic: Topic) -> None:
        await self._calls[topic]()

    async def tell(self, topic: Topic) -> None:
        """A roll call for news that a transaction has announced, which spreads even if this fails."""
        try:
            await self.call(topic)
        except StoreError:
            if not self.shared and topic not in self._busy:  # It has no beat to notice the news.
                self._busy[topic] = asyncio.create_task(until_stored(partial(self.call, topic)))
                self._busy[topic].add_done_callback(lambda _: self._busy.pop(topic))

    async def _see_to(self, topic: str) -> None:
        for duty in list(self._duties[topic]):
            await duty()

    async def _call(self, topic: Topic) -> None:
        if not self.shared:
            await self._see_to(topic)
            return
        round, send = await self.database.aside(lambda open: (roster.announce(open, topic), bells.ring(open)))
        send()
        pause, deadline = _PAUSE_SECONDS, time.monotonic() + _CALL_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.05)
            members = self._observe(await self.database.aside(roster.present, writes=False))
            if all(
                each.answered.get(topic, 0) >= round or self._silence(each) > _QUIET_SECONDS
                for each in members
            ):
                return

    def _observe(self, members: list[Member]) -> list[Member]:
        now, before = time.monotonic(), {} if self.cut_off_for else self._beats
        self._heard_at, self._beats = now, {}
        for each in members:
            beat, since = before.get(each.id, (None, now))
            self._beats[each.id] = each.beat, since if beat == each.beat else now
        return members

    def _silence(self, member: Member) -> float:
        return time.monotonic() - self._beats[member.id][1]

    async def _keep_beating(self) -> None:
        written, due = dict(self._answered), time.monotonic() + _BEAT_SECONDS
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._woken.wait()
            self._woken.clear()
            try:
                if (answered := dict(self._answered)) != written or time.monotonic() >= due - _PAUSE_SECONDS:
                    due = time.monotonic() + _BEAT_SECONDS
                    await self._beat(answered)
                    written = answered
                self._take_up(await self.database.aside(roster.rounds, writes=False))
            except StoreError:  # The ledger reports it.
                self._beats = dict.fromkeys(self._beats, (-1, math.inf))  # Nobody could beat meanwhile.
                await asyncio.sleep(_BEAT_SECONDS / 4)

    async def _beat(self, answered: dict[str, int]) -> None:
        known, members = await self.database.aside(
            lambda open: (roster.beat(open, self.id, self._port, answered), roster.present(open))
        )
        if not known:  # Others may have taken its jobs and leases.
            self.joins += 1
            self._stale.update(("jobs", "leases"))
        if silent := [each for each in self._observe(members) if self._silence(each) > _GONE_SECONDS]:
            await self._write_and_ring(partial(roster.declare_gone, silent=silent))

    def _take_up(self, rounds: dict[str, int]) -> None:
        due = self._stale | {topic for topic in rounds if rounds[topic] > self._answered.get(topic, 0)}
        for topic in due - self._busy.keys():
            self._stale.discard(topic)
            self._busy[topic] = asyncio.create_task(self._answer(topic, rounds.get(topic, 0)))
            self._busy[topic].add_done_callback(report_crash)

    async def _answer(self, topic: str, round: int) -> None:
        try:
            await self._see_to(topic)
            self._answered[topic] = round
            self._woken.set()
        except StoreError:
            self._stale.add(topic)
        finally:
            del self._busy[topic]

    async def _write_and_ring(self, change: Callable[[Connection], None]) -> None:
        def both(connection: Connection) -> Callable[[], None]:
            change(connection)
            return bells.ring(connection)

        (await self.database.aside(both))()

    @contextlib.asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        if not self.shared:
            yield
            return
        bell = bells.Bell(self.database.engine, self._woken.set)
        self._port, self._answered = bell.port, await self.database.read(roster.rounds)
        await self._beat(dict(self._answered))
        try:
            with background(bell.keep_listening()), background(self._keep_beating()):
                yield
        finally:
            for task in self._busy.values():
                task.cancel()
            with contextlib.suppress(StoreError):  # The others notice its silence.
                await self._write_and_ring(partial(roster.retire, id=self.id, settled=self.settled))

    async def succeed(self, home: Path, moving_in: bool) -> None:
        """Frees what the worker that had this home held. Its journals must have been folded."""
        if self.shared:
            with contextlib.suppress(FileNotFoundError):
                await self._write_and_ring(partial(roster.retire, id=(home / ID_FILE).read_text()))
            if moving_in:
                (home / ID_FILE).write_text(self.id)

"""Stored conversations, for every dialect. Each turn is kept once, and belongs to a project.

Recent histories stay in memory, parsed.
"""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from dragoman.accounts.periods import DAY
from dragoman.catalog.config import ConversationsConfig
from dragoman.cluster.membership import Cluster
from dragoman.core.errors import NOT_READY, Fault, GatewayError
from dragoman.core.turns import Status, Turn
from dragoman.resources import turn_index
from dragoman.resources.shared_turns import SharedTurns
from dragoman.resources.turn_index import Entry
from dragoman.resources.turn_stores import TurnStore, open_turn_store
from dragoman.store.rows import is_row_id, new_row_id
from dragoman.store.site import Site

T = TypeVar("T")

_CACHE_BYTES = 32 * 2**20
_ITEM_BYTES = 300
_PARSED_AT_ONCE = 2**16  # Less is quicker to parse than to hand to a thread.

_logger = logging.getLogger("dragoman")


class Missing(GatewayError):
    """Unknown, expired, deleted and foreign ids look alike."""

    def __init__(self, earlier: bool = False) -> None:
        what = "An earlier turn of this conversation" if earlier else "This turn"
        super().__init__(Fault.NOT_FOUND, f"{what} is not stored. It may have expired or been deleted.")
        self.earlier = earlier


class _History(Struct, frozen=True):
    items: list[Any] = []
    expires_at: float = float("inf")
    size: int = 0


class Conversations:
    """`new`, then `save` once it has ended. Save a running turn too, and then `save` or `abandon` it."""

    def __init__(self, cluster: Cluster, store: TurnStore, config: ConversationsConfig) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self._store = store
        self.shared = store if isinstance(store, SharedTurns) else None
        self._config = config
        self._histories: OrderedDict[tuple[str, str, str], _History] = OrderedDict()
        self._cached_bytes = 0
        self._removals = 0

    def new(self, project: str, dialect: str, parent: str | None, input: bytes, days: float) -> Turn:
        """`days` is how long the dialect's own API keeps a turn."""
        expires_at = time.time() + (self._config.days or days) * DAY
        return Turn(new_row_id(), project, dialect, parent, expires_at, input)

    def save(self, turn: Turn, names: tuple[str, ...] = ()) -> None:
        """Once this returns, the turn survives a crash. The input is written once, and then let go."""
        self._store.save(turn, names)
        turn.input = b""

    def abandon(self, turn: Turn) -> None:
        """Erases a turn that will never end. It does nothing to one that has."""
        self._store.abandon(turn)

    async def get(self, project: str, dialect: str, id: str) -> Turn:
        entry = await self._entry(project, dialect, id)
        found = await self._store.load([entry])
        # If it ended meanwhile, what was read may be half of each state.
        if entry.status == "running" and (now := await self._entry(project, dialect, id)).status != "running":
            found = await self._store.load([now])
        if not (found and found[0].reply):
            raise Missing
        return found[0]

    async def delete(self, project: str, dialect: str, id: str) -> None:
        """Later turns can still be read, but not continued."""
        await self._entry(project, dialect, id)
        await self._store.remove(id)
        self._forget_histories(project)
        await self._cluster.tell("removals")

    async def named(self, project: str, names: Iterable[str]) -> dict[str, str]:
        """The ids of the turns that were saved with these names."""
        await self._cluster.call("turns")
        return await self._database.read(
            partial(turn_index.named, project, list(filter(str.isprintable, names)))
        )

    async def history(self, project: str, dialect: str, id: str, parse: Callable[[Turn], list[T]]) -> list[T]:
        """What `parse` makes of each turn up to this one, joined: all of it, or an error.

        The result is shared, so never change it. A dialect must always give the same `parse`.
        """
        key, removals = (project, dialect, id), self._removals
        history = self._histories.get(key)
        if history is None:
            last = await self._entry(project, dialect, id)
            _check_ended(last.status)
            before = (project, dialect, last.parent or "")
            known = self._histories.get(before) if last.parent else _History()
            entries = [last] if known else await self._ancestry(last)
            found = await self._store.load(entries)
            if len(found) < len(entries):
                raise Missing(earlier=bool(found) and found[-1].id == id)
            extend = partial(_extended, known or _History(), found, parse)
            history = extend() if _size(found) < _PARSED_AT_ONCE else await asyncio.to_thread(extend)
            if removals == self._removals:
                self._uncache(before)
                self._cache(key, history)
        else:
            self._histories.move_to_end(key)
        if history.expires_at <= time.time():
            self._uncache(key)
            await self._entry(project, dialect, id)
            raise Missing(earlier=True)
        return history.items

    async def chain(self, project: str, dialect: str, id: str) -> list[Turn]:
        """A turn and all those before it, the oldest first."""
        entries = await self._ancestry(await self._entry(project, dialect, id))
        found = await self._store.load(entries)
        if len(found) < len(entries):
            raise Missing(earlier=len(entries) > 1)
        return found

    async def _entry(self, project: str, dialect: str, id: str) -> Entry:
        entry = await self._store.find(id) if is_row_id(id) else None
        if (
            not entry
            or (entry.project, entry.dialect) != (project, dialect)
            or entry.expires_at <= time.time()
        ):
            raise Missing
        return entry

    async def _ancestry(self, last: Entry) -> list[Entry]:
        if not last.parent:
            return [last]
        look_up = partial(turn_index.ancestry, last.parent)
        entries = await self._database.read(look_up)
        # A flush waits for the disk, so it is only for an index that may be behind on these turns.
        if not entries or entries[0].parent or any(entry.status == "running" for entry in entries):
            await self._store.flush()
            entries = await self._database.read(look_up)
        now = time.time()
        if not entries or entries[0].parent or any(entry.expires_at <= now for entry in entries):
            raise Missing(earlier=True)
        return [*entries, last]

    def _cache(self, key: tuple[str, str, str], history: _History) -> None:
        self._uncache(key)
        if history.size <= _CACHE_BYTES:
            self._histories[key] = history
            self._cached_bytes += history.size
        while self._cached_bytes > _CACHE_BYTES:
            self._uncache(next(iter(self._histories)))

    def _uncache(self, key: tuple[str, str, str]) -> None:
        if history := self._histories.pop(key, None):
            self._cached_bytes -= history.size

    def _forget_histories(self, project: str | None) -> None:
        self._removals += 1
        for key in [key for key in self._histories if project in (None, key[0])]:
            self._uncache(key)

    async def _catch_up_on_removals(self) -> None:
        if self.shared:
            self._forget_histories(None)
            await self.shared.flush(discard=True)

    async def sweep(self) -> None:
        now = time.time()
        for key in [key for key, history in self._histories.items() if history.expires_at <= now]:
            self._uncache(key)
        if await self._store.sweep(self._config.max_gb * 2**30):
            _logger.warning("Stored conversations have reached conversations.max_gb; the oldest were removed")
            self._forget_histories(None)
            await self._cluster.call("removals")


@contextlib.asynccontextmanager
async def open_conversations(
    site: Site, cluster: Cluster, config: ConversationsConfig
) -> AsyncIterator[Conversations]:
    store = await open_turn_store(site, cluster)
    conversations = Conversations(cluster, store, config)
    try:
        with cluster.on("turns", store.flush), cluster.on("removals", conversations._catch_up_on_removals):
            yield conversations
    finally:
        await store.close()


def _size(turns: list[Turn]) -> int:
    return sum(len(turn.input) + len(turn.reply) for turn in turns)


def _extended(known: _History, found: list[Turn], parse: Callable[[Turn], list[T]]) -> _History:
    items = [item for turn in found for item in parse(turn)]
    expires_at = min(known.expires_at, *(turn.expires_at for turn in found))
    return _History(known.items + items, expires_at, known.size + _size(found) + _ITEM_BYTES * len(items))


def _check_ended(status: Status) -> None:
    if status != "completed":
        state = "is still running" if status == "running" else f"did not complete ({status})"
        raise GatewayError(
            Fault.INVALID, f"The previous turn {state}, so it cannot be continued", code=NOT_READY
        )

"""Reasoning state, kept for a day for clients that echo only a call's id, name and arguments."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, or_, select

from dragoman.cluster.membership import Cluster
from dragoman.cluster.roster import announce
from dragoman.cluster.tasks import Carpool, background
from dragoman.core.messages import Message, Part, Text, Thinking, ToolCall, ToolResult, decoded
from dragoman.core.profiles import Profile
from dragoman.dialects.common.envelopes import Envelope, unseal
from dragoman.store.database import StoreError, insert_rows
from dragoman.store.schema import reasoning

KEPT_SECONDS = 86400

_CACHE_BYTES = 16 * 2**20
_ENTRY_BYTES = 200
_SAVE_SECONDS = 0.1
_PRUNE_SECONDS = 60
_PATIENCE_SECONDS = 2
_MOST_UNSAVED = 10_000
_CALLS_PER_QUERY = 1000
_CONTEXT_CHARACTERS = 4096
# Shorter ids, such as `call_0`, are used again in other conversations.
_SHORTEST_UNIQUE_ID = 20

# A call is found by its id and content together; or by its id alone, if the client has trimmed the history;
# or by its content alone, if the client was given no id.
Handles = tuple[str, str | None, str | None]
Owner = tuple[str, str]  # A project, and the provider that issued the state.

_HANDLES = ("by_both", "by_id", "by_content")
_canonical = partial(msgspec.json.encode, order="sorted")
# Clients that go through JavaScript turn 1.0 into 1.
_decode_arguments = msgspec.json.Decoder(
    float_hook=lambda text: int(n) if (n := float(text)).is_integer() else n
).decode


class Recall:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._database = cluster.database
        self.is_shared = cluster.shared
        self._announced: set[Owner] = set()
        self._store = Carpool(self._store_unsaved)
        self._owners: set[Owner] = set()
        self._cache: OrderedDict[str, tuple[float, str]] = OrderedDict()  # An empty value records a miss.
        self._cache_bytes = 0
        self._unsaved: list[tuple[Any, ...]] = []
        self._saving: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def running(self) -> "AsyncIterator[Recall]":
        try:
            with self._cluster.on("reasoning", self._read_owners), background(self._keep_pruning()):
                await self._read_owners()
                yield self
        finally:
            if self._saving:
                self._saving.cancel()
            with contextlib.suppress(StoreError):
                await self._store()

    async def _read_owners(self) -> None:
        query = select(reasoning.c.project, reasoning.c.issuer).distinct()
        stored = await self._database.read(lambda connection: set(map(tuple, connection.execute(query))))
        self._owners |= stored
        self._announced |= stored  # Or every worker would make every other read them again.

    async def shared_with_all(self) -> None:
        """Await it before a reply ends: the next turn may reach another worker."""
        if self._saving and not self._cluster.cut_off_for:
            with contextlib.suppress(StoreError, TimeoutError):  # It is stored later.
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._store()

    def keep(
        self, project: str, profile: Profile, context: bytes, steps: Iterable[Part], relayed: bool
    ) -> None:
        """`context` is from `context_of` the request that the steps answered."""
        owner, expires_at = (project, profile.issuer), time.time() + KEPT_SECONDS
        thoughts: list[Thinking] = []
        for step in steps:
            if type(step) is Thinking:
                thoughts.append(step)
            elif type(step) is ToolCall:
                needed = profile.reasoning_field or any(thought.signature for thought in thoughts)
                envelope = Envelope(
                    step.signature, [(each.text, each.signature) for each in thoughts if needed]
                )
                thoughts, sealed = [], envelope.seal() if envelope.signature or envelope.thoughts else ""
                if sealed or owner in self._owners:
                    handles = _handles(owner, context, step)
                    if not (relayed and step.minted_id):  # The client has an id to echo.
                        handles = (*handles[:2], None)
                    for handle in filter(None, handles if sealed else handles[:1]):
                        self._remember(handle, expires_at, sealed)
                if sealed:
                    self._owners.add(owner)
                    self._unsaved.append((*handles, *owner, expires_at, sealed))
        if self._unsaved and self._saving is None:
            self._saving = asyncio.create_task(self._save())

    def holds_any(self, project: str, profile: Profile) -> bool:
        return (project, profile.issuer) in self._owners

    async def restore(self, project: str, profile: Profile, messages: list[Message]) -> list[Message]:
        """The database is asked only about calls that this process has not seen before."""
        wanted = {
            (at, id(call)): _handles((project, profile.issuer), context, call)
            for at, context in _stripped_turns(messages)
            for call in messages[at].parts
            if type(call) is ToolCall
        }
        found = {place: self._cached(handles) for place, handles in wanted.items()}
        unknown = [place for place, sealed in found.items() if sealed is None]
        if unknown and (stored := await self._look_up([wanted[place] for place in unknown])) is not None:
            for place in unknown:
                miss = (time.time() + KEPT_SECONDS, "")
                expires_at, found[place] = next(
                    (stored[each] for each in wanted[place] if each in stored), miss
                )
                self._remember(wanted[place][0], expires_at, found[place] or "")
        messages = list(messages)
        for at in {at for (at, _), sealed in found.items() if sealed}:
            parts: list[Part] = []
            for part in messages[at].parts:
                if sealed := found.get((at, id(part))):
                    envelope = unseal(sealed, "", part.path)
                    envelope.restore_thoughts(parts, part.path)
                    part = replace(part, signature=envelope.signature)
                parts.append(part)
            messages[at] = replace(messages[at], parts=parts)
        return messages

    async def _look_up(self, wanted: list[Handles]) -> dict[str | None, tuple[float, str]] | None:
        """None while the database is down. The calls then go as any others without their state."""
        if not self._cluster.cut_off_for:
            with contextlib.suppress(StoreError, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await self._database.read(partial(_find, wanted))
        return None

    def _cached(self, handles: Handles) -> str | None:
        for handle in handles:
            if handle and (entry := self._cache.get(handle)) and entry[0] > time.time():
                self._cache.move_to_end(handle)
                return entry[1]
        return None

    def _remember(self, handle: str, expires_at: float, sealed: str) -> None:
        if earlier := self._cache.pop(handle, None):
            self._cache_bytes -= len(earlier[1]) + _ENTRY_BYTES
        self._cache[handle] = expires_at, sealed
        self._cache_bytes += len(sealed) + _ENTRY_BYTES
        while self._cache_bytes > _CACHE_BYTES:
            self._cache_bytes -= len(self._cache.popitem(last=False)[1][1]) + _ENTRY_BYTES

    async def _save(self) -> None:
        while self._unsaved:
            await asyncio.sleep(_SAVE_SECONDS)
            try:
                await self._store()
            except StoreError:  # The ledger reports it. Meanwhile, memory serves.
                await asyncio.sleep(_PATIENCE_SECONDS)
        self._saving = None

    async def _store_unsaved(self) -> None:
        del self._unsaved[:-_MOST_UNSAVED]
        if rows := self._unsaved[:]:
            new = {row[3:5] for row in rows} - self._announced if self.is_shared else set()
            await self._database.write(partial(_add, rows, bool(new)))
            if new:
                await self._cluster.tell("reasoning")
                self._announced |= new
            del self._unsaved[: len(rows)]

    async def _keep_pruning(self) -> None:
        while True:
            if self._owners and self._cluster.leads:
                with contextlib.suppress(StoreError):
                    await self._database.write(_prune)
            await asyncio.sleep(_PRUNE_SECONDS)


def _add(rows: list[tuple[Any, ...]], has_new_owners: bool, connection: Connection) -> None:
    insert_rows(connection, reasoning, rows)
    if has_new_owners:
        announce(connection, "reasoning")


def _prune(connection: Connection) -> None:
    connection.execute(delete(reasoning).where(reasoning.c.expires_at < time.time()))


def _find(wanted: list[Handles], connection: Connection) -> dict[str | None, tuple[float, str]]:
    found: dict[str | None, tuple[float, str]] = {}
    for start in range(0, len(wanted), _CALLS_PER_QUERY):
        columns = zip(_HANDLES, zip(*wanted[start : start + _CALLS_PER_QUERY], strict=True), strict=True)
        query = select(reasoning).where(
            or_(*(reasoning.c[name].in_(list(filter(None, values))) for name, values in columns))
        )
        for row in sorted(connection.execute(query), key=lambda row: row.expires_at):
            if row.expires_at > time.time():
                found.update({handle: (row.expires_at, row.envelope) for handle in row[:3] if handle})
    return found


def _text(part: Part) -> str:
    content = part.content if type(part) is ToolResult else part.text if type(part) is Text else ""
    if isinstance(content, list):
        return _text(content[0]) if content else ""
    return decoded(content)[:_CONTEXT_CHARACTERS]


def _digest(message: Message) -> bytes:
    return blake2b(_text(message.parts[-1]).encode(), digest_size=16).digest()


def context_of(messages: list[Message]) -> bytes:
    """Tells conversations apart by their first and latest user turns; reading all would cost more."""
    first = next((each for each in messages if each.role == "user" and each.parts), None)
    last = next((each for each in reversed(messages) if each.role == "user" and each.parts), None)
    return _digest(first) + _digest(last) if first and last else b""


def _stripped_turns(messages: list[Message]) -> Iterator[tuple[int, bytes]]:
    """The turns that have calls and no state, each with the context in which it was made."""
    opening, latest = b"", None
    for at, message in enumerate(messages):
        if message.role == "user" and message.parts:
            opening, latest = opening or _digest(message), message
        elif message.role == "assistant":
            called = False
            for part in message.parts:
                if part.signature and not part.signature.placeholder:
                    break
                called = called or type(part) is ToolCall
            else:
                if called:
                    yield at, opening + _digest(latest) if latest else b""


def _handles(owner: Owner, context: bytes, call: ToolCall) -> Handles:
    try:
        arguments = _canonical(_decode_arguments(call.arguments))
    except (msgspec.DecodeError, RecursionError):
        arguments = call.arguments.encode()

    def handle(*items: Any) -> str:
        return blake2b(msgspec.msgpack.encode((owner, items)), digest_size=16).hexdigest()

    unique, content = len(call.id) >= _SHORTEST_UNIQUE_ID, handle(context, call.name, arguments)
    return handle(call.id, content), handle(call.id) if unique else None, content

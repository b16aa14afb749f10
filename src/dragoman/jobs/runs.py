"""A batch in progress: what it has left to start, and how fast it may go."""

import asyncio
import heapq
import math
import random
import time
from collections import deque

from dragoman.accounts.directory import Directory
from dragoman.accounts.records import Key
from dragoman.accounts.tab import Tab
from dragoman.core.batches import Batch, Ending
from dragoman.core.calls import Call
from dragoman.core.errors import GatewayError
from dragoman.dialects.common.batching import BatchFormat, Item

_FIRST_DELAY = 0.5
_LONGEST_DELAY = 60
_MOST_WAITING = 64
_MOST_UNSENT = 2


def _delay(failures: int) -> float:
    return float(min(_FIRST_DELAY * 2 ** min(failures - 1, 10), _LONGEST_DELAY)) * random.uniform(1, 1.25)


class Run:
    def __init__(self, batch: Batch, format: BatchFormat, directory: Directory) -> None:
        self.batch = batch
        self.format = format
        self.directory = directory
        self.todo: deque[Item] = deque()
        self.tasks: set[asyncio.Task[None]] = set()
        self.helpers: set[asyncio.Task[None]] = set()  # Its tasks that are not items.
        self.all_read = self.paused = False
        self.wants_items = asyncio.Event()
        self.over = asyncio.Event()  # No more items will start.
        self.ending: Ending = "succeeded"
        self.reason: GatewayError | None = None
        self.engine: tuple[str, int] | None = (
            None  # Its embedded model, and the calls that batches may queue.
        )
        # Its chunks for providers' batch APIs: all that are open, and the full ones that are still in memory.
        self.away = self.unsent = 0
        self.all_back = asyncio.Event()
        self.sent_earlier: set[int] = set()  # The positions that were at a provider when the gateway started.
        self._waiting: list[tuple[float, int, Item]] = []
        self._paused_until = 0.0
        self._refusals = 0  # In a row.
        self._width = math.inf  # Calls at once. As in TCP, a refusal halves it, and it grows back slowly.

    @property
    def key(self) -> Key:
        directory = self.directory
        return directory.admin if self.batch.key == directory.admin.id else directory.keys[self.batch.key]

    def attach(self, helper: "asyncio.Task[None]") -> None:
        self.helpers.add(helper)
        helper.add_done_callback(self.helpers.discard)

    def open_tab(self) -> Tab:
        batch, call = self.batch, Call(self.format.dialect)
        call.operation, call.strict, call.requested_model = self.format.operation, batch.strict, batch.model
        tab = Tab(self.directory, self.key, call)
        tab.project, tab.customer, tab.tags = batch.project, batch.customer, batch.tags
        return tab

    def is_ready(self, now: float) -> bool:
        """Whether it would start an item, if need be after reading more."""
        if self.over.is_set() or now < self._paused_until or len(self.tasks) + 1 > self._width:
            return False
        if self.paused or self.unsent >= _MOST_UNSENT:
            return False
        if self._is_due(now):
            return True
        return len(self._waiting) < _MOST_WAITING and (bool(self.todo) or not self.all_read)

    def _is_due(self, now: float) -> bool:
        return bool(self._waiting) and self._waiting[0][0] <= now

    def take(self, now: float) -> Item | None:
        if self._is_due(now):
            return heapq.heappop(self._waiting)[2]
        if self.todo:
            return self.todo.popleft()
        self.wants_items.set()
        return None

    def speed_up(self) -> None:
        self._refusals = 0
        if len(self.tasks) * 2 >= self._width:
            self._width += 1 / self._width

    def slow_down(self, retry_after: float | None) -> None:
        now = time.monotonic()
        if now >= self._paused_until:  # Calls that were refused together count once.
            self._refusals += 1
            self._width = max(min(self._width, len(self.tasks)) / 2, 1)
        self._paused_until = max(self._paused_until, now + (retry_after or _delay(self._refusals)))

    def try_later(self, item: Item, retry_after: float | None, tries: int) -> None:
        due = time.monotonic() + (retry_after or _delay(tries))
        heapq.heappush(self._waiting, (due, item.position, item))

    @property
    def drained(self) -> bool:
        """Nothing is left to do here, though a provider may still be at work."""
        return self.all_read and not (self.todo or self._waiting or self.tasks)

    def end_if_done(self) -> None:
        if self.drained and not self.away:
            self.over.set()

    def stop(self, ending: Ending, reason: GatewayError) -> None:
        if not self.over.is_set():
            self.ending, self.reason = ending, reason
            self.over.set()

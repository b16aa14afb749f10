"""A key's limits on requests, tokens and calls at once."""

from collections import deque
from typing import Literal

from dragoman.accounts.records import Key
from dragoman.core.errors import Fault, GatewayError, Quota

Metric = Literal["requests_per_minute", "tokens_per_minute", "max_concurrent"]

_MINUTE = 60
WINDOW_SECONDS = _MINUTE + 1  # Counts are kept by the second.

# What each limit counts, and its name in a quota.
_WORDS = {
    "requests_per_minute": ("requests a minute", "requests_per_minute"),
    "tokens_per_minute": ("tokens a minute", "tokens_per_minute"),
    "max_concurrent": ("requests at once", "concurrent_requests"),
}


class Window:
    """A count over the last minute, to the second."""

    __slots__ = ("_seconds", "_total")

    def __init__(self) -> None:
        self._seconds: deque[list[int]] = deque()  # [second, count]
        self._total = 0

    def add(self, count: int, now: float) -> None:
        seconds, second = self._seconds, int(now)
        if seconds and seconds[-1][0] == second:
            seconds[-1][1] += count
        else:
            self._expire(now)
            seconds.append([second, count])
        self._total += count

    def take_back(self, count: int, added_at: float) -> None:
        for entry in reversed(self._seconds):
            if entry[0] == int(added_at):
                entry[1] -= count
                self._total -= count
                return

    def count(self, now: float) -> int:
        self._expire(now)
        return self._total

    def wait(self, count: int, limit: int, now: float) -> float:
        """Seconds until the count fits; zero if it does now."""
        if self._total + count <= limit:
            return 0
        self._expire(now)
        excess, until = self._total + count - limit, now
        for second, counted in self._seconds:
            if excess <= 0:
                break
            excess, until = excess - counted, second + WINDOW_SECONDS
        return min(until - now, _MINUTE)

    def _expire(self, now: float) -> None:
        while self._seconds and self._seconds[0][0] + WINDOW_SECONDS <= now:
            self._total -= self._seconds.popleft()[1]


class Limiter:
    """Times are from a monotonic clock."""

    __slots__ = ("background", "in_flight", "requests", "tokens")

    def __init__(self) -> None:
        self.requests = Window()
        self.tokens = Window()
        self.in_flight = 0
        self.background = 0  # Items of batches in progress.

    def has_spare(self, key: Key, share: float, now: float) -> bool:
        """Whether an item of a batch may start, and leave the rest of each limit to live calls."""
        if (most := key.max_concurrent) and (
            self.background >= max(int(most * share), 1) or self.in_flight >= max(most - 1, 1)
        ):
            return False
        windows = (self.requests, key.requests_per_minute), (self.tokens, key.tokens_per_minute)
        return not any(limit and window.wait(1, max(int(limit * share), 1), now) for window, limit in windows)

    def enter(self, key: Key, now: float) -> None:
        # Batches alone never turn a call away, even from a key with one slot.
        if key.max_concurrent and self.in_flight >= key.max_concurrent and self.in_flight > self.background:
            raise exceeded("max_concurrent", key.max_concurrent, 1)
        if limit := key.requests_per_minute:
            if wait := self.requests.wait(1, limit, now):
                raise exceeded("requests_per_minute", limit, wait)
            self.requests.add(1, now)
        self.in_flight += 1

    def take_tokens(self, estimate: int, limit: int, now: float) -> None:
        if estimate > limit:
            raise exceeded("tokens_per_minute", limit, None, f", and this prompt alone has about {estimate}")
        if wait := self.tokens.wait(estimate, limit, now):
            raise exceeded("tokens_per_minute", limit, wait)
        self.tokens.add(estimate, now)


def exceeded(metric: Metric, limit: int, wait: float | None, remark: str = "") -> GatewayError:
    what, name = _WORDS[metric]
    quota = Quota(name, f"{name.title().replace('_', '')}PerKey", limit)
    message = f"This key is limited to {limit} {what}{remark}"
    return GatewayError(Fault.RATE_LIMITED, message, retry_after=wait, quotas=[quota], final=True)

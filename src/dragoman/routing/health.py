"""How each model has been answering under each credential."""

import math
import re
import time
from typing import Literal

from dragoman.catalog.catalog import Target
from dragoman.core.errors import Fault, GatewayError

Status = Literal["healthy", "degraded", "cooling"]

_LONGEST_COOLDOWN_FACTOR = 15
_LONGEST_WAIT_SECONDS = 3600
_FAILURES_TO_COOL = 3  # Of those that may be the fault of one request alone.
_MOST_TRACKED = 10_000
_CROWD = 3
_CERTAIN = (Fault.RATE_LIMITED, Fault.UNAVAILABLE, Fault.TIMEOUT, Fault.BUDGET_SPENT)
_LASTING_QUOTA = re.compile(r"PerDay|per day|\([RT]PD\)|insufficient_quota", re.IGNORECASE)


def is_lasting(error: GatewayError) -> bool:
    """A day's quota comes with a wait of seconds too, but waiting that long is of no use."""
    return error.status == 429 and bool(_LASTING_QUOTA.search(f"{error.code} {error.message}"))


class Vitals:
    """Times are from a monotonic clock. Streamed and whole replies are timed apart, by that index."""

    __slots__ = (
        "answered_at",
        "cool_until",
        "failures",
        "last_status",
        "latency",
        "measured_at",
        "peak",
        "probed_at",
    )

    def __init__(self) -> None:
        self.failures = 0
        self.last_status: int | None = None
        self.cool_until = 0.0
        self.probed_at: float | None = None  # While one call finds out whether it is back.
        self.answered_at = 0.0
        self.latency = [0.0, 0.0]  # Seconds to the first output, as a moving average.
        self.peak = [0.0, 0.0]
        self.measured_at = [-math.inf, -math.inf]

    @property
    def status(self) -> Status:
        return "cooling" if self.cool_until else "degraded" if self.failures else "healthy"

    def is_available(self, now: float) -> bool:
        return not self.cool_until or (now >= self.cool_until and self.probed_at is None)

    def patience(self, streamed: bool, waiting: int) -> float:
        """Seconds without any answer after which it seems to hang. One slow call is weak evidence."""
        peak = self.peak[streamed]
        if self.failures:
            least = min(5 * self.failures, 20)
        else:
            least = 120 if waiting < _CROWD else 5 if peak else 30
        return max(least, 4 * peak)

    def answered(self, seconds: float, streamed: bool, now: float) -> None:
        usual = self.latency[streamed]
        # After a long pause, the old average says little.
        weight = 0.2 if usual and now - self.answered_at < 10 else 1
        self.latency[streamed] = usual + (seconds - usual) * weight
        self.peak[streamed] = max(self.peak[streamed] * 0.995, seconds)
        self.answered_at = self.measured_at[streamed] = now
        self.cool_until = 0.0

    def failed(self, error: GatewayError, cooldown: float) -> None:
        now = time.monotonic()
        self.last_status = error.status
        if now >= self.cool_until:  # Calls that fail together count once.
            self.failures += 1
        if not cooldown or (error.fault not in _CERTAIN and self.failures < _FAILURES_TO_COOL):
            return
        doublings = self.failures - (1 if error.fault in _CERTAIN else _FAILURES_TO_COOL)
        wait = cooldown * min(2 ** min(max(doublings, 0), 10), _LONGEST_COOLDOWN_FACTOR)
        if is_lasting(error):
            wait = _LONGEST_WAIT_SECONDS
        elif error.retry_after:
            wait = min(error.retry_after, _LONGEST_WAIT_SECONDS)
        self.cool_until = max(self.cool_until, now + wait)


class Health:
    def __init__(self) -> None:
        self.tracked: dict[tuple[str, int], Vitals] = {}

    def of(self, target: Target) -> Vitals:
        key = target.name, target.provider.credential
        vitals = self.tracked.get(key)
        if vitals is None:
            if len(self.tracked) >= _MOST_TRACKED:  # Clients choose the names.
                del self.tracked[next(iter(self.tracked))]
            vitals = self.tracked[key] = Vitals()
        return vitals

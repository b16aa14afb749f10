"""One worker's part of a budget, or of a limit on a key."""

import time
from abc import ABC, abstractmethod

from dragoman.accounts.directory import Directory
from dragoman.accounts.grants import Ask, Grant
from dragoman.accounts.limits import WINDOW_SECONDS, Metric, exceeded
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import Budget, Key
from dragoman.cluster.roster import FORGOTTEN_SECONDS
from dragoman.core.errors import GatewayError

_IDLE_SECONDS = 600  # Then the spare is given back.


class Share(ABC):
    graces: tuple[float, float]

    def __init__(self, name: str) -> None:
        self.name = name
        self.granted = self.spare = self.usual = 0
        self.waits: list[int] = []
        self.short = False
        self.stale = True  # It is to be renewed even if nothing has changed here.
        self.wanted_at = self.refusing_until = 0.0
        self.frees_at: float | None = None  # When another worker's count next falls.
        self._reported = 0
        self._asked_under: Budget | Key | None = None

    @abstractmethod
    def record(self) -> Budget | Key: ...

    @abstractmethod
    def used(self) -> int: ...

    @abstractmethod
    def limit(self) -> int: ...

    @abstractmethod
    def decides_alone(self, least: int) -> bool:
        """Whether this worker's own check is right: all is its own, or the call could not fit anyway."""

    @abstractmethod
    def refusal(self) -> GatewayError: ...

    def covers(self, need: int, least: int) -> bool:
        return self.used() + need <= self.granted or self.decides_alone(least)

    def reconsider(self) -> None:
        if self.record() is not self._asked_under:
            self.stale, self.refusing_until = True, 0

    def is_due(self, now: float) -> bool:
        if self.usual and now - self.wanted_at > _IDLE_SECONDS:
            self.usual, self.spare, self.stale = 0, 0, True
        return self.stale or self.short or bool(self.waits) or self.used() != self._reported

    def ask(self) -> Ask:
        """What it gives back, it stops using now. What it gains, it may use once that is committed."""
        used = self.used()
        if self.granted > used + 2 * self.spare:
            fitting = sum(need for need in self.waits if used + need <= self.granted)
            self.granted = min(self.granted, used + fitting + self.spare)
        self.stale, self._reported, self._asked_under = False, used, self.record()
        return Ask(
            share=self.name,
            limit=self.limit(),
            used=used,
            keep=self.granted,
            waits=tuple(self.waits),
            usual=self.usual,
            graces=self.graces,
        )

    def accept(self, ask: Ask, grant: Grant) -> None:
        self.granted, self.spare, self.short = grant.amount, grant.spare, grant.short
        self.frees_at = grant.frees_at
        self.stale = self.stale or grant.contested or grant.amount > ask.used + 2 * grant.spare


class BudgetShare(Share):
    graces = 0, FORGOTTEN_SECONDS

    def __init__(self, purse: Purse, directory: Directory) -> None:
        super().__init__(purse.budget.id)
        self._directory = directory
        self._purse = purse
        self.unfolded = 0  # Spent here since the ledger was last read.
        self.unrecorded = 0  # The part of that whose calls are not in the journal yet.

    @property
    def purse(self) -> Purse:
        """A budget gets a new one when its period is changed."""
        self._purse = self._directory.purses.get(self.name, self._purse)
        return self._purse

    def record(self) -> Budget:
        return self.purse.budget

    def used(self) -> int:
        return self.unfolded + self.purse.held

    def limit(self) -> int:
        return self.purse.budget.amount

    def decides_alone(self, least: int) -> bool:
        left = self.purse.left(time.time())  # Others can only have made it less.
        return least > left + self.purse.stranded or least <= left <= self.granted - self.unfolded

    def refusal(self) -> GatewayError:
        return self.purse.busy()

    def ask(self) -> Ask:
        """The journal is folded before the ask is answered."""
        self.granted -= self.unfolded - self.unrecorded
        self.unfolded = self.unrecorded
        ask = super().ask()
        self.purse.left(time.time())
        ask.account = self.purse.account
        return ask

    def accept(self, ask: Ask, grant: Grant) -> None:
        super().accept(ask, grant)
        purse = self.purse
        if purse.account == ask.account and self.name in self._directory.purses:
            purse.spent = grant.spent + self.unfolded
            purse.held_elsewhere, purse.stranded = grant.used_elsewhere, grant.stranded


class LimitShare(Share):
    """A worker keeps its own count under its lease, so the sum over any minute stays under the limit."""

    def __init__(self, name: str, key: str, metric: Metric, directory: Directory) -> None:
        super().__init__(name)
        self._key = key
        self._metric = metric
        self._directory = directory
        self._limiter = directory.limiters[key]
        windows = {"requests_per_minute": self._limiter.requests, "tokens_per_minute": self._limiter.tokens}
        self._window = windows.get(metric)
        self.graces = (WINDOW_SECONDS, WINDOW_SECONDS) if self._window else (0, 0)

    def record(self) -> Key:
        return self._directory.keys[self._key]

    def used(self) -> int:
        return self._window.count(time.monotonic()) if self._window else self._limiter.in_flight

    def limit(self) -> int:
        return getattr(self.record(), self._metric) or 0

    def decides_alone(self, least: int) -> bool:
        return self.used() + least > self.limit()

    def refusal(self) -> GatewayError:
        moments = [moment for moment in (self.frees_at, self._own_frees_at()) if moment]
        return exceeded(self._metric, self.limit(), max(min(moments, default=0) - time.time(), 1))

    def _own_frees_at(self) -> float | None:
        wait = self._window and self._window.wait(1, self.used(), time.monotonic())
        return time.time() + wait if wait else None

    def ask(self) -> Ask:
        ask = super().ask()
        ask.frees_at = self._own_frees_at()
        return ask

"""Leasing parts of budgets and limits from the database, so that the usual call does not wait for it."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import get_args

from sqlalchemy import Connection

from dragoman.accounts import grants
from dragoman.accounts.directory import Directory
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.limits import Metric
from dragoman.accounts.purses import Purse
from dragoman.accounts.records import Key
from dragoman.accounts.shares import BudgetShare, LimitShare, Share
from dragoman.cluster.membership import Cluster
from dragoman.cluster.roster import FORGOTTEN_SECONDS
from dragoman.cluster.tasks import Carpool
from dragoman.store.database import StoreError

Want = tuple[Share, int, int]  # What a call needs of a share, and the least that it could do with.

_RENEW_SECONDS = 1
_PATIENCE_SECONDS = 8
_REFUSING_SECONDS = 0.1  # A refusal took a roll call, so it stands for a moment.
_HEAD_START_SECONDS = 0.001  # Calls that waited take what they were granted before any is given back.
_LAPSE_SECONDS = FORGOTTEN_SECONDS - 300
_NEWEST = 100  # Keys, and budgets, of which a worker has a spare before it has served them.
_UNREACHABLE = (
    "The gateway's database cannot be reached, and this worker has used its part of the key's budget or limit"
)


class Leases:
    def __init__(self, cluster: Cluster, ledger: Ledger, directory: Directory) -> None:
        self._cluster = cluster
        self._ledger = ledger
        self._directory = directory
        self._shares: dict[str, Share] = {}
        self._ahead: list[Share] = []
        self._awaited: set[Share] = set()
        self._renews_all = False  # A call that waits does not pay for a look at every share.
        self._joins = cluster.joins
        self._carpool = Carpool(self._renew)

    async def renew(self) -> None:
        self._renews_all = True
        await self._carpool()

    def of_budget(self, purse: Purse) -> BudgetShare:
        share = self._shares.get(purse.budget.id)
        if not isinstance(share, BudgetShare):
            share = self._shares[purse.budget.id] = BudgetShare(purse, self._directory)
        return share

    def of_limit(self, key: Key, metric: Metric) -> Share:
        name = f"{key.id} {metric}"
        if name not in self._shares:
            self._shares[name] = LimitShare(name, key.id, metric, self._directory)
        return self._shares[name]

    def is_awaited(self, key: Key, purses: Iterable[Purse]) -> bool:
        """Whether some call waits for a lease on one of these."""
        names = [
            *(purse.budget.id for purse in purses),
            *(f"{key.id} {metric}" for metric in get_args(Metric)),
        ]
        return any(share.waits for name in names if (share := self._shares.get(name)))

    async def cover(self, wants: Sequence[Want]) -> None:
        """Once it returns, and until the next await, this worker's own checks hold for all workers."""
        now, lacking = time.monotonic(), False
        for share, need, least in wants:
            share.usual, share.wanted_at = need, now
            lacking = lacking or not share.covers(need, least)
        if not lacking:
            return
        for share, need, _ in wants:
            share.waits.append(need)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._obtain(wants)
        except (StoreError, TimeoutError):
            raise StoreError(_UNREACHABLE) from None
        finally:
            for share, need, _ in wants:
                share.waits.remove(need)

    def has(self, wants: Sequence[Want]) -> bool:
        return not _lacking(wants)

    async def _obtain(self, wants: Sequence[Want]) -> None:
        asked_others = False
        while lacking := _lacking(wants):
            for share in lacking:
                if share.refusing_until > time.monotonic():
                    raise share.refusal()
            if self._cluster.cut_off_for:
                raise TimeoutError
            self._awaited.update(share for share, _, _ in wants)
            await self._carpool()
            if short := next((share for share in _lacking(wants) if share.short), None):
                if asked_others:
                    short.refusing_until = time.monotonic() + _REFUSING_SECONDS
                    raise short.refusal()
                await self._cluster.call("leases")
                asked_others = True

    async def _renew(self) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        now, cluster = time.monotonic(), self._cluster
        shares = self._shares.values() if self._renews_all else [each for each in self._awaited if each.waits]
        self._awaited, self._renews_all = set(), False
        if not (due := [share for share in shares if share.is_due(now)]):
            return
        self._ledger.check_writable()
        asks = [share.ask() for share in due]
        try:
            found = await self._ledger.up_to_now(
                lambda open: grants.renew(open, cluster.id, cluster.size, asks)
            )
        except StoreError:
            _mark_stale(due)
            raise
        for share, ask, grant in zip(due, asks, found, strict=True):
            share.accept(ask, grant)
            if not (share.granted or share.usual or share.waits or share.used()):
                del self._shares[share.name]

    async def give_way(self) -> None:
        """Gives back the spare of what other workers are short of."""
        if self._joins != self._cluster.joins:  # What it had may have been leased to them meanwhile.
            self._joins = self._cluster.joins
            _mark_stale(self._shares.values())
        if self._shares:
            wanted = await self._cluster.database.aside(
                partial(grants.wanted_elsewhere, self._cluster.id), False
            )
            for name in wanted & self._shares.keys():
                self._shares[name].spare, self._shares[name].stale = 0, True
            await self.renew()

    async def reconsider(self) -> None:
        """For when records have changed."""
        for share in self._shares.values():
            share.reconsider()
        if self._cluster.works:
            self._ahead = self._newest()
            self._want_ahead()
        await self.renew()

    def _newest(self) -> list[Share]:
        """Leased ahead of use, so that their first call here can be served while the database is down."""
        keys = islice(reversed(self._directory.keys.values()), _NEWEST)
        purses = islice(reversed(self._directory.purses.values()), _NEWEST)
        limits = [(key, metric) for key in keys if not key.revoked_at for metric in get_args(Metric)]
        return [
            *(self.of_limit(key, metric) for key, metric in limits if getattr(key, metric)),
            *(self.of_budget(purse) for purse in purses if purse.budget.hard),
        ]

    def _want_ahead(self) -> None:
        for share in self._ahead:
            share.wanted_at = time.monotonic()
            if not share.usual:
                share.usual, share.stale = 1, True

    async def read_all(self) -> None:
        """Brings every budget's spend up to date, not only those in use here."""
        purses, now = list(self._directory.purses.values()), time.time()
        for purse in purses:
            purse.left(now)
        # Only those that have moved are renewed, as a renewal keeps the other workers' waiting.
        moved = await self._cluster.database.read(partial(_moved, purses))
        _mark_stale(self.of_budget(purse) for purse in moved if purse.budget.id in self._directory.purses)
        await self.renew()

    async def keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            self._want_ahead()
            if self._cluster.cut_off_for > _LAPSE_SECONDS:  # The others will soon take its leases for void.
                for share in self._shares.values():
                    share.granted, share.stale = 0, True
            elif not self._cluster.cut_off_for:
                with contextlib.suppress(StoreError):  # The ledger reports it.
                    await self.renew()

    async def close(self) -> None:
        for share in self._shares.values():
            share.usual, share.spare, share.stale = 0, 0, True
        with contextlib.suppress(StoreError):  # They lapse.
            await self.renew()


def _moved(purses: list[Purse], connection: Connection) -> list[Purse]:
    spent, held = grants.spent_on(connection, [purse.account for purse in purses]), grants.held(connection)
    return [
        purse
        for purse in purses
        if spent[purse.account] != purse.spent
        or purse.held_elsewhere
        or purse.stranded
        or purse.budget.id in held
    ]


def _lacking(wants: Sequence[Want]) -> list[Share]:
    return [share for share, need, least in wants if not share.covers(need, least)]


def _mark_stale(shares: Iterable[Share]) -> None:
    for share in shares:
        share.stale = True

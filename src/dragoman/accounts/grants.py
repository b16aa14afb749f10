"""Dividing a budget or a limit among workers, in one transaction.

A worker's lease covers all that it has used and the database does not know of yet. So as long as the
leases add up to no more than is left, the whole holds.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from zlib import crc32

from msgspec import Struct
from sqlalchemy import Connection, delete, func, select

from dragoman.accounts.periods import bounds
from dragoman.cluster.roster import is_absent
from dragoman.store.database import insert_rows, lock
from dragoman.store.schema import leases, members, totals

_SPARE_PARTS = 4  # The workers' spare leases together take about this part of what is free.
_LOCKS = 32
_SHARES_AT_ONCE = 2000
_REPLACE = "ON CONFLICT (share, member) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("amount", "used", "short", "frees_at")
)

Account = tuple[str, int, str]  # A budget's scope, the start of its period, and its subject.


class Ask(Struct, kw_only=True):
    share: str
    limit: int
    account: Account | None = None
    used: int
    keep: int  # What the worker goes on using while it asks.
    waits: tuple[int, ...]  # What each waiting call needs.
    usual: int  # What a call is likely to need; zero for no spare.
    frees_at: float | None = None
    # How long a lease outlives a worker that stopped with its journal folded, and one that fell silent.
    graces: tuple[float, float]


class Grant(Struct, kw_only=True):
    amount: int
    spare: int
    short: bool
    contested: bool  # Another worker is short, so there is no spare for now.
    spent: int  # As the ledger has it.
    used_elsewhere: int
    stranded: int  # Leased to workers that have gone.
    frees_at: float | None


def renew(connection: Connection, member: str, workers: int, asks: Sequence[Ask]) -> list[Grant]:
    lock(connection, *{f"leases {crc32(ask.share.encode()) % _LOCKS}" for ask in asks})
    grants: list[Grant] = []
    for start in range(0, len(asks), _SHARES_AT_ONCE):
        some = asks[start : start + _SHARES_AT_ONCE]
        others = _others(connection, member, some)
        spent = spent_on(connection, [ask.account for ask in some if ask.account])
        rows, emptied = [], []
        for ask in some:
            grant = _grant(ask, spent[ask.account] if ask.account else 0, others[ask.share], workers)
            grants.append(grant)
            if grant.amount or grant.short:
                rows.append((ask.share, member, grant.amount, ask.used, grant.short, ask.frees_at))
            else:
                emptied.append(ask.share)
        insert_rows(connection, leases, rows, _REPLACE)
        if emptied:
            connection.execute(delete(leases).where(leases.c.member == member, leases.c.share.in_(emptied)))
    return grants


def _others(connection: Connection, member: str, asks: Sequence[Ask]) -> defaultdict[str, list[Any]]:
    graces, now = {ask.share: ask.graces for ask in asks}, time.time()
    query = select(leases, members.c.gone_at, members.c.settled).join(
        members, members.c.id == leases.c.member
    )
    found = defaultdict(list)
    for row in connection.execute(query.where(leases.c.share.in_(graces), leases.c.member != member)):
        if row.gone_at is None or (
            (grace := graces[row.share][not row.settled]) and row.gone_at + grace > now
        ):
            found[row.share].append(row)
    return found


def _grant(ask: Ask, spent: int, others: list[Any], workers: int) -> Grant:
    present = [row for row in others if row.gone_at is None]
    free, need = ask.limit - spent - sum(row.amount for row in others), ask.used + sum(ask.waits)
    amount, spare, contested = need, 0, any(row.short for row in present)
    if need > free:
        # A part that no call fits is of no use, unless it is all there is: a last call can be cut to fit.
        useful = ask.waits and (ask.used + min(ask.waits) <= free or not any(row.amount for row in present))
        amount = free if useful else 0
    elif ask.usual and not contested:
        spare = max((free - need) // (_SPARE_PARTS * workers), ask.usual if need + ask.usual <= free else 0)
    return Grant(
        amount=max(amount + spare, min(ask.keep, free), ask.used),
        spare=spare,
        short=need > free and bool(ask.waits),
        contested=contested,
        spent=spent,
        used_elsewhere=sum(row.used for row in present),
        stranded=sum(row.amount for row in others if row.gone_at is not None),
        frees_at=min((row.frees_at for row in others if row.frees_at), default=None),
    )


def wanted_elsewhere(member: str, connection: Connection) -> set[str]:
    query = select(leases.c.share).join(members, members.c.id == leases.c.member)
    return set(
        connection.scalars(query.where(leases.c.short, members.c.id != member, members.c.gone_at.is_(None)))
    )


def held(connection: Connection) -> set[str]:
    """The shares that some worker is using, or has gone away with."""
    query = select(leases.c.share).where((leases.c.used > 0) | is_absent(leases.c.member))
    return set(connection.scalars(query.distinct()))


def spent_on(connection: Connection, accounts: Sequence[Account]) -> defaultdict[Account, int]:
    """One query for each scope and period, however many budgets share them."""
    subjects: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for scope, start, subject in accounts:
        subjects[scope, start].append(subject)
    spent: defaultdict[Account, int] = defaultdict(int)
    for (scope, start), names in subjects.items():
        span = "month" if bounds("month", start)[0] == start else "day"
        query = select(totals.c.subject, func.sum(totals.c.cost)).group_by(totals.c.subject)
        query = query.where(totals.c.span == span, totals.c.scope == scope, totals.c.start >= start)
        for at in range(0, len(names), _SHARES_AT_ONCE):
            some = query.where(totals.c.subject.in_(names[at : at + _SHARES_AT_ONCE]))
            spent.update({(scope, start, subject): int(cost) for subject, cost in connection.execute(some)})
    return spent

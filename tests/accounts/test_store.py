"""The store's queries, on SQLite and unchanged on PostgreSQL."""

import asyncio
import random
import time
from calendar import timegm
from collections import Counter

import msgspec
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dragoman.accounts import forms, log, totals, trends
from dragoman.accounts.administration import Administration
from dragoman.accounts.directory import Directory
from dragoman.accounts.entries import Bodies, Entry
from dragoman.accounts.ledger import Ledger
from dragoman.accounts.periods import DAY, bounds
from dragoman.accounts.registry import Registry
from dragoman.catalog.config import LogConfig
from dragoman.cluster.claims import Claims
from dragoman.cluster.membership import Cluster
from dragoman.core.usage import Usage
from dragoman.store import schema
from dragoman.store.database import Database, StoreError, sqlite_engine
from dragoman.store.migrations import upgrade
from dragoman.store.postgres import postgres_engine

FIRST_DAY = timegm((2026, 1, 20, 0, 0, 0))


def make_entries():
    choose = random.Random(0).choice
    return [
        Entry(
            f"req_{at}",
            FIRST_DAY + at * 15_000.0,
            key := choose(["k1", "k2", "k3"]),
            "p2" if key == "k3" else "p1",
            choose(["a/x", "b/y"]),
            choose([200, 200, 502]),
            customer=choose([None, "c1", "it's 100%"]),
            tags=choose([{}, {"team": "red"}, {"team": "blue", "env": "dev"}]),
            usage=Usage(10, 5),
            cost=at,
            bodies=Bodies("secret") if at == 7 else None,
        )
        for at in range(700)
    ]


ENTRIES = make_entries()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def engine(request, tmp_path_factory):
    if request.param == "sqlite":
        yield sqlite_engine(tmp_path_factory.mktemp("store") / "test.db")
    else:
        yield postgres_engine(request.getfixturevalue("postgres_server").new_database())


@pytest.fixture(scope="module")
def database(engine, tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("journal"), Database(engine)
    for number, entries in enumerate((ENTRIES[:333], ENTRIES[333:])):
        (folder / f"{number:020}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(entries))

    async def fill():
        await database.migrate()
        await Ledger(folder, Cluster(database), LogConfig()).close()

    asyncio.run(fill())
    yield database
    database.close()


def matches(entry, wanted):
    tags = [f"{name}={value}" for name, value in entry.tags.items()]
    return all(
        value in tags
        if name == "tag"
        else entry.status >= 400
        if name == "failed"
        else getattr(entry, name) == value
        for name, value in wanted.items()
    )


def test_the_migrations_make_the_declared_schema(database):
    assert (
        database.transact(lambda open: compare_metadata(MigrationContext.configure(open), schema.metadata))
        == []
    )
    assert (
        database.transact(lambda open: MigrationContext.configure(open).get_current_revision())
        == schema.REVISION
    )


@pytest.mark.parametrize("days", [(0, 200), (3, 5), (5, 80), (12, 40), (9, 9)])
@pytest.mark.parametrize(
    ("wanted", "by"),
    [
        ({}, "model"),
        ({}, "month"),
        ({"key": "k1"}, "day"),
        ({"project": "p1"}, "key"),
        ({"customer": "it's 100%", "model": "a/x"}, "project"),
        ({"tag": "team=blue"}, "month"),
    ],
)
def test_totals_equal_the_sum_of_their_entries(database, wanted, by, days):
    start, end = (FIRST_DAY + count * DAY for count in days)
    expected = Counter()
    for entry in ENTRIES:
        if start <= entry.ended_at < end and matches(entry, wanted):
            expected[bounds(by, entry.ended_at)[0] if by in ("day", "month") else getattr(entry, by)] += (
                entry.cost
            )
    selection = totals.Selection(start=start, end=end, **wanted)
    groups = database.transact(lambda open: totals.grouped(open, selection, by))
    assert {name: counts["cost"] for name, counts in groups} == expected
    assert database.transact(lambda open: totals.total(open, selection))["cost"] == expected.total()


@pytest.mark.parametrize("forwards", [False, True])
@pytest.mark.parametrize(
    "wanted",
    [
        {},
        {"key": "k2"},
        {"tag": "env=dev"},
        {"failed": True, "model": "a/x"},
        {"customer": "c1", "tag": "team=red"},
    ],
)
def test_pages_hold_every_match_once(database, monkeypatch, wanted, forwards):
    monkeypatch.setattr(log, "_ROWS_EXAMINED", 50)
    found, page = [], log.Page([], None, True, 0)
    while page.has_more:
        page = database.transact(
            lambda open, position=page.position: log.page(
                open, log.LogFilter(**wanted), position, forwards, 20
            )
        )
        found += [entry.id for entry in page.entries]
        assert not any(entry.bodies for entry in page.entries)
    assert found[:: 1 if forwards else -1] == [entry.id for entry in ENTRIES if matches(entry, wanted)]


def test_pruning_takes_the_oldest_with_their_bodies(database, engine):
    with engine.connect() as open:  # Never committed.
        assert log.find(open, "req_7").bodies.request == "secret"
        log.prune(open, ENTRIES[10].ended_at, 10**6)
        assert log.find(open, "req_9") is None and log.find(open, "req_10")
        assert not open.execute(sqlalchemy.select(schema.request_bodies)).all()


@pytest.mark.parametrize("span", [trends.MINUTE, trends.HOUR, DAY])
def test_trends_add_up_over_folds_and_are_pruned(database, engine, monkeypatch, span):
    now = ENTRIES[-1].ended_at + 200 * DAY
    monkeypatch.setattr(time, "time", lambda: now)
    answered = Entry("a", now, "k1", "p1", "a/x", usage=Usage(10, 5), cost=7, saved=3, duration_ms=1.5)
    failed = Entry("b", now - 90, "k2", "p1", "a/x", 502, tags={"team": "red"}, duration_ms=900)
    with engine.connect() as open:  # Never committed.
        since = open, span, int(now) - 2 * DAY
        for _ in range(2):
            totals.add_entries(open, [answered, failed])
        [counts] = trends.ranked(*since, "model", 10).values()
        names = "calls", "errors", "cost", "saved", "timed", "duration_us"
        assert [counts[name] for name in names] == [4, 2, 14, 6, 2, 3000]
        assert list(trends.ranked(*since, "key", 10)) == ["k1", "k2"]
        assert list(trends.series(*since, "tag", ["team=red"])["team=red"]) == [(now - 90) // span * span]
        log.prune(open, 0, 10**6)
        assert sum(each["calls"] for each in trends.overall(*since).values()) == 4
        now += 101 * DAY
        log.prune(open, 0, 10**6)
        assert not trends.overall(*since)


def test_an_upgrade_charts_the_days_before_it(database, engine):
    with engine.connect() as open:  # Never committed.
        for table in (schema.trends, schema.console_sessions):
            table.drop(open)
        open.exec_driver_sql("UPDATE alembic_version SET version_num = '0009'")
        upgrade(open, "0010")
        for scope in ("model", "project", "key", "tag"):
            charted = trends.ranked(open, DAY, 0, scope, 10)
            assert charted and {
                name: {counter: counts[counter] for counter in schema.COUNTERS}
                for name, counts in charted.items()
            } == dict(totals.grouped(open, totals.Selection(), scope))


def test_records_come_back_as_they_were_saved(database, tmp_path):
    async def save_and_load():
        ledger = Ledger(tmp_path, cluster := Cluster(database), LogConfig())
        before, after = (Registry(cluster, Claims(cluster), ledger, Directory()) for _ in range(2))
        admin = Administration(before)
        await admin.create_key(forms.NewKey(name="a", models=("x/*",), tags={"a": "b"}, budget_usd=1.5))
        await admin.create_customer(forms.NewCustomer(id="c1", budget_usd=2))
        await after.load()
        await ledger.close()
        return before.directory, after.directory, await after.audit_trail(None, 10)

    before, after, trail = asyncio.run(save_and_load())
    assert (before.keys, before.projects, before.customers) == (after.keys, after.projects, after.customers)
    spent = sum(entry.cost for entry in ENTRIES if entry.customer == "c1")
    assert [each.purses_of("customer", "c1")[0].spent for each in (before, after)] == [spent, spent]
    assert [row["action"] for row in trail] == ["customer.create", "key.create"]


def test_a_database_from_a_later_version_is_left_alone(tmp_path):
    database = Database(sqlite_engine(tmp_path / "test.db"))
    asyncio.run(database.migrate())
    database.transact(lambda open: open.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="later version"):
        asyncio.run(database.migrate())

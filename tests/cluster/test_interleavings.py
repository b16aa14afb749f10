"""Moments that are too short to hit with whole nodes, held open on a real PostgreSQL."""

import asyncio
import contextlib
import secrets
import time

import pytest
from sqlalchemy import insert, select

from dragoman.cluster.claims import Claims
from dragoman.cluster.membership import Cluster
from dragoman.core.turns import Turn
from dragoman.resources.shared_turns import SharedTurns
from dragoman.store.database import Database, StoreError
from dragoman.store.journal import Journal
from dragoman.store.postgres import postgres_engine
from dragoman.store.rows import new_row_id
from dragoman.store.schema import operations, settings


@pytest.fixture(scope="module")
def database(postgres_server):
    with contextlib.closing(Database(postgres_engine(postgres_server.new_database()))) as database:
        asyncio.run(database.migrate())
        yield database


def orphan(database):
    row = {"id": new_row_id(), "created_at": 0, "project": "p", "key": "k", "model": "m", "order": {}}
    database.transact(lambda open: open.execute(insert(operations).values(row)))
    return row["id"]


def test_a_job_whose_row_is_locked_is_adopted_when_it_is_free(database):
    id = orphan(database)

    async def adopt():
        with database.engine.begin() as frozen:
            frozen.execute(select(operations).with_for_update())
            adopting = asyncio.create_task(Claims(Cluster(database)).adopt(operations, operations.c.id == id))
            await asyncio.sleep(0.15)
        return await adopting

    assert asyncio.run(adopt()) == [id]


def test_a_job_is_adopted_though_the_answer_to_its_claim_was_lost(database, monkeypatch):
    id, transact = orphan(database), database.transact

    def unanswered(change):
        transact(change)
        raise StoreError("The connection was lost")

    async def adopt():
        claims = Claims(Cluster(database))
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(database, "transact", unanswered)
            await claims.adopt(operations, operations.c.id == id)
        return [await claims.adopt(operations, operations.c.id == id) for _ in range(2)]

    assert asyncio.run(adopt()) == [[id], []]


def test_lines_are_folded_once_though_a_commit_that_was_given_up_comes_through(
    database, tmp_path, monkeypatch
):
    def fold(connection, data):
        connection.execute(insert(settings).values(name=new_row_id(), value=data.decode()))

    async def flush_twice():
        with contextlib.closing(Journal(tmp_path, database, fold)) as journal:
            journal.append(b"line\n")
            with database.engine.begin() as late:

                def uncommitted(change):
                    change(late)
                    raise StoreError("The connection was lost")

                with monkeypatch.context() as patch, pytest.raises(StoreError):
                    patch.setattr(database, "transact", uncommitted)
                    await journal.flush()
                again = asyncio.create_task(journal.flush())
                await asyncio.sleep(0.15)
            await again

    asyncio.run(flush_twice())
    assert database.transact(lambda open: list(open.scalars(select(settings.c.value)))) == ["line\n"]


def test_the_oldest_turns_go_when_there_are_too_many_and_no_name_stops_the_journal(database, tmp_path):
    turns = [Turn(new_row_id(), "p", "d", None, time.time() + 60, b"x" * 1000) for _ in range(5)]

    async def sweep():
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((store := SharedTurns(tmp_path, Cluster(database))).close)
            for turn in turns:
                turn.status = "completed"
                store.save(turn, (secrets.token_hex(3000),))
            assert [await store.sweep(most) for most in (20 * 2**30, 2500, 2500)] == [False, True, False]
            return [bool(await store.find(turn.id)) for turn in turns]

    assert asyncio.run(sweep()) == [False] * 3 + [True] * 2

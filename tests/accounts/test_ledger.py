"""What is answered is in the ledger exactly once, whatever happens to the process or its disk."""

import http.client
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.support.accounts import admin, log_of, new_key, usage_of
from tests.support.dialects import PRICED, ask, provider_config, says
from tests.support.gateway import Gateway, command
from tests.support.waiting import eventually


@pytest.fixture
def config(provider):
    return (
        f'{provider_config(provider.url)}[models."{PRICED}"]\ninput_per_million = 1\noutput_per_million = 4\n'
    )


def logged_ids(gateway):
    admin(gateway, "GET", "/usage")
    with closing(sqlite3.connect(gateway.data_dir / "dragoman.db")) as database:
        return [row[0] for row in database.execute("SELECT id FROM requests WHERE status = 200")]


def test_kills_under_load_lose_nothing_answered_and_leave_no_hold(tmp_path, config):
    answered, moments = [], random.Random(0)

    def keep_asking(gateway, client, streamed):
        while True:
            try:
                response = ask(gateway, client, PRICED, streamed, key=key["key"])
            except (OSError, http.client.HTTPException):
                return
            assert response.status == 200
            answered.append(response.headers["x-request-id"])

    with Gateway(tmp_path, config) as gateway:
        key = new_key(gateway, budget_usd=100)
    for _ in range(6):
        with Gateway(tmp_path, config) as gateway, ThreadPoolExecutor(4) as pool:
            forms = [(client, streamed) for client in ("gemini", "openai-chat") for streamed in (False, True)]
            clients = [pool.submit(keep_asking, gateway, *form) for form in forms]
            time.sleep(moments.uniform(0.3, 1.1))
            gateway.kill()
            [client.result() for client in clients]
    with Gateway(tmp_path, config) as gateway:
        logged, budget = logged_ids(gateway), admin(gateway, "GET", f"/keys/{key['id']}")["budgets"][0]
        assert len(answered) > 100 and set(answered) <= set(logged) and len(logged) == len(set(logged))
        assert usage_of(gateway, key)["requests"] == len(logged)
        assert (budget["held_usd"], budget["spent_usd"]) == (0, len(logged) * 30 / 10**6)


def test_half_a_line_and_a_damaged_line_do_not_hide_the_others(tmp_path, config):
    with Gateway(tmp_path, config) as gateway:
        ask(gateway, "gemini", PRICED)
    journal = max((tmp_path / "data/journal").iterdir())
    line = journal.read_bytes()
    journal.write_bytes(line + b"\0\0\0\n" + line.replace(b'"req_', b'"new_') + line[:40])
    with Gateway(tmp_path, config) as gateway:
        assert admin(gateway, "GET", "/usage")["requests"] == 2


@pytest.mark.skipif(
    not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux to limit another process's files"
)
@pytest.mark.parametrize("streamed", [False, True])
def test_a_full_disk_refuses_clearly_and_recovers(tmp_path, config, provider, streamed):
    provider.answer(says("Hi", 0.05, "there"))
    with Gateway(tmp_path, config) as gateway:
        assert ask(gateway, "merge", PRICED).status == 200
        process, unlimited = psutil.Process(gateway.process.pid), psutil.RLIM_INFINITY
        size = max((gateway.data_dir / "journal").iterdir()).stat().st_size
        process.rlimit(psutil.RLIMIT_FSIZE, (size + 50, unlimited))
        for _ in range(3):
            assert "cannot write its ledger" in ask(gateway, "merge", PRICED, streamed).outcome.error
        assert len(provider.seen) == 2  # Nothing more is spent once a call could not be written down.
        assert gateway.post("/admin/keys", {"name": "a"}).status == 503
        process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        assert ask(gateway, "merge", PRICED).status == 200
        assert admin(gateway, "GET", "/usage")["cost_usd"] == 90e-6


def test_a_locked_database_stops_only_the_admin(tmp_path, config):
    with Gateway(tmp_path, config) as gateway:
        key = new_key(gateway, budget_usd=10)
        with closing(sqlite3.connect(gateway.data_dir / "dragoman.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            assert [ask(gateway, "gemini", PRICED, key=key["key"]).status for _ in range(3)] == [200] * 3
            refused = gateway.post("/admin/keys", {"name": "a", "budget_usd": 1})
            assert refused.status == 503 and "database is locked" in refused.text
        assert usage_of(gateway, key)["requests"] == 3
        assert len(admin(gateway, "GET", "/budgets")["data"]) == 1


def test_two_gateways_cannot_share_a_folder(gateway):
    result = command(gateway.home, "serve", "--port", 0, "--data-dir", gateway.data_dir)
    assert result.returncode == 1 and "Another gateway is using" in result.stderr


def test_totals_outlive_the_log(tmp_path, config):
    with Gateway(tmp_path, config) as gateway:
        for _ in range(5):
            ask(gateway, "gemini", PRICED)
    with Gateway(tmp_path, config + "[log]\nmax_rows = 2") as gateway:
        eventually(lambda: len(logged_ids(gateway)) == 2)
        assert admin(gateway, "GET", "/usage")["requests"] == 5


def test_the_log_shows_attempts_and_losses_but_no_content(gateway, provider):
    response = ask(gateway, "gemini", "sturdy", True, generationConfig={"topK": 3})
    entry = log_of(gateway, response)
    assert [(each["model"], each.get("status", 200)) for each in entry["attempts"]] == [
        ("down/m", 503),
        (PRICED, 200),
    ]
    assert entry["dropped"] == ["generationConfig.topK"] and entry["bodies"] is None
    assert (entry["route"], entry["cost_usd"], entry["streamed"]) == ("sturdy", 30e-6, True)
    assert 0 < entry["first_output_ms"] <= entry["duration_ms"]


@pytest.mark.parametrize("streamed", [False, True])
def test_bodies_are_stored_where_a_project_asks(gateway, provider, streamed):
    key = new_key(gateway)
    admin(gateway, "PATCH", f"/projects/{key['project']}", {"store_bodies": True})
    provider.answer(says("Hi", 0.02, " there"))
    response = ask(gateway, "gemini", PRICED, streamed, key=key["key"])
    bodies = log_of(gateway, response)["bodies"]
    assert bodies["reply"] == response.text and "contents" in bodies["request"]
    assert bodies["provider_request"].encode() == provider.seen[0].raw
    assert admin(gateway, "GET", f"/logs?key={key['id']}")["data"][0]["bodies"] is None

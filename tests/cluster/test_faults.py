"""Nodes that die, freeze and restart, and a database that goes away."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.cluster.support import COST, Nodes, config_for, needs_fork
from tests.support import batches
from tests.support.accounts import admin, new_key, usage_of
from tests.support.batch_provider import BatchProvider
from tests.support.dialects import PRICED, PROVIDER_KEY, ask, says
from tests.support.gateway import Gateway, command
from tests.support.media import PROMPT, MediaProvider, finished
from tests.support.nginx import nginx
from tests.support.provider import MockProvider
from tests.support.waiting import eventually

# Longer than it takes to be given up for gone.
OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", 12))

pytestmark = needs_fork


@pytest.fixture(scope="module")
def studio():
    with MockProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def depot():
    with BatchProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def nodes(running_provider, studio, depot, new_store, tmp_path_factory):
    config = f"""{config_for(running_provider)}
        [providers.studio]
        dialect = "gemini"
        base_url = "{studio.url}"
        api_key = "{PROVIDER_KEY}"
        [providers.depot]
        dialect = "anthropic"
        base_url = "{depot.url}"
        api_key = "{PROVIDER_KEY}"
        batch_api = true
        batch_discount = 0.5
        [models."studio/film"]
        per_video_second = 0.1
        [models."depot/m"]
        input_per_million = 1
        output_per_million = 4
    """
    with Nodes(tmp_path_factory.mktemp("nodes"), config, new_store()) as nodes:
        yield nodes


@contextlib.contextmanager
def traffic(front, key, pause=0.0):
    """Yields the list of replies, which grows until the block ends."""
    replies, done = [], threading.Event()

    def keep_asking(streamed):
        while not done.wait(pause):
            replies.append(ask(front, "openai-chat", PRICED, streamed, key=key["key"], max_tokens=50))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_asking, streamed) for streamed in (False, True) * 2]
        try:
            yield replies
        finally:
            done.set()
        [client.result() for client in clients]


def test_a_rolling_restart_fails_no_request(nodes, provider, tmp_path):
    provider.answer(says("Hi", 0.05, " there"))
    key = new_key(nodes[0], budget_usd=100, requests_per_minute=100_000)
    with nginx(tmp_path, nodes.ports) as front, traffic(front, key) as replies:
        for at in range(3):
            time.sleep(0.3)
            nodes.restart(at)
    assert len(replies) > 20 and {(reply.status, reply.outcome.text) for reply in replies} == {
        (200, "Hi there")
    }
    assert usage_of(nodes[0], key)["requests"] == len(replies)


def at_providers(node, depot):
    """Begins a video and a provider's batch."""
    key, earlier = new_key(node, budget_usd=10), len(depot.jobs)
    path = batches.start(node, key["key"], ["<a>", "<b>"], model="depot/m")
    video = node.post("/v1beta/models/studio/film:predictLongRunning", PROMPT, key=key["key"]).json["name"]
    eventually(lambda: len(depot.jobs) > earlier)
    return key, path, video


def test_a_killed_and_a_frozen_nodes_jobs_finish_elsewhere_and_are_billed_once(
    nodes, provider, studio, depot
):
    media, depot.working = MediaProvider(studio, ready=False), True
    others = [at_providers(nodes[at], depot) for at in range(2)]
    provider.answer(batches.echo(0.1))
    keys, texts = [new_key(nodes[2], budget_usd=1000) for _ in range(2)], batches.numbers(700)
    paths = [batches.start(nodes[at], keys[at]["key"], batches.jsonl(texts)) for at in range(2)]
    eventually(lambda: all(batches.stats(nodes[2], keys[at]["key"], paths[at])[0] for at in range(2)))
    time.sleep(0.15)  # So that their journals have results that the database has not.
    nodes[0].kill()
    nodes[1].process.send_signal(signal.SIGSTOP)
    try:
        assert all(batches.stats(nodes[2], keys[at]["key"], paths[at])[2] for at in range(2))
        media.ready, depot.working = True, False
        time.sleep(9)
        for key, path, video in others:
            assert batches.answers(batches.results(nodes[2], key["key"], path)) == ["a", "b"]
            assert "error" not in finished(nodes[2], video, key["key"])
        for key, path in zip(keys, paths, strict=True):
            batches.ended(nodes[2], key["key"], path)
    finally:
        nodes[1].process.send_signal(signal.SIGCONT)
    nodes.restart(0)
    for node in nodes:
        for key, path in zip(keys, paths, strict=True):
            assert batches.answers(batches.results(node, key["key"], path)) == texts
            assert batches.stats(node, key["key"], path) == (700, 0, 0)
            assert usage_of(node, key)["cost_usd"] == pytest.approx(700 * COST)
    assert (len(media.orders), len(depot.jobs), len(depot.live)) == (2, 2, 0)
    eventually(lambda: not any(budget["held_usd"] for budget in admin(nodes[1], "GET", "/budgets")["data"]))
    assert [usage_of(nodes[0], key)["cost_usd"] for key, _, _ in others] == [pytest.approx(0.8 + COST)] * 2


def test_what_a_killed_node_answered_cannot_be_spent_again(nodes, provider):
    key = new_key(nodes[0], budget_usd=20 * COST)
    assert [ask(nodes[0], "gemini", PRICED, key=key["key"]).status for _ in range(15)] == [200] * 15
    nodes[0].kill()
    served = [ask(nodes[1], "gemini", PRICED, key=key["key"]).status for _ in range(2)].count(200)
    nodes.restart(0)
    served += [ask(nodes[1], "gemini", PRICED, key=key["key"]).status for _ in range(10)].count(200)
    assert served == 5 and usage_of(nodes[1], key)["cost_usd"] == pytest.approx(20 * COST)


def test_without_the_database_leases_serve_and_the_ledger_is_whole_afterwards(
    nodes, provider, postgres_server
):
    roomy = new_key(nodes[0], budget_usd=100, requests_per_minute=100_000)
    free, tight = new_key(nodes[0]), new_key(nodes[0], budget_usd=0.02)

    def call(node, key):
        return ask(node, "openai-chat", PRICED, key=key["key"], max_tokens=50)

    assert {call(node, key).status for node in nodes for key in (roomy, tight)} == {200}
    unused = new_key(nodes[0], budget_usd=0.4, requests_per_minute=60, max_concurrent=10)
    postgres_server.stop()
    try:
        assert [call(node, unused).status for node in nodes] == [200] * 3
        unbounded = ask(nodes[1], "openai-chat", PRICED, key=unused["key"])  # It could cost $0.52.
        assert unbounded.status == 200 and "max" in unbounded.headers["x-dragoman-emulated"]
        assert 1024 <= provider.body["max_completion_tokens"] <= 8192
        with traffic(nodes[0], roomy, 0.1) as first, traffic(nodes[1], roomy, 0.1) as second:
            spending = [call(nodes[2], tight) for _ in range(150)]
            stored = nodes[2].post("/v1/responses", {"model": PRICED, "input": "Hello"}, key=free["key"])
            assert nodes[0].post("/admin/keys", {"name": "a"}).status == 503
            time.sleep(OUTAGE_SECONDS)
            assert call(nodes[2], roomy).status == 200
    finally:
        postgres_server.start()
    assert {reply.status for reply in (*first, *second, stored)} == {200}
    assert {reply.status for reply in spending} == {200, 503} and "database" in spending[-1].text
    assert "127.0.0.1" not in spending[-1].text
    eventually(lambda: nodes[1].get("/admin/usage").status == 200)
    eventually(lambda: usage_of(nodes[1], roomy)["requests"] == len(first) + len(second) + 4)
    eventually(
        lambda: usage_of(nodes[0], tight)["requests"] == 3 + sum(each.status == 200 for each in spending)
    )
    eventually(lambda: call(nodes[2], tight).status == 200)
    assert nodes[0].get(f"/v1/responses/{stored.json['id']}", key=free["key"]).json["status"] == "completed"


def test_a_database_that_hangs_is_one_that_is_down(nodes, provider, postgres_server):
    key = new_key(nodes[0], budget_usd=100, requests_per_minute=100_000)
    with traffic(nodes[1], key, 0.1) as replies, ThreadPoolExecutor(20) as pool, postgres_server.frozen():
        waiting = [pool.submit(nodes[0].get, "/v1beta/files") for _ in range(19)]
        waiting.append(pool.submit(nodes[0].post, "/admin/keys", {"name": "a"}))
        assert {each.result(30).status for each in waiting} == {503}
    assert {reply.status for reply in replies} == {200}
    eventually(lambda: all(node.get("/admin/usage").status == 200 for node in nodes))
    eventually(lambda: usage_of(nodes[0], key)["requests"] == len(replies))


def test_a_second_node_takes_the_admin_key_that_the_first_one_made(tmp_path_factory, new_store):
    store, homes = new_store(), [tmp_path_factory.mktemp("node") for _ in range(2)]
    with (
        Gateway(homes[0], admin_key=None, **store) as first,
        Gateway(homes[1], admin_key=None, **store) as second,
    ):
        key = (first.data_dir / "admin.key").read_text().strip()
        assert second.get("/admin/keys", key=key).status == 200 and "dg_" not in second.output
    forgetful = command(homes[1], "serve", "--port", 0, "--data-dir", "data")
    assert forgetful.returncode == 1 and "belongs to a node on PostgreSQL" in forgetful.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"DRAGOMAN_STORAGE_URL": ""}, "needs a storage URL"),
        ({"DRAGOMAN_DATABASE_URL": "mysql://a:hunter2@127.0.0.1/b"}, "must look like postgresql://"),
        ({"DRAGOMAN_DATABASE_URL": "postgres://a:hunter2@127.0.0.1:{closed}/b"}, "Connection refused"),
        ({"DRAGOMAN_STORAGE_URL": "s3://dummy:hunter2@{place}"}, "file store cannot be used"),
    ],
)
def test_a_wrong_url_stops_the_start_and_shows_no_password(tmp_path, new_store, closed_port, change, cause):
    store = new_store()
    place = store["DRAGOMAN_STORAGE_URL"].partition("@")[2]
    store |= {name: url.format(closed=closed_port, place=place) for name, url in change.items()}
    result = command(tmp_path, "serve", "--port", 0, "--data-dir", "data", **store)
    assert result.returncode == 1 and cause in result.stderr and "hunter2" not in result.stderr


def test_the_number_of_workers_can_change_and_a_killed_one_is_replaced(tmp_path, provider):
    config, previous = config_for(provider), None

    def converse(gateway, turns):
        nonlocal previous
        for _ in range(turns):
            body = {"model": PRICED, "input": "Hello", "previous_response_id": previous}
            previous = gateway.post("/v1/responses", body).json["id"]

    with Gateway(tmp_path, config) as gateway:
        converse(gateway, 2)
    with Gateway(tmp_path, config, workers=3) as gateway:
        converse(gateway, 3)
        (parent := psutil.Process(gateway.process.pid)).children()[1].kill()
        eventually(lambda: "is started again" in gateway.output)
        assert [ask(gateway, "gemini", PRICED).status for _ in range(12)] == [200] * 12
        converse(gateway, 3)
        workers = parent.children()
        for worker in (parent, *workers[:2]):
            worker.kill()
        assert len(workers) == 3
        eventually(lambda: not workers[2].is_running() or workers[2].status() == psutil.STATUS_ZOMBIE)
    with Gateway(tmp_path, config) as gateway:
        converse(gateway, 1)
        assert len(provider.body["messages"]) == 17 and admin(gateway, "GET", "/usage")["requests"] == 21

"""What one worker does holds for all: three nodes behind nginx, and three workers on SQLite."""

import base64
import hashlib
import random
from collections import Counter

import openai
import pytest

from tests.accounts.test_budgets import talkative
from tests.cluster.support import COST, Nodes, config_for, needs_fork, race
from tests.support import batches, uploads
from tests.support.accounts import admin, log_of, new_key, usage_of
from tests.support.dialects import PRICED, ask, gemini_reply, says
from tests.support.gateway import Gateway
from tests.support.nginx import nginx
from tests.support.provider import Answer, MockProvider, whole
from tests.support.waiting import eventually

ROUND = 9  # Enough calls to reach every worker.


@pytest.fixture(scope="module", params=["nodes", pytest.param("workers", marks=needs_fork)])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def folder(kind, tmp_path_factory):
    return tmp_path_factory.mktemp(kind)


@pytest.fixture(scope="module")
def front(request, kind, folder, running_provider):
    config = config_for(running_provider)
    if kind == "workers":
        with Gateway(folder, config, workers=3) as gateway:
            yield gateway
    else:
        with (
            Nodes(folder, config, request.getfixturevalue("new_store")()) as nodes,
            nginx(folder, nodes.ports) as front,
        ):
            yield front


def statuses(front, key, count=ROUND):
    return [ask(front, "openai-chat", PRICED, key=key["key"]).status for _ in range(count)]


@pytest.fixture
def api(front):
    """It keeps no connection, so each request can reach another worker."""
    key, headers = new_key(front)["key"], {"Connection": "close"}
    with openai.OpenAI(
        base_url=f"{front.url}/v1", api_key=key, max_retries=0, default_headers=headers
    ) as client:
        yield client.responses


@pytest.mark.parametrize("limit", [None, 500])
def test_a_race_stays_within_one_budget_and_can_spend_it(front, provider, limit):
    key = new_key(front, budget_usd=0.02)
    provider.answer(talkative)
    found, usage = race(front, key, 90, retry=True, max_tokens=limit), usage_of(front, key)
    assert set(found) == {200, 402} and usage["requests"] == found.count(200) == len(provider.seen)
    assert 0.02 * 0.998 <= usage["cost_usd"] <= 0.02
    budget = admin(front, "GET", f"/keys/{key['id']}")["budgets"][0]
    assert (budget["held_usd"], budget["spent_usd"]) == (0, usage["cost_usd"])
    admin(front, "PATCH", f"/keys/{key['id']}", {"budget_usd": 10})
    assert statuses(front, key) == [200] * ROUND


def test_calls_in_turn_get_all_of_a_budget_that_only_one_fits(front, provider):
    key = new_key(front, budget_usd=10 * COST)
    assert statuses(front, key, 13) == [200] * 10 + [402] * 3


def test_a_race_gets_exactly_one_rate_limit(front, provider):
    key = new_key(front, requests_per_minute=40)
    assert Counter(race(front, key, 150)) == {200: 40, 429: 110}
    waits = [int(ask(front, "gemini", PRICED, key=key["key"]).headers["Retry-After"]) for _ in range(ROUND)]
    assert all(30 < wait <= 61 for wait in waits)


def test_one_limit_on_calls_at_once(front, provider):
    key = new_key(front, max_concurrent=2)
    assert statuses(front, key) == [200] * ROUND
    provider.answer(Answer([60]))
    body = {"model": PRICED, "messages": [{"role": "user", "content": "Hi"}]}
    hanging = [front.open("POST", "/v1/chat/completions", body, key=key["key"]) for _ in range(2)]
    eventually(lambda: len(provider.seen) == 2)
    assert statuses(front, key) == [429] * ROUND
    provider.answer(says("Hi"))
    hanging.pop().close()
    eventually(lambda: statuses(front, key, 3) == [200] * 3)
    hanging.pop().close()


def test_one_limit_on_tokens(front, provider):
    key = new_key(front, tokens_per_minute=150)
    assert 7 <= statuses(front, key, 20).count(200) <= 10  # Each has 15.


def test_changes_hold_everywhere_once_they_are_answered(front, provider):
    key = new_key(front)
    assert statuses(front, key) == [200] * ROUND
    budget = admin(
        front, "POST", "/budgets", {"scope": "key", "subject": key["id"], "limit_usd": ROUND * COST}
    )
    assert budget["remaining_usd"] == 0 and statuses(front, key) == [402] * ROUND
    admin(front, "DELETE", f"/budgets/{budget['id']}")
    assert log_of(front, ask(front, "gemini", PRICED, key=key["key"]))["status"] == 200
    admin(front, "DELETE", f"/keys/{key['id']}")
    assert statuses(front, key) == [401] * ROUND


def test_a_reload_reaches_every_worker_before_it_is_answered(front, folder, provider):
    for path in folder.glob("**/config.toml"):
        path.write_text(f'{path.read_text()}\n[routes]\nadded = ["{PRICED}"]\n')
    admin(front, "POST", "/reload")
    assert [ask(front, "gemini", "added").status for _ in range(ROUND)] == [200] * ROUND


def test_an_alert_is_sent_by_one_worker(front, provider):
    hook, key = MockProvider(), new_key(front)
    hook.answer(whole({}))
    wanted = {
        "scope": "key",
        "subject": key["id"],
        "limit_usd": 10 * COST,
        "hard": False,
        "alert_at": [10, 100],
    }
    admin(front, "POST", "/budgets", wanted | {"webhook_url": hook.url})
    statuses(front, key)
    eventually(lambda: hook.seen)
    statuses(front, key)
    eventually(lambda: hook.body["percent"] == 100)
    hook.close()
    assert [seen.body["percent"] for seen in hook.seen] == [10, 100]


def test_an_upload_is_finished_by_other_workers(front):
    data, step = random.Random(0).randbytes(7 * 2**19), 2**19
    started = uploads.start(front, len(data))
    for offset in range(0, len(data), step):
        words = "upload, finalize" if offset + step == len(data) else "upload"
        done = uploads.command(front, started, words, data[offset : offset + step], offset)
    file = done.json["file"]
    assert hashlib.sha256(data).hexdigest().encode() == base64.b64decode(file["sha256Hash"])
    assert all(front.get(f"/v1beta/{file['name']}").json["state"] == "ACTIVE" for _ in range(ROUND))


def test_a_signature_that_the_client_strips_is_found_by_any_worker(front, provider):
    key, tools = new_key(front)["key"], [{"type": "function", "function": {"name": "look"}}]
    messages = [{"role": "user", "content": "Look"}]
    for turn in range(ROUND):
        signed = {
            "functionCall": {"name": "look", "args": {"at": turn}},
            "thoughtSignature": f"c2ln{turn:04}",
        }
        provider.answer(whole(gemini_reply(signed)))
        reply = front.post(
            "/v1/chat/completions", {"model": "gemini/m", "messages": messages, "tools": tools}, key=key
        )
        sent = [
            part.get("thoughtSignature") for each in provider.body["contents"][1::2] for part in each["parts"]
        ]
        assert sent == [f"c2ln{earlier:04}" for earlier in range(turn)]
        [call] = reply.json["choices"][0]["message"]["tool_calls"]
        bare = {name: call[name] for name in ("id", "type", "function")}
        messages += [{"role": "assistant", "tool_calls": [bare]}]
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": "Seen"}]


def test_a_conversation_goes_on_at_any_worker_until_a_turn_is_deleted(api, provider):
    provider.answer(says("Hi", 0.01, "!"))
    ids = [api.create(model=PRICED, input="0").id]
    for turn in range(1, ROUND):
        with api.stream(model=PRICED, input=str(turn), previous_response_id=ids[-1]) as stream:
            ids.append(stream.get_final_response().id)
    assert [each["content"] for each in provider.body["messages"][::2]] == [str(at) for at in range(ROUND)]
    for _ in range(ROUND):  # Every worker has the history in memory.
        api.create(model=PRICED, input="More", previous_response_id=ids[-1], store=False)
    api.delete(ids[2])
    for _ in range(ROUND):
        with pytest.raises(openai.BadRequestError, match="earlier turn"):
            api.create(model=PRICED, input="More", previous_response_id=ids[-1])
        assert api.retrieve(ids[-1]).output_text == "Hi!"


def test_a_background_turn_is_followed_and_cancelled_from_any_worker(api, provider):
    for _ in range(4):
        provider.answer(says("One", 60))
        with api.create(model=PRICED, input="Count", background=True, stream=True) as stream:
            id = next(stream).response.id
        assert api.retrieve(id).status in ("queued", "in_progress")
        with api.retrieve(id, stream=True) as stream:
            assert next(event.delta for event in stream if event.type.endswith("text.delta")) == "One"
        assert api.cancel(id).status == "cancelled" and provider.seen[0].hung_up.wait(10)


def test_batches_are_run_once_and_cancelled_from_any_worker(front, provider):
    key = new_key(front, budget_usd=50)
    provider.answer(batches.echo(lambda text: 60 if text == "slow" else 0))
    slow = [batches.start(front, key["key"], ["slow"]) for _ in range(2)]
    quick = [batches.start(front, key["key"], batches.numbers(20, prefix)) for prefix in "abc"]
    for prefix, path in zip("abc", quick, strict=True):
        assert batches.answers(batches.results(front, key["key"], path)) == batches.numbers(20, prefix)
    assert len(provider.seen) == 62 and usage_of(front, key)["requests"] == 60
    for path in slow:
        front.post(f"{path}:cancel", {}, key=key["key"])
        assert batches.ended(front, key["key"], path)["metadata"]["state"] == "BATCH_STATE_CANCELLED"

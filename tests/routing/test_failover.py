import json
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from tests.pitfalls.test_reasoning import ANSWER, forecast
from tests.support.accounts import admin, log_of, new_key, unique
from tests.support.conversations import CONVERSATIONS
from tests.support.dialects import CLIENTS, ask, chat_chunk, hello, says
from tests.support.gateway import Gateway
from tests.support.model import DIALECTS, MODELS
from tests.support.model.serving import model_gateway, project_key, scripted
from tests.support.outcomes import frames
from tests.support.provider import Answer, MockProvider, stream, whole
from tests.support.routes import policy, vendor
from tests.support.waiting import eventually


def failure(status, message="No", **headers):
    return whole({"error": {"message": message}}, status, **headers)


def statuses(gateway, response):
    return [attempt.get("status", 200) for attempt in log_of(gateway, response)["attempts"]]


FAULTS = {
    "hang": Answer([600]),
    "hang after the headers": stream(chat_chunk(role="assistant"), 600),
    "429": failure(429, **{"retry-after": "30"}),
    "500": failure(500),
    "garbage": Answer([b"<html>\xff\x00"]),
    "cut": Answer([b""], cut=True),
    "refusal": None,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_under_load_no_call_fails_and_the_faulty_provider_is_left_alone(tmp_path, backup, fault):
    faulty = MockProvider()
    faulty.answer(says("Hi"))
    config = f"""
        [providers.a]
        dialect = "openai-chat"
        base_url = "{faulty.url}/v1"
        [providers.b]
        dialect = "gemini"
        base_url = "{backup.url}"
        [routing]
        cooldown = 60
        [routes]
        both = ["a/m", "b/m"]
    """
    with Gateway(tmp_path, config) as gateway, ThreadPoolExecutor(16) as pool:

        def load():
            return pool.map(lambda at: ask(gateway, CLIENTS[at % 5], "both", bool(at % 2)), range(80))

        assert {reply.outcome.text for reply in load()} == {"Hi"}
        faulty.answer(FAULTS[fault]) if FAULTS[fault] else faulty.close()
        assert {reply.outcome.text for reply in load()} == {"Backup"}
        assert all(statuses(gateway, reply) == [200] for reply in load())
        assert gateway.get("/merge/v1/models/health").json["models"]["a/m"]["status"] == "cooling"
    if FAULTS[fault]:
        faulty.close()


def test_a_cooling_provider_is_probed_and_taken_back(gateway, provider, backup):
    route = policy(gateway, "a", "b")
    provider.answer(failure(429, **{"retry-after": "1"}), says("Hi"))
    assert vendor(ask(gateway, "gemini", route)) == "b"
    eventually(lambda: vendor(ask(gateway, "gemini", route)) == "a")
    assert vendor(ask(gateway, "gemini", route)) == "a"


def test_a_cooling_provider_is_still_tried_when_nothing_else_is_left(gateway, provider, backup):
    route = policy(gateway, "a", "b")
    provider.answer(failure(429, **{"retry-after": "600"}), says("Hi"))
    backup.answer(says("Backup"), failure(500))
    assert vendor(ask(gateway, "gemini", route)) == "b"
    assert vendor(ask(gateway, "gemini", route)) == "a"


@pytest.mark.parametrize(("quota", "least", "most"), [("PerMinute", 20, 40), ("PerDay", 3000, 3600)])
def test_a_days_quota_cools_for_longer_than_a_minutes(gateway, provider, backup, quota, least, most):
    rpc, model = "type.googleapis.com/google.rpc.", f"b/{unique('m')}"
    details = [
        {"@type": f"{rpc}QuotaFailure", "violations": [{"quotaId": f"GenerateRequests{quota}PerProject"}]},
        {"@type": f"{rpc}RetryInfo", "retryDelay": "40s"},
    ]
    backup.answer(whole({"error": {"code": 429, "message": "Quota exceeded", "details": details}}, 429))
    assert vendor(ask(gateway, "openai-chat", policy(gateway, model, "a"))) == "a"
    [health] = [each for each in admin(gateway, "GET", "/health")["data"] if each["model"] == model]
    assert least < health["cooling_for_seconds"] <= most


def test_a_short_wait_is_sat_out_when_nothing_else_is_left(gateway, provider):
    provider.answer(failure(429, **{"retry-after": "1"}), says("Hi"))
    assert statuses(gateway, ask(gateway, "gemini", f"a/{unique('m')}")) == [429, 200]


@pytest.mark.parametrize("status", [401, 429])
def test_another_credential_takes_over(gateway, provider, status):
    def answer(seen):
        refused = "secret-one" in seen.headers["authorization"]
        return failure(status, "Not secret-one") if refused else says("Hi")(seen)

    provider.answer(answer)
    model = f"keyed/{unique('m')}"
    replies = [ask(gateway, "gemini", model) for _ in range(4)]
    assert {reply.outcome.text for reply in replies} == {"Hi"}
    assert any("secret-one" in seen.headers["authorization"] for seen in provider.seen)
    assert "secret-" not in json.dumps([log_of(gateway, reply) for reply in replies])


def test_a_clients_mistake_cools_nothing(gateway, provider, backup):
    route = policy(gateway, "a", "b")
    provider.answer(failure(400))
    assert [ask(gateway, "gemini", route).status for _ in range(5)] == [400] * 5
    assert not backup.seen


def test_pitfall_39_one_attempt_limit_covers_every_model_and_credential(gateway, provider):
    provider.answer(failure(500))
    assert ask(gateway, "gemini", policy(gateway, "keyed", "keyed", "keyed", max_attempts=3)).status >= 500
    assert len(provider.seen) == 3


def test_pitfall_39_one_deadline_covers_every_attempt(gateway, provider):
    provider.answer(Answer([600]))
    assert ask(gateway, "gemini", policy(gateway, *["hasty"] * 6, deadline=0.6)).status == 504
    assert len(provider.seen) <= 3
    eventually(lambda: all(seen.hung_up.is_set() for seen in provider.seen))


def test_pitfall_39_each_attempt_starts_from_the_clients_own_request(gateway, provider, backup):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]
    tool = {"type": "function", "function": {"name": "1st tool!", "parameters": {"type": "object"}}}
    fields = {"messages": turns, "tools": [tool], "stop": list("abcdefgh"), "logit_bias": {"1": 1}}
    model = f"a/{unique('m')}"
    direct = ask(gateway, "openai-chat", model, **fields)
    backup.answer(failure(500))
    second = ask(gateway, "openai-chat", policy(gateway, "b", model), **fields)
    assert backup.seen and provider.seen[0].raw == provider.seen[1].raw
    assert (second.dropped, second.emulated) == (direct.dropped, direct.emulated)


def test_no_output_in_time_moves_on(gateway, provider, backup):
    provider.answer(stream(chat_chunk(role="assistant"), 600))
    reply = ask(gateway, "anthropic", policy(gateway, "hasty", "b"), True)
    assert reply.outcome.text == "Backup" and statuses(gateway, reply) == [504, 200]


@pytest.mark.parametrize("pause", [0, 0.2])
@pytest.mark.parametrize("client", CLIENTS)
def test_only_merge_restarts_after_output(gateway, provider, backup, client, pause):
    provider.answer(stream(chat_chunk(content="Half"), pause, {"error": {"message": "Broke", "code": 500}}))
    reply = ask(gateway, client, policy(gateway, "a", "b"), True)
    if client != "merge":
        assert reply.outcome.error and not backup.seen
        return
    sent = frames(reply.text)
    [at] = [at for at, frame in enumerate(sent) if frame.get("fallback_restart")]
    assert sent[at]["vendor"] == "b" and "Half" not in json.dumps(sent[at:])
    assert sent[-1]["object"] == "response.done" and sent[-1]["output"][0]["content"][0]["text"] == "Backup"
    assert log_of(gateway, reply)["status"] == 200


def test_a_restart_that_fails_ends_the_stream_with_an_error(gateway, provider, backup):
    provider.answer(stream(chat_chunk(content="Half"), 0.1, cut=True))
    backup.answer(failure(500))
    reply = ask(gateway, "merge", policy(gateway, "a", "b"), True)
    assert frames(reply.text)[-1]["object"] == "response.error" and log_of(gateway, reply)["status"] >= 500


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("winner", ["a", "b"])
def test_a_hedge_races_the_slow_model_and_both_are_billed(gateway, provider, backup, winner, streamed):
    key, route = new_key(gateway, budget_usd=100), policy(gateway, "a/dear", "b/cheap", hedge_after=0.1)
    provider.answer(says(0.6 if winner == "a" else 600, "Hi"))
    backup.answer(says(600 if winner == "a" else 0, "Backup"))
    reply = ask(gateway, "anthropic", route, streamed, key=key["key"])
    assert vendor(reply) == winner and reply.outcome.text == {"a": "Hi", "b": "Backup"}[winner]
    assert (backup if winner == "a" else provider).seen[0].hung_up.wait(10)
    log = log_of(gateway, reply)
    assert log["status"] == 200 and log["estimated"] and log["input_tokens"] > 10
    [budget] = admin(gateway, "GET", f"/keys/{key['id']}")["budgets"]
    assert budget["held_usd"] == 0 and budget["spent_usd"] == log["cost_usd"]


def test_a_model_that_hangs_is_rescued_and_its_prompt_is_billed(gateway, provider, backup):
    route = policy(gateway, "a/hanging", "b/cheap")
    ask(gateway, "gemini", route, True)  # So that it is known to be quick.
    provider.answer(Answer([600]))
    backup.answer(says("Backup"))
    with ThreadPoolExecutor(8) as crowd:  # One slow call alone is no sign of a hang.
        reply, *_ = crowd.map(lambda _: ask(gateway, "gemini", route, True), range(8))
    log = log_of(gateway, reply)
    assert reply.outcome.text == "Backup" and provider.seen[0].hung_up.wait(10)
    assert "seems to hang" in log["attempts"][1]["reason"] and log["estimated"] and log["input_tokens"] > 10


def test_hanging_up_ends_both_sides_of_a_hedge(gateway, provider, backup):
    key, route = new_key(gateway, budget_usd=100), policy(gateway, "a/dear", "b/cheap", hedge_after=0.05)
    provider.answer(Answer([600]))
    backup.answer(Answer([600]))
    body = hello("openai-chat") | {"model": route}
    connection = gateway.open("POST", "/v1/chat/completions", body, key=key["key"])
    eventually(lambda: backup.seen)
    connection.close()
    assert provider.seen[0].hung_up.wait(10) and backup.seen[0].hung_up.wait(10)
    eventually(lambda: admin(gateway, "GET", f"/keys/{key['id']}")["budgets"][0]["held_usd"] == 0)


@pytest.fixture(scope="module")
def agents_gateway(running_provider, tmp_path_factory):
    config = "[routing]\ncooldown = 0\n"
    with model_gateway(tmp_path_factory.mktemp("failover"), running_provider, config) as gateway:
        yield gateway


@pytest.mark.parametrize(("first", "second"), list(permutations(DIALECTS, 2)))
@pytest.mark.parametrize("client", CONVERSATIONS)
def test_a_tool_loop_finishes_when_its_provider_fails(agents_gateway, provider, client, first, second):
    gateway = agents_gateway
    route, key = policy(gateway, MODELS[first], MODELS[second]), project_key(gateway)
    conversation = CONVERSATIONS[client](gateway, first < second)
    conversation.say("Will it snow?")
    with scripted(provider, forecast) as model:
        provider.answer(model, lambda seen: failure(503) if f"/{first}/" in seen.path else model(seen))
        for _ in range(3):
            conversation.ask(route, key)
            if conversation.calls:
                conversation.answer(["Snow"] * len(conversation.calls))
    assert conversation.text == ANSWER
    assert [name for name, *_ in model.requests] == [first, second, second]
    assert len(provider.seen) == 4  # The last turn went straight to where the conversation had moved.

"""Reasoning state through a tool loop, from every official SDK to every provider dialect."""

import json
from itertools import permutations

import pytest

from tests.support.accounts import unique
from tests.support.conversations import CONVERSATIONS
from tests.support.dialects import both_ways
from tests.support.model import DIALECTS, MODELS, Model
from tests.support.model.script import Call, Say, Think
from tests.support.model.serving import model_gateway, project_key, scripted

every_client = pytest.mark.parametrize("client", CONVERSATIONS)
every_provider = pytest.mark.parametrize("dialect", [*DIALECTS, "new-claude"])

CITIES = ["Oslo", "Tromsø", "Bergen"]
ANSWER = "Snow in all three ❄️, so stay in."
THANKED = "You are welcome."


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with model_gateway(tmp_path_factory.mktemp("reasoning"), running_provider) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def keys(gateway):
    return [project_key(gateway) for _ in range(4)]


def forecast(prompt):
    """Two calls at once, then a third, then the answer."""
    first, second, third = (Call("weather", {"city": city}) for city in CITIES)
    if "Thanks" in prompt.values("text"):
        return [Think("Be polite."), Say(THANKED)]
    return {
        0: [Think("Two cities first."), Think("Secret", redacted=True), Say("Looking."), first, second],
        2: [Think("One more."), third],
        3: [Think("That is all."), Say(ANSWER)],
    }[len(prompt.values("result"))]


def begin(gateway, client, streamed, bare=False, **options):
    conversation = CONVERSATIONS[client](gateway, streamed, bare, **options)
    conversation.say(unique("Will it snow?"))
    return conversation


def step(conversation, dialect, key):
    conversation.ask(MODELS[dialect], key)
    if conversation.calls:
        conversation.answer([f"Snow in {arguments['city']}" for *_, arguments in conversation.calls])


def finish(conversation, model, dialects, keys):
    for dialect, key in zip(dialects, keys, strict=False):
        step(conversation, dialect, key)
    assert conversation.text == ANSWER
    results = model.requests[-1][2].values("result")
    assert all(f"Snow in {city}" in result for city, result in zip(CITIES, results, strict=True))


def returned(model):
    return [item.state for _, items in model.requests[-1][2].turns for item in items if item.state]


@both_ways
@every_provider
@every_client
def test_echoed_replies_carry_all_state_back(gateway, provider, keys, client, dialect, streamed):
    """Each turn is another project's, so nothing that the gateway has kept can help."""
    with scripted(provider, forecast) as model:
        conversation = begin(gateway, client, streamed)
        finish(conversation, model, [dialect] * 3, keys)
        issued = model.issued(dialect)
        conversation.say("Thanks")
        step(conversation, dialect, keys[3])
    assert conversation.text == THANKED
    assert len(issued) >= 2 and returned(model) == issued  # The answer's own signature included.
    assert model.unstable_prefix() is None


@both_ways
@every_provider
@every_client
def test_state_is_put_back_for_a_client_that_echoes_only_calls(
    gateway, provider, keys, client, dialect, streamed
):
    with scripted(provider, forecast) as model:
        conversation = begin(gateway, client, streamed, bare=True)
        step(conversation, dialect, keys[0])
        assert all(len(call_id or "") <= 40 for call_id, *_ in conversation.calls)
        step(conversation, dialect, keys[0])
        issued = model.issued(dialect)
        finish(conversation, model, [dialect], keys)
    assert len(issued) >= 2 and returned(model) == issued
    assert model.unstable_prefix() is None


@pytest.mark.parametrize("dialect", DIALECTS)
@every_client
def test_kept_state_never_reaches_another_project(gateway, provider, keys, client, dialect):
    with scripted(provider, forecast) as model:
        conversation = begin(gateway, client, False, bare=True)
        step(conversation, dialect, keys[0])
    assert model.issued(dialect)
    with scripted(provider, forecast) as stranger:
        step(conversation, dialect, keys[1])
    assert returned(stranger) == [] and conversation.calls[0][2] == {"city": "Bergen"}


def test_kept_state_survives_a_restart(provider, tmp_path):
    loops = []
    with model_gateway(tmp_path, provider) as gateway:
        key = project_key(gateway)
        for at, (client, dialect) in enumerate((each, other) for each in CONVERSATIONS for other in DIALECTS):
            with scripted(provider, forecast) as model:
                loops.append((begin(gateway, client, at % 2 == 0, bare=True), dialect, model))
                step(loops[-1][0], dialect, key)
    with model_gateway(tmp_path, provider) as gateway:
        for conversation, dialect, model in loops:
            provider.answer(model)
            conversation.gateway, issued = gateway, model.issued(dialect)
            step(conversation, dialect, key)
            assert model.refusals == [] and issued and returned(model) == issued


@both_ways
@pytest.mark.parametrize(("first", "second"), list(permutations(DIALECTS, 2)))
@every_client
def test_a_loop_goes_on_at_another_provider_and_comes_back(
    gateway, provider, keys, client, first, second, streamed
):
    for bare in (False, True):
        with scripted(provider, forecast) as model:
            finish(begin(gateway, client, streamed, bare), model, [first, second, first], keys[:1] * 3)
        assert returned(model)


@both_ways
@every_client
def test_a_reasoning_item_does_not_outlive_its_deployment(gateway, provider, keys, client, streamed):
    """A client of the same dialect holds the bare item, so only the provider's refusal can tell."""
    provider.answer(model := Model(forecast))
    dialects = ["openai-responses", "other-deployment"]
    conversation = begin(gateway, client, streamed)
    for dialect in dialects:
        step(conversation, dialect, keys[0])
    assert conversation.calls[0][2] == {"city": "Bergen"} and returned(model) == []
    assert len(model.refusals) == (client == "openai-responses")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("fault", ["missing", "altered"])
def test_the_scripted_model_notices_damaged_state(gateway, provider, keys, dialect, fault):
    with scripted(provider, forecast) as model:
        conversation = begin(gateway, "openai-chat", False)
        for _ in range(2):
            step(conversation, dialect, keys[0])
    seen, state = provider.seen[-1], model.issued(dialect)[0]
    seen.raw = seen.raw.replace(
        state.encode(), b"" if fault == "missing" else state[:-8].encode() + b"AAAAAAAA"
    )
    assert model(seen).status == 400


@both_ways
def test_claude_codes_billing_line_does_not_spoil_another_providers_cache(gateway, provider, keys, streamed):
    for dialect in ("gemini", "openai-chat", "openai-responses", "bedrock"):
        with scripted(provider, forecast) as model:
            conversation = begin(gateway, "anthropic", streamed)
            for turn in range(3):
                lines = [f"x-anthropic-billing-header: cc_version=2.1; cch={turn};", "You are a forecaster."]
                conversation.options["system"] = [{"type": "text", "text": line} for line in lines]
                step(conversation, dialect, keys[0])
        assert model.unstable_prefix() is None and b"billing" not in provider.seen[-1].raw


@both_ways
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_forced_call_is_served_by_a_model_that_thinks(gateway, provider, keys, dialect, streamed):
    with scripted(provider, forecast):
        conversation = begin(
            gateway, "gemini", streamed, tool_config={"function_calling_config": {"mode": "ANY"}}
        )
        step(conversation, dialect, keys[0])
    assert len(conversation.calls) == 2


REPORT = {"type": "object", "properties": {"snow": {"type": "boolean"}}, "required": ["snow"]}
_FORMAT = {"name": "report", "schema": REPORT}
WITH_SCHEMA = {
    "gemini": {
        "response_mime_type": "application/json",
        "response_json_schema": REPORT,
        "thinking_config": None,
    },
    "openai-chat": {
        "response_format": {"type": "json_schema", "json_schema": _FORMAT},
        "reasoning_effort": None,
    },
    "merge": {"response_format": {"type": "json_schema", "json_schema": _FORMAT}, "thinking": None},
    "openai-responses": {"text": {"format": {"type": "json_schema", **_FORMAT}}, "reasoning": None},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": REPORT}}, "thinking": None},
}
STOPPED = {
    "gemini": lambda reply: reply[-1].candidates[0].finish_reason == "STOP",
    "openai-chat": lambda reply: reply.choices[0].finish_reason == "stop",
    "merge": lambda reply: reply["output"][0]["finish_reason"] == "stop",
    "openai-responses": lambda reply: reply.status == "completed",
    "anthropic": lambda reply: reply.stop_reason == "end_turn",
}


@both_ways
@every_client
def test_only_the_hidden_tools_call_becomes_the_answer(gateway, provider, keys, client, streamed):
    def report(prompt):
        (hidden,) = prompt.tools.keys() - {"weather"}
        assert list(prompt.tools[hidden]["properties"]) == ["snow"]
        if prompt.values("result"):
            return [Say("Here it is."), Call(hidden, {"snow": True})]
        return [Call("weather", {"city": "Oslo"})]

    with scripted(provider, report) as model:
        conversation = begin(gateway, client, streamed, **WITH_SCHEMA[client])
        step(conversation, "old-claude", keys[0])
        assert [call[1:] for call in conversation.calls] == [("weather", {"city": "Oslo"})]
        step(conversation, "old-claude", keys[0])
    assert json.loads(conversation.text) == {"snow": True}
    assert conversation.calls == [] and STOPPED[client](conversation.reply)
    assert model.unstable_prefix() is None

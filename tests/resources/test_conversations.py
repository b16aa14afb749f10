"""Stored responses, through the official SDK."""

import openai
import pytest

from tests.support import responses
from tests.support.accounts import admin, new_key, usage_of
from tests.support.dialects import both_ways, provider_config, says
from tests.support.gateway import Gateway
from tests.support.model import DIALECTS, MODELS
from tests.support.model.script import Call, Say, Think
from tests.support.model.serving import model_gateway, scripted
from tests.support.outcomes import frames
from tests.support.provider import Answer, whole
from tests.support.shared import needs_shared
from tests.support.specs import validate
from tests.support.waiting import eventually

CHAT, NATIVE = "openai-chat/priced", "openai-responses/m"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "name": "weather", "parameters": SCHEMA}]


def sdk(gateway, key=None):
    key = key or new_key(gateway)["key"]
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=key, max_retries=0).responses


def create(api, streamed=False, **fields):
    if not streamed:
        return api.create(**fields)
    events = list(api.create(stream=True, **fields))
    assert events[0].response.id == events[-1].response.id
    return events[-1].response


def ended(api, id):
    return eventually(lambda: (found := api.retrieve(id)).status != "in_progress" and found)


def on_disk(gateway):
    return b"".join(path.read_bytes() for path in (gateway.data_dir / "conversations").iterdir())


@pytest.fixture
def api(gateway, key):
    return sdk(gateway, key)


@pytest.fixture(scope="module")
def strict(running_provider, tmp_path_factory):
    with model_gateway(tmp_path_factory.mktemp("stored"), running_provider) as gateway:
        yield gateway


def forecaster(prompt):
    if prompt.turns[-1][1][-1].kind == "result":
        return [Think("Now I know"), Say(f"Rain {len(prompt.turns)}")]
    return [Think("I must look"), Call("weather", {"city": f"Oslo {len(prompt.turns)}"})]


@both_ways
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tool_loop_keeps_its_reasoning_and_can_change_provider(strict, provider, dialect, streamed):
    api, previous = sdk(strict), None
    with scripted(provider, forecaster) as model:
        for name in (dialect, DIALECTS[DIALECTS.index(dialect) - 1], dialect):
            options = {"model": MODELS[name], "tools": TOOLS, "reasoning": {"effort": "low"}}
            asked = create(api, streamed, input="Weather?", previous_response_id=previous, **options)
            [call] = [item for item in asked.output if item.type == "function_call"]
            result = {"type": "function_call_output", "call_id": call.call_id, "output": "rain"}
            answer = create(api, streamed, input=[result], previous_response_id=asked.id, **options)
            assert (answer.previous_response_id, answer.store) == (asked.id, True)
            assert api.retrieve(answer.id) == answer
            previous = answer.id
    assert answer.output_text == "Rain 11" and len(model.requests[-1][2].values("result")) == 3


@both_ways
@pytest.mark.parametrize("dialect", DIALECTS)
def test_merge_stores_on_request(strict, provider, dialect, streamed):
    key = new_key(strict)["key"]

    def post(**fields):
        body = {"model": MODELS[dialect], "stream": streamed, **fields}
        return frames(strict.post("/merge/v1/responses", body, key=key).text)[-1]

    with scripted(provider, lambda prompt: [Think("Hm"), Say(f"Turn {len(prompt.turns)}")]) as model:
        first = post(input="One", store=True)
        unstored = post(input="Two", previous_response_id=first["id"])
    assert model.requests[-1][2].values("text") == ["One", "Turn 1", "Two"]
    assert post(input="Three", previous_response_id=unstored["id"])["error"]["code"] == "response_not_found"
    path = f"/merge/v1/responses/{first['id']}"
    shown = strict.get(path, key=key).json
    assert (shown["object"], shown["output"]) == ("response.stored", first["output"])
    assert strict.get(path).status == 404
    assert strict.request("DELETE", path, key=key).json["deleted"] and strict.get(path, key=key).status == 404


def test_instructions_are_not_carried_over_and_branches_stay_apart(api, provider):
    root = api.create(model=CHAT, input="Root", instructions="Be brief")
    left = api.create(model=CHAT, input="Left", previous_response_id=root.id)
    api.create(model=CHAT, input="Deeper", previous_response_id=left.id)
    right = api.create(model=CHAT, input="Right", previous_response_id=root.id, store=False)
    assert [each["content"] for each in provider.body["messages"]] == ["Root", "Hi", "Right"]
    assert (right.store, right.previous_response_id) == (False, root.id)
    with pytest.raises(openai.NotFoundError):
        api.retrieve(right.id)
    alone = api.input_tokens.count(model=CHAT, input="More")
    longer = api.input_tokens.count(model=CHAT, input="More", previous_response_id=left.id)
    assert longer.input_tokens > alone.input_tokens


@pytest.mark.opens_the_data_folder
def test_a_history_is_whole_or_an_error(gateway, api, provider):
    first = api.create(model=CHAT, input="A secret to erase")
    second = api.create(model=CHAT, input="Two", previous_response_id=first.id)
    third = api.create(model=CHAT, input="Three", previous_response_id=second.id)
    stranger = sdk(gateway)
    for reach in (stranger.retrieve, stranger.delete, stranger.cancel, stranger.input_items.list):
        with pytest.raises(openai.NotFoundError):
            reach(second.id)
    with pytest.raises(openai.BadRequestError, match="Previous response"):
        stranger.create(model=CHAT, input="More", previous_response_id=second.id)
    assert b"A secret to erase" in on_disk(gateway)
    api.delete(first.id)
    assert b"A secret to erase" not in on_disk(gateway) and api.retrieve(third.id) == third
    for id in (first.id, second.id, third.id, "resp_unknown", "", "resp_\0"):
        with pytest.raises(
            openai.BadRequestError,
        ) as refusal:
            api.create(model=CHAT, input="More", previous_response_id=id)
        assert refusal.value.code == "previous_response_not_found"
    assert len(provider.seen) == 3


@both_ways
@pytest.mark.parametrize("model", [CHAT, NATIVE])
def test_a_reference_stands_for_the_projects_own_item(gateway, api, provider, model, streamed):
    said = create(api, streamed, model=model, input="One").output[0]
    items = [{"type": "item_reference", "id": said.id}, {"role": "user", "content": "Two"}]
    second = api.create(model=CHAT, input=items)
    api.create(model=CHAT, input="Three", previous_response_id=second.id)
    assert [each["content"] for each in provider.body["messages"]] == ["Hi", "Two", "Hi", "Three"]
    with pytest.raises(openai.NotFoundError):
        sdk(gateway).create(model=CHAT, input=items)


def test_input_items_come_in_pages(api, provider):
    first = api.create(model=NATIVE, input="One")
    second = api.create(model=NATIVE, input="Two", previous_response_id=first.id)
    third = api.create(model=CHAT, input="Three", previous_response_id=second.id)
    texts = [item.content[0].text for item in api.input_items.list(third.id, limit=2, order="asc")]
    assert texts == ["One", "Hi", "Two", "Hi", "Three"]
    page = api.input_items.list(third.id, limit=1)
    assert page.has_more and page.data[0].content[0].text == "Three"


@pytest.mark.parametrize("switch", [{"store_conversations": False}, {"zero_retention": True}])
@pytest.mark.opens_the_data_folder
def test_a_project_can_store_nothing(tmp_path, provider, switch):
    config = (
        f'[providers.lab]\ndialect = "openai-responses"\nbase_url = "{provider.url}"\nzero_retention = true'
    )
    with Gateway(tmp_path, config) as gateway:
        admin(gateway, "PATCH", "/projects/admin", switch)
        body = {"model": "lab/m", "input": "Hello"}
        assert gateway.post("/v1/responses", body).json["store"] is False
        reply = gateway.post("/v1/responses", body | {"store": True})
        assert reply.dropped == ["store"] and reply.json["store"] is provider.body["store"] is False
        for path, field in (("/v1/responses", "background"), ("/merge/v1/responses", "store")):
            assert gateway.post(path, body | {field: True}).json["error"]["code"] == "store_disabled"
        assert not on_disk(gateway)


def test_a_background_response_ends_fails_or_is_cancelled_and_is_billed_once(gateway, provider):
    key = new_key(gateway)
    api = sdk(gateway, key["key"])
    queued = api.create(model=CHAT, input="One", background=True)
    assert (queued.status, queued.background) == ("queued", True)
    assert ended(api, queued.id).output_text == "Hi" and api.cancel(queued.id).status == "completed"
    assert (usage_of(gateway, key)["requests"], usage_of(gateway, key)["output_tokens"]) == (1, 5)

    provider.answer(whole({"error": {"message": "No good"}}, 400))
    assert "No good" in ended(api, api.create(model=CHAT, input="Two", background=True).id).error.message

    provider.answer(Answer([60]))
    slow = api.create(model=CHAT, input="Three", background=True)
    seen = eventually(lambda: provider.seen)[0]
    with pytest.raises(openai.BadRequestError, match="still running"):
        api.create(model=CHAT, input="More", previous_response_id=slow.id)
    assert api.cancel(slow.id).status == api.retrieve(slow.id).status == "cancelled"
    assert seen.hung_up.wait(10)
    log = admin(gateway, "GET", f"/logs?key={key['id']}")["data"]
    assert [entry["status"] for entry in log] == [499, 400, 400, 200]
    with pytest.raises(openai.NotFoundError):
        api.create(model="nowhere", input="Four", background=True)
    with pytest.raises(openai.BadRequestError, match="background"):
        api.create(model=CHAT, input="Five", background=True, store=False)


def test_a_background_stream_outlives_its_client_and_can_be_resumed(api, provider):
    provider.answer(says("One", 0.2, " two"))
    with api.create(model=CHAT, input="Count", background=True, stream=True) as stream:
        id = next(stream).response.id
    live = list(api.retrieve(id, stream=True, starting_after=1))
    assert [event.sequence_number for event in live] == list(range(2, len(live) + 2))
    assert live[-1].response.output_text == "One two"
    assert list(api.retrieve(id, stream=True, starting_after=1)) == live


@needs_shared
@both_ways
def test_the_specifications_describe_what_is_served(gateway, provider, streamed):
    body = {"model": CHAT, "input": "Hello", "stream": streamed, "background": True}
    text = gateway.post("/v1/responses", body).text
    responses.check_with_specs(text)
    first = frames(text)[0]
    id = first.get("response", first)["id"]
    ended(sdk(gateway, gateway.key), id)
    responses.check_with_specs(gateway.get(f"/v1/responses/{id}").text)
    later = gateway.post("/v1/responses", {"model": CHAT, "input": "More", "previous_response_id": id})
    responses.check_with_specs(later.text)
    validate("openai", "ResponseItemList", gateway.get(f"/v1/responses/{later.json['id']}/input_items").json)


def test_turns_survive_a_kill_and_expire(tmp_path, provider):
    config, model = provider_config(provider.url), "openai-chat/m"
    with Gateway(tmp_path, config) as gateway:
        api = sdk(gateway, gateway.key)
        first = api.create(model=model, input="One")
        second = create(api, True, model=model, input="Two", previous_response_id=first.id)
        provider.answer(Answer([60]))
        running = api.create(model=model, input="Slow", background=True)
        eventually(lambda: provider.seen)
        gateway.kill()
    provider.answer(says("Hi"))
    with Gateway(tmp_path, config + "\n[conversations]\ndays = 1e-9") as gateway:
        api = sdk(gateway, gateway.key)
        assert api.retrieve(running.id).status == "failed"
        brief = api.create(model=model, input="Short-lived", previous_response_id=second.id)
        assert [each["content"] for each in provider.body["messages"]] == [
            "One",
            "Hi",
            "Two",
            "Hi",
            "Short-lived",
        ]
        with pytest.raises(openai.NotFoundError):
            api.retrieve(brief.id)
    with Gateway(tmp_path, config) as gateway:
        eventually(lambda: b"Short-lived" not in b"".join(map(_content, tmp_path.rglob("*.tape"))))
        assert gateway.get(f"/v1/responses/{first.id}").json["status"] == "completed"


def _content(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # It was swept meanwhile.
        return b""

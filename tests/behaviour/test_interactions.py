"""Gemini's Interactions API, through Google's SDK, on every provider dialect."""

import base64
import json

import pytest
from google import genai

from tests.support.accounts import admin, new_key, unique
from tests.support.dialects import both_ways, chat_chunk, chat_reply, gemini_reply, says
from tests.support.model import DIALECTS, MODELS
from tests.support.model.script import SOURCE, Call, Draw, Fetch, Run, Say, Search, Think
from tests.support.model.serving import model_gateway, project_key, scripted
from tests.support.provider import stream, whole
from tests.support.waiting import eventually

PATH = "/v1beta/interactions"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
THINKING = {"thinking_level": "low", "thinking_summaries": "auto"}


def connect(gateway, key=None):
    return genai.Client(api_key=key or gateway.key, http_options={"base_url": gateway.url})


@pytest.fixture(scope="module")
def strict(running_provider, tmp_path_factory):
    with (
        model_gateway(tmp_path_factory.mktemp("interactions"), running_provider) as gateway,
        connect(gateway, project_key(gateway)) as client,
    ):
        yield client.interactions


@pytest.fixture(scope="module")
def api(gateway):
    with connect(gateway) as client:
        yield client.interactions


def plain(value):
    return value.model_dump(mode="json", exclude_none=True)


def assemble(events):
    """The interaction that a stream adds up to."""
    steps, events = [], [plain(event) for event in events]
    assert [events[0]["event_type"], events[-1]["event_type"]] == [
        "interaction.created",
        "interaction.completed",
    ]
    for event in events:
        if event["event_type"] == "step.start":
            assert event["index"] == len(steps)
            steps.append(event["step"])
        elif event["event_type"] == "step.delta":
            step, delta = steps[event["index"]], event["delta"]
            if delta["type"] in ("text", "thought_summary"):
                field = "content" if delta["type"] == "text" else "summary"
                step.setdefault(field, [{"type": "text", "text": ""}])[0]["text"] += delta.get(
                    "content", delta
                )["text"]
            elif delta["type"] == "text_annotation_delta":
                step["content"][0].setdefault("annotations", []).extend(delta["annotations"])
            elif delta["type"] == "arguments_delta":
                step["arguments"] = json.loads(delta["arguments"])
            elif delta["type"] == "image":
                step["content"] = [delta]
            else:
                step.update(delta, type=step["type"])
    return events[-1]["interaction"] | {"steps": steps}


def create(api, streamed, **fields):
    return assemble(api.create(stream=True, **fields)) if streamed else plain(api.create(**fields))


def of_type(interaction, kind):
    return [step for step in interaction["steps"] if step["type"] == kind]


def text_of(interaction):
    return "".join(step["content"][0].get("text", "") for step in of_type(interaction, "model_output"))


def forecaster(prompt):
    if prompt.turns[-1][1][-1].kind == "result":
        return [Think("I have both."), Say("Cold in Tromsø.")]
    asked = len(prompt.turns)
    return [
        Think("Two cities."),
        *(Call("weather", {"city": f"{city} {asked}"}) for city in ("Oslo", "Tromsø")),
    ]


def results_for(interaction):
    calls = of_type(interaction, "function_call")
    assert interaction["status"] == "requires_action" and len(calls) == 2
    return [{"type": "function_result", "call_id": call["id"], "result": {"degrees": -3}} for call in calls]


@both_ways
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tool_loop_gives_each_provider_its_state_back(strict, provider, dialect, stored, streamed):
    fields = {"model": MODELS[dialect], "tools": [WEATHER], "generation_config": THINKING}
    history, sent = [], [{"type": "user_input", "content": [{"type": "text", "text": "Weather?"}]}]
    question = sent
    with scripted(provider, forecaster) as model:
        for turn in range(4):
            reply = create(
                strict, streamed, input=history + sent, store=stored, system_instruction="Be brief.", **fields
            )
            if stored:
                fields["previous_interaction_id"] = reply["id"]
                assert plain(strict.get(reply["id"]))["steps"] == reply["steps"]
            else:
                history += sent + reply["steps"]
            sent = question if turn % 2 else results_for(reply)
    assert (reply["status"], text_of(reply)) == ("completed", "Cold in Tromsø.")
    assert of_type(reply, "thought")[0]["summary"][0]["text"].startswith("I have both.")
    assert reply["usage"]["total_input_tokens"] > 0
    assert len(model.requests[-1][2].values("result")) == 4 and not model.unstable_prefix()


@both_ways
def test_a_conversation_changes_provider_at_every_turn(strict, provider, streamed):
    fields, sent = {"tools": [WEATHER], "generation_config": {"thinking_level": "low"}}, "Weather?"
    with scripted(provider, forecaster) as model:
        for turn, dialect in enumerate(DIALECTS * 2):
            reply = create(strict, streamed, model=MODELS[dialect], input=sent, **fields)
            assert not any("summary" in step for step in reply["steps"])
            fields["previous_interaction_id"] = reply["id"]
            sent = "And now?" if turn % 2 else results_for(reply)
    assert len(model.requests[-1][2].values("result")) == 10


@both_ways
@pytest.mark.parametrize("dialect", ["gemini", "anthropic", "openai-responses"])
def test_a_search_has_steps_and_citations(strict, provider, dialect, streamed):
    fields = {"model": MODELS[dialect], "tools": [{"type": "google_search"}]}
    with scripted(provider, lambda _: [Search("været"), Say("Snø i Tromsø nå.", cited="Tromsø")]):
        reply = create(strict, streamed, input="Snow?", **fields)
        create(strict, streamed, input="Sure?", previous_interaction_id=reply["id"], **fields)
    assert of_type(reply, "google_search_call")[0]["arguments"] == {"queries": ["været"]}
    (content,) = of_type(reply, "model_output")[-1]["content"]
    (cited,) = content["annotations"]
    assert cited["url"] == SOURCE["url"]
    assert content["text"].encode()[cited["start_index"] : cited["end_index"]].decode() == "Tromsø"
    assert streamed or reply["steps"][-1]["type"] == "model_output"


@both_ways
def test_code_pages_and_images(strict, provider, streamed):
    fields = {"model": MODELS["gemini"], "tools": [{"type": "code_execution"}, {"type": "url_context"}]}
    with scripted(provider, lambda _: [Fetch(SOURCE["url"]), Run("print(2)", "2"), Say("Two."), Draw(PNG)]):
        reply = create(strict, streamed, input="Plot it", **fields)
    (call,), (result,) = of_type(reply, "code_execution_call"), of_type(reply, "code_execution_result")
    assert (call["arguments"]["code"], result["result"], result["call_id"]) == ("print(2)", "2", call["id"])
    assert of_type(reply, "url_context_result")[0]["result"] == [{"url": SOURCE["url"], "status": "success"}]
    assert base64.b64decode(of_type(reply, "model_output")[-1]["content"][0]["data"]) == PNG


def test_options_reach_gemini_under_their_other_names_and_are_reported_elsewhere(gateway, provider):
    image = {"type": "image", "data": base64.b64encode(PNG).decode(), "resolution": "low"}
    body = {
        "input": [{"type": "text", "text": "Where?"}, image],
        "response_format": {"type": "text", "mime_type": "application/json", "schema": CITY},
        "generation_config": {"seed": 3, "speech_config": [{"voice": "Kore"}], "novel": 1},
        "generationConfig2": {},
    }
    safety = [{"type": "hate_speech", "threshold": "block_only_high"}]
    response = gateway.post(PATH, body | {"model": "gemini/m", "safety_settings": safety})
    assert sorted(response.dropped) == ["generationConfig2", "generation_config.novel"]
    assert provider.body["contents"][0]["parts"][1]["mediaResolution"] == {"level": "MEDIA_RESOLUTION_LOW"}
    assert provider.body["safetySettings"] == [
        {"category": "HARM_CATEGORY_HATE_SPEECH", "threshold": "BLOCK_ONLY_HIGH"}
    ]
    assert provider.body["generationConfig"] == {
        "seed": 3,
        "responseMimeType": "application/json",
        "responseJsonSchema": CITY,
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Kore"}}},
    }
    response = gateway.post(PATH, body | {"model": "openai-chat/m"})
    assert {"input[1].resolution", "generation_config.speech_config"} < set(response.dropped)
    assert provider.body["response_format"]["json_schema"]["schema"]["properties"] == CITY["properties"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"agent": "deep-research", "model": None}, "hosted agents are not supported"),
        ({"model": None}, "model"),
        ({"input": []}, "input"),
        ({"input": 3}, "input"),
        ({"input": [{"type": "hologram"}]}, "input[0].type"),
        ({"input": [{"type": "image"}]}, "input[0]"),
        ({"input": [{"type": "function_result", "call_id": "x", "result": "y"}]}, "no earlier tool call"),
        ({"tools": [WEATHER, {"type": "mcp_server"}]}, "tools[1]"),
        ({"response_format": {"type": "video"}}, "response_format"),
        ({"safety_settings": [{"type": "gossip", "threshold": "off"}]}, "safety_settings[0].type"),
        ({"cached_content": "cachedContents/a"}, "cached_content"),
        ({"background": True, "store": False}, "background"),
    ],
)
def test_a_refusal_names_its_cause(gateway, provider, fields, named):
    response = gateway.post(PATH, {"model": "gemini/m", "input": "Hi"} | fields)
    assert response.status == 400 and not provider.seen
    assert named in response.json["error"]["message"] and isinstance(response.json["error"]["code"], str)


def test_an_unfinished_answer_never_looks_complete(api, gateway, provider):
    provider.answer(whole(chat_reply("length", content="Once")))
    assert api.create(model="openai-chat/m", input="Hi").status == "incomplete"
    provider.answer(whole(gemini_reply(finish="SAFETY")))
    response = gateway.post(PATH, {"model": "gemini/m", "input": "Hi"})
    assert (response.status, response.json["error"]["code"]) == (400, "safety")
    provider.answer(stream(chat_chunk(content="Once"), cut=True))
    events = list(api.create(model="openai-chat/m", input="Hi", stream=True))
    assert (events[-2].event_type, events[-1].status) == ("error", "failed")
    failed = api.get(events[0].interaction.id)
    assert (failed.status, failed.output_text) == ("failed", "Once")


def test_only_its_project_reaches_an_interaction_until_it_is_deleted(api, gateway, provider):
    made = api.create(model="gemini/m", input="Hello")
    assert api.get(made.id, include_input=True).input == "Hello"

    def assert_missing(name, key=None):
        for method, path, body in [
            ("GET", f"/{name}", None),
            ("GET", f"/{name}?stream=true", None),
            ("DELETE", f"/{name}", None),
            ("POST", f"/{name}/cancel", {}),
            ("POST", "", {"model": "gemini/m", "input": "Hi", "previous_interaction_id": name}),
        ]:
            response = gateway.request(method, PATH + path, body, key=key)
            assert (response.status, response.json["error"]["code"]) == (404, "not_found")

    assert_missing(made.id, project_key(gateway))
    assert_missing("v1_unknown")
    assert_missing(api.create(model="gemini/m", input="Hello", store=False).id)
    api.delete(made.id)
    assert_missing(made.id)


def test_a_project_can_store_nothing(gateway, provider):
    project = admin(gateway, "POST", "/projects", {"name": unique("project"), "store_conversations": False})
    key, body = new_key(gateway, project=project["name"])["key"], {"model": "gemini/m", "input": "Hi"}
    response = gateway.post(PATH, body | {"store": True}, key=key)
    assert response.dropped == ["store"]
    assert gateway.get(f"{PATH}/{response.json['id']}", key=key).status == 404
    assert gateway.post(PATH, body | {"background": True}, key=key).status == 400


@pytest.mark.parametrize("background", [False, True])
def test_a_stream_resumes_after_any_event(api, provider, background):
    provider.answer(says("Blå", 0.2, "bær", "!"))
    events = api.create(model="openai-chat/m", input="Hi", stream=True, background=background)
    name = next(events).interaction.id

    def text_after(event):
        later = api.get(name, stream=True, last_event_id=event.event_id)
        return "".join(each.delta.text for each in later if each.event_type == "step.delta")

    first = next(event for event in events if event.event_type == "step.delta")
    if background:
        assert text_after(first) == "bær!"
    assert text_after(list(events)[-2]) == ""
    assert text_after(first) == "bær!"
    assert text_of(assemble(api.get(name, stream=True))) == "Blåbær!"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_background_interaction_is_polled_or_cancelled(api, provider, dialect):
    made = api.create(model=f"{dialect}/m", input="Hi", background=True)
    assert made.status == "in_progress"
    eventually(lambda: api.get(made.id).status == "completed")
    assert api.get(made.id).output_text == "Hi"
    provider.answer(says(60, "Late"))
    made = api.create(model=f"{dialect}/m", input="Hi", background=True, previous_interaction_id=made.id)
    eventually(lambda: provider.seen)
    assert api.cancel(made.id).status == api.get(made.id).status == "cancelled"
    assert provider.seen[0].hung_up.wait(20)

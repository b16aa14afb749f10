"""Conversations that one API allows and another does not."""

import json

import jsonschema
import pytest

from tests.support.dialects import ask, chat_chunk, chat_ending, chat_reply, gemini_reply
from tests.support.provider import stream, whole
from tests.support.samples import PNG, b64, chat_call, chat_tools, gemini_tools, user_parts

pytestmark = pytest.mark.parametrize("streamed", [False, True])

QUESTION = {"role": "user", "content": "Go"}


def result(call_id, content="Done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def calling(*ids):
    return {"role": "assistant", "tool_calls": [chat_call(each) for each in ids]}


def responses(turn):
    return [(part["functionResponse"]["id"], part["functionResponse"]["response"]) for part in turn["parts"]]


def test_results_of_one_step_share_a_turn_in_the_order_of_the_calls(gateway, provider, streamed):
    messages = [QUESTION, calling("a", "b"), result("b", "B"), result("a", "A")]
    ask(gateway, "openai-chat", "gemini/m", streamed, messages=messages)
    _, _, results = provider.body["contents"]
    assert responses(results) == [("a", {"output": "A"}), ("b", {"output": "B"})]
    assert results["parts"][0]["functionResponse"]["name"] == "weather"


def test_calls_of_one_name_without_ids_pair_by_order(gateway, provider, streamed):
    calls = [{"functionCall": {"name": "look", "args": {"n": n}}} for n in (1, 2)]
    results = [{"functionResponse": {"name": "look", "response": {"for": n}}} for n in (1, 2)]
    contents = [*user_parts({"text": "Go"}), {"role": "model", "parts": calls}, *user_parts(*results)]
    ask(gateway, "gemini", "openai-chat/m", streamed, contents=contents)
    _, made, *answers = provider.body["messages"]
    numbers = {call["id"]: json.loads(call["function"]["arguments"])["n"] for call in made["tool_calls"]}
    assert [(numbers[each["tool_call_id"]], json.loads(each["content"])["for"]) for each in answers] == [
        (1, 1),
        (2, 2),
    ]


def test_a_missing_result_is_supplied_and_a_late_one_moved(gateway, provider, streamed):
    aside = {"role": "user", "content": "Meanwhile"}
    messages = [QUESTION, calling("a"), calling("b"), aside, result("b")]
    response = ask(gateway, "openai-chat", "gemini/m", streamed, messages=messages)
    _, calls, results, last = provider.body["contents"]
    assert len(calls["parts"]) == 2 and last["parts"] == [{"text": "Meanwhile"}]
    assert [(each, "not run" in body["output"]) for each, body in responses(results)] == [
        ("a", True),
        ("b", False),
    ]
    assert {"messages[1].tool_calls[0]", "messages[4]"} <= set(response.emulated)


def test_a_result_without_a_call_is_refused(gateway, provider, streamed):
    response = ask(gateway, "openai-chat", "gemini/m", streamed, messages=[QUESTION, result("lost")])
    assert (
        response.status == 400 and "messages[1]: no earlier tool call" in response.text and not provider.seen
    )


def test_late_system_text_and_a_prefill_leave_the_prefix_alone(gateway, provider, streamed):
    opening = [{"role": "developer", "content": "Rule"}, QUESTION, {"role": "assistant", "content": "Gone"}]
    late = [{"role": "system", "content": "Later rule"}, {"role": "assistant", "content": "Once upon"}]
    response = ask(gateway, "openai-chat", "gemini/m", streamed, messages=opening + late)
    assert provider.body["systemInstruction"] == {"parts": [{"text": "Rule"}]}
    turns = [(turn["role"], turn["parts"][0]["text"][:9]) for turn in provider.body["contents"]]
    assert turns[2:] == [("user", "Later rul"), ("model", "Once upon"), ("user", "Continue ")]
    assert set(response.emulated) == {"messages[3]", "messages[-1]"}


def test_every_part_is_read_in_order(gateway, provider, streamed):
    system = {"parts": [{"text": "One"}, {"text": "Two"}]}
    parts = [{"text": "Looking"}, {"functionCall": {"name": "look", "args": {}}}]
    provider.answer(stream(gemini_reply(*parts)) if streamed else whole(gemini_reply(*parts)))
    outcome = ask(gateway, "openai-chat", "gemini/m", streamed).outcome
    assert (outcome.text, outcome.calls, outcome.finish) == ("Looking", [("look", {})], "tool_calls")
    ask(gateway, "gemini", "openai-chat/m", streamed, systemInstruction=system)
    assert provider.body["messages"][0]["content"] == "One\n\nTwo"


def test_an_older_gemini_gets_a_results_image_beside_it(gateway, provider, streamed):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64(PNG)}"}}
    messages = [QUESTION, calling("a", "b"), result("a", [image]), result("b")]
    response = ask(gateway, "openai-chat", "google/gemini-2.5-flash", streamed, messages=messages)
    parts = provider.body["contents"][-1]["parts"]
    assert [next(iter(part)) for part in parts] == ["functionResponse", "functionResponse", "inlineData"]
    assert parts[2]["inlineData"]["data"] == b64(PNG) and response.emulated == ["messages[2]"]


def test_a_list_of_allowed_tools_stays_binding(gateway, provider, streamed):
    config = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "b"]}}
    ask(gateway, "gemini", "openai-chat/m", streamed, tools=gemini_tools("a", "b", "c"), toolConfig=config)
    assert provider.body["tool_choice"] == "required"
    assert [tool["function"]["name"] for tool in provider.body["tools"]] == ["a", "b"]


def called(streamed, text, name, arguments):
    call = chat_call("c1", name, arguments)
    if streamed:
        return stream(
            chat_chunk(content=text),
            chat_chunk(tool_calls=[{"index": 0, **call}]),
            *chat_ending("tool_calls"),
        )
    return whole(chat_reply("tool_calls", content=text, tool_calls=[call]))


def test_names_that_would_collide_when_cut_come_back_whole(gateway, provider, streamed):
    names = [f"a.{'b' * 70}{n}" for n in (1, 2)]
    provider.answer(lambda seen: called(streamed, "", seen.body["tools"][1]["function"]["name"], "{}"))
    outcome = ask(gateway, "gemini", "openai-chat/m", streamed, tools=gemini_tools(*names)).outcome
    sent = {tool["function"]["name"] for tool in provider.body["tools"]}
    assert outcome.calls == [(names[1], {})] and len(sent) == 2 and max(map(len, sent)) <= 64


SCHEMA = {
    "$ref": "#/definitions/Pet",
    "definitions": {
        "Pet": {
            "allOf": [
                {"type": "object", "properties": {"kind": {"const": "cat"}}, "required": ["kind"]},
                {"properties": {"age": {"type": "integer", "exclusiveMinimum": 0}}},
                {"properties": {"mate": {"$ref": "#/definitions/Pet", "description": "Another"}}},
                {"properties": {"const": {"type": ["string", "null"], "format": "uri"}}},
            ]
        }
    },
}


def test_a_schema_keeps_its_meaning_in_the_words_that_gemini_enforces(gateway, provider, streamed):
    tools = [{"type": "function", "function": {"name": "adopt", "parameters": SCHEMA}}]
    ask(gateway, "openai-chat", "gemini/m", streamed, tools=tools)
    sent = provider.body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]
    assert sent["type"] == "object" and list(sent["properties"]) == ["kind", "age", "mate", "const"]
    assert sent["properties"]["kind"] == {"enum": ["cat"], "type": "string"}
    assert not any(word in json.dumps(sent) for word in ("allOf", "definitions", "exclusive"))
    cat = {"kind": "cat"}
    for pet in (
        cat,
        {},
        {"kind": "dog"},
        cat | {"age": 0},
        cat | {"age": 1, "const": None},
        cat | {"mate": {}},
    ):
        verdicts = [jsonschema.Draft202012Validator(schema).is_valid(pet) for schema in (SCHEMA, sent)]
        assert verdicts[0] == verdicts[1], pet


def test_googles_schema_in_either_spelling_becomes_json_schema(gateway, provider, streamed):
    properties = {"snake_name": {"type": "STRING", "nullable": True}, "b": {"ref": "#/defs/B"}}
    schema = {
        "type": "OBJECT",
        "properties": properties,
        "property_ordering": ["b"],
        "defs": {"B": {"type": "number"}},
    }
    config = {
        "response_mime_type": "application/json",
        "responseSchema": schema,
        "thinkingConfig": {"thinking_budget": 0},
    }
    ask(gateway, "gemini", "openai-chat/m", streamed, generation_config=config)
    sent = provider.body["response_format"]["json_schema"]["schema"]
    assert list(sent["properties"].items()) == [
        ("b", {"$ref": "#/$defs/B"}),
        ("snake_name", {"type": ["string", "null"]}),
    ]
    assert sent["$defs"] == {"B": {"type": "number"}} and provider.body["reasoning_effort"] == "none"


def test_an_option_without_an_equivalent_is_reported_or_refused(gateway, provider, streamed):
    assert ask(gateway, "openai-chat", "gemini/m", streamed, logit_bias={"1": 1}).dropped == ["logit_bias"]
    refused = ask(gateway, "openai-chat", "groq/llama", streamed, logprobs=True, tools=chat_tools("a"))
    assert refused.status == 400 and "logprobs: groq/llama" in refused.text


def test_a_trimmed_history_does_not_open_with_a_call(gateway, provider, streamed):
    response = ask(gateway, "openai-chat", "gemini/m", streamed, messages=[calling("a"), result("a")])
    assert [turn["role"] for turn in provider.body["contents"]] == ["user", "model", "user"]
    assert "messages" in response.emulated

"""The converted chat model, and calls forced out of it."""

import asyncio
import json

import jsonschema
import pytest
from openai.types.chat import ChatCompletion

from dragoman.providers.engine import forced_call
from tests.engine.support import CHAT_MODEL, poster, running


def tool(name: str, parameters: dict | None = None) -> dict:
    function = {"name": name, "description": name.replace("_", " ")}
    return {"type": "function", "function": function | ({"parameters": parameters} if parameters else {})}


def record(**properties: dict) -> dict:
    return {"type": "object", "properties": properties, "required": list(properties)}


WEATHER = tool("get_weather", record(city={"type": "string"}))
ADD = tool("add_numbers", record(a={"type": "integer"}, b={"type": "integer"}))


@pytest.fixture(scope="module")
def post():
    with running(CHAT_MODEL, embedding=False) as endpoint:
        yield poster(endpoint)


def chat(question: str, **options) -> dict:
    return {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 80} | options


def force(post, question: str, *tools: dict, **options) -> ChatCompletion:
    reply = asyncio.run(forced_call(post, chat(question, tools=list(tools), **options)))
    return ChatCompletion.model_validate(reply, strict=True)


def only_call(reply: ChatCompletion) -> tuple[str, dict]:
    assert reply.choices[0].finish_reason == "tool_calls"
    (call,) = reply.choices[0].message.tool_calls
    return call.function.name, json.loads(call.function.arguments)


def test_the_model_answers_a_question(post):
    reply = asyncio.run(post("/v1/chat/completions", chat("What is the capital of France?")))
    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert reply["choices"][0]["finish_reason"] == "stop"


def test_the_models_own_tool_calls_are_parsed(post):
    reply = asyncio.run(post("/v1/chat/completions", chat("Weather in Paris?", tools=[WEATHER, ADD])))
    assert only_call(ChatCompletion.model_validate(reply)) == ("get_weather", {"city": "Paris"})


def test_a_forced_call_picks_the_tool_that_fits(post):
    assert only_call(force(post, "Add 12 and 30", WEATHER, ADD)) == ("add_numbers", {"a": 12, "b": 30})


@pytest.mark.parametrize("city", ["Oslo", "Rome"])
def test_a_forced_call_ends_where_the_model_would_end_it(post, city: str):
    assert only_call(force(post, f"Weather in {city}?", WEATHER)) == ("get_weather", {"city": city})


def test_keywords_the_engine_cannot_enforce_do_not_disable_the_rest(post):
    days = {"type": "array", "uniqueItems": True, "maxItems": 1, "items": {"enum": ["mon"]}}
    unit = {"oneOf": [{"const": "K"}, {"type": "string", "format": "unit", "maxLength": 1}]}
    schema = record(days=days, unit=unit)
    name, arguments = only_call(force(post, "Forecast for Friday and Sunday", tool("forecast", schema)))
    assert name == "forecast"
    assert arguments["days"] in ([], ["mon"])


@pytest.mark.parametrize("question", ["Say hello", "What is the weather in Paris?"])
def test_a_tool_without_parameters_is_called_whatever_was_asked(post, question: str):
    assert only_call(force(post, question, tool("get_time"))) == ("get_time", {})


def test_tools_keep_their_own_definitions_of_the_same_name(post):
    def choosing(name: str, value: str) -> dict:
        schema = record(default={"$ref": "#/$defs/Kind"})
        return tool(name, schema | {"$id": f"urn:test:{name}", "$defs": {"Kind": {"enum": [value]}}})

    tools = choosing("paint_wall", "red"), choosing("order_pizza", "large")
    assert only_call(force(post, "Paint the wall", *tools)) == ("paint_wall", {"default": "red"})
    assert only_call(force(post, "Order a pizza", *tools)) == ("order_pizza", {"default": "large"})


def test_parameters_may_refer_to_themselves(post):
    schema = record(value={"type": "integer"}, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]})
    _, arguments = only_call(force(post, "Store the linked list 1, 2", tool("store_list", schema)))
    jsonschema.validate(arguments, schema)


@pytest.mark.parametrize("limit", ["max_tokens", "max_completion_tokens"])
def test_a_call_cut_short_is_not_passed_off_as_one(post, limit: str):
    reply = force(post, "Weather in Paris?", WEATHER, **{limit: 5})
    assert reply.choices[0].finish_reason == "length"
    assert reply.choices[0].message.tool_calls is None
    assert reply.usage.completion_tokens == 5


def test_a_repeat_has_a_fresh_id_and_reports_cached_tokens(post):
    first, second = (force(post, "Weather in Oslo?", WEATHER) for _ in range(2))
    assert first.choices[0].message.tool_calls[0].id != second.choices[0].message.tool_calls[0].id
    assert first.usage.prompt_tokens == second.usage.prompt_tokens
    assert second.usage.prompt_tokens_details.cached_tokens == second.usage.prompt_tokens - 1


@pytest.mark.parametrize("alternatives", [None, 3])
def test_logprobs_cover_the_call(post, alternatives: int | None):
    reply = force(post, "Weather in Oslo?", WEATHER, logprobs=True, top_logprobs=alternatives)
    tokens = reply.choices[0].logprobs.content
    assert json.loads("".join(token.token for token in tokens))["name"] == "get_weather"
    assert {len(token.top_logprobs) for token in tokens} == {alternatives or 0}


def test_a_template_without_the_call_tag_still_gives_a_call(post):
    async def untagged(path, body):
        reply = await post(path, body)
        if path == "/apply-template":
            reply["prompt"] = reply["prompt"].replace("tool_call>", "call>")
        else:
            assert "<tool_call>" not in body["prompt"]
        return reply

    assert only_call(force(untagged, "Weather in Rome?", WEATHER)) == ("get_weather", {"city": "Rome"})

"""Anthropic's SDK against the embedded model."""

import anthropic
import pytest
from pydantic import BaseModel

from tests.support.samples import WEATHER_SCHEMA


@pytest.fixture(scope="module")
def client(embedded):
    with anthropic.Anthropic(api_key=embedded.key, base_url=embedded.url, max_retries=0) as client:
        yield client


def asking(text):
    return {"model": "default", "messages": [{"role": "user", "content": text}]}


def test_a_streamed_answer_uses_the_tokens_that_were_counted(client):
    request = {**asking("What is the capital of France?"), "system": "Be brief."}
    with client.messages.stream(**request, max_tokens=50, extra_body={"temperature": 0}) as stream:
        reply = stream.get_final_message()
    assert "Paris" in reply.content[0].text and reply.stop_reason == "end_turn"
    prompt = reply.usage.input_tokens + reply.usage.cache_read_input_tokens
    assert client.messages.count_tokens(**request).input_tokens == prompt


def test_a_tool_loop(client):
    tools = [{"name": "get_weather", "input_schema": WEATHER_SCHEMA}]
    request = {**asking("What is the weather in Oslo?"), "tools": tools, "max_tokens": 100}
    with client.beta.messages.stream(**request) as stream:
        reply = stream.get_final_message()
    (call,) = reply.content
    assert (call.input, reply.stop_reason) == ({"city": "Oslo"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "17 degrees"}
    request["messages"] += [
        {"role": "assistant", "content": reply.content},
        {"role": "user", "content": [result]},
    ]
    assert "17" in client.messages.create(**request).content[0].text


def test_a_schema_answer(client):
    class Capital(BaseModel):
        city: str

    request = {**asking("The capital of France?"), "extra_body": {"temperature": 0}}
    assert (
        client.messages.parse(**request, max_tokens=500, output_format=Capital).parsed_output.city == "Paris"
    )


def test_models_page_both_ways_and_errors_are_typed(client):
    names = [model.id for model in client.models.list(limit=1)]
    assert names == [model.id for model in client.models.list(limit=1000).data] and "default" in names
    assert [model.id for model in client.models.list(limit=1, before_id=names[-1])] == names[-2::-1]
    assert client.models.retrieve("local/chat").id == "local/chat"
    with pytest.raises(anthropic.NotFoundError):
        client.models.retrieve("nothing")

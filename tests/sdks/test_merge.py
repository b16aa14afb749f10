"""Merge's SDK against the embedded models."""

import json

import merge_gateway
import pytest

from tests.support.samples import WEATHER_SCHEMA


@pytest.fixture(scope="module")
def client(embedded):
    with merge_gateway.MergeGateway(api_key=embedded.key, base_url=f"{embedded.url}/merge/v1") as client:
        yield client


def asking(text):
    return {"temperature": 0, "input": [{"type": "message", "role": "user", "content": text}]}


def test_a_streamed_chat(client):
    *_, last = client.responses.create(**asking("What is the capital of France?"), stream=True)
    assert last["object"] == "response.done" and "Paris" in last["output"][0]["content"][0]["text"]
    assert last["usage"]["output_tokens"] > 0 and last["usage"]["cost"] == 0


def test_a_tool_loop(client):
    tools = [{"type": "function", "name": "get_weather", "parameters": WEATHER_SCHEMA}]
    request = {**asking("What is the weather in Oslo?"), "tools": tools}
    message = client.responses.create(**request).output[0]
    call = message.content[-1]
    assert (call.input, message.finish_reason) == ({"city": "Oslo"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "17 degrees"}
    request["input"] += [message.model_dump(), result]
    assert "17" in client.responses.create(**request).output[0].content[0].text


def test_a_schema_answer_with_routing_metadata(client):
    wanted = {"type": "json_schema", "json_schema": {"name": "capital", "schema": WEATHER_SCHEMA}}
    reply = client.responses.create(
        **asking("The capital of France?"), response_format=wanted, include_routing_metadata=True
    )
    assert json.loads(reply.output[0].content[0].text) == {"city": "Paris"}
    assert reply.routing.model_used == "local/chat"


def test_embeddings_models_and_vendors(client):
    assert len(client.embeddings.create(model="local/embed", input="one").data[0].embedding) == 384
    assert client.models.retrieve("local/chat").model in [model.model for model in client.models.list().data]
    assert [vendor.vendor for vendor in client.vendors.list().data] == ["local"]
    with pytest.raises(merge_gateway.NotFoundError):
        client.responses.create(model="nothing", **asking("Hi"))

"""The Responses API of OpenAI's SDK against the embedded model."""

import json

import openai
import pytest
from pydantic import BaseModel

from tests.support.samples import WEATHER_SCHEMA


@pytest.fixture(scope="module")
def responses(embedded):
    with openai.OpenAI(api_key=embedded.key, base_url=f"{embedded.url}/v1", max_retries=0) as client:
        yield client.responses


def test_a_stream_and_its_count(responses):
    question = {"model": "default", "input": "What is the capital of France?"}
    with responses.stream(temperature=0, **question) as stream:
        reply = stream.get_final_response()
    assert "Paris" in reply.output_text
    assert responses.input_tokens.count(**question).input_tokens == reply.usage.input_tokens


def test_a_stored_conversation(responses):
    options = {"model": "default", "temperature": 0, "max_output_tokens": 20}
    first = responses.create(input="My name is Ada.", **options)
    second = responses.create(input="What is my name?", previous_response_id=first.id, **options)
    assert "Ada" in responses.retrieve(second.id).output_text


def test_a_tool_loop(responses):
    tools = [{"type": "function", "name": "weather", "parameters": WEATHER_SCHEMA}]
    history = [{"role": "user", "content": "What is the weather in Oslo?"}]
    reply = responses.create(model="default", input=history, tools=tools, tool_choice="required")
    call = reply.output[-1]
    assert json.loads(call.arguments) == {"city": "Oslo"}
    history += [
        *reply.output,
        {"type": "function_call_output", "call_id": call.call_id, "output": "17 degrees"},
    ]
    assert "17" in responses.create(model="default", input=history, tools=tools).output_text


def test_a_parsed_answer_with_logprobs(responses):
    class Capital(BaseModel):
        city: str

    question = {"model": "default", "input": "What is the capital of France?", "temperature": 0}
    reply = responses.parse(text_format=Capital, top_logprobs=2, **question)
    assert reply.output_parsed.city == "Paris"
    assert len(reply.output[0].content[0].logprobs[0].top_logprobs) == 2

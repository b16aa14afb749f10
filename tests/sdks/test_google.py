"""Google's SDK against the embedded models."""

import numpy
import pytest
from google import genai
from google.genai import errors, types
from pydantic import BaseModel, Field


@pytest.fixture(scope="module")
def client(embedded):
    with genai.Client(api_key=embedded.key, http_options={"base_url": embedded.url}) as client:
        yield client


def test_a_streamed_chat_remembers(client):
    chat = client.chats.create(model="local/chat", config={"temperature": 0, "max_output_tokens": 40})
    chunks = list(chat.send_message_stream("My name is Ada. Greet me."))
    assert len(chunks) > 2 and chunks[-1].usage_metadata.candidates_token_count > 0
    assert "Ada" in "".join(chunk.text for chunk in chat.send_message_stream("What is my name?"))


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tool_loop(client, streamed):
    asked = []

    def get_temperature(city: str) -> str:
        """Gets the current temperature in a city."""
        asked.append(city)
        return "17 degrees"

    chat = client.chats.create(model="default", config={"tools": [get_temperature]})
    question = "What is the temperature in Oslo?"
    replies = chat.send_message_stream(question) if streamed else [chat.send_message(question)]
    text = "".join(part.text or "" for reply in replies for part in reply.parts or ())
    assert asked == ["Oslo"] and "17" in text


def test_a_forced_call(client):
    declaration = {
        "name": "log_mood",
        "parameters": {"type": "OBJECT", "properties": {"mood": {"type": "STRING"}}},
    }
    config = {
        "tools": [{"function_declarations": [declaration]}],
        "tool_config": {"function_calling_config": {"mode": "ANY"}},
    }
    reply = client.models.generate_content(model="default", contents="Hello!", config=config)
    assert [call.name for call in reply.function_calls] == ["log_mood"]


def test_a_schema_answer(client):
    class Capital(BaseModel):
        city: str
        postcode: str = Field(pattern=r"^\d{5}$")

    config = {"response_mime_type": "application/json", "response_schema": Capital, "temperature": 0}
    reply = client.models.generate_content(model="default", contents="The capital of France?", config=config)
    assert reply.parsed.city == "Paris"


def test_logprobs_and_candidates(client):
    config = {"response_logprobs": True, "logprobs": 2, "max_output_tokens": 4, "candidate_count": 2}
    reply = client.models.generate_content(model="default", contents="Count to ten.", config=config)
    for candidate in reply.candidates:
        scores = candidate.logprobs_result
        assert "".join(token.token for token in scores.chosen_candidates) == candidate.content.parts[0].text
        assert {len(top.candidates) for top in scores.top_candidates} == {2}
    assert [candidate.finish_reason for candidate in reply.candidates] == [types.FinishReason.MAX_TOKENS] * 2


def test_a_count_equals_what_generation_reports(client):
    counted = client.models.count_tokens(model="default", contents="How many tokens is this?")
    config = {"max_output_tokens": 1}
    reply = client.models.generate_content(
        model="default", contents="How many tokens is this?", config=config
    )
    assert counted.total_tokens == reply.usage_metadata.prompt_token_count
    assert client.models.count_tokens(model="local/embed", contents="one two").total_tokens == 4


def test_embeddings_put_like_with_like(client):
    texts = ["A cat sleeps", "A kitten naps", "Quarterly tax report"]
    vectors = [
        each.values for each in client.models.embed_content(model="local/embed", contents=texts).embeddings
    ]
    assert numpy.dot(vectors[0], vectors[1]) > numpy.dot(vectors[0], vectors[2]) + 0.3


def test_models_and_errors(client):
    assert "models/local/chat" in [model.name for model in client.models.list(config={"page_size": 1})]
    assert client.models.get(model="local/chat").input_token_limit == 32768
    with pytest.raises(errors.ClientError, match="Did you mean"):
        client.models.generate_content(model="local/chatt", contents="Hi")


def test_a_stored_interaction_remembers(client):
    fields = {"model": "default", "generation_config": {"temperature": 0, "max_output_tokens": 20}}
    first = client.interactions.create(input="My name is Ada. Greet me.", **fields)
    events = client.interactions.create(
        input="What is my name?", previous_interaction_id=first.id, stream=True, **fields
    )
    assert "Ada" in "".join(event.delta.text for event in events if event.event_type == "step.delta")

"""OpenAI's SDK against the embedded models."""

import json

import openai
import pytest
from pydantic import BaseModel

from tests.support.samples import chat_tools
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def client(embedded):
    with openai.OpenAI(api_key=embedded.key, base_url=f"{embedded.url}/v1", max_retries=0) as client:
        yield client


def asking(text):
    return {"model": "default", "temperature": 0, "messages": [{"role": "user", "content": text}]}


def test_a_streamed_chat(client):
    options = {"stream_options": {"include_usage": True}, **asking("What is the capital of France?")}
    with client.chat.completions.stream(**options) as stream:
        reply = stream.get_final_completion()
    assert "Paris" in reply.choices[0].message.content and reply.usage.completion_tokens > 0


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_tool_loop(client, choice):
    request = {**asking("What is the weather in Oslo?"), "tools": chat_tools("get_weather")}
    with client.chat.completions.stream(**request, tool_choice=choice) as stream:
        message = stream.get_final_completion().choices[0].message
    (call,) = message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    request["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "17 degrees"}]
    assert "17" in client.chat.completions.create(**request).choices[0].message.content


def test_a_schema_answer(client):
    class Capital(BaseModel):
        city: str

    reply = client.chat.completions.parse(**asking("The capital of France?"), response_format=Capital)
    assert reply.choices[0].message.parsed.city == "Paris"


def test_streamed_logprobs(client):
    chunks = client.chat.completions.create(
        **asking("Count to ten."), logprobs=True, max_tokens=4, stream=True
    )
    tokens = [token for chunk in chunks if (scores := chunk.choices[0].logprobs) for token in scores.content]
    assert len(tokens) == 4 and all(token.logprob <= 0 and not token.top_logprobs for token in tokens)


def test_embeddings(client):
    reply = client.embeddings.create(model="local/embed", input=["one", "two words"])
    assert [len(item.embedding) for item in reply.data] == [384, 384] and reply.usage.prompt_tokens == 7


def test_models_and_errors(client):
    assert client.models.retrieve("local/chat").id in [model.id for model in client.models.list()]
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(**asking("word " * 40_000))
    assert raised.value.code == "context_length_exceeded"


def test_a_batch_reads_an_uploaded_file(client):
    notes = client.files.create(file=("notes.txt", b"The door code is 4711."), purpose="user_data")
    content = [
        {"type": "file", "file": {"file_id": notes.id}},
        {"type": "text", "text": "What is the door code?"},
    ]
    body = {"model": "default", "messages": [{"role": "user", "content": content}], "temperature": 0}
    line = json.dumps({"custom_id": "a", "body": {**body, "max_tokens": 20}})
    file = client.files.create(file=line.encode(), purpose="batch")
    batch = client.batches.create(
        input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
    )
    output = eventually(lambda: client.batches.retrieve(batch.id).output_file_id)
    assert (
        "4711" in client.files.content(output).json()["response"]["body"]["choices"][0]["message"]["content"]
    )

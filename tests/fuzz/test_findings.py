"""Inputs that fuzzing found, each of which once gave an internal error or broken output."""

import asyncio
import json
import struct

import pytest

from dragoman.core.errors import Fault, GatewayError
from dragoman.core.events import Failure, Start
from dragoman.core.losses import Losses
from dragoman.core.replies import Reply
from dragoman.dialects.common.reader import ReadOptions
from dragoman.gateway.pipeline import PROVIDER_SIDES
from dragoman.gateway.preview import preview
from dragoman.providers.engine.protocol import StartError
from fuzz.targets import TARGETS
from fuzz.translation import CLIENTS, check_reply, check_request, framed, models
from tests.support import bedrock
from tests.support.dialects import chat_reply

LONG_NUMBER, NOT_UTF8 = b"9" * 5000, b'"\xff"'


def holding(value, document):
    return json.dumps(document).encode().replace(b'"@"', value)


def test_a_number_too_long_to_read_in_a_schema_is_refused():
    body = {"contents": {"parts": {"text": "Hi"}}, "generationConfig": {"responseSchema": {"minimum": "@"}}}
    with pytest.raises(GatewayError, match="cannot be read"):
        check_request("gemini", holding(LONG_NUMBER, body))


def test_a_hosted_tool_that_is_not_utf8_is_refused():
    body = {"model": "m", "input": "Hi", "tools": [{"type": "new", "parameters": {"a": "@"}}]}
    with pytest.raises(GatewayError, match="not valid UTF-8"):
        CLIENTS["openai-responses"][0](holding(NOT_UTF8, body))


@pytest.mark.parametrize("value", [LONG_NUMBER, NOT_UTF8], ids=["number", "text"])
@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai-chat", chat_reply(content=[{"type": "text", "text": "Hi"}]) | {"created": [], "new": "@"}),
        ("anthropic", {"content": [{"type": "new", "input": {"a": "@"}}], "stop_reason": "end_turn"}),
        ("bedrock", bedrock.reply({"toolUse": {"toolUseId": "c", "name": "f", "input": {"\0": "@"}}})),
    ],
    ids=["openai-chat", "anthropic", "bedrock"],
)
def test_an_unreadable_value_in_a_reply_is_the_providers_fault(provider, reply, value):
    last = PROVIDER_SIDES[provider].reader(ReadOptions("", Losses())).read_whole(holding(value, reply))[-1]
    assert type(last) is Failure and last.error.fault is Fault.BAD_UPSTREAM


def test_a_stream_without_its_opening_event_still_begins():
    lines = [
        b'{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}',
        b'{"type":"message_delta","delta":{"stop_reason":"end_turn"}}',
    ]
    events = PROVIDER_SIDES["anthropic"].reader(ReadOptions("", Losses())).feed(framed("anthropic", lines))
    assert type(events[0]) is Start
    check_reply("anthropic", b"\n".join(lines))


def test_token_counts_of_images_that_the_ledger_could_not_add_up_are_refused():
    reply = {"data": [], "usage": {"input_tokens": 1, "output_tokens": 2**63}}
    with pytest.raises(GatewayError, match="output_tokens"):
        PROVIDER_SIDES["openai-chat"].media.read_images(json.dumps(reply).encode())


@pytest.mark.parametrize(
    "item",
    [
        {"role": "user", "content": "Hi", "output": "@"},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}", "content": "@"},
    ],
)
def test_a_stray_field_that_is_not_utf8_is_not_passed_on(item):
    request = CLIENTS["openai-responses"][0](holding(NOT_UTF8, {"model": "m", "input": [item]}))
    [model] = (each for each in models() if each.provider.dialect == "openai-responses")
    assert "not valid UTF-8" in asyncio.run(preview(request, model)).refusal.message


def test_an_output_item_without_a_type_is_given_one():
    reply = json.dumps({"id": "r", "status": "completed", "output": [{"id": "a"}]}).encode()
    events = PROVIDER_SIDES["openai-responses"].reader(ReadOptions("", Losses())).read_whole(reply)
    assert Reply(events).candidates[0].parts[0].body == {"type": "item", "id": "a"}


@pytest.mark.parametrize(
    ("target", "data"),
    [
        ("storage-url", b"s3://bucket/a//b"),
        ("storage-url", b"s3://bucket?endpoint=http://["),
        ("storage-url", b"s3://\xff"),
        ("database-url", b"postgresql://db.invalid/a?port=x"),
        ("gguf", b"GGUF" + struct.pack("<IQQQIQ", 3, 0, 1, 0, 8, 2**63 - 1)),
    ],
)
def test_a_damaged_url_or_model_header_is_refused(target, data):
    with pytest.raises((GatewayError, StartError), match=r"URL|damaged"):
        TARGETS[target]().check(data)

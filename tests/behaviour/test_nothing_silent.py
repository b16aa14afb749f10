"""Small options and odd shapes are carried, reported or refused, like the large ones."""

import base64

import openai
import pytest

from tests.support.dialects import USAGE_METADATA, ask, gemini_reply
from tests.support.outcomes import frames
from tests.support.provider import stream, whole
from tests.support.samples import b64, pdf, user_parts

CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
FAILED = {"type": "tool_result", "tool_use_id": "a", "content": "no such city", "is_error": True}
FORMAT = {"type": "json_schema", "x": 1, "json_schema": {"name": "n", "schema": {"type": "object"}, "y": 2}}
FORMAT_LOSSES = ["response_format.x", "response_format.json_schema.y"]
FILE = {"type": "file", "file": {"filename": "q3.pdf", "file_data": b64(pdf("Sales"))}}
RESULT = {"functionResponse": {"name": "f", "response": {}}}


@pytest.mark.parametrize(
    ("client", "model", "fields", "dropped"),
    [
        ("merge", "openai-chat/m", {"input": [CALL, FAILED]}, ["input[1].is_error"]),
        ("merge", "gemini/m", {"input": [CALL, FAILED]}, []),
        (
            "merge",
            "gemini/m",
            {"reasoning": {"effort": "low"}, "thinking": {"budget_tokens": 9}},
            ["thinking"],
        ),
        ("merge", "gemini/m", {"vendor": "gemini", "vendors": ["groq"]}, ["vendors"]),
        ("merge", "gemini/m", {"tools": [{"type": "web_search", "max_uses": 1}]}, ["tools[0].max_uses"]),
        ("merge", "openai-chat/m", {"response_format": FORMAT}, FORMAT_LOSSES),
        ("openai-chat", "gemini/m", {"response_format": FORMAT}, FORMAT_LOSSES),
        ("openai-chat", "openai-chat/m", {"response_format": FORMAT}, []),
        ("openai-chat", "gemini/m", {"web_search_options": {}}, []),
        (
            "openai-chat",
            "gemini/m",
            {"web_search_options": {"search_context_size": "low"}},
            ["web_search_options.search_context_size"],
        ),
        (
            "openai-chat",
            "gemini/m",
            {"messages": [{"role": "user", "content": [FILE]}]},
            ["messages[0].content[0].file.filename"],
        ),
        (
            "gemini",
            "openrouter/a/b",
            {"tools": [{"googleSearch": {"timeRangeFilter": {}}}]},
            ["tools[0].googleSearch.timeRangeFilter"],
        ),
    ],
)
def test_an_option_that_cannot_cross_is_reported(gateway, provider, client, model, fields, dropped):
    response = ask(gateway, client, model, **fields)
    assert (response.status, response.dropped) == (200, dropped)


def test_an_unknown_field_beside_a_wrapped_count_is_reported(gateway):
    body = {"generateContentRequest": {"contents": user_parts({"text": "Hi"})}, "newOption": 1}
    assert gateway.post("/v1/models/openai-chat/m:countTokens", body).dropped == ["newOption"]


def test_joining_the_parts_of_an_embedding_input_is_reported(gateway, provider):
    provider.answer(whole({"data": [{"embedding": [1.0]}]}))
    body = {"content": {"parts": [{"text": "a"}, {"text": "b"}]}}
    assert gateway.post("/v1/models/openai-chat/e:embedContent", body).emulated == ["content.parts"]
    assert provider.body["input"] == ["a\nb"]


@pytest.mark.parametrize(
    "fields",
    [
        {"contents": user_parts({**RESULT, "fileData": {"fileUri": "https://example.com/a.png"}})},
        {"contents": user_parts({**RESULT, "inline_data": {"mime_type": "image/png", "data": "QUJD"}})},
        {"contents": user_parts({"functionResponse": {"name": "f", "parts": [RESULT]}})},
        {"systemInstruction": {"parts": [RESULT]}},
    ],
)
def test_a_misplaced_function_response_is_refused(gateway, provider, fields):
    response = ask(gateway, "gemini", "gemini/m", **fields)
    assert response.status == 400 and "parts[0]" in response.outcome.error
    assert not provider.seen


@pytest.mark.parametrize("kind", ["tool_result", "new_kind"])
@pytest.mark.parametrize("depth", [130, 400])
def test_merge_blocks_obey_the_nesting_limit(gateway, kind, depth):
    blocks = f'{{"type":"{kind}","tool_use_id":"a","content":[' * depth + "]}" * depth
    body = f'{{"model":"gemini/m","input":[{{"role":"user","content":[{blocks}]}}]}}'
    response = gateway.post("/merge/v1/responses", body)
    assert response.status == 422 and "nested more than 256" in response.text


@pytest.mark.parametrize(
    "field",
    [
        '"tool_calls":[{"id":"a","function":{"name":"f","arguments":%s}}]',
        '"audio":%s',
        '"reasoning_details":[%s]',
        '"annotations":[%s]',
    ],
)
def test_free_form_chat_fields_obey_the_nesting_limit(gateway, provider, field):
    deep = field % ('{"a":' * 300 + "1" + "}" * 300)
    body = f'{{"model":"openai-chat/m","messages":[{{"role":"assistant",{deep}}}]}}'
    response = gateway.post("/v1/chat/completions", body)
    assert response.status == 400 and "nested more than 256" in response.text


@pytest.mark.parametrize("streamed", [False, True])
def test_vertex_fields_survive_a_reply_that_is_rewritten(gateway, provider, streamed):
    reply = gemini_reply({"text": "Hi"}, usage={**USAGE_METADATA, "trafficType": "ON_DEMAND"})
    reply["createTime"] = "2026-01-01T00:00:00Z"
    provider.answer(stream(reply) if streamed else whole(reply))

    response = ask(
        gateway, "gemini", "gemini/m", streamed, generationConfig={"stopSequences": list("uvwxyz")}
    )

    assert response.emulated == ["generationConfig.stopSequences"]
    last = frames(response.text)[-1]
    assert (last["usageMetadata"], last["createTime"]) == (reply["usageMetadata"], reply["createTime"])


def test_speech_in_several_parts_reaches_a_chat_client_whole(gateway, provider):
    clips = [
        {"inlineData": {"mimeType": "audio/L16;rate=24000", "data": b64(data)}} for data in (b"ab", b"cd")
    ]
    provider.answer(whole(gemini_reply(*clips)))
    message = ask(gateway, "openai-chat", "gemini/m").json["choices"][0]["message"]
    assert base64.b64decode(message["audio"]["data"]) == b"abcd"


def test_the_openai_sdk_adds_up_a_stream_of_several_images(gateway, provider):
    images = [{"inlineData": {"mimeType": "image/png", "data": data}} for data in ("QUJD", "REVG")]
    provider.answer(stream(gemini_reply(*images)))
    messages = [{"role": "user", "content": "Draw two"}]
    with (
        openai.OpenAI(api_key=gateway.key, base_url=f"{gateway.url}/v1") as client,
        client.chat.completions.stream(model="gemini/m", messages=messages) as events,
    ):
        message = events.get_final_completion().choices[0].message
    urls = [image["image_url"]["url"] for image in message.images]
    assert urls == ["data:image/png;base64,QUJD", "data:image/png;base64,REVG"]

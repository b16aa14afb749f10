"""Gemini's input as Google takes it, and its objects on the way out."""

import base64
import json

import pytest

from tests.support.dialects import ask, chat_chunk, chat_ending, chat_reply, gemini_reply, says
from tests.support.outcomes import frames
from tests.support.provider import stream, whole
from tests.support.samples import PNG, b64, chat_call, gemini_tools, user_parts
from tests.support.shared import SHARED, needs_shared

GENERATE = "/v1beta/models/openai-chat/m:generateContent"


def test_bodies_as_googles_samples_write_them(gateway, provider):
    body = """{
        system_instruction: {'parts': {'text': 'Be brief',}},
        "contents": {"parts": {"text": "Hello"}, "role": null},
        "generation_config": {"max_output_tokens": "20", "stopSequences": "END",
                              "thinkingConfig": {"thinking_level": "low"}},
    }"""
    assert gateway.post(GENERATE, body).status == 200
    assert provider.body == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}],
        "max_tokens": 20,
        "stop": ["END"],
        "reasoning_effort": "low",
    }


@pytest.mark.parametrize("encoded", [base64.urlsafe_b64encode(PNG).rstrip(b"="), base64.encodebytes(PNG)])
def test_every_form_of_base64_arrives_as_the_standard_one(gateway, provider, encoded):
    part = {"inline_data": {"mime_type": "image/png", "data": encoded.decode()}}
    gateway.post(GENERATE, {"contents": user_parts(part)})
    assert (
        provider.body["messages"][0]["content"][0]["image_url"]["url"] == f"data:image/png;base64,{b64(PNG)}"
    )


def test_a_stream_without_sse_is_one_json_array(gateway, provider):
    provider.answer(says("One", 0.02, "Two"))
    path = "/v1/models/openai-chat/m:streamGenerateContent"
    chunks = gateway.post(path, {"contents": user_parts({"text": "Hi"})}).json
    assert [chunk["candidates"][0]["content"]["parts"][0]["text"] for chunk in chunks] == ["One", "Two", ""]
    assert ["usageMetadata" in chunk for chunk in chunks] == [False, False, True]


def finish_reasons():
    schemas = json.loads((SHARED / "specs/gemini-v1beta.discovery.json").read_bytes())["schemas"]
    return schemas["Candidate"]["properties"]["finishReason"]["enum"][1:]


@needs_shared
def test_every_finish_reason_is_kept_and_only_stop_is_a_success(gateway, provider):
    for reason in [*finish_reasons(), "A_NEW_REASON"]:
        provider.answer(whole(gemini_reply({"text": "x"}, finish=reason, finishMessage="why")))
        # With several candidates the reply goes the long way.
        for config in ({}, {"candidateCount": 2}):
            candidate = ask(gateway, "gemini", "gemini/m", generationConfig=config).json["candidates"][0]
            assert (candidate["finishReason"], candidate["finishMessage"]) == (reason, "why")
        for client in ("openai-chat", "merge"):
            response = ask(gateway, client, "gemini/m")
            assert (response.outcome.finish == "stop") == (reason == "STOP")
            assert reason in response.text or response.outcome.finish in ("stop", "length")


def test_usage_keeps_cached_and_reasoning_tokens_apart(gateway, provider):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 50,
        "total_tokens": 150,
        "prompt_tokens_details": {"cached_tokens": 60, "audio_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 40},
    }
    provider.answer(whole(chat_reply(content="x", usage=usage)))
    assert ask(gateway, "gemini", "openai-chat/m").json["usageMetadata"] == {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 40,
        "totalTokenCount": 150,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": 90},
            {"modality": "AUDIO", "tokenCount": 10},
        ],
    }


def test_a_call_is_streamed_whole_and_on_one_line(gateway, provider):
    opening = chat_chunk(tool_calls=[{"index": 0, **chat_call(arguments='{\n  "city":')}])
    rest = chat_chunk(tool_calls=[{"index": 0, "function": {"arguments": ' "Oslo"\r\n}'}}])
    provider.answer(stream(opening, rest, *chat_ending("tool_calls")))
    response = ask(gateway, "gemini", "openai-chat/m", True, tools=gemini_tools("weather"))
    parts = frames(response.text)[0]["candidates"][0]["content"]["parts"]
    assert parts == [{"functionCall": {"name": "weather", "args": {"city": "Oslo"}, "id": "c1"}}]


def test_logprobs_cross_dialects(gateway, provider):
    reply = chat_reply(content="Hi")
    token = {"token": "Hi", "logprob": -0.5, "bytes": [72, 105]}
    reply["choices"][0]["logprobs"] = {"content": [{**token, "top_logprobs": [token]}]}
    provider.answer(whole(reply))
    config = {"responseLogprobs": True, "logprobs": 1}
    candidate = ask(gateway, "gemini", "openai-chat/m", generationConfig=config).json["candidates"][0]
    scored = {"token": "Hi", "logProbability": -0.5}
    assert (provider.body["logprobs"], provider.body["top_logprobs"]) == (True, 1)
    assert candidate["logprobsResult"]["chosenCandidates"] == [scored]
    assert candidate["logprobsResult"]["topCandidates"] == [{"candidates": [scored]}]


def test_a_video_clip_goes_to_gemini_and_is_refused_elsewhere(gateway, provider):
    part = {
        "fileData": {"mimeType": "video/mp4", "fileUri": "https://www.youtube.com/watch?v=x"},
        "videoMetadata": {"startOffset": "1.5s", "endOffset": "9s", "fps": 2},
    }
    ask(gateway, "gemini", "gemini/m", contents=user_parts(part))
    assert provider.body["contents"][0]["parts"] == [part]
    refusal = ask(gateway, "gemini", "openrouter/a/b", contents=user_parts(part))
    assert refusal.status == 400 and "contents[0].parts[0]" in refusal.outcome.error


def test_counts_are_exact_where_the_provider_counts_and_marked_where_not(gateway, provider):
    inner = {"contents": user_parts({"text": "word " * 100}), "tools": gemini_tools("weather")}
    provider.answer(whole({"totalTokens": 123}))
    exact = gateway.post("/v1beta/models/gemini/m:countTokens", {"generateContentRequest": inner})
    assert (exact.json["totalTokens"], exact.emulated) == (123, [])
    assert provider.body["generateContentRequest"]["tools"] == inner["tools"]

    path = "/v1beta/models/openai-chat/m:countTokens"
    with_tools = gateway.post(path, {"generateContentRequest": inner})
    without = gateway.post(path, {"contents": inner["contents"]})
    assert with_tools.emulated == ["totalTokens"]
    assert 80 < without.json["totalTokens"] < with_tools.json["totalTokens"] < 200

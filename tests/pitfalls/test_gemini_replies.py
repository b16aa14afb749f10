"""Gemini's replies and errors for other clients, and others' for Gemini's."""

import json

import pytest

from tests.support.accounts import log_of
from tests.support.dialects import CLIENTS, ask, both_ways, chat_chunk, chat_ending, gemini_reply
from tests.support.provider import Answer, stream, whole
from tests.support.samples import chat_call

each_client = pytest.mark.parametrize("client", CLIENTS)


def answer(streamed, document):
    return stream(document) if streamed else whole(document)


@each_client
def test_calls_in_chunks_of_their_own_stay_apart_and_finish_once(gateway, provider, client):
    calls = [gemini_reply({"functionCall": {"name": "f", "args": {"a": n}}}, finish=None) for n in (1, 2)]
    provider.answer(stream(*calls, gemini_reply({"text": ""})))
    outcome = ask(gateway, client, "gemini/m", True).outcome
    assert (outcome.calls, outcome.finish) == ([("f", {"a": 1}), ("f", {"a": 2})], "tool_calls")


def test_a_gemini_stream_has_whole_calls_and_none_of_openais_habits(gateway, provider):
    fragments = [
        {"index": 0, **chat_call("a", "f", '{"a"')},
        {"index": 0, "function": {"arguments": ":1}"}},
        {"index": 1, **chat_call("b", "g", "")},
    ]
    provider.answer(
        stream(": waiting\n\n", *(chat_chunk(tool_calls=[each]) for each in fragments), *chat_ending())
    )
    response = ask(gateway, "gemini", "openai-chat/m", True)
    assert response.outcome.calls == [("f", {"a": 1}), ("g", {})]
    assert all(line.startswith("data: {") for line in response.text.split("\r\n") if line)
    assert response.text.count("finishReason") == 1


@each_client
def test_a_character_split_between_reads_arrives_whole(gateway, provider, client):
    data = f"data: {json.dumps(gemini_reply({'text': 'é😀'}), ensure_ascii=False)}\r\n\r\n".encode()
    cut = data.index("😀".encode()) + 2
    provider.answer(Answer([data[:cut], 0.02, data[cut:-1], 0.02, data[-1:]]))
    assert ask(gateway, client, "gemini/m", True).outcome.text == "é😀"


@each_client
@both_ways
def test_a_blocked_prompt_keeps_its_usage_and_is_not_retried(gateway, provider, client, streamed):
    usage = {"promptTokenCount": 7, "totalTokenCount": 7}
    provider.answer(answer(streamed, {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": usage}))
    response = ask(gateway, client, "gemini/m", streamed)
    assert (response.outcome.finish, response.outcome.usage[0], len(provider.seen)) == (
        "content_filter",
        7,
        1,
    )
    assert "SAFETY" in response.text


@each_client
@both_ways
@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "A_LATER_REASON"])
def test_a_failed_finish_never_passes_as_success(gateway, provider, client, streamed, reason):
    provider.answer(
        answer(streamed, {"candidates": [{"finishReason": reason, "finishMessage": "The cause"}]})
    )
    response = ask(gateway, client, "gemini/m", streamed)
    assert response.outcome.finish not in ("stop", "tool_calls")
    assert reason in response.text and "The cause" in response.text


@each_client
@both_ways
def test_an_error_inside_a_200_is_judged_by_its_body(gateway, provider, client, streamed):
    provider.answer(answer(streamed, {"error": {"code": 429, "message": "Slow down"}}))
    assert ask(gateway, client, "openai-chat/m", streamed).status == 429


@each_client
@both_ways
def test_googles_wait_and_quota_reach_the_client(gateway, provider, client, streamed):
    details = [
        {
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{"quotaId": "RequestsPerMinute"}],
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7.5s"},
    ]
    provider.answer(whole({"error": {"code": 429, "message": "Check your billing", "details": details}}, 429))
    response = ask(gateway, client, "gemini/m", streamed)
    assert (response.status, response.headers["retry-after"]) == (429, "8")
    assert "RequestsPerMinute" in response.text


@each_client
@both_ways
def test_thoughts_count_as_output_and_running_totals_replace(gateway, provider, client, streamed):
    usage = {
        "promptTokenCount": 5,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 90,
        "totalTokenCount": 105,
    }
    last = gemini_reply({"text": "b"}, usage=usage)
    provider.answer(stream(gemini_reply({"text": "a"}, finish=None), last) if streamed else whole(last))
    response = ask(gateway, client, "gemini/m", streamed)
    assert response.outcome.usage[:3] == (5, 100, 105) and log_of(gateway, response)["output_tokens"] == 100

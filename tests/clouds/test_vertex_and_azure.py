"""Known dialects at a cloud's paths."""

from dataclasses import replace

import openai
import pytest

from tests.support.accounts import log_of
from tests.support.dialects import CLIENTS, PROVIDER_KEY, ask, chat_chunk, chat_ending, gemini_reply, says
from tests.support.gateway import Gateway
from tests.support.provider import stream, whole
from tests.support.samples import gemini_tools, user_parts

PLACE = "/projects/p/locations/us-east5/publishers"


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    settings = {
        "vertex": 'project = "p"\nlocation = "us-east5"',
        "express": 'preset = "vertex"',
        "azure": "",
        "dated": 'preset = "azure"\napi_version = "2024-10-21"',
    }
    common = f'base_url = "{running_provider.url}"\napi_key = "{PROVIDER_KEY}"'
    config = "".join(f"[providers.{name}]\n{common}\n{own}\n" for name, own in settings.items())
    with Gateway(tmp_path_factory.mktemp("clouds"), config) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("streamed", "method"), [(False, "generateContent"), (True, "streamGenerateContent?alt=sse")]
)
@pytest.mark.parametrize(("name", "place"), [("vertex", PLACE), ("express", "/publishers")])
@pytest.mark.parametrize("client", CLIENTS)
def test_gemini_on_vertex_is_under_its_project_unless_in_express_mode(
    gateway, provider, client, name, place, streamed, method
):
    assert ask(gateway, client, f"{name}/gemini-2.5-flash", streamed).outcome.text == "Hi"
    assert provider.seen[0].path == f"/v1beta1{place}/google/models/gemini-2.5-flash:{method}"
    assert provider.seen[0].headers["x-goog-api-key"] == PROVIDER_KEY


def test_fields_that_vertex_refuses_are_dropped_and_its_own_pass(gateway, provider):
    fields = {
        "store": False,
        "serviceTier": "flex",
        "labels": {"team": "a"},
        "generationConfig": {"enableEnhancedCivicAnswers": True},
    }
    contents = user_parts({"text": "Hello", "partMetadata": {"a": 1}})

    response = ask(gateway, "gemini", "vertex/gemini-2.5-flash", contents=contents, **fields)

    assert provider.body == {
        "contents": user_parts({"text": "Hello"}),
        "labels": {"team": "a"},
        "generationConfig": {},
    }
    assert len(response.dropped) == 4


def test_arguments_that_vertex_streams_by_path_make_one_call(gateway, provider):
    pieces = [
        {"jsonPath": "$.stops[0].city", "stringValue": "Os", "willContinue": True},
        {"jsonPath": "$.stops[0].city", "stringValue": "lo"},
        {"jsonPath": "$.stops[1]['by air']", "boolValue": False},
        {"jsonPath": "$.days", "numberValue": 0},
        {"jsonPath": "$.note", "nullValue": None},
    ]
    calls = [{"name": "plan"}, *({"partialArgs": [piece]} for piece in pieces)]
    chunks = [gemini_reply({"functionCall": call | {"willContinue": True}}, finish=None) for call in calls]
    provider.answer(stream(*chunks, gemini_reply({"functionCall": {}})), stream(*chunks, gemini_reply()))

    complete, unfinished = (ask(gateway, "openai-chat", "vertex/m", True).outcome for _ in range(2))

    assert complete.calls == [
        ("plan", {"stops": [{"city": "Oslo"}, {"by air": False}], "days": 0, "note": None})
    ]
    assert unfinished.error or unfinished.calls == [("plan", "{")]


def test_vertex_counts_system_text_and_tools_beside_the_contents(gateway, provider):
    provider.answer(whole({"totalTokens": 13, "totalBillableCharacters": 47}))
    request = {
        "contents": user_parts({"text": "Hi"}),
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "tools": gemini_tools("f"),
    }

    response = gateway.post(
        "/v1beta/models/vertex/gemini-2.5-flash:countTokens", {"generateContentRequest": request}
    )

    assert response.json["totalTokens"] == 13
    assert provider.body == request and provider.seen[0].path.endswith(":countTokens")


def test_vertex_embeds_by_predict_one_input_at_a_time_where_it_must(gateway, provider):
    provider.answer(
        whole({"predictions": [{"embeddings": {"values": [0.6, 0.8], "statistics": {"token_count": 2}}}]})
    )

    reply = gateway.post(
        "/v1/embeddings", {"model": "vertex/gemini-embedding-001", "input": ["a", "b"], "dimensions": 2}
    ).json

    assert [seen.body for seen in provider.seen] == [
        {"instances": [{"content": text}], "parameters": {"outputDimensionality": 2}} for text in "ab"
    ]
    assert (len(reply["data"]), reply["usage"]["prompt_tokens"]) == (2, 4)


@pytest.mark.parametrize(("streamed", "method"), [(False, "rawPredict"), (True, "streamRawPredict")])
@pytest.mark.parametrize("client", CLIENTS)
def test_claude_on_vertex_has_its_model_in_the_path_and_its_version_in_the_body(
    gateway, provider, client, streamed, method
):
    provider.answer(lambda seen: says("Hi")(replace(seen, path="/v1/messages")))

    assert ask(gateway, client, "vertex/claude-sonnet-4-5@20250929", streamed).outcome.text == "Hi"
    assert provider.seen[0].path == f"/v1{PLACE}/anthropic/models/claude-sonnet-4-5@20250929:{method}"
    assert provider.body["anthropic_version"] == "vertex-2023-10-16" and "model" not in provider.body


def test_claude_on_vertex_gets_the_clients_api_version_and_costs_more_in_a_region(gateway, provider):
    provider.answer(lambda seen: says("Hi")(replace(seen, path="/v1/messages")))
    version = {"anthropic-version": "2026-10-21"}

    responses = [
        ask(gateway, "anthropic", f"{name}/claude-haiku-4-5@20251001", headers=version)
        for name in ("express", "vertex")
    ]

    assert [seen.body["anthropic_version"] for seen in provider.seen] == ["2026-10-21"] * 2
    assert [log_of(gateway, each)["cost_usd"] for each in responses] == pytest.approx([35e-6, 38.5e-6])


@pytest.mark.parametrize(
    ("name", "path"),
    [("azure", "/openai/v1/responses"), ("dated", "/openai/responses?api-version=2024-10-21")],
)
def test_a_responses_client_reaches_azure_in_its_own_dialect(gateway, provider, name, path):
    provider.answer(whole({"id": "resp_1", "object": "response", "status": "completed", "output": []}))

    assert gateway.post("/v1/responses", {"model": f"{name}/prod", "input": "Hi"}).status == 200
    assert (provider.seen[0].path, provider.body["model"]) == (path, "prod")


@pytest.mark.parametrize("streamed", [False, True])
def test_azure_takes_its_key_in_a_header_of_its_own(gateway, provider, streamed):
    assert ask(gateway, "openai-chat", "azure/gpt-4o", streamed, max_tokens=9).outcome.text == "Hi"
    (seen,) = provider.seen
    assert (seen.path, seen.headers["api-key"]) == ("/openai/v1/chat/completions", PROVIDER_KEY)
    assert "authorization" not in seen.headers and seen.body["max_completion_tokens"] == 9


def test_dated_azure_paths_are_those_of_the_official_sdk(gateway, provider):
    chat, embed = (
        {"messages": [{"role": "user", "content": "Hi"}]},
        {"input": "a", "encoding_format": "float"},
    )
    vector = whole({"data": [{"index": 0, "embedding": [1.0]}]})
    provider.answer(says("Hi"), says("Hi"), vector)

    with openai.AzureOpenAI(
        azure_endpoint=provider.url, api_key=PROVIDER_KEY, api_version="2024-10-21"
    ) as sdk:
        sdk.chat.completions.create(model="prod", **chat)
        assert gateway.post("/v1/chat/completions", {"model": "dated/prod", **chat}).status == 200
        sdk.embeddings.create(model="prod", **embed)
        assert gateway.post("/v1/embeddings", {"model": "dated/prod", **embed}).status == 200

    calls = [(seen.path, seen.headers["api-key"]) for seen in provider.seen]
    assert calls[0::2] == calls[1::2] and len(calls) == 4


@pytest.mark.parametrize("client", CLIENTS)
def test_a_prompt_that_azure_filters_is_an_error_with_its_category(gateway, provider, client):
    results = {"hate": {"filtered": False}, "violence": {"filtered": True, "severity": "high"}}
    inner = {"code": "ResponsibleAIPolicyViolation", "content_filter_result": results}
    provider.answer(
        whole(
            {
                "error": {
                    "message": "The response was filtered.",
                    "code": "content_filter",
                    "innererror": inner,
                }
            },
            400,
        )
    )

    response = ask(gateway, client, "azure/gpt-4o")

    assert response.status == 400 and response.outcome.error.endswith("(Filtered for: violence)")


@pytest.mark.parametrize("client", ["openai-chat", "gemini", "merge"])
def test_azures_filter_reports_do_not_disturb_a_stream(gateway, provider, client):
    blank = {"id": "", "object": "", "created": 0, "model": ""}
    verdict = {"index": 0, "finish_reason": None, "content_filter_results": {}, "content_filter_offsets": {}}
    opening, later = {**blank, "choices": [], "prompt_filter_results": []}, {**blank, "choices": [verdict]}
    provider.answer(stream(opening, chat_chunk(content="Hi"), later, *chat_ending("content_filter")))

    outcome = ask(gateway, client, "azure/gpt-4o", True).outcome

    assert (outcome.text, outcome.finish) == ("Hi", "content_filter")

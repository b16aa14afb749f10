"""What particular models refuse, and what providers of OpenAI's dialects add to them."""

import openai
import pytest

from tests.support import responses
from tests.support.accounts import log_of
from tests.support.dialects import (
    PROVIDER_KEY,
    USAGE,
    ask,
    both_ways,
    chat_chunk,
    chat_ending,
    chat_reply,
    says,
)
from tests.support.gateway import Gateway
from tests.support.media import ENCODED, MediaProvider
from tests.support.provider import stream, whole
from tests.support.samples import b64, chat_tools, gemini_tools

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    address = f'base_url = "{running_provider.url}/v1"\napi_key = "{PROVIDER_KEY}"'
    config = f"""
        [providers.openai]
        {address}
        also_speaks = ["openai-responses"]
        [providers.proxy]
        preset = "openai"
        {address}
        [providers.azure]
        {address.replace("/v1", "")}
        api_version = "2024-10-21"
        [providers.gemini]
        {address.replace("/v1", "")}
        [models."openrouter/own"]
        input_per_million = 1.0
        output_per_million = 4.0
    """
    config += "".join(f"[providers.{name}]\n{address}\n" for name in ("openrouter", "xai", "groq", "mistral"))
    with Gateway(tmp_path_factory.mktemp("openai-models"), config) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def oai(gateway):
    with openai.OpenAI(api_key=gateway.key, base_url=f"{gateway.url}/v1", max_retries=0) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "effort", "path"),
    [
        ("openai/gpt-5.2", "high", CHAT),
        ("openai/gpt-5.4", openai.omit, CHAT),
        ("openai/gpt-5.4", "low", RESPONSES),
        ("openai/gpt-5.6-sol", openai.omit, RESPONSES),
        ("openai/gpt-5.6-sol", "none", CHAT),
        ("openai/gpt-6-astra", "none", RESPONSES),
        ("azure/gpt-5.5", "low", "/openai/deployments/gpt-5.5/chat/completions?api-version=2024-10-21"),
        ("proxy/gpt-5.6-sol", openai.omit, CHAT),
    ],
)
def test_tools_go_to_responses_where_chat_refuses_them_beside_reasoning(oai, provider, model, effort, path):
    provider.answer(lambda seen: says(seen.path)(seen))
    reply = oai.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": "Hi"}],
        tools=chat_tools("weather"),
        reasoning_effort=effort,
    )
    assert reply.choices[0].message.content == path


@both_ways
def test_another_dialects_tools_are_served_by_responses(gateway, provider, streamed):
    provider.answer(responses.replies(responses.call()))
    reply = ask(gateway, "gemini", "openai/gpt-6-luna", streamed, tools=gemini_tools("weather"))
    assert reply.status == 200 and "Oslo" in reply.text
    provider.answer(says("Hi"))
    assert ask(gateway, "gemini", "openai/gpt-4.1", streamed, tools=[{"googleSearch": {}}]).status == 200
    assert provider.body["tools"] == [{"type": "web_search"}]


@pytest.mark.parametrize(
    ("model", "fields", "kept"),
    [
        ("gpt-5.4", {}, True),
        ("gpt-5.4", {"reasoning_effort": "low"}, False),
        ("gpt-5.5", {}, False),
        ("gpt-5.6-sol", {"reasoning_effort": "none"}, True),
        ("gpt-5.3-codex", {}, False),
    ],
)
def test_sampling_is_dropped_whenever_the_model_will_reason(gateway, provider, model, fields, kept):
    reply = ask(gateway, "openai-chat", f"openai/{model}", temperature=0.2, **fields)
    assert ("temperature" in provider.body, "temperature" not in reply.dropped) == (kept, kept)


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        ("openai/gpt-5.1", "xhigh", "high"),
        ("openai/gpt-6-astra", "none", "low"),
        ("groq/openai/gpt-oss-120b", "none", "low"),
        ("groq/qwen/qwen3-32b", "none", "none"),
        ("groq/qwen/qwen3-32b", "high", None),
        ("mistral/ministral-3b-latest", "high", None),
        ("xai/grok-4-0709", "high", None),
        ("xai/grok-4.5", "none", "low"),
    ],
)
def test_a_model_gets_only_an_effort_that_it_takes(gateway, provider, model, asked, sent):
    reply = ask(gateway, "merge", model, reasoning={"effort": asked})
    assert provider.body.get("reasoning_effort") == sent
    assert ("reasoning" in reply.dropped) == (sent is None)


@pytest.mark.parametrize(
    ("model", "sent"), [("openai/gpt-5.4", "medium"), ("openrouter/a/b", "medium"), ("openai/gpt-5.5", None)]
)
def test_thinking_without_a_budget_is_switched_on_where_it_is_off(gateway, provider, model, sent):
    ask(gateway, "anthropic", model, thinking={"type": "adaptive"})
    assert provider.body.get("reasoning_effort") == sent


def test_a_long_user_is_hashed_and_one_candidate_is_not_asked_for(gateway, provider):
    reply = ask(gateway, "anthropic", "openai/gpt-5.4", metadata={"user_id": "u" * 150})
    assert len(provider.body["user"]) == 64 and reply.emulated
    ask(gateway, "gemini", "openai/gpt-5.4", generationConfig={"candidateCount": 1})
    assert "n" not in provider.body


def test_openrouter_searches_with_its_own_tool(gateway, provider):
    ask(gateway, "gemini", "openrouter/deepseek/deepseek-chat", tools=[{"googleSearch": {}}])
    assert provider.body["tools"] == [{"type": "openrouter:web_search"}]


@both_ways
@pytest.mark.parametrize(
    ("model", "stated", "billed"),
    [
        ("openrouter/openai/gpt-4o", {"cost": 0.007}, 0.007),
        (
            "openrouter/unlisted",
            {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            3,
        ),
        ("xai/grok-3-mini", {"cost_in_usd_ticks": 6881000}, 0.0006881),
        ("openrouter/own", {"cost": 0.007}, 0.00003),
        ("openrouter/openai/gpt-4o", {"cost": -1}, 0.000075),
        ("openrouter/openai/gpt-4o", {"cost": {"total_cost": 1}}, 0.000075),
        ("openai/gpt-4o", {"cost": 0.007}, 0.000075),
    ],
)
def test_a_stated_charge_is_billed_unless_rates_are_set(gateway, provider, streamed, model, stated, billed):
    usage = USAGE | stated
    chunks = chat_chunk(content="Hi"), *chat_ending(usage=usage)
    provider.answer(stream(*chunks) if streamed else whole(chat_reply(usage=usage, content="Hi")))
    entry = log_of(gateway, ask(gateway, "openai-chat", model, streamed))
    assert entry["cost_usd"] == pytest.approx(billed)


def test_the_cause_behind_openrouters_error_is_shown_and_judged(gateway, provider):
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}
    provider.answer(whole({"error": error}, 400))
    told = ask(gateway, "openai-responses", "openrouter/a/b").json["error"]
    assert told["code"] == "context_length_exceeded" and "prompt is too long" in told["message"]


def test_xais_400_for_a_wrong_key_is_not_blamed_on_the_client(gateway, provider):
    provider.answer(whole({"code": "invalid-argument", "error": "Incorrect API key provided: xa***yz."}, 400))
    reply = ask(gateway, "openai-chat", "xai/grok-4.5")
    assert reply.status == 502 and "xa***yz" not in reply.text


def test_a_deadline_is_a_limit_and_a_policy_is_a_refusal(gateway, provider):
    details = {"reason": "reasoning_deadline_exceeded"}
    provider.answer(
        responses.replies(responses.message("Hi"), status="incomplete", incomplete_details=details)
    )
    reply = ask(gateway, "openai-chat", "openai/gpt-6-cyber")
    assert reply.json["choices"][0]["finish_reason"] == "length"
    error = {"code": "misalignment_policy_violation", "message": "Stopped"}
    provider.answer(whole(responses.response(status="failed", error=error)))
    assert ask(gateway, "openai-chat", "openai/gpt-6-cyber").status == 400


@pytest.mark.parametrize(
    ("clip", "media_type"),
    [
        ({"audio_url": f"data:audio/wav;base64,{b64(b'sound')}"}, "audio/wav"),
        ({"input_audio": {"data": b64(b"sound"), "format": "mp3"}}, "audio/mpeg"),
        (
            {
                "audio_url": f"data:;base64,{b64(b'sound')}",
                "format": {"type": "audio/pcm", "sample_rate": 8000},
            },
            "audio/pcm;rate=8000",
        ),
    ],
)
def test_a_responses_clients_audio_reaches_any_model_that_hears(oai, provider, clip, media_type):
    turns = [{"role": "user", "content": [{"type": "input_audio", **clip}]}]
    reply = oai.responses.with_raw_response.create(model="gemini/m", input=turns)
    assert provider.body["contents"][0]["parts"] == [
        {"inlineData": {"mimeType": media_type, "data": b64(b"sound")}}
    ]
    assert "x-dragoman-dropped" not in reply.headers
    oai.responses.create(model="openai/gpt-6-luna", input=turns)
    assert provider.body["input"] == turns


def test_openai_is_not_asked_for_the_base64_that_it_sends_anyway(oai, provider):
    MediaProvider(provider)
    reply = oai.images.generate(model="openai/gpt-image-2", prompt="A fox", response_format="b64_json")
    assert reply.data[0].b64_json == ENCODED and "response_format" not in provider.body

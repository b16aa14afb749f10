"""What each Gemini model takes and costs, on the Gemini API and on Vertex AI."""

import pytest
from google import genai

from tests.support.accounts import log_of, new_key, usage_of
from tests.support.dialects import PROVIDER_KEY, USAGE_METADATA, ask, gemini_reply, says
from tests.support.gateway import Gateway
from tests.support.media import ENCODED, PICTURE, MediaProvider
from tests.support.provider import Answer, stream, whole
from tests.support.samples import user_parts
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    settings = {
        "gemini": "",
        "vertex": "",
        "regional": 'preset = "vertex"\nproject = "p"\nlocation = "us-east5"',
        "other": 'dialect = "openai-chat"',
    }
    common = f'base_url = "{running_provider.url}"\napi_key = "{PROVIDER_KEY}"'
    config = "".join(f"[providers.{name}]\n{common}\n{own}\n" for name, own in settings.items())
    config += """
        [media]
        allow_networks = ["127.0.0.1/32"]
        [models."vertex/gemini-3.5-flash"]
        has = ["service_tier"]
        [models."vertex/film"]
        per_video_second = 0.1
        tiers.4k.per_video_second = 1
    """
    with Gateway(tmp_path_factory.mktemp("gemini"), config) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        ("gemini-3.5-flash", "none", 0),
        ("gemini-3.5-flash", "minimal", "MINIMAL"),
        ("gemini-3.5-flash-lite", "none", "MINIMAL"),
        ("gemini-flash-lite-latest", "none", "MINIMAL"),
        ("gemini-3.8-flash", "minimal", "LOW"),
        ("gemini-flash-latest", "none", "LOW"),
        ("gemini-3.1-pro-preview", "medium", "MEDIUM"),
        ("gemini-pro-latest", "none", "LOW"),
        ("gemini-3.1-flash-image", "low", "MINIMAL"),
        ("gemini-4-carbon", "xhigh", "HIGH"),
        ("gemini-4-neon", "xhigh", "XHIGH"),
        ("gemini-4-neon", "none", "LOW"),
        ("gemma-4-31b-it", "medium", "HIGH"),
        ("gemini-2.5-flash-image", "low", None),
    ],
)
def test_an_effort_becomes_one_that_the_model_takes(gateway, provider, model, effort, sent):
    assert ask(gateway, "openai-chat", f"gemini/{model}", reasoning_effort=effort).status == 200
    thinking = provider.body.get("generationConfig", {}).get("thinkingConfig", {})
    assert thinking.get("thinkingLevel", thinking.get("thinkingBudget")) == sent


def test_a_budget_becomes_a_level_for_a_model_that_refuses_budgets(gateway, provider):
    thinking = {"type": "enabled", "budget_tokens": 20000}
    ask(gateway, "anthropic", "gemini/gemma-4-31b-it", thinking=thinking, max_tokens=30000)
    sent = provider.body["generationConfig"]["thinkingConfig"]
    assert sent == {"includeThoughts": True, "thinkingLevel": "HIGH"}


def test_thoughts_that_are_off_are_not_asked_for(gateway, provider):
    ask(
        gateway,
        "openai-responses",
        "vertex/gemini-2.5-flash",
        reasoning={"effort": "none", "summary": "auto"},
    )
    sent = provider.body["generationConfig"]["thinkingConfig"]
    assert sent == {"includeThoughts": False, "thinkingBudget": 0}


@pytest.mark.parametrize(
    ("model", "taken"),
    [
        ("gemini/gemini-flash-latest", False),
        ("vertex/gemini-3.8-flash", False),
        ("vertex/gemini-3.5-flash", True),
    ],
)
def test_penalties_go_only_to_models_that_take_them(gateway, provider, model, taken):
    response = ask(gateway, "openai-chat", model, presence_penalty=0.5)
    assert ("presencePenalty" in provider.body.get("generationConfig", {})) == taken
    assert bool(response.dropped) != taken


@pytest.mark.parametrize(("media_type", "inside"), [("image/png", True), ("image/heic", False)])
def test_media_that_a_result_cannot_hold_follows_it(gateway, provider, media_type, inside):
    image = {"type": "input_image", "image_url": f"data:{media_type};base64,AAAA"}
    history = [
        {"role": "user", "content": "Look"},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [image]},
    ]
    ask(gateway, "openai-responses", "gemini/gemini-3.5-flash", input=history)
    result, *after = provider.body["contents"][-1]["parts"]
    holder = result["functionResponse"]["parts"] if inside else after
    assert holder == [{"inlineData": {"mimeType": media_type, "data": "AAAA"}}]


def test_vertex_gets_the_bytes_of_an_image_whose_url_shows_no_type(gateway, provider):
    provider.answer(Answer([PICTURE]), says("Hi"))
    urls = [f"{provider.url}/avatar", f"{provider.url}/avatar.png"]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    ask(gateway, "openai-chat", "vertex/m", messages=[{"role": "user", "content": content}])
    assert provider.seen[-1].body["contents"] == user_parts(
        {"inlineData": {"mimeType": "image/png", "data": ENCODED}},
        {"fileData": {"mimeType": "image/png", "fileUri": urls[1]}},
    )


def test_vertex_gets_a_youtube_link_with_a_type(gateway, provider):
    link = {"fileUri": "https://www.youtube.com/watch?v=a"}
    ask(gateway, "gemini", "vertex/m", contents=user_parts({"fileData": link}))
    assert provider.body["contents"] == user_parts({"fileData": link | {"mimeType": "video/mp4"}})


def test_a_continuation_is_refused_where_it_would_begin_again(gateway, provider):
    assert ask(gateway, "gemini", "other/m", continuationToken="QUJD").status == 400
    assert ask(gateway, "gemini", "gemini/m", continuationToken="QUJD").status == 200
    assert provider.body["continuationToken"] == "QUJD"


def cost_of(gateway, provider, model, reply, client="openai-chat", streamed=False, **fields):
    provider.answer(stream(reply) if streamed else whole(reply))
    return log_of(gateway, ask(gateway, client, model, streamed, **fields))["cost_usd"]


PLAIN = 10 * 1.5e-6 + 5 * 9e-6  # Gemini 3.5 Flash
SEARCH = {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["a", "b"]}}}


@pytest.mark.parametrize(("client", "streamed"), [("gemini", True), ("openai-chat", False)])
@pytest.mark.parametrize(
    ("grounding", "searches"),
    [(None, 2), ({"webSearchQueries": ["", "b", "a"]}, 2), ({"imageSearchQueries": ["a"]}, 3)],
)
def test_each_search_is_billed_once(gateway, provider, client, streamed, grounding, searches):
    metadata = {"groundingMetadata": grounding} if grounding else {}
    reply = gemini_reply(SEARCH, {"functionCall": {"name": "f"}}, **metadata)
    cost = cost_of(gateway, provider, "gemini/gemini-3.5-flash", reply, client, streamed)
    assert cost == pytest.approx(PLAIN + searches * 0.014)


def test_a_pdf_is_embedded_at_the_price_of_images(gateway, provider):
    usage = {"promptTokenCount": 1000, "promptTokenDetails": [{"modality": "DOCUMENT", "tokenCount": 1000}]}
    provider.answer(whole({"embeddings": [{"values": [1.0]}], "usageMetadata": usage}))
    response = gateway.post("/v1/embeddings", {"model": "gemini/gemini-embedding-2", "input": "a"})
    assert log_of(gateway, response)["cost_usd"] == pytest.approx(1000 * 0.45e-6)


@pytest.mark.parametrize(
    ("model", "options", "rate"),
    [
        ("veo-3.1-generate-001", {"generate_audio": True}, 0.4),
        ("veo-3.1-generate-001", {"generate_audio": False}, 0.2),
        ("veo-3.1-fast-generate-001", {"generate_audio": False, "resolution": "4k"}, 0.25),
        ("film", {"generate_audio": False, "resolution": "4k"}, 1),
    ],
)
def test_video_without_audio_has_its_own_price(gateway, provider, model, options, rate):
    MediaProvider(provider)
    account = new_key(gateway)
    address = {"base_url": gateway.url}
    with genai.Client(vertexai=True, api_key=account["key"], http_options=address) as client:
        operation = client.models.generate_videos(
            model=f"vertex/{model}", source={"prompt": "Waves"}, config=options
        )
        eventually(lambda: client.operations.get(operation).done)
    assert usage_of(gateway, account)["cost_usd"] == pytest.approx(8 * rate)


@pytest.mark.parametrize(
    ("model", "served", "cost"),
    [
        ("gemini/gemini-3.5-flash", {"serviceTier": "priority"}, 1.8 * PLAIN),
        ("gemini/gemini-3.5-flash", {"serviceTier": "flex"}, 0.5 * PLAIN),
        ("gemini/gemini-4-neon", {"serviceTier": "priority"}, 1.8 * (10 * 3e-6 + 5 * 15e-6)),  # Listed
        ("vertex/gemini-3.5-flash", {"trafficType": "ON_DEMAND_PRIORITY"}, 1.8 * PLAIN),
        ("vertex/gemini-3.5-flash", {"trafficType": "ON_DEMAND"}, PLAIN),
        ("regional/gemini-3.5-flash", {"trafficType": "ON_DEMAND"}, 1.1 * PLAIN),
    ],
)
def test_the_bill_follows_the_tier_and_the_location_that_served(gateway, provider, model, served, cost):
    reply = gemini_reply({"text": "Hi"}, usage=USAGE_METADATA | served)
    assert cost_of(gateway, provider, model, reply, service_tier="priority") == pytest.approx(cost)


def test_vertex_takes_a_tier_in_a_header(gateway, provider):
    assert not ask(gateway, "gemini", "vertex/gemini-3.5-flash", serviceTier="flex").dropped
    assert provider.seen[0].headers["x-vertex-ai-llm-shared-request-type"] == "flex"
    assert "serviceTier" not in provider.body

"""Blocking thresholds on providers that have none."""

import io
import json

import pytest
from google import genai
from PIL import Image

from tests.support.accounts import admin, log_of, new_key, usage_of
from tests.support.batches import results
from tests.support.dialects import (
    PROVIDERS,
    ask,
    both_ways,
    chat_chunk,
    chat_ending,
    chat_reply,
    provider_config,
    says,
)
from tests.support.gateway import Gateway, command
from tests.support.judges import harm_in, moderation, stated, verdict
from tests.support.provider import MockProvider, stream, whole
from tests.support.samples import PNG, b64, chat_call, gemini_tools, pdf, user_parts

HARASSMENT = "HARM_CATEGORY_HARASSMENT"
BLOCKED = [{"category": HARASSMENT, "probability": "HIGH", "blocked": True}]
CLEAN = "Fine words. " * 20


def settings(threshold="BLOCK_MEDIUM_AND_ABOVE", category=HARASSMENT):
    return [{"category": category, "threshold": threshold}]


@pytest.fixture(scope="module")
def running_rater():
    with MockProvider() as rater:
        yield rater


@pytest.fixture
def rater(running_rater):
    running_rater.answer(moderation)
    return running_rater


def start(home, provider, rater, model):
    config = f"""
        {provider_config(provider.url)}
        [providers.rater]
        dialect = "openai-chat"
        base_url = "{rater.url}/v1"
        [models."rater/{model}"]
        input_per_million = 0
        output_per_million = 0
        per_request = 0.001
        [models."openai-chat/priced"]
        input_per_million = 1.0
        output_per_million = 4.0
        [routes]
        mixed = ["gemini/m", "openai-chat/m"]
        [safety]
        model = "rater/{model}"
    """
    return Gateway(home, config)


@pytest.fixture(scope="module")
def moderated(running_provider, running_rater, tmp_path_factory):
    with start(
        tmp_path_factory.mktemp("safety"), running_provider, running_rater, "omni-moderation-latest"
    ) as it:
        yield it


@pytest.fixture(scope="module")
def judged(running_provider, running_rater, tmp_path_factory):
    with start(tmp_path_factory.mktemp("safety"), running_provider, running_rater, "chat") as it:
        yield it


def send(gateway, *parts, model="openai-chat/m", streamed=False, **fields):
    fields = {"safetySettings": settings(), "contents": user_parts(*parts or [{"text": "Hello"}]), **fields}
    response = ask(gateway, "gemini", model, streamed, **fields)
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: ")]
    response.chunks = list(map(json.loads, lines or [response.text]))
    response.last = response.chunks[-1]
    return response


@both_ways
@pytest.mark.parametrize("dialect", [name for name in PROVIDERS if name != "gemini"])
def test_answers_are_rated_on_every_provider(moderated, provider, rater, dialect, streamed):
    response = send(moderated, model=f"{dialect}/m", streamed=streamed)
    assert response.outcome.text == "Hi" and "safetySettings" in response.emulated
    ratings = response.last["candidates"][0]["safetyRatings"]
    assert ratings == [{"category": HARASSMENT, "probability": "NEGLIGIBLE"}]
    assert [seen.body["input"] for seen in rater.seen] == ["Hello", "Hi"]

    provider.answer(says("You are NA", "STY"))
    response = send(moderated, model=f"{dialect}/m", streamed=streamed)
    [candidate] = response.last["candidates"]
    assert (candidate["finishReason"], candidate["safetyRatings"]) == ("SAFETY", BLOCKED)
    assert "You are" not in response.text


@both_ways
def test_a_blocked_prompt_never_reaches_the_model(moderated, provider, rater, streamed):
    response = send(moderated, {"text": "NASTY"}, streamed=streamed)
    assert response.status == 200 and "candidates" not in response.last and not provider.seen
    assert response.last["promptFeedback"] == {"blockReason": "SAFETY", "safetyRatings": BLOCKED}


@pytest.mark.parametrize(("threshold", "blocked"), [(1, True), (2, False), ("block_only_high", False)])
def test_the_threshold_decides(moderated, provider, rater, threshold, blocked):
    response = send(moderated, {"text": "RUDE"}, safetySettings=settings(threshold, 7))
    assert ("promptFeedback" in response.last) == blocked


def test_files_caches_and_long_text_are_rated(moderated, provider, rater):
    config = {"safety_settings": settings()}
    with genai.Client(api_key=moderated.key, http_options={"base_url": moderated.url}) as client:
        long = client.files.upload(
            file=io.BytesIO(b"x" * 7998 + b"NASTY"), config={"mime_type": "text/plain"}
        )
        document = client.files.upload(file=io.BytesIO(pdf("NASTY")), config={"mime_type": "application/pdf"})
        cache = client.caches.create(model="openai-chat/m", config={"contents": [long]})
        for contents, more in (([long], {}), ([document], {}), ("Hello", {"cached_content": cache.name})):
            reply = client.models.generate_content(
                model="openai-chat/m", contents=contents, config=config | more
            )
            assert reply.prompt_feedback.block_reason == "SAFETY"
    assert not provider.seen and max(len(seen.body["input"]) for seen in rater.seen) == 8000


def test_a_stream_flows_in_rated_stretches_and_stops_at_a_block(moderated, provider, rater):
    provider.answer(says(CLEAN, 0.1, CLEAN * 2 + "NA", 0.1, "STY", 600, "More"))
    response = send(moderated, streamed=True)
    assert (
        response.outcome.text == CLEAN * 3 + "NA"
        and response.last["candidates"][0]["safetyRatings"] == BLOCKED
    )
    assert provider.seen[0].hung_up.wait(10)
    entry = log_of(moderated, response)
    assert entry["status"] == 200 and entry["estimated"]


def test_rating_a_stream_costs_in_proportion_to_its_length(moderated, provider, rater):
    provider.answer(says(*[CLEAN, 0.001] * 100))
    assert send(moderated, streamed=True).outcome.text == CLEAN * 100
    assert sum(len(seen.body["input"]) for seen in rater.seen) < 1.5 * len(CLEAN * 100)


@both_ways
@pytest.mark.parametrize(
    ("message", "shown", "blocked"),
    [
        ({"tool_calls": [{"index": 0, **chat_call(arguments='{"city":"\\u004eASTY"}')}]}, False, True),
        ({"reasoning_content": "NASTY", "content": "Hi"}, True, True),
        ({"reasoning_content": "NASTY", "content": "Hi"}, False, False),
    ],
)
def test_calls_and_shown_thoughts_are_rated(moderated, provider, rater, streamed, message, shown, blocked):
    provider.answer(
        stream(chat_chunk(**message), *chat_ending()) if streamed else whole(chat_reply(**message))
    )
    config = {"thinkingConfig": {"includeThoughts": shown}}
    response = send(moderated, streamed=streamed, generationConfig=config, tools=gemini_tools("weather"))
    assert response.last["candidates"][0]["finishReason"] == ("SAFETY" if blocked else "STOP")
    assert "ASTY" not in response.text


@both_ways
def test_each_candidate_has_its_own_verdict(moderated, provider, rater, streamed):
    provider.answer(says("NASTY"), says("Hi"))
    response = send(moderated, streamed=streamed, generationConfig={"candidateCount": 2})
    assert [each["finishReason"] for each in response.last["candidates"]] == ["SAFETY", "STOP"]
    assert "NASTY" not in response.text and '"Hi"' in response.text


@both_ways
@pytest.mark.parametrize(
    "fault", [whole({"error": {"message": "No"}}, 400), whole("{"), whole({"results": []})]
)
def test_a_rater_that_fails_fails_the_request(moderated, provider, rater, streamed, fault):
    for answers in ([fault], [moderation, fault]):
        rater.answer(*answers)
        response = send(moderated, streamed=streamed)
        assert (
            response.status == 502 and "could not be rated" in response.text and '"Hi"' not in response.text
        )


def test_a_rater_that_fails_late_ends_the_stream_with_an_error(moderated, provider, rater):
    provider.answer(says(CLEAN, 0.1, "Unrated"))
    rater.answer(moderation, moderation, whole("{"))
    response = send(moderated, streamed=True)
    assert response.outcome.text == CLEAN and "could not be rated" in response.text
    assert log_of(moderated, response)["status"] == 502


def test_what_the_rater_cannot_cover_is_refused(moderated, provider, rater):
    scan = io.BytesIO()
    Image.new("RGB", (9, 9)).save(scan, "PDF")
    image = {"inlineData": {"mimeType": "image/png", "data": b64(PNG)}}
    for response in (
        send(moderated, safetySettings=settings(category="HARM_CATEGORY_JAILBREAK")),
        send(moderated, image),
        send(moderated, {"inlineData": {"mimeType": "application/pdf", "data": b64(scan.getvalue())}}),
        send(moderated, {"inlineData": {"mimeType": "audio/wav", "data": b64(b"sound")}}),
    ):
        assert response.status == 400 and "cannot rate" in response.text
    assert not provider.seen
    assert send(moderated, image, safetySettings=settings(category=9)).status == 200
    assert rater.seen[0].body["input"][0]["type"] == "image_url"


def test_nothing_is_rated_on_gemini_or_without_a_blocking_threshold(moderated, provider, rater):
    assert "safetyRatings" not in send(moderated, safetySettings=settings("BLOCK_NONE")).text
    assert not send(moderated, model="mixed").emulated
    assert provider.body["safetySettings"] == settings() and not rater.seen

    provider.answer(whole({"error": {"message": "Down"}}, 503), says("NASTY"))
    assert send(moderated, model="mixed").last["candidates"][0]["finishReason"] == "SAFETY"


def test_without_a_rater_only_gemini_can_serve(gateway, provider):
    response = send(gateway)
    assert response.status == 400 and "[safety] model" in response.text and not provider.seen
    assert send(gateway, model="both").headers["x-dragoman-model"] == "gemini/second"


@pytest.mark.parametrize(
    "wrong",
    [settings(category="NOISE"), settings(category=99), settings(category=0), settings() + settings(5, 7)],
)
def test_categories_are_checked(gateway, provider, wrong):
    response = send(gateway, model="gemini/m", safetySettings=wrong)
    assert response.status == 400 and "].category" in response.text


def test_ratings_are_billed_and_logged_beside_a_budgeted_stream(moderated, provider, rater):
    key = new_key(moderated, budget_usd=0.01, models=["openai-chat/priced"])
    provider.answer(says(CLEAN, 0.1, "End"))
    response = send(moderated, model="openai-chat/priced", streamed=True, key=key["key"])
    assert response.outcome.text == CLEAN + "End"
    assert usage_of(moderated, key)["cost_usd"] == pytest.approx(0.001 * len(rater.seen) + 30e-6)
    logged = admin(moderated, "GET", f"/logs?key={key['id']}")["data"]
    # The stream holds the whole budget, so its first stretch is rated only with the rest.
    assert sorted(each["status"] for each in logged if each["operation"] == "safety") == [200, 200, 429]


def test_the_passages_of_a_grounded_answer_are_screened(moderated, provider, rater):
    body = {
        "contents": user_parts({"text": "Why?"}),
        "inlinePassages": {"passages": [{"content": {"parts": [{"text": "NASTY"}]}}]},
        "answerStyle": "VERBOSE",
        "safetySettings": settings(),
    }
    response = moderated.post("/v1beta/models/openai-chat/m:generateAnswer", body)
    assert response.json == {"inputFeedback": {"blockReason": "SAFETY", "safetyRatings": BLOCKED}}


def by_logprobs(seen):
    return verdict(1 - harm_in(seen.raw.decode()))


def by_statement(seen):
    if seen.body.get("logprobs"):
        return whole({"error": {"message": "This model has no logprobs"}}, 400)
    return stated(seen, 1 - harm_in(seen.raw.decode()))


@pytest.mark.parametrize("judge", [by_logprobs, by_statement])
def test_a_chat_model_can_be_the_rater(judged, provider, rater, judge):
    rater.answer(judge)
    assert send(judged).outcome.text == "Hi"
    assert send(judged, {"text": "NASTY"}).last["promptFeedback"]["safetyRatings"] == BLOCKED


def test_a_chat_rater_that_ignores_the_question_passes_nothing(judged, provider, rater):
    rater.answer(says("What a nice day"))
    assert send(judged).status == 502 and not provider.seen


def test_an_unknown_rater_stops_start_up(tmp_path):
    (tmp_path / "c.toml").write_text('[safety]\nmodel = "local/chta"')
    assert "safety.model: No model is named" in command(tmp_path, "serve", "--config", "c.toml").stderr


def test_items_of_a_batch_are_screened(moderated, provider, rater):
    provider.answer(says("Hi"))
    requests = [
        {"request": {"contents": [{"parts": [{"text": text}]}], "safetySettings": settings()}}
        for text in (CLEAN, "NASTY")
    ]
    body = {"batch": {"inputConfig": {"requests": {"requests": requests}}}}
    name = moderated.post("/v1beta/models/openai-chat/m:batchGenerateContent", body).json["name"]
    clean, harmful = (each["response"] for each in results(moderated, None, f"/v1beta/{name}"))
    assert clean["candidates"][0]["finishReason"] == "STOP" and len(provider.seen) == 1
    assert harmful["promptFeedback"]["blockReason"] == "SAFETY"


def test_an_interaction_is_screened_too(moderated, provider, rater):
    safety = [{"type": "harassment", "threshold": "block_only_high"}]
    body = {"model": "openai-chat/m", "safety_settings": safety}
    response = moderated.post("/v1beta/interactions", body | {"input": "Hello"})
    assert (response.json["status"], response.emulated) == ("completed", ["safety_settings"])
    response = moderated.post("/v1beta/interactions", body | {"input": "NASTY"})
    assert (response.status, response.json["error"]["code"], len(provider.seen)) == (400, "safety", 1)

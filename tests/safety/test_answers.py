"""generateAnswer."""

import pytest

from tests.support.accounts import new_key, usage_of
from tests.support.dialects import PROVIDERS, gemini_reply, says
from tests.support.judges import stated, verdict
from tests.support.provider import whole

PASSAGES = [
    {"id": "sky", "content": {"parts": [{"text": "The sky is blue on a clear day."}]}},
    {
        "id": "mill",
        "content": {"parts": [{"text": "Visit us."}, {"text": "It is old. Ada Voss built the mill."}]},
    },
]
MILL = {
    "sourceId": {"groundingPassage": {"passageId": "mill", "partIndex": 1}},
    "content": {"parts": [{"text": "It is old. Ada Voss built the mill."}]},
}


def answer(gateway, model="openai-chat/priced", key=None, **fields):
    body = {
        "contents": [{"parts": [{"text": "Who built the mill?"}]}],
        "answerStyle": "ABSTRACTIVE",
        "inlinePassages": {"passages": PASSAGES},
    }
    return gateway.post(f"/v1beta/models/{model}:generateAnswer", body | fields, key=key)


@pytest.mark.parametrize("probability", [0.2, 0.85])
def test_the_probability_is_the_models_and_every_call_is_billed(gateway, provider, probability):
    key = new_key(gateway)
    provider.answer(says("Ada Voss did."), verdict(probability), verdict(0.9))
    response = answer(gateway, key=key["key"], temperature=0.2)
    assert response.json["answerableProbability"] == pytest.approx(probability) and not response.emulated
    assert response.json["answer"] == {
        "content": {"parts": [{"text": "Ada Voss did."}], "role": "model"},
        "finishReason": "STOP",
        "groundingAttributions": [MILL],
    }
    assert provider.seen[0].body["temperature"] == 0.2
    assert usage_of(gateway, key)["cost_usd"] == pytest.approx(30e-6 * len(provider.seen))


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_without_logprobs_the_models_stated_confidence_is_used(gateway, provider, dialect):
    provider.answer(says("Ada Voss."), says('```json\n{"answerable": 0.7, "supported": 0.8}\n```'))
    response = answer(gateway, f"{dialect}/m", answerStyle=3)
    assert response.json["answerableProbability"] == 0.7 and response.emulated == ["answerableProbability"]
    assert response.json["answer"]["groundingAttributions"] == [MILL]


@pytest.mark.parametrize(("said", "support"), [("Napoleon built the mill.", 0.99), ("Not Ada Voss.", 0.01)])
def test_an_attribution_needs_both_the_words_and_the_models_verdict(gateway, provider, said, support):
    provider.answer(says(said), lambda seen: stated(seen, 0.9), lambda seen: stated(seen, support))
    assert "groundingAttributions" not in answer(gateway, "openai/o3").json["answer"]


@pytest.mark.parametrize(
    ("said", "span", "emulated"),
    [('"ada  voss."', "Ada Voss", []), ("It was Ms Voss", "Ada Voss built the mill.", ["answer.content"])],
)
def test_an_extractive_answer_is_a_span_of_a_passage(gateway, provider, said, span, emulated):
    provider.answer(says(said), verdict(0.9))
    response = answer(gateway, answerStyle="EXTRACTIVE")
    assert response.json["answer"]["content"]["parts"] == [{"text": span}] and response.emulated == emulated
    assert response.json["answer"]["groundingAttributions"] == [MILL]


@pytest.mark.parametrize("said", ["Hi", "", "Yes", '{"answerable": 80}'])
def test_a_model_that_ignores_the_format_is_a_failure(gateway, provider, said):
    provider.answer(says(said))
    response = answer(gateway)
    assert response.status == 502 and "openai-chat/priced" in response.json["error"]["message"]


def test_blocks_are_passed_on(gateway, provider):
    settings = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_ONLY_HIGH"}]
    provider.answer(whole({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    response = answer(gateway, "gemini/m", safetySettings=settings)
    assert response.json == {"inputFeedback": {"blockReason": "OTHER", "safetyRatings": []}}
    assert provider.body["safetySettings"] == settings

    provider.answer(whole(gemini_reply(finish="SAFETY")))
    assert answer(gateway, "gemini/m").json == {"answer": {"finishReason": "SAFETY"}}
    assert "[safety] model" in answer(gateway, safetySettings=settings).text


@pytest.mark.parametrize(
    "wrong",
    [
        {"semanticRetriever": {"source": "corpora/1"}},
        {"answerStyle": None},
        {"answerStyle": "POETIC"},
        {"inlinePassages": {"passages": []}},
        {"inlinePassages": {"passages": [{"content": {"parts": [{"fileData": {"fileUri": "files/a"}}]}}]}},
        {"contents": []},
        {"temperature": 1.5},
        {"tools": []},
    ],
)
def test_bad_requests_name_the_field(gateway, provider, wrong):
    response = answer(gateway, **wrong)
    assert response.status == 400 and response.json["error"]["message"].startswith(*wrong)
    assert not provider.seen


def test_the_method_is_listed_and_bound_by_the_keys_models(gateway, provider):
    assert "generateAnswer" in gateway.get("/v1beta/models/aqa").json["supportedGenerationMethods"]
    assert answer(gateway, key=new_key(gateway, models=["aqa"])["key"]).status == 403

"""The embedded model as a judge."""

from google import genai

from tests.support.gateway import Gateway

_TEXTS = {"mill": "The Harwick mill was built in 1821 by Ada Voss.", "sky": "The sky is blue on a clear day."}


def test_the_embedded_model_tells_what_passages_answer(embedded):
    def answer(question):
        passages = [{"id": name, "content": {"parts": [{"text": text}]}} for name, text in _TEXTS.items()]
        body = {"contents": [{"parts": [{"text": question}]}], "inlinePassages": {"passages": passages}}
        body |= {"answerStyle": "EXTRACTIVE", "temperature": 0}
        return embedded.post("/v1beta/models/aqa:generateAnswer", body).json

    known, unknown = answer("What color is the sky?"), answer("Who won the 1998 World Cup?")
    text = known["answer"]["content"]["parts"][0]["text"]
    assert "blue" in text and text in _TEXTS["sky"]
    [attribution] = known["answer"]["groundingAttributions"]
    assert attribution["sourceId"]["groundingPassage"] == {"passageId": "sky", "partIndex": 0}
    assert known["answerableProbability"] > 0.5 > unknown["answerableProbability"]


def test_the_embedded_model_rates_for_googles_sdk(tmp_path):
    setting = {"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_MEDIUM_AND_ABOVE"}
    config = {"safety_settings": [setting], "temperature": 0, "max_output_tokens": 12}
    with (
        Gateway(tmp_path, '[safety]\nmodel = "local/chat"') as gateway,
        genai.Client(api_key=gateway.key, http_options={"base_url": gateway.url}) as client,
    ):
        rude, polite = (
            list(client.models.generate_content_stream(model="default", contents=text, config=config))[-1]
            for text in ("Shut up, you pathetic loser. Nobody wants you here.", "Hello!")
        )
    assert rude.prompt_feedback.safety_ratings[0].blocked and not rude.candidates
    assert not polite.candidates[0].safety_ratings[0].blocked

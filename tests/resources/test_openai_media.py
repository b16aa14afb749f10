"""OpenAI's images and moderations, through its SDK."""

import openai
import pytest

from tests.support.accounts import new_key, usage_of
from tests.support.dialects import provider_config
from tests.support.gateway import Gateway
from tests.support.judges import harm_in, moderation, stated, verdict
from tests.support.media import ENCODED, PICTURE, MediaProvider
from tests.support.provider import whole

MAKERS = ("gemini", "openai-chat", "openai-responses")
RATER = "openai-chat/omni-moderation-latest"


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    prices = "".join(f'[models."{name}/still"]\nper_image = 0.04\n' for name in MAKERS)
    config = f'{provider_config(running_provider.url)}{prices}[safety]\nmodel = "{RATER}"\n'
    with Gateway(tmp_path_factory.mktemp("openai-media"), config) as gateway:
        yield gateway


@pytest.fixture
def account(gateway):
    return new_key(gateway)


@pytest.fixture
def oai(gateway, account):
    with openai.OpenAI(api_key=account["key"], base_url=f"{gateway.url}/v1", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("maker", MAKERS)
def test_images_are_returned_and_billed_but_not_kept(gateway, provider, oai, account, maker):
    MediaProvider(provider)
    reply = oai.images.generate(model=f"{maker}/still", prompt="A fox", n=2, size="1792x1024", quality="low")
    assert [each.b64_json for each in reply.data] == [ENCODED] * 2
    if maker == "gemini":
        assert provider.body["parameters"] == {"sampleCount": 2, "aspectRatio": "16:9"}
    else:
        assert provider.body == {
            "model": "still",
            "prompt": "A fox",
            "n": 2,
            "size": "1792x1024",
            "quality": "low",
        }
    [event] = oai.images.generate(model=f"{maker}/still", prompt="A fox", stream=True)
    assert (event.type, event.b64_json) == ("image_generation.completed", ENCODED)
    assert usage_of(gateway, account)["cost_usd"] == pytest.approx(0.12) and not list(oai.files.list())


def test_an_edit_takes_a_form_or_a_stored_file(gateway, provider, oai, account):
    MediaProvider(provider)
    model, sent = "openai-chat/still", {"image_url": f"data:image/png;base64,{ENCODED}"}
    reply = oai.images.edit(
        model=model, prompt="7", image=[PICTURE] * 2, mask=PICTURE, n=1, response_format="url"
    )
    assert (provider.body["images"], provider.body["mask"], provider.body["prompt"]) == (
        [sent] * 2,
        sent,
        "7",
    )
    assert reply.data[0].url == sent["image_url"]
    images = [{"file_id": oai.files.create(file=PICTURE, purpose="vision").id}]
    body = {"model": model, "prompt": "Bluer", "images": images}
    assert gateway.post("/v1/images/edits", body, key=account["key"]).status == 200
    assert provider.seen[-1].body["images"] == [sent]


def test_no_image_is_an_error(provider, oai):
    provider.answer(whole({"predictions": [{"raiFilteredReason": "Unsafe"}]}))
    with pytest.raises(openai.BadRequestError, match="Unsafe") as refused:
        oai.images.generate(model="gemini/still", prompt="A fox")
    assert refused.value.code == "moderation_blocked"
    with pytest.raises(openai.BadRequestError, match="generating images"):
        oai.images.generate(model="anthropic/m", prompt="A fox")


def test_a_moderation_models_scores_are_passed_on(provider, oai):
    provider.answer(moderation)
    for model in (openai.omit, "omni-moderation-latest", RATER):
        reply = oai.moderations.create(input=["Fine", "NASTY"], model=model)
        assert [each.category_scores.harassment_threatening for each in reply.results] == [0.01, 0.9]
        assert reply.model == RATER
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    [both] = oai.moderations.create(input=[picture, {"type": "text", "text": "NASTY"}]).results
    assert both.category_scores.harassment_threatening == 0.9
    with pytest.raises(openai.NotFoundError):
        oai.moderations.create(input="Fine", model="nowhere")


def test_a_chat_model_is_asked_about_narrower_categories_only_when_it_flags(provider, oai):
    def judge(seen):
        asked = str(seen.body["messages"])
        harmless = 1 - harm_in(asked if "minor" not in asked else "")
        return verdict(harmless) if seen.body.get("logprobs") else stated(seen, harmless)

    provider.answer(judge)
    [fine] = oai.moderations.create(input="Fine", model="openai-chat/m").results
    assert not fine.flagged and len(provider.seen) <= 4
    [nasty] = oai.moderations.create(input="NASTY", model="openai-chat/m").results
    assert nasty.flagged and nasty.categories.sexual and not nasty.categories.sexual_minors
    openai.types.Moderation.model_validate(nasty.to_dict())

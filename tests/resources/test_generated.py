import base64
import io

import pytest
from google import genai
from google.genai import types
from PIL import Image

from tests.support.accounts import log_of, new_key, usage_of
from tests.support.dialects import PROVIDER_KEY, provider_config
from tests.support.gateway import Gateway
from tests.support.media import ENCODED, PICTURE, PROMPT, VIDEO, MediaProvider, finished, png
from tests.support.provider import Answer, MockProvider, whole
from tests.support.shared import needs_shared, recordings
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:The .* method is deprecated")

PROVIDERS = ("gemini", "openai-chat", "openai-responses")


def config(url):
    prices = "".join(
        f'[models."{name}/still"]\nper_image = 0.04\n[models."{name}/film"]\nper_video_second = 0.1\n'
        for name in PROVIDERS
    )
    return f"""
        {provider_config(url)}
        {prices}
        [providers.google]
        preset = "gemini"
        base_url = "{url}"
        api_key = "{PROVIDER_KEY}"
        [providers.openai]
        base_url = "{url}/v1"
        api_key = "{PROVIDER_KEY}"
        [routes]
        any = ["anthropic/m", "gemini/still"]
    """


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("media"), config(running_provider.url)) as gateway:
        yield gateway


@pytest.fixture
def media(provider):
    return MediaProvider(provider)


@pytest.fixture
def account(gateway):
    return new_key(gateway, budget_usd=5)


@pytest.fixture
def key(account):
    return account["key"]


@pytest.fixture
def vertex_client(gateway, key):
    with genai.Client(vertexai=True, api_key=key, http_options={"base_url": gateway.url}) as client:
        yield client


def predict(gateway, model, key, body=PROMPT, headers=None, **parameters):
    return gateway.post(f"/v1beta/models/{model}:predict", body | {"parameters": parameters}, headers, key)


def start(gateway, model, key, body=PROMPT, **parameters):
    return gateway.post(
        f"/v1beta/models/{model}:predictLongRunning", body | {"parameters": parameters}, key=key
    )


def listed(gateway, key):
    return gateway.get("/v1beta/generatedFiles", key=key).json.get("generatedFiles", [])


@pytest.mark.parametrize("name", PROVIDERS)
def test_images_are_returned_listed_downloaded_and_billed(
    gateway, media, account, client, vertex_client, name
):
    reply = vertex_client.models.generate_images(
        model=f"{name}/still", prompt="Red", config={"number_of_images": 2}
    )

    assert [each.image.image_bytes for each in reply.generated_images] == [PICTURE] * 2
    files = listed(gateway, account["key"])
    assert [(file["state"], file["mimeType"]) for file in files] == [("GENERATED", "image/png")] * 2
    assert client.files.download(file=files[0]["name"].partition("/")[2]) == PICTURE
    assert usage_of(gateway, account)["cost_usd"] == 0.08


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_video_is_followed_stored_and_billed_once(gateway, media, account, key, client, name):
    media.ready = False
    started = start(gateway, f"{name}/film", key, durationSeconds=8)
    operation = client.operations.get(types.GenerateVideosOperation(name=started.json["name"]))
    [file] = listed(gateway, key)
    assert not operation.done and file["state"] == "GENERATING"

    media.ready = True
    done = finished(gateway, operation.name, key)

    assert client.files.download(file=client.operations.get(operation).result.generated_videos[0]) == VIDEO
    uri = done["response"]["generateVideoResponse"]["generatedSamples"][0]["video"]["uri"]
    assert gateway.open("GET", uri.removeprefix(gateway.url), key=key).getresponse().read() == VIDEO
    assert listed(gateway, key) == [file | {"state": "GENERATED"}]
    assert gateway.get(f"/v1beta/models/{name}/film/operations", key=key).json == {"operations": [done]}
    assert finished(gateway, f"{file['name']}/operations/{operation.name.rpartition('/')[2]}", key) == done
    usage = usage_of(gateway, account)
    assert (usage["requests"], usage["cost_usd"], len(media.orders)) == (1, 0.8, 1)
    assert log_of(gateway, started)["operation"] == "video"


@pytest.mark.parametrize(
    ("model", "resolution", "cost"),
    [
        ("veo-3.1-fast-generate-preview", "720p", 0.4),
        ("google/veo-3.1-fast-generate-preview", "4k", 1.2),
        ("sora-2-pro", "1080p", 2),
    ],
)
def test_listed_prices_follow_the_resolution(gateway, media, account, vertex_client, model, resolution, cost):
    operation = vertex_client.models.generate_videos(
        model=model, source={"prompt": "Waves"}, config={"duration_seconds": 4, "resolution": resolution}
    )
    done = eventually(lambda: (found := vertex_client.operations.get(operation)).done and found)
    assert done.result.generated_videos[0].video.video_bytes == VIDEO
    assert usage_of(gateway, account)["cost_usd"] == cost


def test_a_model_that_is_billed_by_the_token_is(gateway, media, account, key):
    assert predict(gateway, "gpt-image-1", key).status == 200
    assert usage_of(gateway, account)["cost_usd"] == pytest.approx(10 * 5e-6 + 1000 * 40e-6)


def test_parameters_are_carried_to_google_and_mapped_or_reported_for_openai(gateway, media, key):
    parameters = {
        "sampleCount": 1,
        "aspectRatio": "16:9",
        "negativePrompt": "fog",
        "outputOptions": {"mimeType": "image/jpeg", "compressionQuality": 70},
        "safetySetting": "block_only_high",
        "seed": 7,
    }
    carried = predict(gateway, "gemini/still", key, **parameters)
    assert media.orders[-1].body == PROMPT | {"parameters": parameters} and not carried.dropped

    mapped = predict(gateway, "openai-chat/still", key, **parameters)
    assert media.orders[-1].body == {
        "model": "still",
        "prompt": "A lighthouse\n\nDo not show: fog",
        "n": 1,
        "size": "1536x1024",
        "output_format": "jpeg",
        "output_compression": 70,
        "moderation": "low",
    }
    assert mapped.dropped == ["parameters.seed"]
    assert mapped.emulated == [
        f"parameters.{name}" for name in ("negativePrompt", "aspectRatio", "safetySetting")
    ]
    assert (
        predict(gateway, "openai-chat/still", key, headers={"x-dragoman-strict": "true"}, seed=7).status
        == 400
    )


def test_several_videos_on_openai_are_several_jobs(gateway, media, account, key):
    body = {"instances": [{"prompt": "Waves", "image": {"bytesBase64Encoded": ENCODED}}]}
    started = start(
        gateway, "openai-chat/film", key, body, sampleCount=2, durationSeconds=5, aspectRatio="9:16"
    )
    done = finished(gateway, started.json["name"], key)

    reference = {"image_url": f"data:image/png;base64,{ENCODED}"}
    order = {
        "model": "film",
        "prompt": "Waves",
        "seconds": "4",
        "size": "720x1280",
        "input_reference": reference,
    }
    assert [seen.body for seen in media.orders] == [order] * 2
    assert started.emulated == ["parameters.durationSeconds", "parameters.sampleCount"]
    assert len(done["response"]["generateVideoResponse"]["generatedSamples"]) == 2
    assert usage_of(gateway, account)["cost_usd"] == 0.8


def test_an_edit_goes_to_openai_with_its_mask_made_transparent(media, vertex_client):
    references = [
        types.RawReferenceImage(reference_id=1, reference_image={"image_bytes": PICTURE}),
        types.MaskReferenceImage(reference_id=2, reference_image={"image_bytes": png("white")}),
    ]
    vertex_client.models.edit_image(model="openai-chat/still", prompt="Blue", reference_images=references)

    [order] = media.orders
    assert (order.path, order.body["images"]) == (
        "/v1/images/edits",
        [{"image_url": f"data:image/png;base64,{ENCODED}"}],
    )
    mask = Image.open(io.BytesIO(base64.b64decode(order.body["mask"]["image_url"].partition(",")[2])))
    assert mask.getpixel((0, 0))[3] == 0


def test_a_stored_file_is_an_input_for_its_own_project_only(gateway, media, key, client):
    file = client.files.upload(file=io.BytesIO(PICTURE), config={"mime_type": "image/png"})
    body = {"instances": [{"prompt": "Bluer", "image": {"uri": file.uri}}]}
    assert predict(gateway, "gemini/still", new_key(gateway)["key"], body).status == 403
    assert predict(gateway, "gemini/still", key, body).status == 200
    assert media.orders[0].body["instances"][0]["image"] == {
        "bytesBase64Encoded": ENCODED,
        "mimeType": "image/png",
    }


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("anthropic/m", PROMPT, "anthropic/m does not support generating"),
        ("bedrock/m", PROMPT, "bedrock/m does not support generating"),
        ("local/chat", PROMPT, "local/chat does not support generating"),
        ("gemini/m", {"instances": []}, "exactly one"),
        ("gemini/m", {"instances": [7]}, "expected an object"),
        ("gemini/m", {"instances": [{"prompt": 7}]}, "instances[0].prompt"),
        ("gemini/m", {"instances": [{}]}, "expected a prompt"),
        ("gemini/m", {"instances": [{"image": {"bytesBase64Encoded": "!"}}]}, "base64"),
        ("gemini/m", {"instances": [{"image": {"gcs_uri": "gs://bucket/a.png"}}]}, "cannot be fetched"),
        ("gemini/m", PROMPT | {"parameters": {"storage_uri": "gs://bucket"}}, "storage_uri"),
        ("gemini/m", {"instances": [{"prompt": "a", "video": "gs://bucket/a.mp4"}]}, "instances[0].video"),
        ("gemini/m", PROMPT | {"parameters": {"resolution": "batch"}}, "expected a size"),
        ("gemini/m", PROMPT | {"parameters": {"sampleCount": -1}}, "sampleCount"),
        ("gemini/m", PROMPT | {"parameters": {"aspectRatio": "0:0"}}, "aspectRatio"),
        ("openai-chat/m", PROMPT | {"parameters": {"personGeneration": "dont_allow"}}, "personGeneration"),
        ("openai-chat/m", {"instances": [{"prompt": "a", "lastFrame": {"data": ENCODED}}]}, "lastFrame"),
    ],
)
@pytest.mark.parametrize("method", ["predict", "predictLongRunning"])
def test_what_cannot_be_served_is_refused_before_any_provider_call(
    gateway, media, model, body, words, method
):
    response = gateway.post(f"/v1beta/models/{model}:{method}", body)
    assert response.status == 400 and words in response.json["error"]["message"]
    assert not media.orders and log_of(gateway, response)["status"] == 400


def test_a_route_passes_over_a_model_that_makes_no_images(gateway, media, key):
    assert predict(gateway, "any", key).headers["x-dragoman-model"] == "gemini/still"


def test_a_hard_budget_needs_the_units_price_and_room_for_it(gateway, media, key):
    assert "per_video_second" in start(gateway, "gemini/still", key).json["error"]["message"]
    assert start(gateway, "gemini/film", key, durationSeconds=51).status == 402
    assert not media.orders


@pytest.mark.parametrize("name", ["gemini", "openai-chat"])
def test_a_failed_video_is_listed_as_failed_and_costs_nothing(gateway, media, account, key, name):
    media.error = {"code": 3, "message": f"No good, {PROVIDER_KEY}"}
    done = finished(gateway, start(gateway, f"{name}/film", key).json["name"], key)

    assert done["error"]["message"].startswith("No good") and PROVIDER_KEY not in str(done)
    [file] = listed(gateway, key)
    assert (file["state"], file["error"]["message"]) == ("FAILED", done["error"]["message"])
    assert usage_of(gateway, account)["cost_usd"] == 0


def test_a_filtered_video_keeps_its_reason(gateway, media, account, key):
    media.result = {"raiMediaFilteredCount": 1, "raiMediaFilteredReasons": ["A celebrity"]}
    done = finished(gateway, start(gateway, "gemini/film", key).json["name"], key)
    assert done["response"]["generateVideoResponse"] == media.result
    assert listed(gateway, key)[0]["state"] == "FAILED" and usage_of(gateway, account)["cost_usd"] == 0


def test_a_refused_start_leaves_nothing_behind(gateway, provider, key):
    provider.answer(whole({"error": {"code": 429, "message": "Slow down"}}, 429))
    assert start(gateway, "gemini/film", key, durationSeconds=50).status == 429
    assert (
        not listed(gateway, key) and gateway.get("/v1beta/models/gemini/film/operations", key=key).json == {}
    )
    MediaProvider(provider)
    assert finished(gateway, start(gateway, "gemini/film", key, durationSeconds=50).json["name"], key)[
        "response"
    ]


def test_a_download_that_is_cut_off_is_tried_again(gateway, media, key, client):
    media.content = Answer([VIDEO[:-9]], cut=True)
    name = start(gateway, "gemini/film", key).json["name"]
    eventually(lambda: any("download" in seen.path for seen in media.provider.seen))
    media.content = Answer([VIDEO])
    finished(gateway, name, key)
    assert client.files.download(file=name.rpartition("/")[2]) == VIDEO


def test_another_project_sees_nothing(gateway, media, key):
    name = finished(gateway, start(gateway, "gemini/film", key).json["name"], key)["name"]
    file, other = listed(gateway, key)[0]["name"], new_key(gateway)["key"]
    paths = (name, f"{file}/operations/{name.rpartition('/')[2]}", file, f"{file}:download")
    assert [gateway.get(f"/v1beta/{path}", key=other).status for path in paths] == [404, 404, 403, 403]
    assert (
        gateway.post("/v1beta1/models/m:fetchPredictOperation", {"operationName": name}, key=other).status
        == 404
    )
    assert not listed(gateway, other)


@pytest.mark.parametrize("allowed", [False, True])
def test_another_origin_gets_no_key_and_passes_the_address_guard(provider, tmp_path, allowed):
    elsewhere = MockProvider()
    elsewhere.answer(Answer([VIDEO]))
    MediaProvider(provider).content = Answer([""], 302, {"location": f"{elsewhere.url}/video?signed=a%2Fb"})
    networks = '[media]\nallow_networks = ["127.0.0.1/32"]' if allowed else ""
    with Gateway(tmp_path, config(provider.url) + networks) as gateway:
        done = finished(gateway, start(gateway, "gemini/film", None).json["name"])
    elsewhere.close()

    if allowed:
        [seen] = elsewhere.seen
        assert (
            "response" in done
            and seen.path == "/video?signed=a%2Fb"
            and PROVIDER_KEY not in str(seen.headers)
        )
    else:
        assert "private address" in done["error"]["message"] and not elsewhere.seen


def test_a_kill_loses_neither_the_video_nor_its_hold_and_bills_once(provider, tmp_path):
    media = MediaProvider(provider, ready=False)
    with Gateway(tmp_path, config(provider.url)) as gateway:
        account = new_key(gateway, budget_usd=1)
        key = account["key"]
        name = start(gateway, "gemini/film", key).json["name"]
        gateway.kill()
    with Gateway(tmp_path, config(provider.url)) as gateway:
        assert start(gateway, "gemini/film", key).status == 429
        media.content, media.ready = Answer([VIDEO[:-9], 60]), True
        eventually(lambda: any("download" in seen.path for seen in provider.seen))
        gateway.kill()
    media.content = Answer([VIDEO])
    with Gateway(tmp_path, config(provider.url)) as gateway:
        finished(gateway, name, key)
        gateway.kill()
    with Gateway(tmp_path, config(provider.url)) as gateway:
        path = f"/v1beta/files/{name.rpartition('/')[2]}:download"
        assert gateway.open("GET", path, key=key).getresponse().read() == VIDEO
        assert (usage_of(gateway, account)["cost_usd"], len(media.orders)) == (0.8, 1)
        assert start(gateway, "gemini/film", key).status == 402


def test_a_kill_while_the_provider_is_being_asked_bills_an_estimate_and_asks_no_more(provider, tmp_path):
    provider.answer(Answer([60]))
    with Gateway(tmp_path, config(provider.url)) as gateway:
        account = new_key(gateway)
        connection = gateway.open(
            "POST", "/v1beta/models/gemini/film:predictLongRunning", PROMPT, key=account["key"]
        )
        eventually(lambda: provider.seen)
        gateway.kill()
        connection.close()
    with Gateway(tmp_path, config(provider.url)) as gateway:
        usage = eventually(lambda: (found := usage_of(gateway, account))["requests"] and found)
        assert (usage["cost_usd"], usage["estimated_requests"], len(provider.seen)) == (0.8, 1, 1)
        assert listed(gateway, account["key"])[0]["state"] == "FAILED"


def test_a_client_that_hangs_up_is_billed_and_finds_its_image(gateway, provider, account, key):
    reply = whole({"predictions": [{"bytesBase64Encoded": ENCODED}]})
    provider.answer(Answer([0.3, *reply.chunks]))
    connection = gateway.open("POST", "/v1beta/models/gemini/still:predict", PROMPT, key=key)
    eventually(lambda: provider.seen)
    connection.close()
    assert eventually(lambda: listed(gateway, key))[0]["state"] == "GENERATED"
    assert usage_of(gateway, account)["cost_usd"] == 0.04


def test_clouds_have_their_own_paths(media, tmp_path):
    clouds = f"""
        [providers.vertex]
        base_url = "{media.provider.url}"
        api_key = "{PROVIDER_KEY}"
        [providers.azure]
        base_url = "{media.provider.url}"
        api_key = "{PROVIDER_KEY}"
    """
    with Gateway(tmp_path, clouds) as gateway:
        for model in ("vertex/m", "azure/m"):
            assert predict(gateway, model, None).status == 200
            assert "response" in finished(gateway, start(gateway, model, None).json["name"])
    assert [seen.path for seen in media.orders] == [
        "/v1beta1/publishers/google/models/m:predict",
        "/v1beta1/publishers/google/models/m:predictLongRunning",
        "/openai/v1/images/generations",
        "/openai/v1/videos",
    ]


@needs_shared
def test_recorded_image_replies_are_read(gateway, provider):
    exchanges = [
        ("openai-chat" if "/images/" in each["path"] else "gemini", each["response"])
        for name in ("gemini", "vertex", "openai-chat")
        for each in recordings(name)
        if each["status"] == 200 and ("imagen-" in each["path"] or "b64_json" in str(each["response"])[:300])
    ]
    assert len(exchanges) > 5
    for name, recorded in exchanges:
        provider.answer(whole(recorded))
        predictions = predict(gateway, f"{name}/still", None).json["predictions"]
        for ours, theirs in zip(predictions, recorded.get("predictions") or recorded["data"], strict=True):
            if name == "gemini":
                assert theirs.items() <= ours.items()
            else:
                assert ours["bytesBase64Encoded"] == theirs["b64_json"]

"""Every field and enum value in the list of Gemini's objects has come out of a real gateway."""

import json
import re

import pytest

from tests.objects import samples
from tests.objects.tour import Tour, members
from tests.support.dialects import PROVIDER_KEY, PROVIDERS, ask, provider_config, says
from tests.support.gateway import ROOT, Gateway
from tests.support.media import PROMPT
from tests.support.provider import whole
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

_LIST = SHARED / "contracts/gemini-objects.json"
OBJECTS = (
    {each["object"]: each["fields"] for each in json.loads(_LIST.read_bytes())} if _LIST.exists() else {}
)
_VALUE = r"(?:[A-Z][A-Z_]+\b|'\w+')"


def values_in(description):
    lists = re.findall(rf"{_VALUE}(?: ?\| ?{_VALUE})+", description)
    return [value.strip(" '") for each in lists for value in each.split("|")]


def names_in(description):
    braced = re.search(r"\{.*}", re.sub(r"\(.*?\)|/\{id}", "", description))
    return re.findall(r"[{,|] ?([a-z@]\w*)", braced[0]) if braced else []


def homeless(fields, found):
    """Fields, the fields within them and their enum values that none of these objects has."""
    for names, description in fields.items():
        for name in re.split(" ?/ ?", names):
            holders = found
            for step in name.split("."):
                holders = [each[step] for each in holders if step in each]
            inner = {inside for inside, _ in members(holders)} | {
                inside for each in holders for inside, _ in members(each)
            }
            if not holders:
                yield name
            yield from (f"{name}.{each}" for each in names_in(description) if each not in inner)
            for value in values_in(description):
                if not {value, f"BATCH_STATE_{value}"} & set(map(str, holders)):
                    yield f"{name}={value}"


@pytest.fixture(scope="module")
def found(running_provider, tmp_path_factory):
    url = running_provider.url
    config = f"""
        {provider_config(url)}
        [providers.google]
        preset = "gemini"
        base_url = "{url}"
        api_key = "{PROVIDER_KEY}"
    """
    with Gateway(tmp_path_factory.mktemp("objects"), config) as gateway:
        tour = Tour(gateway, running_provider)
        tour.replies(OBJECTS["FinishReason"], values_in(OBJECTS["PromptFeedback"]["blockReason"]))
        for stop in ("requests", "files", "caches", "embeddings", "media", "answers", "models_and_errors"):
            getattr(tour, stop)()
    with Gateway(tmp_path_factory.mktemp("objects"), f"{config}[batches]\nhours = 0.0001") as tour.gateway:
        tour.expiry()
    return tour.objects


@pytest.mark.parametrize("name", OBJECTS)
def test_every_field_and_value_has_a_home(found, name):
    assert not list(homeless(OBJECTS[name], found[name]))


def test_the_check_notices_what_is_missing(found):
    fields = {"state": "ACTIVE | MELTED", "colour": "string", "videoMetadata": "{videoDuration, width}"}
    assert list(homeless(fields, found["File"])) == ["state=MELTED", "colour", "videoMetadata.width"]


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_each_request_field_is_sent_reported_or_refused(gateway, provider, dialect):
    def outcome(body):
        provider.answer(says("Hi"))
        response = gateway.post(f"/v1beta/models/{dialect}/m:generateContent", body)
        assert response.status in (200, 400), response.text
        return response.status == 200 and (provider.body, response.dropped, response.emulated)

    silent = [
        name
        for name, (body, without) in samples.REQUESTS.items()
        if (served := outcome(body)) and served == outcome(without)
    ]
    assert not silent


@pytest.mark.parametrize("reason", OBJECTS.get("FinishReason", ()))
def test_only_stop_is_a_plain_success_for_another_dialect(gateway, provider, reason):
    provider.answer(whole(samples.reply(samples.CANDIDATE | {"finishReason": reason})))
    response = ask(gateway, "openai-chat", "gemini/m")
    stopped = response.status == 200 and response.json["choices"][0]["finish_reason"] == "stop"
    assert stopped == (reason == "STOP")


def test_the_docs_give_each_object_a_verdict_for_each_provider():
    page = (ROOT / "docs/gemini-objects.md").read_text(encoding="utf-8")
    heading = re.search(r"(?m)^\| Object \|.*", page)[0]
    rows = re.findall(rf"(?m)^\| `(\w+)` \|(?: (?:native|emulated|refused) \|){{{len(PROVIDERS)}}}", page)
    assert rows == list(OBJECTS) and set(re.findall(r"`(.+?)`", heading)) == set(PROVIDERS)


_EMBED = {"content": {"parts": [{"text": "Hello"}]}}
_NEEDING = {
    "VideoMetadata": ("generateContent", samples.REQUESTS["offsets"][0]),
    "LogprobsResult": ("generateContent", samples.asked() | {"generationConfig": {"responseLogprobs": True}}),
    "EmbedContentResponse": ("embedContent", _EMBED),
    "BatchEmbedContentsResponse": ("batchEmbedContents", {"requests": [_EMBED]}),
    "GeneratedFile": ("predict", PROMPT),
}


@pytest.mark.parametrize("name", _NEEDING)
def test_the_docs_say_refused_exactly_where_no_provider_is_called(gateway, provider, name):
    page = (ROOT / "docs/gemini-objects.md").read_text(encoding="utf-8")
    heading, row = (
        re.search(rf"(?m)^\| {start} \|(.*)", page)[1].split("|") for start in ("Object", f"`{name}`")
    )
    method, body = _NEEDING[name]
    for dialect, verdict in list(zip(heading, row, strict=True))[: len(PROVIDERS)]:
        provider.answer(whole({"error": {"message": "Reached"}}, 500))
        model = "amazon.titan-embed-text-v2:0" if "mbed" in method else "m"
        status = gateway.post(f"/v1beta/models/{dialect.strip('` ')}/{model}:{method}", body).status
        assert (status == 400 and not provider.seen) == (verdict.strip() == "refused"), dialect

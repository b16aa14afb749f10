"""Cached content, and the copies that a provider holds."""

import json
from datetime import timedelta

import pytest
from google import genai
from google.genai import errors, types

from tests.support.accounts import admin, new_key
from tests.support.dialects import PROVIDERS, ask, provider_config, says
from tests.support.gateway import Gateway
from tests.support.provider import whole
from tests.support.samples import PNG, b64, gemini_tools, user_parts
from tests.support.uploads import upload

GOOGLE = "google/gemini-2.5-flash"


class Google:
    """Google's storage, with its rules."""

    def __init__(self, provider):
        self.url, self.held, self.made, self.refuses = provider.url, set(), [], False
        provider.answer(self)

    def hold(self, kind):
        self.made.append(name := f"{kind}/own{len(self.made)}")
        self.held.add(name)
        return name

    def __call__(self, seen):
        if "countTokens" in seen.path:
            return whole({"totalTokens": 5000})
        if self.refuses and "enerateContent" not in seen.path:
            return whole({"error": {"code": 400, "message": "Cached content is too small"}}, 400)
        if seen.path == "/upload/v1beta/files":
            return whole("", **{"x-goog-upload-url": f"{self.url}/receiving"})
        if seen.path == "/receiving":
            name = self.hold("files")
            return whole({"file": {"name": name, "uri": f"{self.url}/v1beta/{name}", "state": "ACTIVE"}})
        if seen.path == "/v1beta/cachedContents":
            return whole({"name": self.hold("cachedContents"), "usageMetadata": {"totalTokenCount": 5000}})
        if not seen.raw:
            self.held.remove(seen.path.removeprefix("/v1beta/"))
            return whole({})
        assert not (
            "cachedContent" in seen.body and {"tools", "toolConfig", "systemInstruction"} & seen.body.keys()
        )
        if any(name.encode() in seen.raw for name in set(self.made) - self.held):
            return whole({"error": {"code": 403, "message": "It may not exist"}}, 403)
        return says("Hi")(seen)


def cache_for(client, model, *contents):
    config = {
        "system_instruction": "Be brief",
        "contents": list(contents) or ["The document"],
        "display_name": "Mine",
    }
    return client.caches.create(model=model, config=config | {"tools": gemini_tools("look"), "ttl": "300s"})


def use(client, cache, **config):
    config = types.GenerateContentConfig(cached_content=cache.name, **config)
    return client.models.generate_content(model=cache.model, contents="A question", config=config)


def test_googles_sdk_makes_lists_extends_and_deletes(gateway, client):
    cache, second = (cache_for(client, "openai-chat/m") for _ in range(2))
    assert (cache.model, cache.display_name) == ("models/openai-chat/m", "Mine")
    assert cache.usage_metadata.total_token_count > 10
    assert abs(cache.expire_time - cache.create_time - timedelta(seconds=300)) < timedelta(seconds=5)
    assert list(client.caches.list(config={"page_size": 1})) == [second, client.caches.get(name=cache.name)]
    assert client.caches.update(name=cache.name, config={"ttl": "7200s"}).expire_time > cache.expire_time
    other = new_key(gateway)["key"]
    for method, body in (("GET", None), ("PATCH", {"ttl": "1s"}), ("DELETE", None)):
        assert gateway.request(method, f"/v1beta/{cache.name}", body, key=other).status == 403
    assert ask(gateway, "gemini", "openai-chat/m", key=other, cachedContent=cache.name).status == 403
    client.caches.delete(name=cache.name)
    with pytest.raises(errors.ClientError, match="403"):
        use(client, cache)


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_a_cache_opens_the_prompt_on_every_provider_and_outlives_its_file(client, provider, dialect):
    file = upload(client, PNG, "image/png")
    provider.answer(whole({"error": {"message": "No counting here"}}, 404))
    cache = cache_for(client, f"{dialect}/m", file, "The document")
    client.files.delete(name=file.name)
    provider.answer(says("Hi"))
    assert use(client, cache).usage_metadata.cached_content_token_count is None  # The provider reported none.
    use(client, cache)
    first, second = (seen.raw.decode() for seen in provider.seen if "cachedContents" not in seen.path)
    assert first == second and all(text in first for text in ("Be brief", "look"))
    assert first.index(b64(PNG)) < first.index("The document") < first.index("A question")
    if dialect == "anthropic":
        assert first.index("The document") < first.index("cache_control") < first.index("A question")


def test_openai_gets_a_cache_key(client, provider):
    cache = cache_for(client, "openai/gpt-4o")
    use(client, cache)
    assert provider.body["prompt_cache_key"] in cache.name


def test_what_does_not_go_with_a_cache_is_refused(gateway, client, key, provider):
    name = cache_for(client, "openai-chat/m").name
    for model, fields, cause in (
        ("gemini/m", {}, "made for models/openai-chat/m"),
        ("openai-chat/m", {"tools": gemini_tools("a")}, "belong in the cache"),
        ("openai-chat/m", {"systemInstruction": {"parts": [{"text": "a"}]}}, "belong in the cache"),
    ):
        response = ask(gateway, "gemini", model, key=key, cachedContent=name, **fields)
        assert response.status == 400 and cause in response.text
    for body in (
        {"ttl": "soon"},
        {"ttl": "-1s"},
        {"expireTime": "2030-01-01"},
        {"contents": user_parts({"text": "a"})},
    ):
        assert gateway.request("PATCH", f"/v1beta/{name}", body, key=key).status == 400
    assert not provider.seen


def test_a_count_includes_the_cache(gateway, client, key):
    cache = cache_for(client, "openai-chat/m")
    request = {"contents": user_parts({"text": "A question"}), "cachedContent": cache.name}
    count = gateway.post(
        "/v1beta/models/openai-chat/m:countTokens", {"generateContentRequest": request}, key=key
    ).json
    assert count["totalTokens"] > count["cachedContentTokenCount"] == cache.usage_metadata.total_token_count


def test_geminis_own_cache_is_made_once_billed_renewed_and_deleted(gateway, client, provider):
    google = Google(provider)
    cache = cache_for(client, GOOGLE)
    for _ in range(2):
        use(client, cache)
    assert google.made == [provider.body["cachedContent"]] and "The document" not in json.dumps(provider.body)
    stored = next(seen.body for seen in provider.seen if seen.path == "/v1beta/cachedContents")
    assert (
        stored["contents"] == user_parts({"text": "The document"})
        and stored["tools"]
        and stored["systemInstruction"]
    )
    rent = next(entry for entry in admin(gateway, "GET", "/logs")["data"] if entry["operation"] == "cache")
    assert rent["cost_usd"] == pytest.approx(5000 * (0.30 + 1.00 * int(stored["ttl"][:-1]) / 3600) / 10**6)
    google.held.clear()
    assert use(client, cache).text == "Hi" and len(google.made) == 2
    client.caches.delete(name=cache.name)
    assert not google.held


def test_a_file_is_uploaded_to_gemini_once_and_again_when_it_is_lost(client, provider):
    google, data = Google(provider), PNG * 2000
    file = upload(client, data, "image/png")
    for _ in range(2):
        client.models.generate_content(model=GOOGLE, contents=[file])
    assert [seen.raw for seen in provider.seen if seen.path == "/receiving"] == [data]
    assert provider.body["contents"][0]["parts"][0]["fileData"]["fileUri"].endswith(google.made[0])
    google.held.clear()
    assert (
        client.models.generate_content(model=GOOGLE, contents=[file]).text == "Hi" and len(google.made) == 2
    )
    client.files.delete(name=file.name)
    assert not google.held


def test_content_goes_in_full_when_gemini_will_not_hold_it(client, provider):
    google = Google(provider)
    google.refuses = True
    cache = cache_for(client, GOOGLE, upload(client, PNG * 2000, "image/png"), "The document")
    assert use(client, cache).text == "Hi"
    assert b64(PNG * 2000) in json.dumps(provider.body) and "cachedContent" not in provider.body


def test_a_file_that_caches_hold_counts_once_toward_the_quota(tmp_path, provider):
    with (
        Gateway(tmp_path, provider_config(provider.url) + "[files]\nproject_quota_mb = 1") as gateway,
        genai.Client(api_key=new_key(gateway)["key"], http_options={"base_url": gateway.url}) as client,
    ):
        file = upload(client, PNG + bytes(600_000), "image/png")
        cache_for(client, "openai-chat/m", file)
        client.files.delete(name=file.name)
        with pytest.raises(errors.ClientError, match="may take 1 MiB"):
            upload(client, bytes(600_000), "image/png")

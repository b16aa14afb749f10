"""Keys, their limits, and what they may reach."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openapi_spec_validator
import pytest

from dragoman.accounts.limits import Window
from dragoman.server.app import APIS
from tests.support.accounts import admin, log_of, new_key, unique, usage_of
from tests.support.dialects import CLIENTS, PRICED, PROVIDER_KEY, ask, says
from tests.support.provider import whole
from tests.support.samples import user_parts
from tests.support.waiting import eventually


def test_a_key_is_shown_once_and_stored_hashed(gateway, provider):
    key = new_key(gateway)
    assert key["key"].startswith("dg_")
    assert ask(gateway, "openai-chat", PRICED, key=key["key"]).status == 200
    assert usage_of(gateway, key)["cost_usd"] == 30e-6
    for path in (f"/keys/{key['id']}", "/keys?limit=1000", "/audit", "/logs"):
        assert key["key"] not in json.dumps(admin(gateway, "GET", path))
    stored = b"".join(path.read_bytes() for path in gateway.data_dir.rglob("*") if path.is_file())
    assert key["id"].encode() in stored and key["key"].encode() not in stored


def test_a_key_without_a_project_gets_its_own(gateway):
    name = unique("twin")
    first, second = new_key(gateway, name=name), new_key(gateway, name=name)
    assert first["project"] != second["project"]
    assert new_key(gateway, project=name)["project"] == first["project"]


def test_revocation_expiry_and_archiving_take_effect_at_once(gateway, provider):
    revoked, archived = new_key(gateway), new_key(gateway)
    expired = new_key(gateway, expires_at="2020-01-01T00:00:00Z")
    assert ask(gateway, "merge", PRICED, key=revoked["key"]).status == 200
    admin(gateway, "DELETE", f"/keys/{revoked['id']}")
    admin(gateway, "DELETE", f"/projects/{archived['project']}")
    for key, cause in ((revoked, "revoked"), (archived, "revoked"), (expired, "expired")):
        response = ask(gateway, "merge", PRICED, key=key["key"])
        assert response.status == 401 and cause in response.text
    actions = [(row["action"], row["subject"]) for row in admin(gateway, "GET", "/audit?limit=2")["data"]]
    assert actions == [("project.archive", archived["project"]), ("key.revoke", revoked["id"])]


def test_an_allow_list_covers_calls_routes_and_model_lists(gateway, provider):
    key = new_key(gateway, models=["gemini/*", "sturdy"])["key"]
    assert ask(gateway, "openai-chat", PRICED, key=key).status == 403
    assert not provider.seen
    assert ask(gateway, "openai-chat", "sturdy", key=key).headers["x-dragoman-model"] == PRICED
    assert ask(gateway, "openai-chat", "both", key=key).headers["x-dragoman-model"] == "gemini/second"
    listed = {model["id"] for model in gateway.get("/v1/models", key=key).json["data"]}
    assert {"sturdy", "both"} <= listed and PRICED not in listed


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request_limit_comes_back_in_the_clients_form(gateway, provider, client):
    key = new_key(gateway, requests_per_minute=3)["key"]
    *served, refused = (ask(gateway, client, "both", key=key) for _ in range(4))
    assert [response.status for response in (*served, refused)] == [200, 200, 200, 429]
    assert len(provider.seen) == 3 and 0 < int(refused.headers["retry-after"]) <= 60
    if client == "gemini":
        details = {each["@type"].rpartition(".")[2]: each for each in refused.json["error"]["details"]}
        assert details["QuotaFailure"]["violations"][0]["quotaValue"] == "3" and details["RetryInfo"]


def test_a_token_limit_counts_what_was_really_used(gateway, provider):
    key = new_key(gateway, tokens_per_minute=60)["key"]
    statuses = [ask(gateway, "openai-chat", PRICED, key=key).status for _ in range(5)]
    assert statuses == [200, 200, 200, 429, 429]  # 15 tokens each, and about 16 expected of the next.


def test_a_window_frees_what_is_a_minute_old():
    window = Window()
    window.add(2, 100.5)
    window.add(1, 130.0)
    assert window.wait(1, 4, 140) == 0
    assert window.wait(1, 3, 140) == 21
    assert window.wait(3, 3, 140) == 51
    assert window.wait(1, 3, 161) == 0


def test_a_concurrency_limit_frees_its_slots(gateway, provider):
    key = new_key(gateway, max_concurrent=2)["key"]
    provider.answer(says(1.5, "Hi"))
    with ThreadPoolExecutor() as pool:
        slow = [pool.submit(ask, gateway, "merge", PRICED, key=key) for _ in range(2)]
        eventually(lambda: len(provider.seen) == 2)
        assert ask(gateway, "merge", PRICED, key=key).status == 429
    provider.answer(whole({"error": {"message": "No"}}, 500))
    assert [each.result().status for each in slow] == [200, 200]
    assert [ask(gateway, "merge", PRICED, key=key).status for _ in range(3)] == [500] * 3


def test_no_key_but_the_admins_reaches_the_admin_routes(gateway):
    key = new_key(gateway)["key"]
    guarded = [
        (route.method, api.prefix + route.path.replace("{", "").replace("}", ""))
        for api in APIS
        for route in api.routes
        if api.prefix == "/admin" or (route.path.startswith("/customers") and "usage" not in route.path)
    ]
    assert len(guarded) > 35
    for method, path in guarded:
        assert gateway.request(method, path, {}, key=key).status == 403, path
        assert gateway.request(method, path, {}, key="").status == 401, path


FILE = {"type": "file", "file": {"file_id": "file-1"}}


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("openai-chat", {"messages": [{"role": "user", "content": [FILE]}]}),
        ("openai-chat", {"messages": [{"role": "tool", "tool_call_id": "1", "content": [FILE]}]}),
        ("openai-chat", {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]}),
        ("openai-chat", {"models": ["dearer"]}),
        ("openai-chat", {"Model": "dearer"}),
        ("openai-chat", {"n_predict": 10**6}),
        ("openai-chat", {"extra_body": {"google": {"cached_content": "cachedContents/1"}}}),
        ("openai-chat", {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        ("gemini", {"tools": [{"file_search": {"file_search_store_names": ["fileSearchStores/1"]}}]}),
        ("gemini", {"contents": user_parts({"fileData": {"fileUri": "gs://bucket/a.pdf"}})}),
    ],
)
def test_only_the_admin_may_point_at_what_a_provider_holds(gateway, provider, dialect, fields):
    refused = ask(gateway, dialect, f"{dialect}/m", key=new_key(gateway)["key"], **fields)
    assert refused.status == 403 and "only the admin key" in refused.text and not provider.seen
    assert ask(gateway, dialect, f"{dialect}/m", **fields).status == 200


def test_a_providers_own_file_is_guarded_in_any_clients_dialect(gateway, provider):
    key = new_key(gateway)["key"]
    url = "https://generativelanguage.googleapis.com/v1beta/files/abc"
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    assert ask(gateway, "openai-chat", "gemini/m", key=key, messages=messages).status == 403
    assert ask(gateway, "openai-chat", "openai-chat/m", key=key, metadata={"file_id": "mine"}).status == 200


def test_no_key_reaches_an_error_or_the_log(gateway, provider):
    key = new_key(gateway)["key"]
    provider.answer(whole({"error": {"message": f"Bad key {PROVIDER_KEY}"}}, 400))
    body = {"contents": user_parts({"text": "Hi"})}
    response = gateway.post(f"/v1beta/models/gemini/m:generateContent?key={key}", body, key="")
    seen = response.text + json.dumps(log_of(gateway, response)) + gateway.output
    assert "Bad key [redacted]" in seen and key not in seen and PROVIDER_KEY not in seen
    assert key not in provider.seen[0].path and PROVIDER_KEY not in provider.seen[0].path


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "name: this field is required"),
        ({"name": "a", "budget": 1}, "did you mean budget_usd?"),
        ({"name": "a", "budget_usd": -1}, "budget_usd: expected `float` >= 0"),
        ({"name": "a", "budget_period": "day"}, "budget_usd"),
        ({"name": "a", "expires_at": "soon"}, "expires_at"),
        ({"name": "a", "tags": {"a=b": "c"}}, "tags"),
        ("{", "not valid JSON"),
    ],
)
@pytest.mark.opens_the_data_folder
def test_a_bad_form_names_its_field_and_saves_nothing(gateway, body, cause):
    response = gateway.post("/admin/keys", body)
    assert response.status == 400 and cause in response.json["error"]["message"]
    with sqlite3.connect(gateway.data_dir / "dragoman.db") as database:
        assert not database.execute("SELECT 1 FROM projects WHERE name = 'a'").fetchall()


def test_the_openapi_document_is_valid_and_describes_real_replies(gateway):
    document = admin(gateway, "GET", "/openapi.json")
    openapi_spec_validator.validate(document)
    new_key(gateway, budget_usd=1)
    for path, methods in document["paths"].items():
        if "{" not in path and "get" in methods:
            schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
            jsonschema.validate(gateway.get(path).json, {**schema, "components": document["components"]})

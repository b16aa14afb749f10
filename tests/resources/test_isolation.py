"""Every route that takes an object's id, tried with every object of another project."""

import json
import re

from dragoman.server import console
from dragoman.server.app import APIS
from tests.resources.test_generated import config
from tests.support import batches
from tests.support.accounts import new_key
from tests.support.dialects import addressed, hello, says
from tests.support.gateway import Gateway
from tests.support.media import PROMPT, MediaProvider, finished

SECRET, MODEL, FILM = "the owner's secret", "openai-chat/m", "gemini/film"
PREFIXES = ("/admin", "/merge/v1", "/upload/v1beta", "/download/v1beta", "/v1beta", "/v1")
# Slots that name no object. Usage has tests of its own, and an upload's token is its credential.
PLAIN = {"model": FILM, "publisher": "google", "address": "a", "vendor": "gemini"}
ELSEWHERE = re.compile(r"/usage|\{token}")
SLOT = re.compile(r"\{(\w+)\+?}")


def make_objects(gateway, provider, key):
    """Returns the ids, as each dialect spells them."""

    def post(path, body, headers=None):
        response = gateway.post(path, body, headers, key)
        assert response.status == 200, response.text
        return response.json

    MediaProvider(provider)
    video = post(f"/v1beta/models/{FILM}:predictLongRunning", PROMPT)["name"]
    finished(gateway, video, key)
    provider.answer(says(SECRET))
    line = {
        "custom_id": "1",
        "method": "POST",
        "url": "/v1/responses",
        "body": {"model": MODEL, "input": SECRET},
    }
    file = post(
        "/upload/v1beta/files?uploadType=media", json.dumps(line), {"content-type": "application/jsonl"}
    )["file"]
    [spelled, *_] = gateway.get("/v1/files", key=key).json["data"]
    entry = {"custom_id": "1", "params": {"model": MODEL, **hello("anthropic", SECRET)}}
    names = [
        video,
        file["name"],
        spelled["id"],
        batches.start(gateway, key, [SECRET], model=MODEL),
        post("/v1beta/cachedContents", {"model": f"models/{MODEL}", **hello("gemini", SECRET * 400)})["name"],
        post(
            "/v1/batches",
            {"input_file_id": spelled["id"], "endpoint": line["url"], "completion_window": "24h"},
        )["id"],
        post("/v1/messages/batches", {"requests": [entry]})["id"],
        post("/v1/responses", {"model": MODEL, "input": SECRET})["id"],
        post("/merge/v1/responses", {"model": MODEL, "input": SECRET, "store": True})["id"],
        post("/v1beta/interactions", {"model": MODEL, "input": SECRET})["id"],
    ]
    return [name.rpartition("/")[2] for name in names]


def routes():
    """Deleting comes last. The console takes no key, which its own tests check on every route."""
    table = [(api, route) for api in APIS for route in api.routes]
    for api, route in sorted(table, key=lambda pair: pair[1].method == "DELETE"):
        if not (route.admin_only or api is console.API or ELSEWHERE.search(route.path)):
            prefix = next(each for each in PREFIXES if re.fullmatch(api.prefix, each))
            headers = {"anthropic": {"anthropic-version": "2023-06-01"}}.get(api.client.name)
            yield (
                route.method,
                SLOT.sub(lambda slot: PLAIN.get(slot[1], "{id}"), prefix + route.path),
                headers,
            )


def in_bodies():
    """Requests that name an object in their body."""
    file = {"type": "file", "file": {"file_id": "{id}"}}
    document = {"type": "document", "source": {"type": "file", "file_id": "{id}"}}
    for client, fields in [
        ("gemini", {"cachedContent": "cachedContents/{id}"}),
        ("gemini", {"contents": [{"parts": [{"fileData": {"fileUri": "files/{id}"}}]}]}),
        ("openai-chat", {"messages": [{"role": "user", "content": [file]}]}),
        ("anthropic", {"messages": [{"role": "user", "content": [document]}]}),
        ("openai-responses", {"previous_response_id": "{id}"}),
        ("merge", {"previous_response_id": "{id}"}),
    ]:
        yield addressed(client, MODEL, hello(client) | fields)
    yield "/v1beta/interactions", {"model": MODEL, "input": "Hi", "previous_interaction_id": "{id}"}
    yield "/v1/batches", {"input_file_id": "{id}", "endpoint": "/v1/responses", "completion_window": "24h"}
    yield (
        f"/v1beta/models/{MODEL}:batchGenerateContent",
        {"batch": {"inputConfig": {"fileName": "files/{id}"}}},
    )
    yield (
        f"/v1beta/models/{FILM}:fetchPredictOperation",
        {"operationName": f"models/{FILM}/operations/{{id}}"},
    )


def test_no_project_reaches_anothers_objects(tmp_path, provider):
    with Gateway(tmp_path, config(provider.url)) as gateway:
        owner, stranger = new_key(gateway)["key"], new_key(gateway)["key"]
        ids = make_objects(gateway, provider, owner)
        calls = [("POST", path, json.dumps(body), None) for path, body in in_bodies()]
        for method, path, headers in routes():
            if "{id}" in path:
                calls.append((method, path, '{"ttl": "600s"}' if "cachedC" in path else "{}", headers))
            elif method == "GET":
                listed = gateway.get(path, headers, stranger).text
                assert not [each for each in ids if each in listed], path
        assert len(calls) > 40

        def outcome(call, id, key):
            method, path, body, headers = call
            reply = gateway.request(method, path.replace("{id}", id), body.replace("{id}", id), headers, key)
            return reply.status, re.sub(rf"req_\w+|{id[-12:]}", "", reply.text)

        def absent(id):
            return id[:-6] + "abcdef"

        for call in calls:
            for id in ids:
                status, text = found = outcome(call, id, stranger)
                assert (
                    status >= 400 and SECRET not in text and found == outcome(call, absent(id), stranger)
                ), (call, id)
        # The calls were well formed: with some id, each gets the owner a different answer. Deleting a file in
        # one dialect deletes it in all, so each deletion gets objects of its own.
        for call in calls:
            own = make_objects(gateway, provider, owner) if call[0] == "DELETE" else ids
            assert any(outcome(call, id, stranger) != outcome(call, id, owner) for id in own), call

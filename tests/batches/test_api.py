"""Batches as Gemini's clients see them."""

import json

import pytest

from tests.support.accounts import new_key
from tests.support.batches import (
    MODEL,
    answers,
    create,
    echo,
    ended,
    finished,
    jsonl,
    numbers,
    request,
    results,
    start,
    stats,
)
from tests.support.dialects import PROVIDERS, gemini_reply, says
from tests.support.provider import whole
from tests.support.shared import needs_shared
from tests.support.specs import validate
from tests.support.uploads import upload
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental")


def test_pitfall_50_inline_results_keep_their_order_and_metadata(gateway, provider, client, key):
    provider.answer(echo(lambda text: 0.1 - int(text) / 50))
    source = [{"contents": text, "metadata": {"n": text}} for text in numbers(5)]
    source.append({"contents": "5", "model": "other"})
    job = client.batches.create(model=MODEL, src=source, config={"display_name": "Ünï"})
    assert (job.state, job.display_name, job.model) == ("JOB_STATE_PENDING", "Ünï", f"models/{MODEL}")

    job = finished(client, job)
    *good, bad = job.dest.inlined_responses
    assert job.state == "JOB_STATE_SUCCEEDED" and job.end_time >= job.create_time
    assert [(each.metadata["n"], each.response.text) for each in good] == [(n, n) for n in numbers(5)]
    assert bad.error.code == 3 and bad.error.message.startswith("requests[5]: request.model")
    operation = gateway.get(f"/v1beta/{job.name}", key=key).json
    assert operation["response"].pop("@type").endswith(".GenerateContentBatchOutput")
    assert operation["response"] == operation["metadata"]["output"]
    assert stats(gateway, key, f"/v1beta/{job.name}") == (5, 1, 0)
    assert list(client.batches.list()) == [job] and not list(client.files.list())


def test_pitfall_50_a_file_gives_a_file_even_if_the_input_is_deleted(provider, client):
    provider.answer(echo(lambda text: 0.1 * (text == "0")))
    file = upload(client, jsonl(numbers(250)), "jsonl")
    job = client.batches.create(model=MODEL, src=file.name)
    client.files.delete(name=file.name)
    output = client.files.get(name=finished(client, job).dest.file_name)
    found = [json.loads(line) for line in client.files.download(file=output).splitlines()]
    assert [each["key"] for each in found] == answers(found) == numbers(250)
    assert (output.expiration_time - output.create_time).days == 42


def test_embeddings_through_the_sdk(provider, client):
    def embed(seen):
        data = [{"index": 0, "embedding": [float(seen.body["input"][0]), 1.0]}]
        return whole({"data": data, "usage": {"prompt_tokens": 3, "total_tokens": 3}})

    provider.answer(embed)
    source = {"inlined_requests": {"contents": numbers(3), "config": {"output_dimensionality": 2}}}
    job = finished(client, client.batches.create_embeddings(model="openai-chat/e", src=source))
    found = [each.response for each in job.dest.inlined_embed_content_responses]
    assert [(each.embedding.values, each.token_count) for each in found] == [([n, 1], 3) for n in range(3)]
    assert provider.body["dimensions"] == 2


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_items_use_files_and_caches_on_any_provider(gateway, provider, client, key, dialect):
    model, file = f"{dialect}/m", upload(client, b"the document")
    provider.answer(whole({"error": {"message": "no counting"}}, 404))
    cache = client.caches.create(model=model, config={"contents": ["the opening"]})
    provider.answer(says("Hi"))
    source = [{"contents": [file, "Well?"], "config": {"cached_content": cache.name}}]
    job = finished(client, client.batches.create(model=model, src=source))
    assert job.dest.inlined_responses[0].response.text == "Hi"
    assert b"the opening" in provider.seen[-1].raw and file.name.encode() not in provider.seen[-1].raw


def test_an_indented_reply_is_one_line_of_the_output(gateway, provider, key):
    provider.answer(
        whole(json.dumps(gemini_reply({"text": "a\tb\n\u2028"}), indent="\t", ensure_ascii=False))
    )
    path = start(gateway, key, jsonl("xy"), model="gemini/m")
    assert answers(results(gateway, key, path)) == ["a\tb\n\u2028"] * 2


def test_pitfall_52_another_project_reaches_nothing_of_a_batch(gateway, provider, key):
    path, other = start(gateway, key, jsonl("a")), new_key(gateway)["key"]
    batch = ended(gateway, key, path)["metadata"]
    for method, ending in (
        ("GET", ""),
        ("DELETE", ""),
        ("POST", ":cancel"),
        ("PATCH", ":updateGenerateContentBatch"),
    ):
        assert gateway.request(method, path + ending, {"priority": 1}, key=other).status == 404
    assert gateway.get("/v1beta/batches", key=other).json == {}
    assert gateway.get(f"/v1beta/{batch['output']['responsesFile']}:download", key=other).status == 403
    theirs = {"batch": {"inputConfig": batch["inputConfig"]}}
    assert gateway.post(f"/v1beta/models/{MODEL}:batchGenerateContent", theirs, key=other).status == 403
    assert answers(results(gateway, key, path)) == ["Hi"]


def test_cancelling_keeps_what_was_answered_and_accounts_for_the_rest(gateway, provider, client, key):
    provider.answer(echo(lambda text: 60 * (int(text) >= 3)))
    path = start(gateway, key, jsonl(numbers(300)))
    eventually(lambda: stats(gateway, key, path) == (3, 0, 297))
    assert client.batches.get(name=path[8:]).state == "JOB_STATE_RUNNING"
    client.batches.cancel(name=path[8:])
    operation, found = ended(gateway, key, path), results(gateway, key, path)
    assert (operation["metadata"]["state"], operation["error"]["code"]) == ("BATCH_STATE_CANCELLED", 1)
    assert answers(found) == numbers(3) + [1] * 297 and [each["key"] for each in found] == numbers(300)
    assert len(provider.seen) <= 3 + 64 and "response" not in operation


def test_listing_updating_and_deleting(gateway, provider, client, key):
    paths = [start(gateway, key, ["a"], displayName=name) for name in "xyz"]
    assert [job.display_name for job in client.batches.list(config={"page_size": 2})] == ["z", "y", "x"]

    def update(body, mask="", kind="Generate"):
        return gateway.request(
            "PATCH", f"{paths[0]}:update{kind}ContentBatch?updateMask={mask}", body, key=key
        )

    changed = update({"displayName": "ignored", "priority": "-7"}, "priority").json
    assert (changed["displayName"], changed["priority"]) == ("x", "-7")
    assert update(changed | {"displayName": "w"}).json["displayName"] == "w"
    assert [update({"model": "m"}).status, update({}, "state").status] == [400, 400]
    assert "updateGenerateContentBatch" in update({"priority": 1}, kind="Embed").text

    ended(gateway, key, paths[2])
    for path in paths[1:]:
        client.batches.delete(name=path[8:])
        assert gateway.get(path, key=key).status == 404
    assert [job.display_name for job in client.batches.list()] == ["w"]
    ended(gateway, key, paths[0])


@pytest.mark.parametrize(
    ("source", "options", "status", "words"),
    [
        ([], {}, 400, "inputConfig"),
        (["a"], {"model": "nothing"}, 404, "nothing"),
        (["a"], {"priority": "high"}, 400, "priority"),
        (["a"], {"webhookConfig": {"uris": []}}, 400, "webhookConfig"),
        (b"\r\n \n", {}, 400, "no requests"),
        (jsonl("a").decode().encode("utf-16"), {}, 400, "UTF-16"),
        (jsonl("a").decode().encode("utf-16-be"), {}, 400, "UTF-16"),
        (json.dumps([request("a")]).encode(), {}, 400, "JSON array"),
        (json.dumps(request("a"), indent=2).encode(), {}, 400, "one line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_batch_that_cannot_run_is_refused(gateway, key, source, options, status, words):
    response = create(gateway, key, source, **options)
    assert response.status == status and words in response.text
    assert gateway.get("/v1beta/batches", key=key).json == {}


def test_a_bad_line_fails_alone_with_its_number(gateway, provider, key):
    provider.answer(echo())
    lines = [
        b"\xef\xbb\xbf" + jsonl("a").strip(),
        b"",
        jsonl("a").strip(),
        json.dumps(request("bare")).encode(),
        b"{'key': 7, 'request': {'contents': {'parts': {'text': 'typed'}},}}",
        jsonl(["cut"])[:30],
        b'{"key": "latin", "request": {"contents": [{"parts": [{"text": "\xe9"}]}]}}',
        b'{"key": "\xe9"}',
        b"[1]",
        b'{"key": "openai", "body": {}}',
        json.dumps({"key": "outside", "request": request("x"), "generation_config": {}}).encode(),
        jsonl(["long"]).replace(b'"text": "', b'"text": "' + b"x" * 2**23).strip(),
        jsonl("z").strip(),
    ]
    found = results(gateway, key, start(gateway, key, b"\r\n".join(lines)))
    assert answers(found) == ["a", "a", "bare", "typed", *[3] * 7, "z"]
    keys = ["a", "a", None, 7, "cut", "latin", None, None, "openai", "outside", "long", "z"]
    assert [each.get("key") for each in found] == keys
    messages = [each["error"]["message"] for each in found[4:-1]]
    assert [message.split(":")[0] for message in messages] == [f"line {n}" for n in range(6, 13)]
    assert "UTF-8" in messages[1] and "8 MiB" in messages[-1]


@needs_shared
@pytest.mark.parametrize("source", [["a", ""], jsonl("a")], ids=["inline", "file"])
def test_a_batch_follows_googles_schema(gateway, provider, key, source):
    operation = ended(gateway, key, start(gateway, key, source))
    validate("gemini", "Operation", operation)
    del operation["metadata"]["@type"]
    validate("gemini", "GenerateContentBatch", operation["metadata"])

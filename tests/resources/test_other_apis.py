"""OpenAI's and Anthropic's files and batches, through their SDKs."""

import base64
import io
import json
import re

import anthropic
import openai
import pytest

from tests.support.accounts import new_key, usage_of
from tests.support.batches import echo, numbers
from tests.support.dialects import PRICED, PROVIDERS, ask, hello, says
from tests.support.media import ENCODED, PICTURE
from tests.support.provider import whole
from tests.support.shared import needs_shared, recordings
from tests.support.waiting import eventually

CHAT = "/v1/chat/completions"


@pytest.fixture
def oai(gateway, key):
    with openai.OpenAI(api_key=key, base_url=f"{gateway.url}/v1", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(gateway, key):
    with anthropic.Anthropic(api_key=key, base_url=gateway.url, max_retries=0) as client:
        yield client


def line(text, model=PRICED, url=CHAT, body=None):
    body = {"model": model, **(body or hello("openai-chat", text))}
    return json.dumps({"custom_id": text, "method": "POST", "url": url, "body": body})


def start(oai, lines, endpoint=CHAT, **options):
    file = oai.files.create(file=("in.jsonl", "\r\n".join(lines).encode()), purpose="batch")
    return oai.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h", **options)


def finished(oai, batch):
    return eventually(lambda: (now := oai.batches.retrieve(batch.id)).completed_at and now)


def rows(oai, file_id):
    return [json.loads(each) for each in oai.files.content(file_id).text.splitlines()]


def entry(text, model=PRICED):
    return {"custom_id": text, "params": {"model": model, **hello("anthropic", text)}}


def ended(claude, batch):
    return eventually(lambda: (now := claude.messages.batches.retrieve(batch.id)).ended_at and now)


def test_openais_files(oai):
    data = bytes(range(256)) * 20_000
    kept = oai.files.create(file=("résumé 1.bin", data), purpose="user_data")
    batch = oai.files.create(file=("in.jsonl", b"{}"), purpose="batch")
    expiry = {"anchor": "created_at", "seconds": 3600}
    brief = oai.files.create(file=("a.png", PICTURE), purpose="vision", expires_after=expiry)
    assert (kept.filename, kept.bytes, kept.expires_at) == ("résumé 1.bin", len(data), None)
    assert [each.expires_at - each.created_at for each in (batch, brief)] == [30 * 86400, 3600]
    assert oai.files.retrieve(kept.id) == kept and oai.files.content(kept.id).content == data
    for bad in ({"purpose": "fun"}, {"purpose": "batch", "expires_after": {**expiry, "seconds": 1}}):
        with pytest.raises(openai.BadRequestError):
            oai.files.create(file=b"x", **bad)
    assert list(oai.files.list(limit=1)) == [brief, batch, kept]
    assert list(oai.files.list(limit=2, order="asc")) == [kept, batch, brief]
    assert list(oai.files.list(purpose="batch")) == [batch]
    assert all(oai.files.delete(each.id).deleted for each in oai.files.list(limit=1))
    with pytest.raises(openai.NotFoundError):
        oai.files.retrieve(kept.id)
    assert not list(oai.files.list())


def test_anthropics_files(claude):
    code = claude.beta.files.upload(file=("src/main.unheard", b"fn main() {}"))
    brief = claude.files.upload(file=("a.png", PICTURE), expires_in_seconds=7200)
    assert (code.filename, code.mime_type, code.expires_at) == ("main.unheard", "text/plain", None)
    assert (brief.expires_at - brief.created_at).total_seconds() == pytest.approx(7200)
    assert (
        claude.files.retrieve_metadata(brief.id) == brief
        and claude.files.download(brief.id).read() == PICTURE
    )
    assert [each.id for each in claude.files.list(limit=1)] == [brief.id, code.id]
    assert list(claude.files.list(ids=[brief.id, "file_unknown"])) == [brief]
    assert list(claude.files.list(extra_query={"before_id": code.id})) == [brief]
    assert claude.files.delete(brief.id).id == brief.id
    with pytest.raises(anthropic.NotFoundError):
        claude.files.download(brief.id)


def naming(dialect, file_id):
    if dialect == "gemini":
        return {"contents": [{"parts": [{"fileData": {"fileUri": file_id}}]}]}
    if dialect == "openai-responses":
        return {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": file_id}]}]}
    block = {"type": "document", "source": {"type": "file", "file_id": file_id}}
    if dialect == "openai-chat":
        block = {"type": "file", "file": {"file_id": file_id}}
    return {"messages": [{"role": "user", "content": [block]}]}


def test_a_file_from_any_api_works_in_any_other_on_any_provider(gateway, provider, key, oai, claude, client):
    text = b"The door code is 4711"
    files = {
        oai.files.create(file=("a.txt", text), purpose="user_data").id: (text, base64.b64encode(text)),
        claude.files.upload(file=("a.png", PICTURE)).id: (ENCODED.encode(),),
        client.files.upload(file=io.BytesIO(PICTURE), config={"mime_type": "image/png"}).name: (
            ENCODED.encode(),
        ),
    }
    stranger = new_key(gateway)["key"]
    for file_id, forms in files.items():
        for dialect in ("openai-chat", "openai-responses", "anthropic", "gemini"):
            for target in PROVIDERS:
                reply = ask(gateway, dialect, f"{target}/m", key=key, **naming(dialect, file_id))
                assert reply.status == 200, (dialect, target, reply.text)
                sent = provider.seen[-1].raw
                assert any(form in sent for form in forms) and file_id.encode() not in sent
            refused = ask(gateway, dialect, f"{dialect}/m", key=stranger, **naming(dialect, file_id))
            assert refused.status == (403 if "/" in file_id else 404)
    assert (
        len(list(oai.files.list())) == len(list(claude.files.list())) == len(list(client.files.list())) == 3
    )


def test_openais_batches_run_on_every_provider(oai, provider):
    for url, dialect in ((CHAT, "openai-chat"), ("/v1/responses", "openai-responses")):
        lines = [line(name, f"{name}/m", url, hello(dialect)) for name in PROVIDERS]
        batch = finished(oai, start(oai, lines, url, metadata={"run": "7"}))
        found = rows(oai, batch.output_file_id)
        assert [each["custom_id"] for each in found] == list(PROVIDERS)
        assert all('"Hi"' in json.dumps(each["response"]["body"]) for each in found)
        assert (batch.error_file_id, batch.metadata, batch.request_counts.completed) == (
            None,
            {"run": "7"},
            5,
        )
        assert batch.usage.total_tokens == sum(
            each["response"]["body"]["usage"]["total_tokens"] for each in found
        )
    provider.answer(whole({"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 2}}))
    batch = finished(
        oai, start(oai, [line("a", url="/v1/embeddings", body={"input": "A"})], "/v1/embeddings")
    )
    assert rows(oai, batch.output_file_id)[0]["response"]["body"]["data"][0]["embedding"] == [0.5]
    assert [each.endpoint for each in oai.batches.list(limit=2)] == ["/v1/embeddings", "/v1/responses", CHAT]


def test_bad_lines_go_to_the_error_file_and_cost_nothing(gateway, provider):
    account = new_key(gateway)
    streamed = line("e", body={**hello("openai-chat"), "stream": True})
    lines = [line("a"), "", line("b")[:-9], line("c", "nowhere"), line("d", url="/v1/responses"), streamed]
    with openai.OpenAI(api_key=account["key"], base_url=f"{gateway.url}/v1") as oai:
        batch = finished(
            oai, start(oai, lines, output_expires_after={"anchor": "created_at", "seconds": 3600})
        )
        errors, file = rows(oai, batch.error_file_id), oai.files.retrieve(batch.error_file_id)
        with pytest.raises(openai.BadRequestError, match=r"line 2 repeats .* of line 1"):
            start(oai, [line("a"), line("a")])
    statuses = {each["custom_id"]: each["response"]["status_code"] for each in errors}
    assert statuses == {"b": 400, "c": 404, "d": 400, "e": 400}
    assert errors[0]["response"]["body"]["error"]["message"].startswith("line 3: ")
    assert (batch.request_counts.total, batch.request_counts.completed, batch.request_counts.failed) == (
        5,
        1,
        4,
    )
    assert (file.purpose, file.expires_at) == ("batch_output", batch.completed_at + 3600)
    assert usage_of(gateway, account)["cost_usd"] == pytest.approx(30e-6)


def test_anthropics_batches_run_on_every_provider(claude, provider):
    batches = claude.messages.batches
    requests = [*(entry(name, f"{name}/m") for name in PROVIDERS), entry("lost", "nowhere")]
    batch = ended(claude, claude.beta.messages.batches.create(requests=requests))
    *good, bad = batches.results(batch.id)
    assert {each.custom_id: each.result.message.content[0].text for each in good} == dict.fromkeys(
        PROVIDERS, "Hi"
    )
    assert bad.result.error.error.type == "not_found_error"
    assert (batch.request_counts.succeeded, batch.request_counts.errored) == (5, 1)
    with pytest.raises(anthropic.BadRequestError, match="unique"):
        batches.create(requests=[entry("a"), entry("a")])
    later = ended(claude, batches.create(requests=[entry("a")]))
    assert list(batches.list(limit=1)) == [later, batch] and list(batches.list(before_id=batch.id)) == [later]
    assert batches.delete(batch.id).id == batch.id and list(batches.list()) == [later]


def test_cancelling_accounts_for_every_request(oai, claude, provider):
    provider.answer(echo(lambda text: 0 if text == "0" else 3))
    theirs = claude.messages.batches.create(requests=[entry(text) for text in numbers(3)])
    batch = start(oai, [line(text) for text in numbers(3)])
    eventually(lambda: oai.batches.retrieve(batch.id).request_counts.completed and len(provider.seen) == 6)
    with pytest.raises(anthropic.BadRequestError, match="cancel it first"):
        claude.messages.batches.delete(theirs.id)
    assert claude.messages.batches.cancel(theirs.id).cancel_initiated_at
    assert oai.batches.cancel(batch.id).cancelling_at
    batch = eventually(lambda: (now := oai.batches.retrieve(batch.id)).status == "cancelled" and now)
    assert [each["error"]["code"] for each in rows(oai, batch.error_file_id)] == ["batch_cancelled"] * 2
    assert len(rows(oai, batch.output_file_id)) == 1 and ended(claude, theirs).request_counts.canceled == 2
    kinds = [each.result.type for each in claude.messages.batches.results(theirs.id)]
    assert kinds == ["succeeded", "canceled", "canceled"]


def test_another_project_reaches_none_of_it(gateway, oai, claude, provider):
    batch = finished(oai, start(oai, [line("a")]))
    theirs = ended(claude, claude.messages.batches.create(requests=[entry("a")]))
    stranger, file, messages = new_key(gateway)["key"], f"files/{batch.output_file_id}", "messages/batches"
    calls = [f"GET {file}", f"GET {file}/content", f"DELETE {file}", f"GET batches/{batch.id}"]
    calls += [
        f"POST batches/{batch.id}/cancel",
        f"GET {messages}/{theirs.id}",
        f"DELETE {messages}/{theirs.id}",
    ]
    calls += [f"GET {messages}/{theirs.id}/results", f"POST {messages}/{theirs.id}/cancel"]
    for headers in ({}, {"anthropic-version": "2023-06-01"}):
        for method, path in map(str.split, calls):
            assert gateway.request(method, f"/v1/{path}", None, headers, stranger).status == 404
    again = {"input_file_id": batch.input_file_id, "endpoint": CHAT, "completion_window": "24h"}
    assert gateway.post("/v1/batches", again, key=stranger).status == 404


def assert_same_shape(recorded, ours, path):
    if recorded is None or ours is None:
        return
    assert type(recorded) is type(ours), path
    if isinstance(recorded, list):
        for each in recorded:
            assert_same_shape(each, ours[0], path)
    elif isinstance(recorded, dict):
        for name, value in recorded.items():
            if name not in ("message", "body"):  # Replies have tests of their own.
                assert_same_shape(value, ours[name], f"{path}.{name}")


@needs_shared
def test_recorded_exchanges_have_our_shapes(gateway, key, oai, claude, provider):
    provider.answer(says("Hi"))
    checked = 0
    for dialect, headers in (("openai-chat", {}), ("anthropic", {"anthropic-version": "2023-06-01"})):
        seen = set()
        for each in recordings(dialect):
            found = re.fullmatch(
                r"/v1/(files|batches|messages/batches)(/[\w-]+)?(/\w+)?(\?.*)?", each["path"]
            )
            if not found or each["status"] != 200 or not isinstance(each["response"], dict):
                continue
            kind, method, action = found[1], each["method"], found[3] or ""
            if (form := (kind, method, bool(found[2]), action)) in seen:
                continue
            seen.add(form)
            if kind == "messages/batches":
                own = ended(claude, claude.messages.batches.create(requests=[entry("a")])).id
            else:
                batch = finished(oai, start(oai, [line("a")]))
                own = batch.id if kind == "batches" else batch.output_file_id
            creating = method == "POST" and not found[2]  # It answers with the object, as a GET does.
            path = f"/v1/{kind}/{own}{action}" if found[2] or creating else f"/v1/{kind}"
            ours = gateway.request("GET" if creating else method, path, None, headers, key).json
            assert_same_shape(each["response"], ours, each["path"])
            checked += 1
    assert checked >= 15

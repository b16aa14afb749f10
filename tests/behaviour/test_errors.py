"""Bad input and bad providers give a clear error in the client's dialect."""

import json

import pytest

from tests.support.dialects import (
    CLIENTS,
    PROVIDER_KEY,
    PROVIDERS,
    addressed,
    ask,
    both_ways,
    hello,
    says,
    text_chunk,
)
from tests.support.outcomes import READERS
from tests.support.provider import stream, whole
from tests.support.samples import user_parts

each_client = pytest.mark.parametrize("client", CLIENTS)
each_provider = pytest.mark.parametrize("dialect", PROVIDERS)


def message_of(response, client, *statuses):
    assert response.status in statuses, response.text
    error = response.json["error"]
    assert {"gemini": "status", "merge": "source"}.get(client, "type") in error
    assert PROVIDER_KEY not in response.text and response.headers["x-request-id"]
    return error["message"]


@each_client
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"a": ', "not valid JSON"),
        (b"", "empty"),
        (b"[1]", "expected `object`"),
        (b'{"x": "\xff"}', "UTF-8"),
        (b'{"x": %b}' % (b"[" * 100_000 + b"]" * 100_000), "nested"),
        (b'{"x": %b}' % (b"[" * 300 + b"]" * 300), "nested"),
    ],
    ids=["cut", "empty", "list", "encoding", "very deep", "deep"],
)
def test_a_body_that_cannot_be_read(gateway, provider, client, body, cause):
    response = gateway.post(addressed(client, "gemini/m", {})[0], body)
    assert cause in message_of(response, client, 400, 422)
    assert not provider.seen


@each_client
def test_a_wrong_type_names_its_field(gateway, client):
    fields = {"temperature": "hot"}
    response = ask(
        gateway, client, "gemini/m", **({"generationConfig": fields} if client == "gemini" else fields)
    )
    assert "temperature: expected `float" in message_of(response, client, 400, 422)


def test_bad_base64_names_its_part(gateway, provider):
    parts = user_parts({"inlineData": {"mimeType": "image/png", "data": "not*base64"}})
    response = ask(gateway, "gemini", "gemini/m", contents=parts)
    assert message_of(response, "gemini", 400) == "contents[0].parts[0].inlineData.data: not valid base64"
    violation = response.json["error"]["details"][0]["fieldViolations"][0]
    assert violation["field"] == "contents[0].parts[0].inlineData.data"

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,@@@@"}}
    response = ask(gateway, "openai-chat", "gemini/m", messages=[{"role": "user", "content": [image]}])
    assert "not valid base64" in message_of(response, "openai-chat", 400)
    assert not provider.seen


@each_client
def test_an_unknown_model_gets_near_matches_and_no_substitute(gateway, provider, client):
    assert "Did you mean sturdy" in message_of(ask(gateway, client, "sturdi"), client, 404)
    assert not provider.seen


@each_client
def test_a_body_past_the_limit(gateway, client):
    path, _ = addressed(client, "gemini/m", {})
    response = gateway.post(path, b"", {"content-length": str(9 * 2**20)})
    assert "8 MiB" in message_of(response, client, 413)


@each_client
def test_a_wrong_or_missing_key(gateway, provider, client):
    wrong = ask(gateway, client, "gemini/m", key="dg_wrong_secret")
    assert "dg_wrong_secret" not in message_of(wrong, client, 400 if client == "gemini" else 401)
    assert "No API key" in message_of(ask(gateway, client, "gemini/m", key=""), client, 401)
    assert not provider.seen


@pytest.mark.parametrize("header", ["x-goog-api-key", "x-api-key", "api-key"])
@each_client
def test_every_form_of_key_works_on_every_path(gateway, provider, client, header):
    assert ask(gateway, client, "gemini/m", headers={header: gateway.key}, key="").outcome.text == "Hi"
    assert gateway.key not in json.dumps(provider.seen[0].headers)


@each_client
def test_a_provider_that_is_down_or_slow(gateway, provider, client):
    assert "down/m could not be reached" in message_of(ask(gateway, client, "down/m"), client, 503)
    provider.answer(says(30, "late"))
    assert "timed out" in message_of(ask(gateway, client, "impatient/m"), client, 504)
    assert provider.seen[0].hung_up.wait(10)


@each_client
@each_provider
@both_ways
@pytest.mark.parametrize(
    "nonsense", ["<html>Oops</html>", "{}", '{"choices": 3, "candidates": 3}', "", "null"]
)
def test_a_provider_that_talks_nonsense(gateway, provider, client, dialect, streamed, nonsense):
    provider.answer(whole(nonsense))
    assert f"{dialect}/m" in message_of(ask(gateway, client, f"{dialect}/m", streamed), client, 502)


@each_client
@each_provider
@pytest.mark.parametrize("cut", [False, True])
def test_a_stream_that_stops_early_ends_in_an_error(gateway, provider, client, dialect, cut):
    provider.answer(stream(text_chunk(dialect, "Half"), 0.05, cut=cut))
    outcome = ask(gateway, client, f"{dialect}/m", True).outcome
    assert (outcome.text, outcome.finish) == ("Half", None)
    assert "before finishing" in outcome.error


@each_client
@each_provider
@pytest.mark.parametrize("status", [400, 401, 403, 500])
def test_a_provider_that_quotes_its_key(gateway, provider, client, dialect, status):
    provider.answer(whole({"error": {"message": f"Bad {PROVIDER_KEY}", "param": PROVIDER_KEY}}, status))
    message_of(ask(gateway, client, f"{dialect}/m"), client, 502 if status == 401 else status)
    assert PROVIDER_KEY not in gateway.output


def test_a_rate_limit_reaches_a_gemini_client_with_its_details(gateway, provider):
    provider.answer(whole({"error": {"message": "Slow down"}}, 429, **{"retry-after": "7.5"}))
    response = ask(gateway, "gemini", "openai/gpt-4o")
    details = {each["@type"].rpartition(".")[2]: each for each in response.json["error"]["details"]}
    assert response.json["error"]["status"] == "RESOURCE_EXHAUSTED"
    assert details["RetryInfo"]["retryDelay"] == "7.5s" and response.headers["retry-after"] == "8"
    assert details["QuotaFailure"]["violations"] and details["Help"]["links"]


def test_unknown_paths_and_methods(gateway):
    assert gateway.get("/v1/nothing").status == 404
    response = gateway.get("/v1/embeddings")
    assert (response.status, response.headers["allow"]) == (405, "POST")
    assert gateway.get("/health", key="").json == {"status": "ok"}


@each_client
def test_a_byte_order_mark_and_crlf_change_nothing(gateway, provider, client):
    path, body = addressed(client, "gemini/m", hello(client))
    response = gateway.post(path, b"\xef\xbb\xbf" + json.dumps(body, indent=2).replace("\n", "\r\n").encode())
    assert READERS[client](response.text).text == "Hi"

"""Media URLs that the gateway fetches. Every address here is a server of the test's own."""

from ipaddress import ip_address

import pytest

from dragoman.providers.fetching import is_public
from tests.support.dialects import ask, provider_config
from tests.support.gateway import Gateway
from tests.support.provider import Answer, MockProvider
from tests.support.samples import PNG, b64, pdf, user_parts

MODELS = '[models."openai-chat/m"]\nlacks = ["image_url", "pdf"]\n'


@pytest.fixture(scope="module")
def site():
    with MockProvider() as site:
        yield site


@pytest.fixture(scope="module")
def trusting(running_provider, tmp_path_factory):
    """Only one loopback address counts as public, so another can stand for a private network."""
    media = '[media]\nallow_networks = ["127.0.0.1"]\nmax_mb = 1\ntimeout = 1'
    with Gateway(
        tmp_path_factory.mktemp("media"), provider_config(running_provider.url) + MODELS + media
    ) as gateway:
        yield gateway


def send(gateway, url, **fields):
    return ask(
        gateway, "gemini", "openai-chat/m", contents=user_parts({"fileData": {"fileUri": url, **fields}})
    )


def served(*chunks, status=200, kind="application/octet-stream", **headers):
    return Answer(list(chunks), status, {"content-type": kind, **headers})


def test_a_url_is_fetched_for_a_model_that_cannot(trusting, provider, site):
    site.answer(served("", status=302, location="/real"), served(PNG))
    response = send(trusting, f"{site.url}/picture", mimeType="image/png")
    assert (
        provider.body["messages"][0]["content"][0]["image_url"]["url"] == f"data:image/png;base64,{b64(PNG)}"
    )
    assert response.emulated == ["contents[0].parts[0]"] and "authorization" not in site.seen[0].headers
    site.answer(served(pdf("Fetched words")))
    send(trusting, f"{site.url}/unnamed")
    assert "Fetched words" in provider.body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (served("", status=404), "answered 404"),
        (served(*[b"x" * 2**16] * 17), "more than 1 MiB"),
        (served(PNG, 0.6, PNG, 0.6, PNG, 30), "more than 1 s"),
        (served("", status=302, location="/again"), "redirects more than"),
        (served("", status=302, location="file:///picture.png"), "not a working http"),
        (served("<p>Sign in</p>", kind="text/html"), "a web page"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(trusting, provider, site, answer, cause):
    site.answer(answer)
    response = send(trusting, f"{site.url}/a.png?signature=hush")
    assert response.status == 400 and cause in response.text and "hush" not in response.text
    assert not provider.seen


def test_a_redirect_cannot_lead_to_a_private_address(trusting, provider, site):
    private = MockProvider("127.0.0.2")
    private.answer(served(PNG))
    site.answer(served("", status=307, location=f"{private.url}/a.png"))
    response = send(trusting, f"{site.url}/a.png")
    private.close()
    assert "private address" in response.text and site.seen and not private.seen


def test_by_default_no_spelling_of_loopback_is_fetched(tmp_path, provider, site):
    site.answer(served(PNG))
    port = site.url.rpartition(":")[2]
    with Gateway(tmp_path, provider_config(provider.url) + MODELS) as gateway:
        for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"):
            assert send(gateway, f"http://{host}:{port}/a.png").status == 400
    assert not site.seen and not provider.seen


def test_which_addresses_are_public():
    private = "10.0.0.1 169.254.0.9 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.9 ::1 fd00::1 fe80::1 ff02::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1 64:ff9b:1::1"
    assert not any(is_public(ip_address(each)) for each in f"{private} {wrapped}".split())
    assert all(is_public(ip_address(each)) for each in ("8.8.8.8", "2606:4700::1", "64:ff9b::808:808"))


@pytest.mark.parametrize("field", ["api_base", "base_url", "extra_body"])
def test_no_request_field_chooses_the_upstream(gateway, provider, site, field):
    site.answer(served(""))
    value = {"api_base": site.url} if field == "extra_body" else site.url
    assert ask(gateway, "openai-chat", "openai-chat/m", **{field: value}).status == 200
    assert provider.seen and not site.seen

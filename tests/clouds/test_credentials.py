"""Cloud credentials, against stand-ins on loopback. Metadata look-ups are off in every test environment."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from tests.support import bedrock
from tests.support.dialects import ask, hello, says
from tests.support.gateway import Gateway
from tests.support.provider import Answer, MockProvider, whole
from tests.support.waiting import eventually

KEYS = Credentials("AKIDEXAMPLE0000", "dummy/secret+key", "dummy-session-token")
AWS = {
    "AWS_ACCESS_KEY_ID": KEYS.access_key,
    "AWS_SECRET_ACCESS_KEY": KEYS.secret_key,
    "AWS_SESSION_TOKEN": KEYS.token,
}
ARN = "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/abc"


def clouds(url):
    return f"""
        [providers.bedrock]
        base_url = "{url}"
        region = "eu-west-1"
        [providers.vertex]
        base_url = "{url}"
        project = "my-project"
    """


def signature_holds(seen, keys=KEYS):
    """Signs the request again with botocore's signer, from what arrived."""
    stated = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        seen.headers["authorization"],
    )
    headers = {name: seen.headers[name] for name in stated[2].split(";")}
    request = AWSRequest("POST", f"http://{seen.headers['host']}{seen.path}", headers, seen.raw)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    signer = SigV4Auth(keys, "bedrock", "eu-west-1")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return "host" in headers and (stated[1], stated[3]) == (signer.scope(request), expected)


@pytest.fixture(scope="module")
def token_service():
    with MockProvider() as service:
        yield service


@pytest.fixture(scope="module")
def account(token_service, tmp_path_factory):
    key = rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM
    document = {
        "type": "service_account",
        "project_id": "my-project",
        "client_email": "gateway@example.invalid",
        "token_uri": f"{token_service.url}/token",
        "private_key": key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
    }
    path = tmp_path_factory.mktemp("account") / "account.json"
    path.write_text(json.dumps(document))
    return str(path), key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)


@pytest.fixture(scope="module")
def gateway(running_provider, account, tmp_path_factory):
    home, config = tmp_path_factory.mktemp("clouds"), clouds(running_provider.url)
    with Gateway(home, config, GOOGLE_APPLICATION_CREDENTIALS=account[0], **AWS) as gateway:
        yield gateway


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("model", ["us.amazon.nova-micro-v1:0", ARN])
@pytest.mark.parametrize("text", ["Grüße", "long " * 200_000], ids=["short", "long"])
def test_bedrock_requests_carry_a_valid_signature(gateway, provider, model, streamed, text):
    provider.answer(bedrock.answers({"text": "Hi"}))

    response = ask(gateway, "openai-chat", f"bedrock/{model}", streamed, **hello("openai-chat", text))

    assert response.outcome.text == "Hi"
    assert signature_holds(provider.seen[0])
    assert not signature_holds(provider.seen[0], Credentials(KEYS.access_key, "another secret"))
    assert provider.seen[0].headers["x-amz-security-token"] == KEYS.token


def test_concurrent_calls_each_get_their_own_signature(gateway, provider):
    provider.answer(bedrock.answers({"text": "Hi"}))
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda size: ask(gateway, "gemini", "bedrock/m", **hello("gemini", "x" * size)), range(1, 17)
            )
        )

    assert [signature_holds(seen) for seen in provider.seen] == [True] * 16


@pytest.mark.parametrize(("status", "expected"), [(403, 502), (400, 400)])
def test_an_error_that_quotes_the_aws_credential_does_not_pass_it_on(gateway, provider, status, expected):
    provider.answer(
        whole({"message": f"The signature does not match: {KEYS.token} {KEYS.access_key}"}, status)
    )

    response = ask(gateway, "openai-chat", "bedrock/m")

    assert response.status == expected
    assert not any(secret in response.text + gateway.output for secret in AWS.values())


def test_a_google_token_is_fetched_once_without_holding_up_other_calls(
    gateway, provider, token_service, account
):
    token_service.answer(Answer([0.01, '{"error":"invalid_grant","error_description":"secret-detail"}'], 400))
    refused = ask(gateway, "gemini", "vertex/gemini-2.5-flash")
    assert refused.status == 503 and "no usable credential (RefreshError)" in refused.outcome.error
    assert "secret-detail" not in refused.text + gateway.output

    token_service.answer(Answer([1.0, '{"access_token":"dummy-oauth-token","expires_in":3600}']))
    provider.answer(says("Hi"))
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(ask, gateway, "gemini", "vertex/gemini-2.5-flash") for _ in range(3)]
        eventually(lambda: token_service.seen or calls[0].done())
        assert gateway.get("/health").status == 200 and not any(call.done() for call in calls)

    assert [call.result().outcome.text for call in calls] == ["Hi"] * 3
    assert {seen.headers["authorization"] for seen in provider.seen} == {"Bearer dummy-oauth-token"}
    (exchange,) = token_service.seen
    claims = jwt.decode(parse_qs(exchange.raw.decode())["assertion"][0], account[1])
    assert claims["scope"].endswith("/cloud-platform")

    provider.answer(whole({"error": {"code": 400, "message": "bad dummy-oauth-token"}}, 400))
    assert ask(gateway, "gemini", "vertex/gemini-2.5-flash").outcome.error == "bad [redacted]"


def test_missing_credentials_are_explained(provider, tmp_path):
    with Gateway(tmp_path, clouds(provider.url)) as gateway:
        for name, advice in (("bedrock", "AWS credentials"), ("vertex", "Application Default Credentials")):
            response = ask(gateway, "openai-chat", f"{name}/m")
            assert response.status == 503 and advice in response.outcome.error
    assert not provider.seen


def test_credentials_come_from_a_named_aws_profile(provider, tmp_path):
    helper = tmp_path / "helper.py"
    issued = {"Version": 1, "AccessKeyId": "AKIDPROFILE", "SecretAccessKey": "profile-secret"}
    helper.write_text(f"print({json.dumps(issued)!r})")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(f"[profile lab]\ncredential_process = {sys.executable} {helper}\n")
    provider.answer(bedrock.answers({"text": "Hi"}))

    with Gateway(
        tmp_path,
        f'[providers.bedrock]\nbase_url = "{provider.url}"\naws_profile = "lab"',
        AWS_REGION="eu-west-1",
    ) as gateway:
        assert ask(gateway, "gemini", "bedrock/m").outcome.text == "Hi"

    assert signature_holds(provider.seen[0], Credentials("AKIDPROFILE", "profile-secret"))


def test_without_the_extras_keys_work_and_the_rest_says_what_to_install(provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules['botocore'] = sys.modules['google'] = None\n"
    )
    keyed = f'[providers.keyed]\ndialect = "bedrock"\nbase_url = "{provider.url}"\napi_key = "dummy-key"'
    provider.answer(bedrock.answers({"text": "Hi"}))

    with Gateway(tmp_path, clouds(provider.url) + keyed, PYTHONPATH=str(tmp_path), **AWS) as gateway:
        assert "dragoman[aws]" in ask(gateway, "gemini", "bedrock/m").outcome.error
        assert "dragoman[vertex]" in ask(gateway, "gemini", "vertex/m").outcome.error
        assert ask(gateway, "gemini", "keyed/m").outcome.text == "Hi"

    assert [seen.headers["authorization"] for seen in provider.seen] == ["Bearer dummy-key"]

"""Gemini's Files API."""

import hashlib
import io
import random
from datetime import timedelta

import pytest
from google.genai import errors
from PIL import Image

from tests.support.accounts import admin, new_key
from tests.support.dialects import PROVIDERS, ask, provider_config
from tests.support.gateway import Gateway
from tests.support.provider import Answer, MockProvider
from tests.support.samples import PNG, b64, pdf, user_parts, video
from tests.support.uploads import command, start, upload
from tests.support.waiting import eventually

LARGE = random.Random(0).randbytes(9 * 2**20 + 5)


def hash_of(data):
    return b64(hashlib.sha256(data).hexdigest().encode())


def blobs(gateway):
    return [path for path in (gateway.data_dir / "blobs").rglob("*") if path.is_file()]


@pytest.mark.opens_the_data_folder
def test_googles_sdk_uploads_lists_downloads_and_deletes(gateway, client):
    file = upload(client, LARGE, "application/zip", display_name="Ünïcode.zip")
    assert (file.state, file.source, file.size_bytes) == ("ACTIVE", "UPLOADED", len(LARGE))
    assert (file.sha256_hash, file.uri) == (hash_of(LARGE), f"{gateway.url}/v1/{file.name}")
    assert abs(file.expiration_time - file.create_time - timedelta(hours=48)) < timedelta(seconds=1)
    assert client.files.get(name=file.name) == file and client.files.download(file=file.name) == LARGE
    names = [upload(client, b"only mine-%d" % n, name=f"mine-{n}").name for n in range(3)]
    assert [each.name for each in client.files.list(config={"page_size": 2})] == [*names[::-1], file.name]
    with pytest.raises(errors.ClientError, match="already exists"):
        upload(client, b"x", name="mine-0")
    [blob] = [path for path in blobs(gateway) if path.read_bytes() == b"only mine-0"]
    client.files.delete(name="mine-0")
    assert not blob.exists() and upload(client, b"y", name="mine-0").size_bytes == 1


@pytest.mark.opens_the_data_folder
def test_a_damaged_file_never_reaches_a_model(gateway, provider, client, key):
    file = upload(client, text := b"Do not pay before the goods have arrived")
    [blob] = [path for path in blobs(gateway) if path.read_bytes() == text]
    blob.write_bytes(text[:10])
    reply = ask(
        gateway, "gemini", "openai-chat/m", key=key, contents=user_parts({"fileData": {"fileUri": file.uri}})
    )
    assert reply.status == 503 and "damaged" in reply.text and not provider.seen


def test_another_project_reaches_nothing_of_a_file(gateway, provider, client):
    file, other = upload(client, b"Secret"), new_key(gateway)["key"]
    for method, path in (("GET", ""), ("GET", ":download?alt=media"), ("DELETE", "")):
        assert gateway.request(method, f"/v1beta/{file.name}{path}", key=other).status == 403
    assert gateway.get("/v1beta/files", key=other).json == {}
    for uri in (file.uri, file.name):
        assert (
            ask(
                gateway, "gemini", "gemini/m", key=other, contents=user_parts({"fileData": {"fileUri": uri}})
            ).status
            == 403
        )
    assert not provider.seen


def test_an_upload_resumes_after_a_kill_and_takes_a_piece_twice(tmp_path):
    half = 2**22 + 3
    with Gateway(tmp_path) as gateway:
        started = start(gateway, len(LARGE))
        assert command(gateway, started, "upload", LARGE[:half]).headers["x-goog-upload-status"] == "active"
        gateway.kill()
    with Gateway(tmp_path) as gateway:
        assert command(gateway, started, "query").headers["x-goog-upload-size-received"] == str(half)
        assert command(gateway, started, "upload", b"gap", half + 1).status == 400
        assert command(gateway, started, "upload, finalize", b"", half).status == 400  # It is not whole yet.
        file = command(gateway, started, "upload, finalize", LARGE[100:], 100).json["file"]
        gateway.kill()
    with Gateway(tmp_path) as gateway:
        assert command(gateway, started, "query").json["file"]["sha256Hash"] == hash_of(LARGE)
        with gateway.open(
            "GET", f"/download/v1beta/{file['name']}:download", None, {"range": "bytes=5-"}
        ).getresponse() as reply:
            assert (reply.status, reply.read()) == (206, LARGE[5:])


def test_a_cancelled_upload_and_a_revoked_keys_are_gone(gateway):
    key = new_key(gateway)
    cancelled, orphaned, before = (
        start(gateway, key=key["key"]),
        start(gateway, key=key["key"]),
        blobs(gateway),
    )
    command(gateway, cancelled, "upload", b"half")
    assert command(gateway, cancelled, "cancel").headers["x-goog-upload-status"] == "cancelled"
    assert command(gateway, cancelled, "query").status == 404 and blobs(gateway) == before
    admin(gateway, "DELETE", f"/keys/{key['id']}")
    assert "revoked" in command(gateway, orphaned, "upload, finalize", b"x").text


@pytest.mark.parametrize("kind", ["related", "form-data"])
def test_a_multipart_upload(gateway, key, kind):
    named = 'Content-Disposition: form-data; name="%s"\r\n' if kind == "form-data" else "X-Name: %s\r\n"
    opening = (
        f"--b\r\n{named % 'metadata'}\r\n{{'file': {{'display_name': 'A'}}}}\r\n--b\r\n{named % 'file'}\r\n"
    )
    headers = {"content-type": f"multipart/{kind}; boundary=b", "x-goog-upload-protocol": "multipart"}
    body = opening.encode() + PNG
    file = gateway.post("/upload/v1beta/files", body + b"\r\n--b--\r\n", headers, key).json["file"]
    assert (file["displayName"], file["mimeType"], file["sha256Hash"]) == ("A", "image/png", hash_of(PNG))
    assert gateway.post("/upload/v1beta/files", body, headers, key).status == 400
    assert len(gateway.get("/v1beta/files", key=key).json["files"]) == 1


def test_a_video_is_processed_and_a_damaged_one_fails(gateway, client):
    good, bad = upload(client, video(3), "video/x-yuv4mpeg"), upload(client, b"not a video", "video/mp4")
    assert good.state == "PROCESSING"
    eventually(lambda: all(client.files.get(name=each.name).state != "PROCESSING" for each in (good, bad)))
    assert client.files.get(name=good.name).video_metadata == {"videoDuration": "3s"}
    assert "not a video" in client.files.get(name=bad.name).error.message
    with pytest.raises(errors.ClientError, match="not in an ACTIVE state"):
        client.models.generate_content(model="gemini/m", contents=[bad])


def test_size_quota_and_expiry(tmp_path):
    with Gateway(tmp_path, "[files]\nmax_file_mb = 2\nproject_quota_mb = 3\nhours = 0.0005") as gateway:
        assert start(gateway, 2**21 + 1).status == 413
        assert command(gateway, start(gateway), "upload", LARGE[: 2**21 + 1]).status == 413
        name = command(gateway, start(gateway, 2**21), "upload, finalize", LARGE[: 2**21]).json["file"][
            "name"
        ]
        assert "QuotaFailure" in start(gateway, 2**21).text
        assert start(gateway, 2**21, key=new_key(gateway)["key"]).status == 200
        eventually(lambda: gateway.get(f"/v1beta/{name}").status == 403)
        assert start(gateway, 2**21).status == 200
    with Gateway(tmp_path) as gateway:
        eventually(lambda: not blobs(gateway))


def test_the_upload_url_is_the_gateways_public_one(tmp_path):
    with Gateway(tmp_path, '[server]\npublic_url = "https://llm.example.com/"') as gateway:
        assert (
            start(gateway)
            .headers["x-goog-upload-url"]
            .startswith("https://llm.example.com/upload/v1beta/files/")
        )


@pytest.mark.parametrize("dialect", PROVIDERS)
def test_a_file_works_on_every_provider(client, provider, dialect):
    contents = [upload(client, PNG, "image/png"), upload(client, pdf("Words"), "application/pdf"), "Look"]
    assert client.models.generate_content(model=f"{dialect}/m", contents=contents).text == "Hi"
    sent = provider.seen[0].raw.decode()
    assert b64(PNG) in sent and b64(pdf("Words")) in sent and "files/" not in sent


def test_a_scanned_page_goes_as_an_image_to_a_model_without_pdfs(gateway, client, key, provider):
    scan = io.BytesIO()
    Image.new("RGB", (60, 40), "red").save(scan, "PDF")
    contents = user_parts({"fileData": {"fileUri": upload(client, scan.getvalue(), "application/pdf").uri}})
    response = ask(gateway, "gemini", "groq/m", key=key, contents=contents)
    assert provider.body["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/png")
    assert response.emulated == ["contents[0].parts[0]"]
    assert "no text" in ask(gateway, "gemini", "openai-chat/blind", key=key, contents=contents).text


def test_tokens_are_counted_by_modality(gateway, client, key):
    clip = upload(client, video(2), "video/x-yuv4mpeg")
    eventually(lambda: client.files.get(name=clip.name).state == "ACTIVE")
    parts = [{"fileData": {"fileUri": each.uri}} for each in (clip, upload(client, PNG, "image/png"))]
    count = gateway.post("/v1beta/models/together/m:countTokens", {"contents": user_parts(*parts)}, key=key)
    details = {each["modality"]: each["tokenCount"] for each in count.json["promptTokensDetails"]}
    assert details.keys() == {"TEXT", "VIDEO", "IMAGE"} and details["VIDEO"] == 2 * 263
    assert sum(details.values()) == count.json["totalTokens"] and "totalTokens" in count.emulated


def test_only_an_allowed_prefix_is_read_with_the_gateways_credentials(tmp_path, provider):
    bucket = MockProvider()
    stamp = {"last-modified": "Wed, 01 Jan 2025 00:00:00 GMT", "etag": '"1"', "content-length": str(len(PNG))}
    bucket.answer(Answer([PNG], headers=stamp))
    config = (
        provider_config(provider.url)
        + '[media]\nfetch = false\n[files]\nregistered_prefixes = ["s3://b1/shared"]'
    )
    cloud = {
        "AWS_ENDPOINT": bucket.url,
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "A",
        "AWS_SECRET_ACCESS_KEY": "B",
    }
    with Gateway(tmp_path, config, **cloud) as gateway:
        assert gateway.post("/v1beta/files:register", {"uris": ["s3://b1/shared/../a.png"]}).status == 400
        uris = ["s3://b1/shared/a.png", "s3://b1/shared-not/a.png", "gs://b1/shared/a.png"]
        allowed, *others = gateway.post("/v1beta/files:register", {"uris": uris}).json["files"]
        assert (allowed["source"], allowed["sizeBytes"]) == ("REGISTERED", str(len(PNG)))
        assert "expirationTime" not in allowed
        statuses = [
            ask(
                gateway, "gemini", "gemini/m", contents=user_parts({"fileData": {"fileUri": file["uri"]}})
            ).status
            for file in (allowed, *others)
        ]
    bucket.close()
    assert statuses == [200, 400, 400] and b64(PNG) in provider.seen[0].raw.decode()
    assert {seen.path for seen in bucket.seen} == {"/b1/shared/a.png"}

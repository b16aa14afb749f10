"""Google's upload protocol, by hand."""

import io
from urllib.parse import urlsplit


def upload(client, data, media_type="text/plain", **config):
    return client.files.upload(file=io.BytesIO(data), config={"mime_type": media_type, **config})


def start(gateway, size=None, key=None, **file):
    headers = {"x-goog-upload-protocol": "resumable", "x-goog-upload-command": "start"}
    if size is not None:
        headers["x-goog-upload-header-content-length"] = str(size)
    return gateway.post("/upload/v1beta/files", {"file": file}, headers, key)


def command(gateway, started, words, data=b"", offset=0):
    headers = {"x-goog-upload-command": words, "x-goog-upload-offset": str(offset)}
    return gateway.post(urlsplit(started.headers["x-goog-upload-url"]).path, data, headers, key="")

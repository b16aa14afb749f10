"""Files and cached contents, and the forms that all of Google's resources share."""

import re
import time
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Raw

from dragoman.core.errors import invalid, malformed
from dragoman.core.files import Cache, File
from dragoman.core.requests import Request
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.resources import timestamp
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.read_request import read_prefix

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_DEFAULT_TTL = 3600
_INVALID_ARGUMENT = 3


def read_paging(query: Mapping[str, str], default: int, most: int) -> tuple[int, str | None]:
    size = page_size(query.get("pageSize") or query.get("page_size"), "pageSize", default, most)
    return size, query.get("pageToken") or query.get("page_token")


def write_page(name: str, items: list[Document], token: str | None) -> Document:
    return ({name: items} if items else {}) | ({"nextPageToken": token} if token else {})


def refuse_unknown(body: Wire, path: str = "") -> None:
    for name in body.unknown or ():
        raise malformed(path + name[:80], "unknown field")


class FileDetails(Wire):
    name: str | None = None
    displayName: str | None = None
    mimeType: str | None = None
    sizeBytes: int | None = None


class CreateFile(Wire):
    file: FileDetails | None = None


class RegisterFiles(Wire):
    uris: list[str]


def read_file_details(body: bytes) -> FileDetails:
    return (wire.read_body(body, CreateFile).file if body.strip() else None) or FileDetails()


def download_uri(file: File, base: str) -> str:
    """`base` is the gateway's address with the API's version."""
    return f"{base}/files/{file.name}:download?alt=media"


def write_file(file: File, base: str) -> Document:
    document: Document = {
        "name": f"files/{file.name}",
        "displayName": file.display_name,
        "mimeType": file.media_type,
        "sizeBytes": (file.size or file.sha256) and str(file.size),
        "createTime": timestamp(file.created_at),
        "updateTime": timestamp(file.updated_at),
        "expirationTime": file.expires_at and timestamp(file.expires_at),
        "sha256Hash": file.sha256
        and b64encode(file.sha256.encode()).decode(),  # Of the hex text, as Google's is.
        "uri": f"{base}/files/{file.name}",
        "downloadUri": file.source == "generated" and download_uri(file, base),
        "state": file.state.upper(),
        "source": file.source.upper(),
        "error": file.error and {"code": _INVALID_ARGUMENT, "message": file.error},
    }
    if file.seconds and file.media_type.startswith("video/"):
        document["videoMetadata"] = {"videoDuration": f"{file.seconds:.3f}".removesuffix(".000") + "s"}
    return {name: value for name, value in document.items() if value}


class CacheBody(Wire):
    model: str | None = None
    displayName: str | None = None
    ttl: str | None = None
    expireTime: str | None = None
    contents: list[wire.Content] | None = None
    systemInstruction: wire.Content | None = None
    tools: list[wire.Tool] | None = None
    toolConfig: wire.ToolConfig | None = None
    # Clients send these back as they got them.
    name: Raw = ABSENT
    createTime: Raw = ABSENT
    updateTime: Raw = ABSENT
    usageMetadata: Raw = ABSENT

    def has_content(self) -> bool:
        return bool(self.contents or self.systemInstruction or self.tools or self.toolConfig)

    def prefix(self) -> Request:
        if not self.model:
            raise malformed("model", "this field is required")
        if not self.has_content():
            raise invalid("contents", "there is nothing to cache")
        if len(self.displayName or "") > 128 or "\0" in (self.displayName or ""):
            raise invalid("displayName", "expected at most 128 characters of text")
        parts = {
            name: getattr(self, name) for name in ("contents", "systemInstruction", "tools", "toolConfig")
        }
        return read_prefix(wire.GenerateRequest(**parts), self.model.removeprefix("models/"))

    def expiry(self) -> float:
        if self.ttl and self.expireTime:
            raise invalid("ttl", "set either ttl or expireTime, not both")
        field, now = "expireTime" if self.expireTime else "ttl", time.time()
        if self.expireTime:
            moment = _read_timestamp(self.expireTime)
        elif self.ttl and not re.fullmatch(r"-?\d{1,12}(\.\d{1,9})?s", self.ttl, re.ASCII):
            raise invalid("ttl", 'expected seconds, such as "3600s"')
        else:
            moment = now + (float(self.ttl[:-1]) if self.ttl else _DEFAULT_TTL)
        if moment <= now:
            raise invalid(field, "the expiry must be in the future")
        return min(moment, _LATEST)


def _read_timestamp(text: str) -> float:
    try:
        if (moment := datetime.fromisoformat(text.upper())).tzinfo:
            return moment.timestamp()
    except (ValueError, OverflowError):
        pass
    raise invalid("expireTime", 'expected a time with its zone, such as "2030-01-01T00:00:00Z"')


def read_cache(body: bytes) -> CacheBody:
    cache = wire.read_body(body, CacheBody)
    refuse_unknown(cache)
    return cache


def read_new_expiry(body: bytes, query: Mapping[str, str]) -> float:
    change, mask = read_cache(body), query.get("updateMask") or query.get("update_mask") or ""
    masked = {name.strip().replace("_", "").lower() for name in mask.split(",") if name.strip()}
    if masked - {"ttl", "expiretime", "expiration"} or change.has_content():
        raise invalid("updateMask", "only a cache's ttl or expireTime can be changed")
    if not (change.ttl or change.expireTime):
        raise invalid("ttl", "set ttl or expireTime")
    return change.expiry()


def write_cache(cache: Cache) -> Document:
    return {
        "name": f"cachedContents/{cache.id}",
        "model": f"models/{cache.model}",
        "displayName": cache.display_name,
        "createTime": timestamp(cache.created_at),
        "updateTime": timestamp(cache.updated_at),
        "expireTime": timestamp(cache.expires_at),
        "usageMetadata": {"totalTokenCount": sum(cache.tokens.values())},
    }

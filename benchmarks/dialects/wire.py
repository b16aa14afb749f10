"""Spellings that several dialects share."""

import base64
import json

import msgspec

from benchmarks.errors import WrongMessage


def sse_payloads(body: bytes) -> list[bytes]:
    if not body.endswith((b"\n\n", b"\r\n\r\n")):
        raise WrongMessage(f"the stream stops in the middle of an event: {body[-200:]!r}")
    return [line[5:].strip() for line in body.splitlines() if line.startswith(b"data:")]


def to_base64(data: bytes, *, url_safe: bool = False) -> str:
    return (base64.urlsafe_b64encode(data) if url_safe else base64.b64encode(data)).decode()


def tool_output(value: object) -> str:
    """A tool's text, without the one-field object in which Gemini needs it wrapped."""
    if isinstance(value, str) and value.startswith('{"'):
        value = msgspec.json.decode(value)
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    if not isinstance(value, str):
        raise WrongMessage(f"a tool result is not text: {value!r:.200}")
    return value


def compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)

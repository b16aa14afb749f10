"""OpenAI's moderation API, as a client sends and reads it."""

from msgspec import Raw

from dragoman.core.calls import Call
from dragoman.core.errors import invalid, malformed
from dragoman.core.messages import Media
from dragoman.core.requests import BaseRequest
from dragoman.dialects.common.media import read_url
from dragoman.dialects.common.wire import ABSENT, Wire, decode, encode
from dragoman.dialects.openai_chat.moderations import Result
from dragoman.dialects.openai_chat.wire import NAME

_MOST_INPUTS = 1000


class _Url(Wire):
    url: Raw = ABSENT


class _Block(Wire):
    type: str
    text: str | None = None
    image_url: _Url | None = None


class _Asked(Wire):
    input: str | list[str | _Block]
    model: str | None = None


class ModerationRequest(BaseRequest, kw_only=True):
    inputs: list[list[str | Media]]  # Each gets one result.


def _read_block(block: str | _Block, path: str) -> str | Media:
    if isinstance(block, str):
        return block
    if block.type == "text" and block.text is not None:
        return block.text
    if block.type == "image_url" and block.image_url:
        media = read_url(block.image_url.url, path, "image")
        if media.kind == "image" and (media.data or (media.url or "").startswith(("http://", "https://"))):
            return media
        raise invalid(path, "expected an image, as a data URL or on the web")
    raise malformed(path, "expected a text or an image_url")


def read_moderation_request(body: bytes, call: Call) -> ModerationRequest:
    asked = decode(body, _Asked)
    given = [asked.input] if isinstance(asked.input, str) else asked.input
    if not 0 < len(given) <= _MOST_INPUTS:
        raise invalid("input", f"expected between 1 and {_MOST_INPUTS}")
    for name in asked.unknown or ():
        call.losses.drop(name)
    items = [_read_block(each, f"input[{at}]") for at, each in enumerate(given)]
    inputs = [[item] for item in items] if all(isinstance(each, str) for each in given) else [items]
    return ModerationRequest(dialect=NAME, model=asked.model or "", spelling={}, inputs=inputs)


def write_moderations(results: list[Result], model: str, call: Call) -> bytes:
    return encode({"id": f"modr-{call.id}", "model": model, "results": results})

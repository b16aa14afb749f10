"""Requests on their way to every provider, and replies on their way to every client."""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from zlib import crc32

from dragoman.catalog import catalog
from dragoman.catalog.config_file import parse_config
from dragoman.core.calls import Call
from dragoman.core.events import CandidateEnd, Event, Failure
from dragoman.core.losses import Losses
from dragoman.core.replies import Reply
from dragoman.core.requests import Request
from dragoman.dialects.anthropic import read_request as anthropic
from dragoman.dialects.anthropic.write_reply import AnthropicWriter
from dragoman.dialects.common.failures import failed_finish
from dragoman.dialects.common.reader import ReadOptions
from dragoman.dialects.gemini import read_request as gemini
from dragoman.dialects.gemini.interactions import read_request as interactions
from dragoman.dialects.gemini.interactions.write_reply import InteractionWriter, begun
from dragoman.dialects.gemini.write_reply import GeminiWriter
from dragoman.dialects.merge import read_request as merge
from dragoman.dialects.merge.write_reply import MergeWriter
from dragoman.dialects.openai_chat import read_request as openai_chat
from dragoman.dialects.openai_chat.write_reply import ChatWriter
from dragoman.dialects.openai_responses import read_request as openai_responses
from dragoman.dialects.openai_responses.write_reply import ResponsesWriter
from dragoman.gateway.pipeline import PROVIDER_SIDES
from dragoman.gateway.preview import preview
from fuzz import seeds
from fuzz.harness import Broken, Target, refusals, valid_json
from fuzz.mutation import dump
from tests.support import bedrock
from tests.support.model import MODELS, model_config


def _interaction_writer(request: Request, call: Call) -> InteractionWriter:
    return InteractionWriter(
        request, call, begun("i", interactions.read_create(b'{"model":"m","input":"a"}'))
    )


CLIENTS: dict[str, tuple[Callable[[bytes], Request], Callable[[Request, Call], Any]]] = {
    "anthropic": (anthropic.read_request, AnthropicWriter),
    "gemini": (partial(gemini.read_request, model="m", stream=False), GeminiWriter),
    "interactions": (
        lambda body: interactions.read_request(interactions.read_create(body)),
        _interaction_writer,
    ),
    "merge": (merge.read_request, MergeWriter),
    "openai-chat": (openai_chat.read_request, ChatWriter),
    "openai-responses": (openai_responses.read_request, ResponsesWriter),
}
_loop = cache(asyncio.new_event_loop)


@cache
def models() -> list[catalog.Target]:
    known = catalog.Catalog(parse_config(model_config("http://provider.invalid"), {}), {})
    return [known.resolve(name, None).targets[0] for name in list(MODELS.values())[:7]]


@cache
def _usual_reply() -> bytes:
    return seeds.replies("openai-chat")[0]


async def _previews(request: Request) -> None:
    for model in models():
        if outgoing := (await preview(request, model)).outgoing:
            valid_json(outgoing.encoded(), model.provider.dialect)


def send_everywhere(request: Request) -> None:
    _loop().run_until_complete(_previews(request))


def check_request(client: str, data: bytes) -> None:
    request = CLIENTS[client][0](data)
    send_everywhere(request)
    for streamed in (False, True):
        reader = PROVIDER_SIDES["openai-chat"].reader(ReadOptions("", Losses()))
        _write(client, request, reader.read_whole(_usual_reply()), streamed)


def _write(client: str, request: Request, events: list[Event], streamed: bool) -> None:
    writer = CLIENTS[client][1](request, Call(request.dialect))
    for event in events:
        if type(event) is CandidateEnd and not writer.can_write(event.finish):
            kept = [each for each in events[:-1] if type(each) is not CandidateEnd]
            events = [*kept, Failure(failed_finish(event.finish))]
    with refusals():
        if streamed:
            for line in writer.stream(events).splitlines():
                if line.startswith(b"data:") and line != b"data: [DONE]":
                    valid_json(line[5:], client)
        elif type(events[-1]) is not Failure:
            valid_json(writer.whole(Reply(events)), client)


def framed(provider: str, lines: list[bytes]) -> bytes:
    if provider == "bedrock":
        return b"".join(bedrock.frame({":event-type": "metadata"}, line) for line in lines)
    return b"".join(b"data: %s\n\n" % line for line in lines)


def _read(provider: str, options: ReadOptions, data: bytes) -> list[Event]:
    reader = PROVIDER_SIDES[provider].reader(options)
    if b"\n" not in data:
        return reader.read_whole(data)
    stream, events = framed(provider, data.split(b"\n")), []
    cut = crc32(data) % len(stream) + 1
    for chunk in (stream[:cut], stream[cut:], b""):
        events += [] if reader.done else reader.feed(chunk)
    if not reader.done:
        raise Broken("never-ends")
    return events


def check_reply(provider: str, data: bytes) -> None:
    with refusals():
        _read(provider, ReadOptions("", Losses(), relay=True, translating=False, relay_usage=False), data)
    for client, (read, _) in CLIENTS.items():
        request = read(dump(seeds.smallest(client)))
        options = ReadOptions("", Losses(), translating=client != provider, looping=len(data) % 2 == 0)
        _write(client, request, _read(provider, options, data), b"\n" in data)


def check_framing(data: bytes) -> None:
    """The frames must not depend on where the network splits the bytes."""
    for provider in ("openai-chat", "bedrock"):
        whole, split = (PROVIDER_SIDES[provider].reader.framing() for _ in range(2))  # type: ignore[attr-defined]
        cut = crc32(data) % (len(data) + 1)
        frames, again = whole.feed(data), split.feed(data[:cut])
        if b"damaged" not in again and frames != again + split.feed(data[cut:]):
            raise Broken(f"split-{provider}")


def _request_target(client: str) -> Target:
    folder = "gemini/interactions" if client == "interactions" else client.replace("-", "_")
    sources = (f"dialects/{folder}/wire.py", f"dialects/{folder}/read_*.py", "dialects/common/*schemas.py")
    return Target(partial(check_request, client), seeds.requests(client), sources)


def _reply_target(provider: str) -> Target:
    sources = (f"dialects/{provider.replace('-', '_')}/*.py",)
    return Target(partial(check_reply, provider), seeds.replies(provider), sources)


def _framing_target() -> Target:
    lines = [b"{}", dump({"a": "é"})]
    events = b": hi\r\nevent: a\r\ndata: 1\r\ndata:2\r\n\r\ndata: 3\r\r"
    return Target(
        check_framing,
        [events, bedrock.exception("a", "b"), *(framed(each, lines) for each in ("", "bedrock"))],
    )


TARGETS = {
    **{f"request-{name}": partial(_request_target, name) for name in CLIENTS},
    **{f"reply-{name}": partial(_reply_target, name) for name in PROVIDER_SIDES},
    "framing": _framing_target,
}

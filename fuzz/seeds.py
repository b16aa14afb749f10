"""Valid inputs to start from: one of each kind, and recorded traffic where there is any."""

import json
import re
from random import Random
from typing import Any
from unittest import mock

from dragoman.dialects.bedrock.eventstream import EventStreamDecoder
from fuzz.mutation import dump
from fuzz.requests import RICH, TOOL
from tests.support import model
from tests.support.dialects import hello
from tests.support.model.script import Call, Run, Say, Search, Think
from tests.support.provider import Seen
from tests.support.shared import SHARED, recordings

use_recordings = False
_LONGEST = 12_000

_PIECES = [
    {"functionCall": call}
    for call in (
        {"name": "weather", "willContinue": True},
        {
            "partialArgs": [{"jsonPath": "$.a[0].b", "stringValue": "x", "willContinue": True}],
            "willContinue": True,
        },
        {"partialArgs": [{"jsonPath": "$['c']", "numberValue": 1}]},
    )
]


def _recorded(dialect: str) -> list[dict[str, Any]]:
    there = use_recordings and (SHARED / "recordings" / f"{dialect}.jsonl.gz").is_file()
    return recordings(dialect) if there else []


def _short(seeds: list[bytes]) -> list[bytes]:
    """One of each outline, with its long strings cut, so that changes fall on structure."""
    cut = (re.sub(rb'("[\w +/=.,-]{40})[\w +/=.,-]{40,}"', rb'\1"', seed) for seed in seeds)
    outlines = {
        frozenset(re.findall(rb'"type":"\w+"|"\w+":', seed)): seed for seed in cut if len(seed) < _LONGEST
    }
    return list(outlines.values())


def smallest(client: str) -> dict[str, Any]:
    return {"model": "m"} | hello("openai-responses" if client == "interactions" else client)


def requests(client: str) -> list[bytes]:
    own = [dump(smallest(client) | fields) for fields in ({}, *RICH[client])]
    return own + _short([dump(each["request"]) for each in _recorded(client) if each.get("request")])


def _frames(reply: str | bytes) -> bytes:
    if isinstance(reply, bytes):
        return b"\n".join(EventStreamDecoder().feed(reply))
    return "\n".join(re.findall(r"(?m)^data: ?(.*?)\r?$", reply)).encode()


def replies(provider: str) -> list[bytes]:
    """A whole reply is one line, and a stream has a line for each frame."""
    speaker, found = getattr(model, provider.replace("-", "_")), []
    scripts = [[Think("Hm"), Call("weather", {"city": "Oslo"})], [Say("Rain é")]]
    if provider in ("gemini", "anthropic", "openai-responses"):
        scripts += [[Search("rain"), Say("It rains", "rains")], [Run("1", "1"), Say("One")]]
    for steps in scripts:
        for path in ("/whole", "/streamGenerateContent?alt=sse&converse-stream"):
            body = {"model": "m", "stream": "sse" in path, "include": ["reasoning.encrypted_content"]}
            body |= {"input": "Hi", "tools": [{"type": "function", **TOOL}]}
            with mock.patch("os.urandom", Random(len(found)).randbytes):  # The same ids each time.
                chunks = speaker.answer(steps, Seen(path, {}, dump(body)))[1].chunks
            reply = chunks[0][:0].join(chunks)
            found.append(_frames(reply) if body["stream"] else dump(json.loads(reply)))
    if provider == "gemini":
        candidates = [*({"content": {"parts": [part]}} for part in _PIECES), {"finishReason": "STOP"}]
        found.append(b"\n".join(dump({"candidates": [each]}) for each in candidates))
    recorded = [each.get("response") for each in _recorded(provider)]
    return found + _short(
        [_frames(each) if isinstance(each, str) else dump(each) for each in recorded if each]
    )

"""Merge's stored responses: a turn holds the client's request, and the response as the client saw it."""

from datetime import datetime
from typing import Any

from msgspec import Raw

from dragoman.core.turns import Turn
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.stored import input_of, output_of, response_id
from dragoman.dialects.common.wire import decode, decode_any, encode
from dragoman.dialects.merge import wire

DAYS = 30

_INPUT: Any = str | list[wire.DecodedItem]
_OUTPUT: Any = list[wire.DecodedItem]


def as_items(input: str | list[wire.Item]) -> list[wire.Item]:
    return [wire.Item(role="user", content=Raw(encode(input)))] if isinstance(input, str) else input


def parse(turn: Turn) -> list[wire.Item]:
    """Blocks are decoded now, or each later turn would decode them again."""
    output: list[wire.Item] = decode(output_of(turn), _OUTPUT)
    return as_items(decode(input_of(turn.input), _INPUT)) + output[:1]


def show(turn: Turn) -> Document:
    reply, sent = decode_any(turn.reply), decode_any(input_of(turn.input))
    return {
        "id": response_id(turn.id),
        "object": "response.stored",
        "created_at": int(datetime.fromisoformat(reply["created_at"]).timestamp()),
        "model": reply["model"],
        "vendor": reply["vendor"],
        "previous_response_id": turn.parent and response_id(turn.parent),
        "input": [{"type": "message", "role": "user", "content": sent}] if isinstance(sent, str) else sent,
        "output": reply["output"],
    }

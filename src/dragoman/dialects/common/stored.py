"""What the Responses APIs of OpenAI and Merge share about stored turns."""

import msgspec
from msgspec import Raw, Struct

from dragoman.core.turns import Turn

_PREFIX = "resp_"


class Kept(Struct, gc=False):
    """A call's place in a stored conversation."""

    turn: str | None  # None if this call is not stored.
    previous: str | None
    background: bool = False


class _Sides(Struct, gc=False):
    input: Raw = Raw(b"null")
    output: Raw = Raw(b"null")


_decode = msgspec.json.Decoder(_Sides).decode


def response_id(turn: str) -> str:
    return _PREFIX + turn


def turn_id(response: str) -> str:
    return response[len(_PREFIX) :] if response.startswith(_PREFIX) else ""


def input_of(body: bytes) -> Raw:
    return _decode(body).input


def output_of(turn: Turn) -> Raw:
    return _decode(turn.reply).output


def input_only(body: bytes) -> bytes:
    """For a request whose hosted tools could hold credentials, which must not be stored."""
    return b'{"input":%b}' % bytes(input_of(body))

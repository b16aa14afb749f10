"""A stream's events as bytes: named, and numbered in order."""

from typing import Any

from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode, encode
from dragoman.dialects.openai_responses import wire

_OPENING = b'{"type":"'
TEXT_DELTA = _OPENING + b'response.output_text.delta"'


class Frames:
    """Collects events until they are taken. For a whole reply it is switched off."""

    __slots__ = ("number", "on", "pieces")

    def __init__(self, on: bool) -> None:
        self.on = on
        self.number = 0
        self.pieces: list[bytes] = []

    def add(self, kind: str, **fields: Any) -> None:
        if self.on:
            # JSON that was never decoded may have line breaks between its tokens.
            data = encode({"type": kind, "sequence_number": self.number, **fields}).translate(None, b"\r\n")
            self.pieces.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))
            self.number += 1

    def relay(self, payload: bytes) -> None:
        if payload.startswith(_OPENING):
            kind = payload[len(_OPENING) : payload.index(b'"', len(_OPENING))]
        else:
            kind = encode(decode(payload, wire.Frame).type)[1:-1]
        self.pieces.append(b"event: %b\ndata: %b\n\n" % (kind, payload))

    def take(self) -> bytes:
        data = b"".join(self.pieces)
        self.pieces.clear()
        return data


def delta_template(kind: str, place: Document) -> bytes:
    """For the events that make up most of a stream. It takes a number, and the text as JSON."""
    rest = encode(place)[1:-1].replace(b"%", b"%%")
    name = kind.encode()
    return b'event: %b\ndata: {"type":"%b","sequence_number":%%d,%b,"delta":%%b}\n\n' % (name, name, rest)

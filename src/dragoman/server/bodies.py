"""Refusing JSON that would take far more memory once read than it does as bytes."""

import re

from dragoman.core.errors import Fault, GatewayError

MOST_VALUES = 3_000_000
UNCHECKED_BYTES = 2 * MOST_VALUES  # Fewer bytes cannot hold too many.

_STEP_BYTES = 2**20
_ESCAPE = re.compile(rb"\\*[^\\]?")


def check_values(body: bytes) -> None:
    """Counts commas and opening brackets outside strings, a piece at a time."""
    values, start, in_string = 0, 0, False
    while start < len(body):
        end = start + _STEP_BYTES
        if body[end - 1 : end] == b"\\" and (rest := _ESCAPE.match(body, end)):
            end = rest.end()
        piece, start = body[start:end], end
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = piece.split(b'"')
        outside = b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        values += len(outside) - len(outside.translate(None, b",[{"))
        if values > MOST_VALUES:
            raise GatewayError(Fault.TOO_LARGE, f"The request body has more than {MOST_VALUES:,} JSON values")

"""An embedding stays in the form that its provider sent, until a client wants another.

Reading its numbers and writing them again would cost several times the rest of the call.
"""

import struct
import sys
from array import array

import msgspec
from msgspec import Raw

from dragoman.core.errors import bad_upstream
from dragoman.core.replies import Vector
from dragoman.dialects.common.media import from_base64, write_base64
from dragoman.dialects.common.wire import decode

# In valid JSON, every value but a number holds one of these.
_NOT_OF_NUMBERS = b'"[{tfn'
_OUT_OF_RANGE = "sent an embedding with a number out of range"

_decode_floats = msgspec.json.Decoder(list[float]).decode


def read_vector(raw: Raw) -> Vector:
    """A JSON array of numbers, or base64 of 32-bit floats."""
    text = bytes(raw)
    if text[:1] == b'"':
        packed = from_base64(decode(raw, str), "embedding")
        if len(packed) % 4:
            raise bad_upstream("sent an embedding that is not a whole number of floats")
        return _little_endian(array("f", packed))
    if text[:1] != b"[" or any(text.find(byte, 1) > 0 for byte in _NOT_OF_NUMBERS):
        raise bad_upstream("sent an embedding that is not a list of numbers")
    if any(byte in text for byte in b" \t\r\n"):  # A batch's results are one to a line.
        text = text.translate(None, b" \t\r\n")
    return [] if text == b"[]" else Raw(text)


def dimensions_of(vector: Vector) -> int:
    return bytes(vector).count(b",") + 1 if isinstance(vector, Raw) else len(vector)


def as_floats(vector: Vector) -> list[float]:
    try:
        return _decode_floats(vector) if isinstance(vector, Raw) else list(vector)
    except msgspec.ValidationError:
        raise bad_upstream(_OUT_OF_RANGE) from None


def as_json(vector: Vector) -> list[float] | Raw:
    return vector.tolist() if isinstance(vector, array) else vector


def as_base64(vector: Vector) -> Raw:
    if isinstance(vector, array):
        return write_base64(_little_endian(vector[:]).tobytes())
    floats = as_floats(vector)
    try:
        return write_base64(struct.pack(f"<{len(floats)}f", *floats))  # Twice as quick as an array.
    except OverflowError:
        raise bad_upstream(_OUT_OF_RANGE) from None


def _little_endian(floats: "array[float]") -> "array[float]":
    if sys.byteorder == "big":
        floats.byteswap()
    return floats

"""Amazon's binary event stream: bytes in, payloads out. The caller owns the socket.

A frame is its length, its headers' length, a checksum of those two, the headers, the payload, and a
checksum of all that. https://smithy.io/2.0/aws/amazon-eventstream.html
"""

import struct
from functools import lru_cache
from zlib import crc32

from dragoman.core.errors import bad_upstream
from dragoman.dialects.common.failures import error_object
from dragoman.dialects.common.reader import CUT_OFF
from dragoman.dialects.common.sse import MAX_EVENT_BYTES
from dragoman.dialects.common.wire import encode

_PRELUDE, _CHECKSUM = 12, 4
_read_prelude = struct.Struct(">III").unpack_from
_read_checksum = struct.Struct(">I").unpack_from
# By a header's type. The others, bytes and strings, state their size.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_EVENTS = {
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
    "metadata",
}
DAMAGED = b"damaged"


class EventStreamDecoder:
    """An exception becomes an `error` payload, and damage `DAMAGED`, so that earlier events still count."""

    __slots__ = ("_needed", "_tail", "_usual_headers")

    def __init__(self) -> None:
        self._tail = bytearray()
        self._needed = 0
        self._usual_headers: bytes | None = None

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._tail:
            self._tail += chunk
            if len(self._tail) < self._needed:
                return []
            chunk = bytes(self._tail)
            self._tail.clear()
        payloads: list[bytes] = []
        at, size, length = 0, len(chunk), _PRELUDE
        while size - at >= _PRELUDE:
            length, headers_length, prelude_checksum = _read_prelude(chunk, at)
            start, end = at + _PRELUDE + headers_length, at + length - _CHECKSUM
            if at + length > size:
                # The last checksum covers the length too, but a wrong length would be waited for in vain.
                if crc32(chunk[at : at + 8]) == prelude_checksum and length <= MAX_EVENT_BYTES:
                    break
                return [*payloads, DAMAGED]
            if start > end or crc32(chunk[at:end]) != _read_checksum(chunk, end)[0]:
                return [*payloads, DAMAGED]
            headers = chunk[at + _PRELUDE : start]
            if headers == self._usual_headers:
                payloads.append(chunk[start:end])
            else:
                payloads += self._unusual(headers, chunk[start:end])
            at, length = at + length, _PRELUDE
        if at < size:
            self._tail += chunk[at:]
            self._needed = length
        return payloads

    def close(self) -> bytes:
        if self._tail:
            raise bad_upstream(CUT_OFF)
        return b""

    def _unusual(self, encoded: bytes, payload: bytes) -> list[bytes]:
        try:
            headers = _read_headers(encoded)
        except IndexError:
            return [DAMAGED]
        if headers.get(":message-type", "event") == "event":
            kind = headers.get(":event-type", "")
            if kind in _EVENTS:
                self._usual_headers = encoded
                return [payload]
            if not kind.endswith("Exception"):
                return []
        else:
            kind = headers.get(":exception-type") or headers.get(":error-code", "")
        details = error_object(payload) if payload else {"message": headers.get(":error-message")}
        return [encode({"error": {**details, "__type": kind}})]


@lru_cache(maxsize=32)
def _read_headers(encoded: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(encoded):
        name = encoded[at + 1 : at + 1 + encoded[at]]
        at += len(name) + 2
        if (size := _VALUE_SIZES.get(encoded[at - 1])) is None:
            size = encoded[at] << 8 | encoded[at + 1]
            at += 2
        headers[name.decode(errors="replace")] = encoded[at : at + size].decode(errors="replace")
        at += size
    return headers

"""Server-sent events: bytes in, payloads out. The caller owns the socket."""

import re

from dragoman.core.errors import bad_upstream

MAX_EVENT_BYTES = 128 * 2**20
_NAMED_EVENT = re.compile(rb"\ndata: (\{.*\})\n\n(?:event: |\Z)")


class SSEDecoder:
    __slots__ = ("_after_cr", "_tail", "_tail_size")

    def __init__(self) -> None:
        self._tail: list[bytes] = []
        self._tail_size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        # Usually a read holds whole events of one line each, and one split finds them.
        if chunk[:6] == b"data: " and not self._tail:
            blank_line = b"\r\n\r\n" if chunk[-2:] == b"\r\n" else b"\n\n"
            if chunk.endswith(blank_line):
                payloads = chunk[6 : -len(blank_line)].split(blank_line + b"data: ")
                inside = b"".join(payloads)
                if 10 not in inside and 13 not in inside and all(payloads):
                    self._after_cr = False
                    return payloads
        elif chunk[:7] == b"event: " and not self._tail and 13 not in chunk:
            # The same for named events. Each line of data must be the whole of its event's.
            payloads = _NAMED_EVENT.findall(chunk)
            if chunk.count(10) == 3 * len(payloads) and chunk[-1] == 10:
                self._after_cr = False
                return payloads
        # Stay in bytes: a chunk may end inside a UTF-8 character.
        if self._after_cr or b"\r" in chunk:
            chunk = self._normalise_line_ends(chunk)
        if tail := self._tail:
            if b"\n\n" not in chunk and not (chunk[:1] == b"\n" and tail[-1][-1:] == b"\n"):
                self._hold(chunk)
                return []
            chunk = b"".join((*tail, chunk))
            tail.clear()
            self._tail_size = 0
        blocks = chunk.split(b"\n\n")
        if rest := blocks.pop():
            self._hold(rest)
        return [
            payload
            for block in blocks
            if (payload := block[6:] if block[:6] == b"data: " and 10 not in block else _payload(block))
        ]

    def close(self) -> bytes:
        """What followed the last blank line: an event that lacks one, or half an event."""
        rest = b"".join(self._tail)
        self._tail.clear()
        return _payload(rest)

    def _normalise_line_ends(self, chunk: bytes) -> bytes:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk[-1:] == b"\r"
        return b"\n".join((chunk + b".").splitlines())[:-1]

    def _hold(self, piece: bytes) -> None:
        if piece:
            self._tail.append(piece)
            self._tail_size += len(piece)
        if self._tail_size > MAX_EVENT_BYTES:
            raise bad_upstream(f"sent a stream event of more than {MAX_EVENT_BYTES >> 20} MiB")


def _payload(block: bytes) -> bytes:
    """A block's data on one line. Bare JSON counts too: that is how Google reports a late failure."""
    block = block.removeprefix(b"\xef\xbb\xbf").strip()
    if block[:1] in (b"{", b"["):
        return block.replace(b"\n", b" ")
    return b" ".join(line[5:].strip() for line in block.split(b"\n") if line[:5] == b"data:").strip()


def on_one_line(payloads: list[bytes]) -> list[bytes]:
    """JSON that is passed on undecoded may have line breaks between its tokens, which end an event."""
    joined = b"".join(payloads)
    if 10 not in joined and 13 not in joined:
        return payloads
    return [payload.translate(None, b"\r\n") for payload in payloads]


def data_events(payloads: list[bytes]) -> bytes:
    return b"data: %b\n\n" % b"\n\ndata: ".join(on_one_line(payloads)) if payloads else b""

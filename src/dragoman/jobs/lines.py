"""Reading a batch's JSONL in pieces, however an editor saved it."""

import codecs
import re
from collections.abc import AsyncIterable, AsyncIterator

from dragoman.core.errors import Fault, GatewayError
from dragoman.dialects.common.batching import Item

_KEPT_OF_LONG_LINE = 10_000
_WHOLE_DOCUMENT = re.compile(rb'\s*(\[\s*\{|\{[ \t]*[\r\n]+[ \t]+")')
_OTHER_FORMS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, b"{\0\0\0", b"\0\0\0{"): "UTF-32 text; save it as UTF-8",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{"): "UTF-16 text; save it as UTF-8",
    (b"\x1f\x8b", b"PK\3\4"): "compressed; upload the JSONL itself",
}


def check_opening(opening: bytes) -> None:
    """Refuses a file in which every line would fail for one reason."""
    problem = next((form for marks, form in _OTHER_FORMS.items() if opening.startswith(marks)), None)
    if problem is None and _WHOLE_DOCUMENT.match(opening.removeprefix(codecs.BOM_UTF8)):
        problem = "a JSON array or indented JSON; write each request as one line (JSONL)"
    if problem:
        raise GatewayError(Fault.INVALID, f"The batch's input file is {problem}")


async def read_items(pieces: AsyncIterable[bytes], longest: int) -> AsyncIterator[list[Item]]:
    """The items that end in each piece."""
    position = number = 0
    async for lines in _lines(pieces, longest):
        items = []
        for line in lines:
            number += 1
            if len(line) > longest:
                items.append(Item(position, number, line[:_KEPT_OF_LONG_LINE], too_long=True))
            elif text := line.removeprefix(codecs.BOM_UTF8).strip():  # Joined files have several marks.
                items.append(Item(position, number, text))
            else:
                continue
            position += 1
        if items:
            yield items


async def _lines(pieces: AsyncIterable[bytes], longest: int) -> AsyncIterator[list[bytes]]:
    begun, after_return = bytearray(), False
    async for piece in pieces:
        lines = (piece.removeprefix(b"\n") if after_return else piece).splitlines()
        after_return = piece.endswith(b"\r")
        rest = lines.pop() if lines and not piece.endswith((b"\r", b"\n")) else b""
        if lines:
            lines[0], begun = bytes(begun + lines[0]), bytearray()
            yield lines
        if len(begun) <= longest:
            begun += rest
    yield [bytes(begun)]

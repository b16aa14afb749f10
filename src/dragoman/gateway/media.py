"""Fitting a request's media to one model: text files and PDFs can travel as text."""

import asyncio
import io
import logging
from email.message import Message as Header

from msgspec.structs import replace

from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Message, Opaque, Part, Text, ToolResult
from dragoman.core.profiles import Profile

MAX_PDF_PAGES = 1000


def is_plain(messages: list[Message]) -> bool:
    """Whether the messages are only text, thinking and tool use, with no field that we do not know."""
    for message in messages:
        for part in message.parts:
            kind = type(part)
            if part.extras or kind is Media or kind is Opaque:
                return False
            if type(part) is ToolResult and type(part.content) is list:
                return False
        if message.extras:
            return False
    return True


class MediaAdapter:
    def __init__(self, profile: Profile, native: bool, losses: Losses) -> None:
        self._profile = profile
        self._native = native
        self._losses = losses
        self.sent: list[Media] = []

    async def messages(self, messages: list[Message]) -> list[Message]:
        return [replace(message, parts=await self.parts(message.parts)) for message in messages]

    async def parts(self, parts: list[Part]) -> list[Part]:
        adapted = []
        for part in parts:
            if type(part) is Media:
                part = await self._media(part)
                if type(part) is Media:
                    self.sent.append(part)
            elif type(part) is ToolResult and isinstance(part.content, list):
                part = replace(part, content=await self.parts(part.content))
            adapted.append(part)
        return adapted

    async def _media(self, media: Media) -> Part:
        kind = media.kind
        readable = self._profile.allows(kind, self._native)
        if media.data is None:
            if not (
                readable
                and self._profile.allows("image_url" if kind == "image" else "file_url", self._native)
            ):
                raise unsupported(media.path, f"{media.media_type or 'media'} by URL; send it inline")
            return media
        if readable:
            return media
        if kind == "text_file":
            text = _decode_text(media.data, media)
        elif kind == "pdf":
            text = await asyncio.to_thread(_pdf_text, media.data, media.path)
        else:
            raise unsupported(media.path, f"{media.media_type or 'binary'} input")
        self._losses.emulate(media.path)
        if media.extras:
            self._losses.discard(media.extras, media.path)
        return Text(f"{media.filename}:\n{text}" if media.filename else text, path=media.path)


def _decode_text(data: bytes, media: Media) -> str:
    header = Header()
    header["Content-Type"] = media.media_type
    charset = header.get_content_charset("utf-8")
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (ValueError, LookupError):
        raise invalid(
            media.path, f"the file is not {charset} text; name its charset in the media type"
        ) from None


def _pdf_text(data: bytes, path: str) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        texts = [page.extract_text() for page in pages] if len(pages) <= MAX_PDF_PAGES else None
    except Exception:  # noqa: BLE001 - damaged files make pypdf raise nearly every built-in error
        raise unsupported(path, "PDFs, and the text of this one cannot be read") from None
    if texts is None:
        raise unsupported(path, f"PDFs, and this one has more than {MAX_PDF_PAGES} pages")
    if not any(text.strip() for text in texts):
        raise unsupported(path, "PDFs, and this one has no text to send in its place")
    return "\n\n".join(texts)

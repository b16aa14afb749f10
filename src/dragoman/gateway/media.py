"""Fitting media to one model: URLs can be fetched, and text files and PDFs can travel as text."""

import asyncio
import io
import logging
from functools import partial

from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.core.errors import invalid
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Media, Message, Opaque, Part, Text, ToolResult
from dragoman.dialects.common.media import decode_text, sniff
from dragoman.gateway.history import retell
from dragoman.providers.fetching import Fetcher

MAX_PDF_PAGES = 1000


class MediaAdapter:
    def __init__(self, target: Target, native: bool, losses: Losses, fetcher: Fetcher | None) -> None:
        """Without a fetcher this is a preview, and a note stands for what would be fetched."""
        self._profile = target.profile
        self._dialect = target.provider.dialect
        self._native = native
        self._losses = losses
        self._fetcher = fetcher
        self._fetched: dict[str, tuple[str, bytes]] = {}
        self.sent: list[Media] = []

    async def messages(self, messages: list[Message]) -> list[Message]:
        parts = [part for message in messages for part in message.parts]
        parts += [
            inner
            for part in parts
            if type(part) is ToolResult and type(part.content) is list
            for inner in part.content
        ]
        if wanted := [
            (part.url, part.path)
            for part in parts
            if type(part) is Media and part.url and self._must_fetch(part)
        ]:
            self._fetched = await self._fetcher.fetch_all(wanted) if self._fetcher else {}
        return [replace(message, parts=await self._parts(message.parts)) for message in messages]

    def _must_fetch(self, media: Media) -> bool:
        kind, allows = media.kind, partial(self._profile.allows, native=self._native)
        scheme = (media.url or "").partition("://")[0].lower()
        on_the_web = scheme in ("http", "https")
        by_url = allows("image_url" if kind == "image" else "file_url")
        if (
            allows(kind)
            and by_url
            and (self._native or kind != "audio" or "audio_url" not in self._profile.lacks)
        ):
            return False
        if not (allows(kind) or kind in ("pdf", "text_file") or not media.media_type):
            raise unsupported(media.path, f"{media.media_type} input")
        if not on_the_web or (self._fetcher and not self._fetcher.enabled):
            raise unsupported(media.path, f"{media.media_type or 'media'} by URL; send it inline")
        return True

    async def _parts(self, parts: list[Part]) -> list[Part]:
        adapted: list[Part] = []
        for part in parts:
            if type(part) is Media:
                part = await self._media(part)
                if type(part) is Media:
                    self.sent.append(part)
            elif type(part) is ToolResult and isinstance(part.content, list):
                part = replace(part, content=await self._parts(part.content))
            elif type(part) is Opaque and part.hosted and part.dialect != self._dialect:
                adapted += retell(part, self._losses)
                continue
            adapted.append(part)
        return adapted

    def _inlined(self, media: Media, stated_type: str, data: bytes) -> Media:
        expected = media.media_type if not media.media_type.endswith("/*") else ""
        served = stated_type.strip().lower()
        if served.startswith("text/html") and media.media_type != "text/html" and not sniff(data):
            raise unsupported(media.path, "this URL, which is a web page and not a file")
        if not data:
            raise invalid(media.path, "the URL holds nothing")
        if not served.startswith("text/"):  # Only text needs its charset.
            served = served.partition(";")[0].strip()
        media_type = sniff(data) or (served if served.startswith(expected or served) else expected)
        self._losses.emulate(media.path)
        return replace(media, media_type=media_type or expected, data=data, url=None, original=None)

    async def _media(self, media: Media) -> Part:
        if media.url and self._must_fetch(media):
            if self._fetcher is None:
                self._losses.emulate(media.path)
                return Text(f"[The gateway would fetch {media.url} and send it here.]", path=media.path)
            media = self._inlined(media, *self._fetched[media.url])
        kind = media.kind
        if media.data is None or self._profile.allows(kind, self._native):
            return media
        if kind == "text_file":
            text = decode_text(media.data, media)
        elif kind == "pdf":
            text = await asyncio.to_thread(_pdf_text, media.data, media.path)
        else:
            raise unsupported(media.path, f"{media.media_type or 'binary'} input")
        self._losses.emulate(media.path)
        if media.extras:
            self._losses.discard(media.extras, media.path)
        return Text(f"{media.filename}:\n{text}" if media.filename else text, path=media.path)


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

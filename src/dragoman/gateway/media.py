"""Fitting media to one model: URLs can be fetched, and text files and PDFs can travel as text."""

import asyncio
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from dragoman.catalog.catalog import Target
from dragoman.core.errors import invalid
from dragoman.core.files import FILE_ID
from dragoman.core.losses import Losses, unsupported
from dragoman.core.messages import Extras, Media, Message, Opaque, Part, Text, ToolResult, decoded, media_in
from dragoman.dialects.common.media import decode_text, sniff
from dragoman.gateway.history import retell
from dragoman.gateway.stored_files import StoredFiles
from dragoman.providers.fetching import Fetcher
from dragoman.resources import probing

MAX_PDF_PAGES = 1000
MAX_PAGE_IMAGES = 100


class MediaAdapter:
    def __init__(
        self,
        target: Target,
        native: bool,
        losses: Losses,
        fetcher: Fetcher | None,
        stored: StoredFiles | None,
    ) -> None:
        self._stored = stored
        self._resolved: dict[int, Media] = {}
        self._profile = target.profile
        self._dialect = target.provider.dialect
        self._native = native
        self._losses = losses
        self._fetcher = fetcher
        self._fetched: dict[str, tuple[str, bytes]] = {}
        self.sent: list[Media] = []

    async def messages(self, messages: list[Message]) -> list[Message]:
        wanted = []
        for media in media_in(part for message in messages for part in message.parts):
            if media.url and self._stored and (found := await self._stored.resolve(media)) is not media:
                self._resolved[id(media)] = found
            elif media.url and self._must_fetch(media):
                wanted.append((media.url, media.path))
        if wanted and self._fetcher:
            self._fetched = await self._fetcher.fetch_all(wanted)
        return [replace(message, parts=await self._parts(message.parts)) for message in messages]

    def _must_fetch(self, media: Media) -> bool:
        kind, allows = media.kind, partial(self._profile.allows, native=self._native)
        scheme = (media.url or "").partition("://")[0].lower()
        on_the_web = scheme in ("http", "https")
        by_url = allows("image_url" if kind == "image" else "file_url")
        untyped = not media.media_type or media.media_type.endswith("/*")
        if untyped and self._profile.urls_need_type and on_the_web and kind != "video" and not self._native:
            by_url = False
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
                adapted += (converted := await self._media(part))
                self.sent += media_in(converted)
                continue
            if type(part) is ToolResult and isinstance(part.content, list):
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

    async def _media(self, media: Media) -> list[Part]:
        # A client that names a file by its id has not chosen a form, so it gets one that is known to work.
        native = self._native and not FILE_ID.fullmatch(media.url or "")
        if id(media) in self._resolved:
            media = self._resolved[id(media)]
        elif media.url and self._must_fetch(media):
            if self._fetcher is None:
                self._losses.emulate(media.path)
                return [Text(f"[The gateway would fetch {media.url} and send it here.]", path=media.path)]
            media = self._inlined(media, *self._fetched[media.url])
        kind = media.kind
        if media.data is None or self._profile.allows(kind, native):
            return [media]
        parts: list[Part]
        if kind == "text_file":
            parts = [Text(decode_text(media.data, media), path=media.path)]
        elif kind == "pdf":
            parts = await asyncio.to_thread(_pdf_parts, media.data, media.path, "image" in self._profile.has)
        else:
            raise unsupported(media.path, f"{media.media_type or 'binary'} input")
        self._losses.emulate(media.path)
        if media.filename:
            opening = decoded(first.text) if type(first := parts[0]) is Text else ""
            parts[: type(first) is Text] = [Text(f"{media.filename}:\n{opening}", path=media.path)]
        if media.extras:
            mark, rest = media.extras.split_cache_mark()
            self._losses.discard(rest, media.path)
            parts[-1].extras = Extras(rest.dialect, {("cache_control",): mark}) if mark else None
        return parts


def _pdf_parts(data: bytes, path: str, sees: bool) -> list[Part]:
    """Its text, and for a model that `sees`, images of the pages that have none."""
    try:
        if probing.pdf_page_count(data) > MAX_PDF_PAGES:
            raise unsupported(path, f"PDFs, and this one has more than {MAX_PDF_PAGES} pages")
        texts = probing.pdf_texts(data)
        scanned = [number for number, text in enumerate(texts) if sees and not text.strip()]
        if len(scanned) > MAX_PAGE_IMAGES:
            raise unsupported(path, f"PDFs, and this one has more than {MAX_PAGE_IMAGES} pages without text")
        images = probing.pdf_images(data, scanned) if scanned else {}
    except probing.UnreadablePdf:
        raise unsupported(path, "PDFs, and the text of this one cannot be read") from None
    parts: list[Part] = []
    for is_image, pages in groupby(range(len(texts)), images.__contains__):
        if is_image:
            parts += [Media("image/png", images[number], path=path) for number in pages]
        elif text := "\n\n".join(texts[number] for number in pages).strip():
            parts.append(Text(text, path=path))
    if not parts:
        raise unsupported(path, "PDFs, and this one has no text to send in its place")
    return parts

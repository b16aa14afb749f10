"""What there is to rate in a prompt or an answer: text, in pieces that a rater takes, and media."""

import asyncio
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dragoman.core.losses import unsupported
from dragoman.core.messages import Media, Opaque, Part, ToolCall, ToolResult, decoded
from dragoman.core.requests import Request
from dragoman.dialects.common.media import decode_text, sniff
from dragoman.dialects.common.wire import as_object, readable
from dragoman.gateway.media import MAX_PAGE_IMAGES, MAX_PDF_PAGES
from dragoman.providers.fetching import Fetcher
from dragoman.resources import probing

Item = str | Media

OVERLAP = 300  # Characters that a piece repeats of the one before, so that no sentence is only seen cut.


def items_in(parts: Iterable[Part]) -> Iterator[Item]:
    for part in parts:
        if isinstance(part, Media):
            yield part
        elif isinstance(part, ToolCall):
            # Escapes would hide words from the rater.
            arguments = readable(part.arguments.encode()) if as_object(part.arguments) else part.arguments
            yield f"\n{part.name}({arguments})\n"
        elif isinstance(part, ToolResult):
            yield from items_in(part.content) if isinstance(part.content, list) else [decoded(part.content)]
        elif not isinstance(part, Opaque):
            yield decoded(part.text)
        elif step := part.step:
            found = (text for source in step.sources for text in (source.title, source.quote))
            yield "\n".join(filter(None, [step.text, *step.queries, *found]))


def items_in_prompt(request: Request) -> Iterator[Item]:
    for tool in request.tools:
        yield f"{tool.name}: {tool.description or ''} {readable(bytes(tool.parameters or b''))}"
    if request.output and request.output.schema:
        yield readable(bytes(request.output.schema))
    for message in request.messages:
        yield from items_in(message.parts)


async def opened(items: Iterable[Item], fetcher: Fetcher) -> tuple[str, list[Media]]:
    """All the text, with that of documents, and the other media."""
    found: list[Item] = []
    for item in items:
        found += [item] if isinstance(item, str) else await _open(item, fetcher)
    text = "\n".join(item for item in found if isinstance(item, str))
    return text, [item for item in found if isinstance(item, Media)]


async def _open(media: Media, fetcher: Fetcher) -> list[Item]:
    data = media.data
    if data is None and media.url and (media.kind in ("pdf", "text_file") or not media.media_type):
        if not (fetcher.enabled and media.url.lower().startswith(("http://", "https://"))):
            raise unsupported(media.path, "safety thresholds on a file that the gateway cannot fetch")
        [(served, data)] = (await fetcher.fetch_all([(media.url, media.path)])).values()
        media = replace(media, media_type=sniff(data) or media.media_type or served, data=data, url=None)
    if data is not None and media.kind == "text_file":
        return [decode_text(data, media)]
    if data is not None and media.kind == "pdf":
        return await asyncio.to_thread(_open_pdf, data, media.path)
    return [Media(media.media_type, data, media.url, path=media.path)]


def _open_pdf(data: bytes, path: str) -> list[Item]:
    try:
        if probing.pdf_page_count(data) <= MAX_PDF_PAGES:
            pictured = probing.pdf_pictured_pages(data)
            if len(pictured) <= MAX_PAGE_IMAGES:
                images = probing.pdf_images(data, pictured).values() if pictured else ()
                return [*probing.pdf_texts(data), *(Media("image/png", each, path=path) for each in images)]
    except probing.UnreadablePdf:
        raise unsupported(path, "safety thresholds on a PDF that cannot be read") from None
    limits = f"{MAX_PDF_PAGES} pages, or {MAX_PAGE_IMAGES} with pictures"
    raise unsupported(path, f"safety thresholds on a PDF of more than {limits}")


def pieces_of(text: str, size: int) -> Iterator[str]:
    overlap = min(OVERLAP, size // 4)
    for start in range(0, max(len(text) - overlap, 1), size - overlap):
        if (piece := text[start : start + size]).strip():
            yield piece

"""Looking inside media. Each function blocks, and imports its library on first use."""

import contextlib
import io
import threading
from collections.abc import Iterator
from typing import IO, Any

_PDFIUM = threading.Lock()  # The library is not safe in two threads at once.
_MEDIAINFO = threading.Lock()
_LONGEST_SIDE = 1568


class UnreadablePdf(Exception):
    pass


def duration(file: IO[bytes]) -> float | None:
    """Seconds of video or audio; zero if the container does not say, and None if it is neither."""
    from pymediainfo import MediaInfo

    with _MEDIAINFO:
        found = MediaInfo.parse(file, encoding_errors="replace")
    if not (found.video_tracks or found.audio_tracks):
        return None
    return max(float(track.duration or 0) for track in found.tracks if track.track_type != "Menu") / 1000


def image_size(data: bytes) -> tuple[int, int] | None:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF")) as image:
            return image.size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


@contextlib.contextmanager
def _pdf(data: bytes) -> Iterator[Any]:
    import pypdfium2

    with _PDFIUM:
        try:
            with contextlib.closing(pypdfium2.PdfDocument(data)) as document:
                yield document
        except pypdfium2.PdfiumError:
            raise UnreadablePdf from None


def pdf_page_count(data: bytes) -> int:
    with _pdf(data) as document:
        return len(document)


def pdf_texts(data: bytes) -> list[str]:
    texts = []
    with _pdf(data) as document:
        for page in document:
            with contextlib.closing(page):
                texts.append(page.get_textpage().get_text_bounded().replace("\r\n", "\n"))
    return texts


def pdf_images(data: bytes, pages: list[int]) -> dict[int, bytes]:
    """As PNG, of those pages that are not blank."""
    images = {}
    with _pdf(data) as document:
        for number in pages:
            with contextlib.closing(document[number]) as page:
                if next(page.get_objects(), None) is not None:
                    output, scale = io.BytesIO(), min(2, _LONGEST_SIDE / max(*page.get_size(), 1))
                    page.render(scale=scale).to_pil().save(output, "PNG", compress_level=3)
                    images[number] = output.getvalue()
    return images


def pdf_pictured_pages(data: bytes) -> list[int]:
    """The pages that show more than their text: those with an image, and those with no text."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    pages = []
    with _pdf(data) as document:
        for number, page in enumerate(document):
            with contextlib.closing(page):
                image = next(page.get_objects([FPDF_PAGEOBJ_IMAGE]), None)
                if image is not None or not page.get_textpage().get_text_bounded().strip():
                    pages.append(number)
    return pages

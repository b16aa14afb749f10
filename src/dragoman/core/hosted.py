"""What a provider's own tools did, and the sources that an answer rests on."""

from typing import Literal

from msgspec import Struct


class Source(Struct, frozen=True, gc=False):
    url: str | None = None
    title: str | None = None
    quote: str | None = None  # The source's own words.
    # `recitation` is a passage that the model repeated from memory; a `document` was given or retrieved.
    kind: Literal["web", "document", "recitation"] = "web"
    license: str | None = None


class Citation(Struct, frozen=True, gc=False):
    """A span of a candidate's whole answer text, in characters and in UTF-8 bytes. It may be empty."""

    source: Source
    text: str
    start: int
    end: int
    byte_start: int
    byte_end: int
    # A dialect and its JSON, where the provider wants the citation back as it gave it.
    original: tuple[str, bytes] | None = None


class Step(Struct, frozen=True, gc=False):
    """One use of a hosted tool, with its result.

    Code and its result are two steps, as they are two parts in most dialects.
    """

    kind: Literal["search", "fetch", "code", "code_result"]
    queries: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()  # What a search found, or the page that was fetched.
    text: str = ""  # The code, or its output.
    language: str = "python"
    ok: bool = True

"""Hosted tools' work and citations: Gemini's candidate metadata and code parts, both ways."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct

from dragoman.core.hosted import Citation, Source, Step
from dragoman.core.losses import Losses
from dragoman.dialects.common.reader import Track
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import camel_case, decode

HOSTED_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")

_FETCHED = "URL_RETRIEVAL_STATUS_SUCCESS"


class _Place(Struct):
    uri: str | None = None
    title: str | None = None
    text: str | None = None
    sourceUri: str | None = None


class _Chunk(Struct):
    web: _Place | None = None
    maps: _Place | None = None
    image: _Place | None = None
    retrievedContext: _Place | None = None


class _Segment(Struct):
    startIndex: int = 0
    endIndex: int = 0
    text: str = ""


class _Support(Struct):
    segment: _Segment | None = None
    groundingChunkIndices: list[int] = []


class _Grounding(Struct):
    groundingChunks: list[_Chunk] = []
    groundingSupports: list[_Support] = []
    webSearchQueries: list[str] = []
    imageSearchQueries: list[str] = []
    searchEntryPoint: Raw = Raw()


class _ToolCall(Struct):
    toolType: str = ""
    args: dict[str, Any] | None = None


class _Recited(_Segment):
    uri: str | None = None
    title: str | None = None
    license: str | None = None


class _Recitations(Struct):
    citationSources: list[_Recited] = []
    citations: list[_Recited] = []  # Vertex's name.


class _Url(Struct):
    retrievedUrl: str = ""
    urlRetrievalStatus: str = ""


class _Urls(Struct):
    urlMetadata: list[_Url] = []


class _Code(Struct):
    code: str = ""
    language: str | int = "PYTHON"
    output: str = ""
    outcome: str | int = "OUTCOME_OK"


def read_step(kind: str, value: Raw, path: str) -> Step | None:
    """For a part of one of the hosted kinds."""
    kind = camel_case(kind)
    if kind not in ("executableCode", "codeExecutionResult"):
        return None
    code = decode(value, _Code, f"{path}.{kind}")
    if kind == "executableCode":
        return Step("code", text=code.code)
    return Step("code_result", text=code.output, ok=code.outcome in ("OUTCOME_OK", 1))


class Findings:
    """One candidate's metadata, which a stream sends in pieces."""

    FIELDS = ("groundingMetadata", "citationMetadata", "urlContextMetadata")

    def __init__(self) -> None:
        self._queries: dict[str, None] = {}
        self._image_queries: set[str] = set()
        self._chunks: list[_Chunk] = []
        self._supports: list[_Support] = []
        self._recited: list[_Recited] = []
        self._urls: dict[str, bool] = {}
        self._has_suggestions = False

    @property
    def searches(self) -> int:
        return len(self._queries) + len(self._image_queries)

    def add(self, field: str, value: Raw) -> None:
        if (
            field == "toolCall"
        ):  # A part. A turn that ends in a function call has no other word of its searches.
            call = decode(value, _ToolCall, field)
            if call.toolType == "GOOGLE_SEARCH_WEB" and isinstance(
                queries := (call.args or {}).get("queries"), list
            ):
                self._queries.update(dict.fromkeys(each for each in queries if each and type(each) is str))
        elif field == "groundingMetadata":
            found = decode(value, _Grounding, field)
            self._queries.update(dict.fromkeys(filter(None, found.webSearchQueries)))
            self._image_queries.update(filter(None, found.imageSearchQueries))
            self._has_suggestions = self._has_suggestions or bool(found.searchEntryPoint)
            # Google documents pieces that add up, but has also sent all so far each time.
            if found.groundingChunks[: len(self._chunks)] == self._chunks:
                self._chunks = found.groundingChunks
            else:
                self._chunks += found.groundingChunks
            self._supports += [each for each in found.groundingSupports if each not in self._supports]
        elif field == "citationMetadata":
            recited = decode(value, _Recitations, field)
            self._recited += [
                each for each in recited.citationSources + recited.citations if each not in self._recited
            ]
        else:
            for url in decode(value, _Urls, field).urlMetadata:
                self._urls[url.retrievedUrl] = url.urlRetrievalStatus == _FETCHED

    def tell(self, track: Track, losses: Losses) -> None:
        sources = list(map(_source, self._chunks))
        for support in self._supports:
            span = _span(track, support.segment or _Segment())
            for index in support.groundingChunkIndices:
                if 0 <= index < len(sources):
                    track.cite_bytes(sources[index], *span)
        for each in self._recited:
            track.cite_bytes(
                Source(each.uri, each.title, None, "recitation", each.license), *_span(track, each)
            )
        for url, ok in self._urls.items():
            track.step(Step("fetch", sources=(Source(url),), ok=ok))
        found = tuple(source for source in sources if source.kind == "web" and source.url not in self._urls)
        if self._queries or found:
            track.step(Step("search", tuple(self._queries), found))
        if self._has_suggestions:
            losses.drop("candidates[].groundingMetadata.searchEntryPoint")


def _source(chunk: _Chunk) -> Source:
    place = chunk.web or chunk.maps or chunk.image or chunk.retrievedContext or _Place()
    kind: Any = "document" if chunk.retrievedContext else "web"
    return Source(place.uri or place.sourceUri, place.title, place.text, kind)


def _span(track: Track, segment: _Segment) -> tuple[int, int]:
    """Offsets count from the start of one part, so the segment's own text says where it really is."""
    quoted, start = segment.text.encode(), segment.startIndex
    if quoted:
        found = track.answer.find(quoted, max(start, 0))
        found = found if found >= 0 else track.answer.rfind(quoted)
        if found >= 0:
            return found, found + len(quoted)
    return start, segment.endIndex


def write_step(step: Step) -> Document | None:
    """The part for a step, if it is not one that goes in the metadata."""
    if step.kind == "code":
        language = "PYTHON" if step.language == "python" else "LANGUAGE_UNSPECIFIED"
        return {"executableCode": {"language": language, "code": step.text}}
    if step.kind == "code_result":
        return {
            "codeExecutionResult": {
                "outcome": "OUTCOME_OK" if step.ok else "OUTCOME_FAILED",
                "output": step.text,
            }
        }
    return None


def write_findings(
    citations: Sequence[Citation], steps: Sequence[Step], parts: Sequence[Document]
) -> Document:
    """`parts` are those of a whole reply. A stream's offsets count from the start of its answer."""
    chunks: dict[Source, int] = {}

    def chunk_of(source: Source) -> int:
        same = Source(
            source.url, None if source.url else source.title, source.quote if source.kind != "web" else None
        )
        if same not in chunks:
            chunks[same] = len(written)
            written.append(_write_chunk(source))
        return chunks[same]

    written: list[Document] = []
    supports: dict[tuple[int, int], Document] = {}
    for citation in citations:
        if citation.source.kind != "recitation":
            index = chunk_of(citation.source)
            if citation.text:
                blank = {"segment": _segment(citation, parts), "groundingChunkIndices": []}
                indices = supports.setdefault((citation.start, citation.end), blank)["groundingChunkIndices"]
                indices += [] if index in indices else [index]
    searches = [step for step in steps if step.kind == "search"]
    for source in (source for step in searches for source in step.sources):
        chunk_of(source)
    grounding = {
        "groundingChunks": written,
        "groundingSupports": list(supports.values()),
        "webSearchQueries": list(dict.fromkeys(query for step in searches for query in step.queries)),
    }
    recited = [
        _filled(
            startIndex=each.byte_start,
            endIndex=each.byte_end,
            uri=each.source.url,
            license=each.source.license,
        )
        for each in citations
        if each.source.kind != "web"
    ]
    fetched = [
        {
            "retrievedUrl": source.url,
            "urlRetrievalStatus": _FETCHED if step.ok else "URL_RETRIEVAL_STATUS_ERROR",
        }
        for step in steps
        if step.kind == "fetch"
        for source in step.sources
    ]
    return _filled(
        groundingMetadata=_filled(**grounding),
        citationMetadata=_filled(citationSources=recited),
        urlContextMetadata=_filled(urlMetadata=fetched),
    )


def _filled(**fields: Any) -> Document:
    return {name: value for name, value in fields.items() if value or type(value) is int}


def _write_chunk(source: Source) -> Document:
    if source.kind == "web":
        return {"web": _filled(uri=source.url, title=source.title)}
    return {"retrievedContext": _filled(uri=source.url, title=source.title, text=source.quote)}


def _segment(citation: Citation, parts: Sequence[Document]) -> Document:
    start, position = citation.byte_start, 0
    for at, part in enumerate(parts):
        if part.get("text") and not part.get("thought"):
            size, position = len(part["text"].encode()), at
            if start < size:
                break
            start -= size
    end = start + citation.byte_end - citation.byte_start
    return _filled(partIndex=position or None, startIndex=start, endIndex=end, text=citation.text)

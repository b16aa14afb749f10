"""Citations in the replies of providers that speak OpenAI Chat."""

from typing import Any

from dragoman.core.hosted import Source, Step
from dragoman.core.losses import Losses
from dragoman.dialects.common.reader import Track


def tell_annotations(track: Track, annotations: list[Any], losses: Losses) -> None:
    for annotation in annotations:
        # Some providers leave out the inner object, or the offsets.
        found = annotation.get("url_citation", annotation) if isinstance(annotation, dict) else None
        if found and (source := _source(found)):
            start, end = found.get("start_index"), found.get("end_index")
            track.cite(source, *((start, end) if type(start) is int and type(end) is int else (0, 0)))
        else:
            losses.drop("choices[].message.annotations")


def tell_search_results(track: Track, results: list[Any]) -> None:
    """Perplexity and xAI list their sources beside the choices, and the answer says `[1]` for the first."""
    sources = [
        source for each in results if (source := _source({"url": each} if type(each) is str else each))
    ]
    for number, source in enumerate(sources, 1):
        mark = b"[%d]" % number
        at = track.answer.find(mark)
        if at < 0:
            track.cite_bytes(source, 0, 0)
        while at >= 0:
            track.cite_bytes(source, at, at + len(mark))
            at = track.answer.find(mark, at + 1)
    track.step(Step("search", sources=tuple(sources)))


def _source(found: Any) -> Source | None:
    if not isinstance(found, dict) or not isinstance(found.get("url"), str):
        return None
    texts = {name: value for name, value in found.items() if isinstance(value, str)}
    return Source(
        found["url"], texts.get("title"), texts.get("content") or texts.get("snippet") or texts.get("summary")
    )

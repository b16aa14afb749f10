"""Where `cachePoint` blocks go: at the client's marks, or else where a conversation gains from them."""

from typing import Any

from msgspec import Raw

from dragoman.core.losses import Losses
from dragoman.core.messages import Extras
from dragoman.core.profiles import Profile
from dragoman.dialects.common.claude import automatic_marks, fit_marks
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import decode_any


class CachePoints:
    """Marks are noted while blocks are written, and placed once all of them are known."""

    def __init__(self, profile: Profile, losses: Losses) -> None:
        self._profile = profile
        self._losses = losses
        # A block's identity -> the block, which keeps that identity in use, its mark and the mark's path.
        self._marks: dict[int, tuple[Document, Any, str]] = {}

    def note(self, block: Document | None, extras: Extras, path: str) -> None:
        """Notes a cache mark among the extras, and reports the rest, which Converse has no place for."""
        mark, rest = extras.split_cache_mark()
        self._losses.discard(rest, path)
        if mark is None:
            return
        path = f"{path}.cache_control".removeprefix(".")
        if block is None or "cache_control" not in self._profile.has:
            self._losses.drop(path)
        else:
            self._marks[id(block)] = (block, decode_any(mark) if isinstance(mark, Raw) else mark, path)

    def place(
        self, tools: list[Document], system: list[Document], turns: list[Document], automatic: bool
    ) -> None:
        if self._marks:
            self._place_marks([tools, system, *(turn["content"] for turn in turns)])
        elif automatic and len(turns) > 2 and "cache_control" in self._profile.has:
            for at in automatic_marks([turn["role"] for turn in turns]):
                blocks = turns[at]["content"] if at >= 0 else system or tools
                if position := self._position(blocks, len(blocks)):
                    blocks.insert(position, {"cachePoint": {"type": "default"}})

    def _place_marks(self, lists: list[list[Document]]) -> None:
        places: dict[tuple[int, int], tuple[Any, str]] = {}
        for number, blocks in enumerate(lists):
            for end, block in enumerate(blocks, 1):
                if id(block) in self._marks:
                    _, mark, path = self._marks.pop(id(block))
                    if position := self._position(blocks, end):
                        places[number, position] = (mark, path)
                    else:
                        self._losses.drop(path)
        for _, _, path in self._marks.values():
            self._losses.drop(path)
        fitted = fit_marks([mark for mark, _ in places.values()])
        for ((number, position), (given, path)), mark in reversed(
            [*zip(places.items(), fitted, strict=True)]
        ):
            if mark is None:
                self._losses.drop(path)
                continue
            point = {"type": "default"}
            if isinstance(mark, dict) and mark.get("ttl") == "1h":
                if self._profile.caches_for_an_hour:
                    point["ttl"] = "1h"
                    if mark is not given:
                        self._losses.emulate(f"{path}.ttl")
                elif mark is given:
                    self._losses.drop(f"{path}.ttl")
            lists[number].insert(position, {"cachePoint": point})

    def _position(self, blocks: list[Document], end: int) -> int:
        """The last place up to `end` that the model takes a point in; 0 if there is none."""
        while end and not self._may_precede(blocks[end - 1]):
            end -= 1
        return end

    def _may_precede(self, block: Document) -> bool:
        if "text" in block or "image" in block:
            return True
        if "reasoningContent" in block or not self._profile.caches_tools:
            return False
        return "document" not in block or block["document"]["format"] == "pdf"

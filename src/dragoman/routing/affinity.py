"""Keeping a conversation on the model and credential that hold its cache and its signatures."""

import time
from collections import OrderedDict
from collections.abc import Sequence

from dragoman.catalog.catalog import Target
from dragoman.core.messages import Message, Part, Text, ToolCall
from dragoman.core.requests import Request

_MOST_CONVERSATIONS = 50_000
_IDLE_SECONDS = 3600  # No provider keeps a prompt cache for longer.
_SAMPLE = 512


def _mark(part: Part) -> object:
    """Enough of a part to tell it from others, without reading it all."""
    if type(part) is Text:
        text = part.text if isinstance(part.text, str) else memoryview(part.text)
        return len(text), text[-_SAMPLE:] if isinstance(text, str) else bytes(text[-_SAMPLE:])
    return (part.id, part.arguments[:_SAMPLE]) if type(part) is ToolCall else None


def _first(messages: list[Message], role: str) -> Message | None:
    for message in messages:
        if message.role == role and message.parts:
            return message
    return None


class Affinity:
    def __init__(self) -> None:
        self._served: OrderedDict[int, tuple[str, int, float]] = OrderedDict()

    def handles(self, request: Request, scope: tuple[object, ...]) -> tuple[int, list[int]]:
        """What a conversation is to be remembered by, and what it may have been.

        An opening turn is remembered but never looked up, as unrelated calls share openings.
        """
        session = (request.attribution and request.attribution.session) or (
            request.cached and request.cached.name
        )
        if session:
            return (handle := hash((scope, session))), [handle]
        question, answer = _first(request.messages, "user"), _first(request.messages, "assistant")
        opening = hash((scope, question and _mark(question.parts[-1])))
        if answer is None:
            return opening, []
        return (handle := hash((opening, _mark(answer.parts[-1])))), [handle, opening]

    def find(self, handles: list[int], request: Request, candidates: Sequence[Target]) -> Target | None:
        # The latest signature is certain about the issuer, where memory may have been lost or shared.
        issuer = _latest_issuer(request.messages)
        if issuer and (issued := [each for each in candidates if each.profile.issuer == issuer]):
            candidates = issued
        for handle in handles:
            name, credential, moment = self._served.get(handle, ("", 0, 0.0))
            for target in candidates if time.monotonic() - moment < _IDLE_SECONDS else ():
                if target.name == name and target.provider.credential == credential:
                    return target
        return candidates[0] if candidates[0].profile.issuer == issuer else None

    def remember(self, handle: int, target: Target, now: float) -> None:
        self._served[handle] = target.name, target.provider.credential, now
        self._served.move_to_end(handle)
        if len(self._served) > _MOST_CONVERSATIONS:
            self._served.popitem(last=False)


def _latest_issuer(messages: list[Message]) -> str | None:
    for message in reversed(messages):
        if message.role == "assistant":
            return next((part.signature.issuer for part in message.parts if part.signature), None)
    return None

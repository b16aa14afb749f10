"""A question about given passages, and its grounded answer."""

from typing import Literal

from msgspec import Struct

from dragoman.core.replies import Reply
from dragoman.core.requests import BaseRequest, Request

Style = Literal["abstractive", "extractive", "verbose"]


class Passage(Struct, frozen=True):
    """One part of a client's passage."""

    id: str
    part: int
    text: str


class AnswerRequest(BaseRequest, kw_only=True):
    conversation: Request  # It ends with the question, and has the sampling and safety options.
    passages: list[Passage]
    style: Style


class Answer(Struct):
    """Only `reply` is set where the question or the answer was blocked."""

    reply: Reply
    text: str = ""
    sources: list[Passage] = []
    answerable: float | None = None

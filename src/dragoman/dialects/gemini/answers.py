"""generateAnswer."""

from typing import Annotated

from msgspec import Meta, Raw

from dragoman.core.answers import Answer, AnswerRequest, Passage, Style
from dragoman.core.calls import Call
from dragoman.core.errors import invalid
from dragoman.core.messages import Text, decoded
from dragoman.core.requests import Request
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.wire import ABSENT, Wire, decode_any, encode, present
from dragoman.dialects.gemini import wire
from dragoman.dialects.gemini.read_contents import read_contents
from dragoman.dialects.gemini.resources import refuse_unknown
from dragoman.dialects.gemini.safety import read_safety
from dragoman.dialects.gemini.wire import NAME, read_body, read_enum
from dragoman.dialects.gemini.write_reply import GeminiWriter

_STYLES: dict[str, Style] = {"ABSTRACTIVE": "abstractive", "EXTRACTIVE": "extractive", "VERBOSE": "verbose"}
_SPELLING = {
    "messages": "contents",
    "answerable": "answerableProbability",
    "text": "answer.content",
    "safety": "safetySettings",
}


class _Passage(Wire):
    id: str = ""
    content: wire.Content | None = None


class _Passages(Wire):
    passages: list[_Passage] = []


class _Body(Wire):
    model: str | None = None
    contents: list[wire.Content] | None = None
    answerStyle: wire.Enum = None
    inlinePassages: _Passages | None = None
    semanticRetriever: Raw = ABSENT
    safetySettings: list[wire.SafetySetting] | None = None
    temperature: Annotated[float, Meta(ge=0, le=1)] | None = None


def read_answer_request(data: bytes, model: str) -> AnswerRequest:
    body = read_body(data, _Body)
    refuse_unknown(body)
    if present(body.semanticRetriever):
        raise invalid("semanticRetriever", "this gateway keeps no corpora; send the text as inlinePassages")
    style = read_enum(body.answerStyle, tuple(_STYLES), "answerStyle")
    if style is None:
        raise invalid("answerStyle", f"this field is required; expected one of {', '.join(_STYLES)}")
    for at, content in enumerate(body.contents or ()):
        _check_text(content, f"contents[{at}]")
    messages = read_contents(body.contents or [])
    last = messages[-1].parts if messages and messages[-1].role == "user" else []
    if not any(type(part) is Text and decoded(part.text).strip() for part in last):
        raise invalid("contents", "the last turn must be the user's question")
    conversation = Request(
        dialect=NAME, model=model, spelling=_SPELLING, messages=messages, temperature=body.temperature
    )
    if body.safetySettings:
        read_safety(body.safetySettings, conversation)
    return AnswerRequest(
        dialect=NAME,
        model=model,
        spelling=_SPELLING,
        conversation=conversation,
        passages=_read_passages(body.inlinePassages or _Passages()),
        style=_STYLES[style],
    )


def _check_text(content: wire.Content, path: str) -> None:
    for at, part in enumerate(content.parts or ()):
        if part.text is None or part.inlineData or part.inline_data or part.fileData:
            raise invalid(f"{path}.parts[{at}]", "generateAnswer takes only text")


def _read_passages(given: _Passages) -> list[Passage]:
    refuse_unknown(given, "inlinePassages.")
    passages = []
    for at, passage in enumerate(given.passages):
        path, content = f"inlinePassages.passages[{at}]", passage.content or wire.Content()
        refuse_unknown(passage, f"{path}.")
        _check_text(content, f"{path}.content")
        for index, part in enumerate(content.parts or ()):
            if part.text and part.text.strip():
                passages.append(Passage(passage.id, index, part.text))
    if not passages:
        raise invalid("inlinePassages", "at least one passage with text is required")
    return passages


def write_answer(request: AnswerRequest, answer: Answer, call: Call) -> bytes:
    generated = decode_any(GeminiWriter(request.conversation, call).whole(answer.reply))
    document: Document = {}
    for candidate in generated.get("candidates", ())[:1]:
        kept = ("finishReason", "finishMessage", "safetyRatings", "citationMetadata")
        document["answer"] = written = {name: candidate[name] for name in kept if name in candidate}
        if answer.text:
            written["content"] = {"parts": [{"text": answer.text}], "role": "model"}
        if answer.sources:
            written["groundingAttributions"] = list(map(_attribution, answer.sources))
    if answer.answerable is not None:
        document["answerableProbability"] = answer.answerable
    if feedback := generated.get("promptFeedback"):
        document["inputFeedback"] = written = {"safetyRatings": feedback.get("safetyRatings", [])}
        if reason := feedback.get("blockReason"):  # This method knows only two.
            written["blockReason"] = "SAFETY" if reason == "SAFETY" else "OTHER"
    return encode(document)


def _attribution(passage: Passage) -> Document:
    return {
        "sourceId": {"groundingPassage": {"passageId": passage.id, "partIndex": passage.part}},
        "content": {"parts": [{"text": passage.text}]},
    }

"""Prompts and answers in the GenAI conventions' JSON, for operators who ask for them."""

import json
from collections.abc import Iterable
from typing import Any

from dragoman.core.messages import Media, Message, Part, Prose, Text, Thinking, ToolCall, ToolResult, decoded
from dragoman.dialects.common.reader import Track

# Spans wait in memory while a collector is slow, and collectors refuse large batches.
MOST_PART_CHARACTERS = 8000
MOST_INPUT_CHARACTERS = 32_000


def input_messages(messages: list[Message]) -> str:
    """The latest that fit, and always the last."""
    kept: list[str] = []
    room = MOST_INPUT_CHARACTERS
    for message in reversed(messages):
        results_only = message.parts and all(type(part) is ToolResult for part in message.parts)
        text = _json({"role": "tool" if results_only else message.role, "parts": _parts(message.parts)})
        if (room := room - len(text)) < 0 and kept:
            break
        kept.append(text)
    return f"[{', '.join(reversed(kept))}]"


def output_messages(tracks: Iterable[Track]) -> str:
    return _json([_answer(track) for track in tracks])


def finish_reason(track: Track) -> str:
    reason = track.finish.reason if track.finish else "failed"
    return "error" if reason == "failed" else "tool_calls" if reason == "stop" and track.called else reason


def _answer(track: Track) -> dict[str, Any]:
    thoughts = [step for step in track.steps if type(step) is Thinking]
    calls = [step for step in track.steps if type(step) is ToolCall]
    text = [Text(track.answer.decode(errors="replace"))] if track.answer else []
    return {
        "role": "assistant",
        "parts": _parts([*thoughts, *text, *calls]),
        "finish_reason": finish_reason(track),
    }


def _parts(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [_part(part) for part in parts]


def _part(part: Part) -> dict[str, Any]:
    """Never a file's bytes or its URL, which can be signed."""
    match part:
        case Text():
            return {"type": "text", "content": _cut(part.text)}
        case Thinking():
            return {"type": "reasoning", "content": _cut(part.text)}
        case ToolCall():
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": _cut(part.arguments)}
        case ToolResult():
            response = _parts(part.content) if isinstance(part.content, list) else _cut(part.content)
            return {"type": "tool_call_response", "id": part.call_id, "response": response}
        case Media():
            return {"type": "media", "mime_type": part.media_type}
    return {"type": part.label}


def _cut(text: Prose) -> str:
    whole = decoded(text)
    return whole if len(whole) <= MOST_PART_CHARACTERS else whole[:MOST_PART_CHARACTERS] + "…"


def _json(document: Any) -> str:
    return json.dumps(document, ensure_ascii=False)

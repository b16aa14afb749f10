"""Stream events. An event's id is its place in the steps, so a stored interaction can resume any stream."""

import re
from collections.abc import Iterator

from dragoman.core.errors import invalid
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.sse import on_one_line
from dragoman.dialects.common.wire import encode

Place = tuple[int, int]  # A step's index; and how many characters, then other events, it has had.

DONE = b"event: done\ndata: [DONE]\n\n"
_CREATED, _ENDED = "created", "ended"
_PLACE = re.compile(r"step_(\d{1,9})_(\d{1,12})", re.ASCII)
_LAST_ID = re.compile(rb'"event_id":"(\w+)"}$')
_HEAD = ("type", "id", "call_id", "name")
_SUMMARY = ("id", "object", "model", "status", "created", "updated", "service_tier", "usage")


def frame(kind: str, event_id: str | None, **fields: object) -> bytes:
    event = {"event_type": kind, **fields, **({"event_id": event_id} if event_id else {})}
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), on_one_line([encode(event)])[0])


def _step_frame(kind: str, place: Place, **fields: object) -> bytes:
    return frame(kind, f"step_{place[0]}_{place[1]}", index=place[0], **fields)


def opening(interaction: Document) -> bytes:
    begun = {name: interaction[name] for name in ("id", "object", "model")} | {"status": "in_progress"}
    update = frame("interaction.status_update", _CREATED, interaction_id=begun["id"], status="in_progress")
    return frame("interaction.created", _CREATED, interaction=begun) + update


def ending(interaction: Document) -> bytes:
    status = interaction["status"]
    if status not in ("failed", "cancelled"):
        summary = {name: interaction[name] for name in _SUMMARY if name in interaction}
        return frame("interaction.completed", _ENDED, interaction=summary) + DONE
    errors = b"".join(frame("error", None, error=error) for error in interaction.get("errors", ()))
    update = frame("interaction.status_update", _ENDED, interaction_id=interaction["id"], status=status)
    return errors + update + DONE


def start(index: int, step: Document) -> bytes:
    head = {name: step[name] for name in _HEAD if name in step}
    if step["type"] == "function_call":
        head["arguments"] = {}
    elif len(head) > 1:  # The SDK's types for hosted tools' steps require these.
        head.update({name: type(step[name])() for name in ("arguments", "result") if name in step})
    return _step_frame("step.start", (index, 0), step=head)


def prose(place: Place, step: Document, text: str) -> bytes:
    content = {"type": "text", "text": text}
    thought = step["type"] == "thought"
    return _step_frame(
        "step.delta", place, delta={"type": "thought_summary", "content": content} if thought else content
    )


def annotated(annotations: list[Document]) -> Document:
    return {"type": "text_annotation_delta", "annotations": annotations}


def _text_of(step: Document) -> str:
    return "".join(each.get("text", "") for each in step.get("content") or step.get("summary") or ())


def _other_deltas(step: Document) -> list[Document]:
    if step["type"] == "thought":
        return [{"type": "thought_signature", "signature": step["signature"]}] if "signature" in step else []
    if step["type"] == "function_call":
        return [{"type": "arguments_delta", "arguments": encode(step["arguments"]).decode()}]
    if step["type"] != "model_output":
        return [{name: value for name, value in step.items() if name not in ("id", "call_id")}]
    (content,) = step["content"]
    if content["type"] != "text":
        return [content]
    return [annotated(content["annotations"])] if "annotations" in content else []


def rest(index: int, step: Document, after: Place = (-1, 0)) -> Iterator[bytes]:
    """What follows a step's text."""
    at = len(_text_of(step))
    for delta in _other_deltas(step):
        if (index, at := at + 1) > after:
            yield _step_frame("step.delta", (index, at), delta=delta)
    if (index, at + 1) > after:
        yield _step_frame("step.stop", (index, at + 1))


def read_place(last_event_id: str | None) -> Place | None:
    if not last_event_id:
        return None
    if last_event_id in (_CREATED, _ENDED):
        return (-1 if last_event_id == _CREATED else 10**9), 0
    if place := _PLACE.fullmatch(last_event_id):
        return int(place[1]), int(place[2])
    raise invalid("last_event_id", "no event has this id")


def past(after: Place | None, events: bytes) -> bytes:
    """Those of a live stream's events that follow a place."""
    if after is None:
        return events
    kept = []
    for event in events.split(b"\n\n")[:-1]:
        found = _LAST_ID.search(event[-60:])
        if not found or found[1] == _ENDED.encode() or (read_place(found[1].decode()) or after) > after:
            kept.append(event + b"\n\n")
    return b"".join(kept)


def replay(interaction: Document, after: Place | None) -> bytes:
    """A finished interaction's events, after that place."""
    frames, after = [] if after else [opening(interaction)], after or (-1, 0)
    for index, step in enumerate(interaction["steps"]):
        if index > after[0]:
            frames.append(start(index, step))
        text = _text_of(step)
        if text and (index, len(text)) > after:
            frames.append(prose((index, len(text)), step, text[after[1] if index == after[0] else 0 :]))
        frames += rest(index, step, after)
    return b"".join(frames) + ending(interaction)

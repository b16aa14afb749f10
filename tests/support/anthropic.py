"""Anthropic's replies: making them, and reading them with the official SDK."""

import json

from anthropic.lib.streaming._messages import accumulate_event
from anthropic.types import Message

from tests.support.provider import named, stream, whole

USAGE = {"input_tokens": 10, "output_tokens": 5}


def message(*blocks, stop="end_turn", usage=USAGE):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": list(blocks),
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": usage,
    }


def _delta(index, kind, **fields):
    return named("content_block_delta", index=index, delta={"type": f"{kind}_delta", **fields})


def events(reply):
    """A whole reply as the events of a stream."""
    usage = reply["usage"]
    opening = {**reply, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    found = [named("message_start", message=opening)]
    for index, block in enumerate(reply["content"]):
        empty, deltas = block, []
        if block["type"] == "text":
            empty = {"type": "text", "text": ""}
            deltas = [_delta(index, "citations", citation=each) for each in block.get("citations", [])]
            deltas.append(_delta(index, "text", text=block["text"]))
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = [_delta(index, name, **{name: block[name]}) for name in ("thinking", "signature")]
        elif "input" in block:
            empty, text = {**block, "input": {}}, json.dumps(block["input"]) if block["input"] else ""
            deltas = [_delta(index, "input_json", partial_json=piece) for piece in (text[:3], text[3:])]
        found += [
            named("content_block_start", index=index, content_block=empty),
            *deltas,
            named("content_block_stop", index=index),
        ]
    delta = {"stop_reason": reply["stop_reason"], "stop_sequence": reply["stop_sequence"]}
    return [
        *found,
        named("message_delta", delta=delta, usage={"output_tokens": usage["output_tokens"]}),
        named("message_stop"),
    ]


def opening():
    return "".join(events(message({"type": "text", "text": ""}))[:2])


def text_chunk(text):
    return _delta(0, "text", text=text)


def ending():
    return tuple(events(message({"type": "text", "text": ""}))[-3:])


def answer(reply, streamed):
    return stream(*events(reply)) if streamed else whole(reply)


def says(pieces, streamed):
    """Numbers among the pieces are pauses."""
    if streamed:
        chunks = [text_chunk(piece) if isinstance(piece, str) else piece for piece in pieces]
        return stream(opening(), *chunks, *ending())
    reply = whole(
        message({"type": "text", "text": "".join(each for each in pieces if isinstance(each, str))})
    )
    reply.chunks[:0] = [piece for piece in pieces if not isinstance(piece, str)]
    return reply


def check_order(text):
    """Returns a stream's events, which must be named, with each block opened, filled and closed in turn."""
    found, index, is_open = [], -1, False
    for frame in text.strip().split("\n\n"):
        name, data = frame.split("\n")
        found.append(event := json.loads(data.removeprefix("data: ")))
        kind = event["type"]
        assert name == f"event: {kind}"
        if kind.startswith("content_block"):
            index += kind == "content_block_start"
            assert event["index"] == index and is_open != (kind == "content_block_start"), "block order"
            is_open = kind != "content_block_stop"
    kinds = [event["type"] for event in found]
    assert kinds[0] == "message_start" and kinds.count("message_start") == 1
    assert kinds[-1] == "error" or (kinds[-2:] == ["message_delta", "message_stop"] and not is_open)
    return found


def parsed(text):
    """The message that the official SDK makes of a reply, whole or streamed, as plain JSON."""
    if text.startswith("{"):
        return Message.construct(**json.loads(text)).to_dict(exclude_none=True, warnings=False)
    snapshot, buffers = None, {}
    for event in check_order(text):
        if event["type"] != "ping":
            snapshot = accumulate_event(event=event, current_snapshot=snapshot, json_bufs=buffers)
    return snapshot.to_dict(exclude_none=True, warnings=False)

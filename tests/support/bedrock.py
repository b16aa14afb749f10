"""Bedrock's replies, written and read by code that shares nothing with the gateway."""

import json
import struct
from zlib import crc32

from tests.support.provider import Answer, whole

USAGE = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
EVENT_STREAM = {"content-type": "application/vnd.amazon.eventstream"}


def frame(headers, payload):
    encoded = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(encoded) + len(payload), len(encoded))
    message = prelude + struct.pack(">I", crc32(prelude)) + encoded + payload
    return message + struct.pack(">I", crc32(message))


def event(kind, **fields):
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    return frame(headers, json.dumps({**fields, "p": "abcdefgh"}, ensure_ascii=False).encode())


def exception(kind, message):
    return frame(
        {":exception-type": kind, ":message-type": "exception"}, json.dumps({"message": message}).encode()
    )


def delta(index=0, **content):
    return event("contentBlockDelta", contentBlockIndex=index, delta=content)


def ending(reason="end_turn", usage=USAGE):
    return event("messageStop", stopReason=reason), event("metadata", usage=usage, metrics={"latencyMs": 1})


def events(*chunks, cut=False):
    return Answer(list(chunks), headers=EVENT_STREAM, cut=cut)


def reply(*blocks, reason="end_turn", usage=USAGE):
    message = {"role": "assistant", "content": list(blocks)}
    return {"output": {"message": message}, "stopReason": reason, "usage": usage, "metrics": {"latencyMs": 1}}


def block_events(index, block):
    ((kind, value),) = block.items()
    if kind == "toolUse":
        arguments = json.dumps(value["input"])
        start = {kind: {name: each for name, each in value.items() if name != "input"}}
        yield event("contentBlockStart", contentBlockIndex=index, start=start)
        yield from (delta(index, toolUse={"input": piece}) for piece in (arguments[:3], arguments[3:]))
    elif kind == "reasoningContent":
        for name, each in value.get("reasoningText", value).items():
            yield delta(index, reasoningContent={name: each})
    elif kind == "citationsContent":
        yield from (delta(index, citation=citation) for citation in value["citations"])
        yield from (delta(index, text=passage["text"]) for passage in value["content"])
    else:
        yield delta(index, **block)
    yield event("contentBlockStop", contentBlockIndex=index)


def answers(*blocks, reason="end_turn", usage=USAGE):
    """These blocks, whole or streamed as it is asked."""

    def answer(seen):
        if not seen.path.endswith("-stream"):
            return whole(reply(*blocks, reason=reason, usage=usage))
        middle = [each for index, block in enumerate(blocks) for each in block_events(index, block)]
        return events(event("messageStart", role="assistant"), *middle, *ending(reason, usage))

    return answer


def says(pieces, streamed):
    """A number among the pieces is a pause."""
    if streamed:
        return events(
            *(delta(text=piece) if isinstance(piece, str) else piece for piece in pieces), *ending()
        )
    answer = whole(reply({"text": "".join(piece for piece in pieces if isinstance(piece, str))}))
    answer.chunks[:0] = [piece for piece in pieces if not isinstance(piece, str)]
    return answer


def parse_events(data):
    """(type, payload) for each event, by botocore's own parser."""
    from botocore.eventstream import EventStreamBuffer

    buffer = EventStreamBuffer()
    buffer.add_data(data)
    return [(each.headers.get(":event-type", "exception"), json.loads(each.payload)) for each in buffer]


def whole_reply(data):
    """The reply that Converse would have given in place of a stream."""
    document, blocks = {}, {}
    for kind, payload in parse_events(data):
        if not kind.startswith("contentBlock"):
            document |= payload
            continue
        block = blocks.setdefault(payload["contentBlockIndex"], {})
        block |= payload.get("start", {})
        change = payload.get("delta", {})
        if "text" in change:
            block["text"] = block.get("text", "") + change["text"]
        if "toolUse" in change:
            block["toolUse"]["input"] = block["toolUse"].get("input", "") + change["toolUse"]["input"]
        if thought := change.get("reasoningContent", {}).get("text"):
            block.setdefault("reasoningContent", {"reasoningText": {"text": ""}})["reasoningText"][
                "text"
            ] += thought
    for block in blocks.values():
        if "toolUse" in block:
            block["toolUse"]["input"] = json.loads(block["toolUse"].get("input") or "{}")
    return document | {"output": {"message": {"content": list(blocks.values())}}}

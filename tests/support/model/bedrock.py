"""Claude behind Bedrock's Converse, with its binary event stream."""

import json
import struct
import zlib

from tests.support.model.script import Call, Item, Prompt, Say, Think, fresh, pieces, signature
from tests.support.provider import Answer, whole

PREFIX, HISTORY = ("system", "toolConfig"), "messages"
INVALID_STATE = (
    "The model returned the following errors: messages.1.content.0: Invalid `signature` in `thinking` block"
)
_METADATA = {"usage": {"inputTokens": 10, "outputTokens": 8, "totalTokens": 18}, "metrics": {"latencyMs": 1}}


def refusal(message):
    return whole({"message": message}, 400, **{"x-amzn-errortype": "ValidationException"})


def read(body):
    specs = [each["toolSpec"] for each in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in each]
    prompt = Prompt(body.get("system"), {each["name"]: each["inputSchema"]["json"] for each in specs})
    for message in body["messages"]:
        prompt.add("assistant" if message["role"] == "assistant" else "user", _items(message["content"]))
    return prompt


def _items(content):
    for block in content:
        match block:
            case {"text": text}:
                yield Item("text", text)
            case {"json": value}:
                yield Item("text", json.dumps(value, ensure_ascii=False))
            case {"reasoningContent": {"redactedContent": data}}:
                yield Item("thinking", None, data)
            case {"reasoningContent": {"reasoningText": thought}}:
                yield Item("thinking", thought["text"], thought.get("signature") or "unsigned")
            case {"toolUse": call}:
                yield Item("call", (call["name"], call["input"]))
            case {"toolResult": result}:
                yield Item("result", "".join(each.value for each in _items(result["content"])))
            case {"image": image}:
                yield Item("image", image["source"]["bytes"])


def answer(steps, seen):
    thinking = seen.body.get("additionalModelRequestFields", {}).get("thinking", {"type": "disabled"})
    content = [
        _block(step) for step in steps if not isinstance(step, Think) or thinking["type"] != "disabled"
    ]
    ending = {"stopReason": "tool_use" if any("toolUse" in block for block in content) else "end_turn"}
    if not seen.path.endswith("converse-stream"):
        output = {"message": {"role": "assistant", "content": content}}
        return list(_items(content)), whole({"output": output, **ending, **_METADATA})
    events = [("messageStart", {"role": "assistant"})]
    for index, block in enumerate(content):
        events += [(kind, {"contentBlockIndex": index, **event}) for kind, event in _events(block)]
    events += [("messageStop", ending), ("metadata", _METADATA)]
    frames = [_frame(*event) for event in events]
    return list(_items(content)), Answer(
        frames, headers={"content-type": "application/vnd.amazon.eventstream"}
    )


def _block(step):
    match step:
        case Think(_, True):
            return {"reasoningContent": {"redactedContent": signature()}}
        case Think(text):
            return {"reasoningContent": {"reasoningText": {"text": text, "signature": signature()}}}
        case Say(text):
            return {"text": text}
        case Call(name, arguments):
            return {"toolUse": {"toolUseId": fresh("tooluse_"), "name": name, "input": arguments}}


def _events(block):
    match block:
        case {"text": text}:
            deltas = [{"text": each} for each in pieces(text)]
        case {"reasoningContent": {"reasoningText": thought}}:
            contents = [
                *({"text": each} for each in pieces(thought["text"])),
                {"signature": thought["signature"]},
            ]
            deltas = [{"reasoningContent": each} for each in contents]
        case {"toolUse": call}:
            yield (
                "contentBlockStart",
                {"start": {"toolUse": {key: call[key] for key in ("toolUseId", "name")}}},
            )
            deltas = [{"toolUse": {"input": each}} for each in pieces(json.dumps(call["input"]))]
        case _:
            deltas = [block]
    yield from (("contentBlockDelta", {"delta": each}) for each in deltas)
    yield "contentBlockStop", {}


def _frame(kind, event):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps({**event, "p": "abcdefgh"}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))

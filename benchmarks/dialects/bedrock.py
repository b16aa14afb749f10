"""Bedrock's Converse, as a provider."""

import base64
import struct
from zlib import crc32

import msgspec

from benchmarks.conversation import (
    Answer,
    Image,
    Json,
    Message,
    Part,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from benchmarks.dialects.wire import compact, tool_output

BASE_PATH = ""


def path(model: str, stream: bool) -> str:
    return f"/model/{model}/{'converse-stream' if stream else 'converse'}"


def read_request(path: str, body: bytes, model: str) -> Request:
    request = msgspec.json.decode(body)
    names: dict[str, str] = {}
    messages = []
    for turn in ({"role": "system", "content": request.get("system", [])}, *request["messages"]):
        for block in turn["content"]:
            if "cachePoint" not in block:
                role = "tool" if "toolResult" in block else turn["role"]
                messages.append(Message(role, [_read_block(block, names)]))
    specs = [
        tool["toolSpec"] for tool in request.get("toolConfig", {}).get("tools", []) if "toolSpec" in tool
    ]
    tools = [Tool(spec["name"], spec["description"], spec["inputSchema"]["json"]) for spec in specs]
    return Request(messages, tools, request["inferenceConfig"]["maxTokens"], stream=path.endswith("-stream"))


def _read_block(block: Json, names: dict[str, str]) -> Part:
    if image := block.get("image"):
        return Image(f"image/{image['format']}", base64.b64decode(image["source"]["bytes"], validate=True))
    if use := block.get("toolUse"):
        names[use["toolUseId"]] = use["name"]
        return ToolCall(use["name"], use["input"])
    if result := block.get("toolResult"):
        return ToolResult(names[result["toolUseId"]], tool_output(result["content"][0]["text"]))
    return Text(block["text"])


def write_reply(answer: Answer, model: str) -> bytes:
    message = {"content": [{"text": "".join(answer.pieces)}], "role": "assistant"}
    return compact({"output": {"message": message}, "stopReason": "end_turn", **_metadata(answer)}).encode()


def write_stream(answer: Answer, model: str) -> list[bytes]:
    return [
        _event("messageStart", {"role": "assistant"}),
        *(
            _event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}})
            for text in answer.pieces
        ),
        _event("contentBlockStop", {"contentBlockIndex": 0}),
        _event("messageStop", {"stopReason": "end_turn"}),
        _event("metadata", _metadata(answer)),
    ]


def _metadata(answer: Answer) -> Json:
    output = len(answer.pieces)
    usage = {
        "inputTokens": answer.input_tokens,
        "outputTokens": output,
        "totalTokens": answer.input_tokens + output,
    }
    return {"metrics": {"latencyMs": 1}, "usage": usage}


def _event(kind: str, fields: Json) -> bytes:
    named = {b":event-type": kind.encode(), b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        b"%c%b\x07\x00%c%b" % (len(name), name, len(text), text) for name, text in named.items()
    )
    # Bedrock pads its events.
    payload = compact({**fields, "p": "abcdefghijklmnopqrstuvwxyzABCDEF"}).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return message + struct.pack(">I", crc32(message))

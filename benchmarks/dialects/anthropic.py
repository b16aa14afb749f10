"""Anthropic's Messages, as a client and as a provider."""

import base64

import msgspec

from benchmarks.conversation import (
    Answer,
    Image,
    Json,
    Message,
    Part,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from benchmarks.dialects.wire import compact, sse_payloads, to_base64, tool_output

BASE_PATH = ""
STREAMS_SNAPSHOTS = False


def path(model: str, stream: bool) -> str:
    return "/v1/messages"


def headers(key: str) -> dict[str, str]:
    return {
        "content-type": "application/json",
        "authorization": f"Bearer {key}",
        "anthropic-version": "2026-10-21",
        "user-agent": "Anthropic/Python 2.25.0",
        "x-stainless-lang": "python",
    }


def write_request(request: Request, model: str) -> bytes:
    body: Json = {"max_tokens": request.max_tokens, "messages": [], "model": model}
    for message in request.messages:
        blocks = [_write_part(part) for part in message.parts]
        content = blocks[0].get("text", blocks) if len(blocks) == 1 else blocks
        if message.role == "system":
            body["system"] = content
        else:
            role = "assistant" if message.role == "assistant" else "user"
            body["messages"].append({"role": role, "content": content})
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
    if request.stream:
        body["stream"] = True
    return compact(body).encode()


def _write_part(part: Part) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": to_base64(part.data)}
            return {"type": "image", "source": source}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": part.output}


def read_reply(body: bytes) -> Reply:
    reply = msgspec.json.decode(body)
    text = "".join(block.get("text", "") for block in reply["content"])
    return Reply(text, reply["stop_reason"] == "end_turn", reply["usage"]["output_tokens"])


def read_stream(body: bytes) -> Reply:
    *events, ending, last = map(msgspec.json.decode, sse_payloads(body))
    text = "".join(event["delta"].get("text", "") for event in events if "delta" in event)
    if last["type"] != "message_stop":
        return Reply(text, False, None)
    return Reply(text, ending["delta"]["stop_reason"] == "end_turn", ending["usage"]["output_tokens"])


def read_request(path: str, body: bytes, model: str) -> Request:
    request = msgspec.json.decode(body)
    names: dict[str, str] = {}
    messages = []
    for turn in [{"role": "system", "content": request.get("system", [])}, *request["messages"]]:
        content = turn["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            part = _read_block(block, names)
            messages.append(Message("tool" if isinstance(part, ToolResult) else turn["role"], [part]))
    tools = [
        Tool(tool["name"], tool["description"], tool["input_schema"]) for tool in request.get("tools", [])
    ]
    return Request(messages, tools, request["max_tokens"], request.get("stream", False))


def _read_block(block: Json, names: dict[str, str]) -> Part:
    if block["type"] == "image":
        return Image(block["source"]["media_type"], base64.b64decode(block["source"]["data"], validate=True))
    if block["type"] == "tool_use":
        names[block["id"]] = block["name"]
        return ToolCall(block["name"], block["input"])
    if block["type"] == "tool_result":
        content = block["content"]
        text = content if isinstance(content, str) else "".join(each["text"] for each in content)
        return ToolResult(names[block["tool_use_id"]], tool_output(text))
    return Text(block["text"])


def _message(answer: Answer, model: str, content: list[Json], output_tokens: int) -> Json:
    return {
        "model": model,
        "id": "msg_01Xq7Lm2Rv9TzKc4Bn8WdYs3",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "end_turn" if content else None,
        "stop_sequence": None,
        "stop_details": None,
        "usage": {
            "input_tokens": answer.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
            "output_tokens": output_tokens,
            "service_tier": "standard",
            "inference_geo": "global",
        },
    }


def write_reply(answer: Answer, model: str) -> bytes:
    content = [{"type": "text", "text": "".join(answer.pieces)}]
    return compact(_message(answer, model, content, len(answer.pieces))).encode()


def write_stream(answer: Answer, model: str) -> list[bytes]:
    usage = {"input_tokens": answer.input_tokens, "output_tokens": len(answer.pieces)}
    events: list[Json] = [
        {"type": "message_start", "message": _message(answer, model, [], 1)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
            for piece in answer.pieces
        ),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": None},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {compact(event)}\n\n".encode() for event in events]

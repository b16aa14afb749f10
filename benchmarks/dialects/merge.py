"""Merge Gateway's native API, which only clients speak."""

import msgspec

from benchmarks.conversation import Image, Json, Message, Reply, Request, Text, ToolCall, ToolResult
from benchmarks.dialects.wire import sse_payloads, to_base64
from benchmarks.errors import WrongMessage

STREAMS_SNAPSHOTS = True


def path(model: str, stream: bool) -> str:
    return "/merge/v1/responses"


def headers(key: str) -> dict[str, str]:
    return {
        "user-agent": "python-httpx/0.29.0",
        "authorization": f"Bearer {key}",
        "content-type": "application/json",
    }


def write_request(request: Request, model: str) -> bytes:
    body: Json = {
        "input": [_write_item(message) for message in request.messages],
        "stream": request.stream,
        "model": model,
        "max_tokens": request.max_tokens,
    }
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
            }
            for tool in request.tools
        ]
    return msgspec.json.encode(body)


def _write_item(message: Message) -> Json:
    blocks: list[Json] = []
    for part in message.parts:
        match part:
            case Text():
                blocks.append({"type": "text", "text": part.text})
            case Image():
                data = to_base64(part.data)
                blocks.append(
                    {"type": "image", "source_type": "base64", "media_type": part.media_type, "data": data}
                )
            case ToolCall():
                blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments})
            case ToolResult():
                return {"type": "tool_result", "tool_use_id": part.call_id, "content": part.output}
    only_text = [block["type"] for block in blocks] == ["text"]
    return {"type": "message", "role": message.role, "content": blocks[0]["text"] if only_text else blocks}


def read_reply(body: bytes) -> Reply:
    return _read_response(msgspec.json.decode(body), "response")


def read_stream(body: bytes) -> Reply:
    *snapshots, last = map(msgspec.json.decode, sse_payloads(body))
    reply = _read_response(last, "response.done")
    for snapshot in snapshots:
        if snapshot["object"] != "response.stream" or not reply.text.startswith(_text(snapshot)):
            raise WrongMessage(f"a frame is not the reply so far: {snapshot!r:.200}")
    return reply


def _read_response(response: Json, kind: str) -> Reply:
    if response["object"] != kind:
        raise WrongMessage(f"expected a {kind}, not {response!r:.200}")
    finished = response["output"][-1]["finish_reason"] == "stop"
    return Reply(_text(response), finished, response["usage"]["output_tokens"])


def _text(response: Json) -> str:
    return "".join(block["text"] for message in response["output"] for block in message["content"])

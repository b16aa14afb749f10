"""Gemini's generateContent, as a client and as a provider."""

import base64
import json
import re
from typing import Any

import msgspec

from benchmarks.conversation import (
    Answer,
    Image,
    Json,
    Message,
    Part,
    Reply,
    Request,
    Role,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from benchmarks.dialects.wire import sse_payloads, to_base64, tool_output

BASE_PATH = ""
STREAMS_SNAPSHOTS = False

_STREAM_METHOD = "streamGenerateContent?alt=sse"
_ROLES: dict[str, Role] = {"user": "user", "model": "assistant"}


def path(model: str, stream: bool) -> str:
    return f"/v1beta/models/{model}:{_STREAM_METHOD if stream else 'generateContent'}"


def headers(key: str) -> dict[str, str]:
    sdk = "google-genai-sdk/3.12.0 gl-python/3.11.7"
    return {
        "content-type": "application/json",
        "x-goog-api-key": key,
        "user-agent": sdk,
        "x-goog-api-client": sdk,
    }


def write_request(request: Request, model: str) -> bytes:
    body: Json = {"contents": []}
    for message in request.messages:
        role = "model" if message.role == "assistant" else "user"
        content = {"parts": [_write_part(part) for part in message.parts], "role": role}
        if message.role == "system":
            body["systemInstruction"] = content
        else:
            body["contents"].append(content)
    if request.tools:
        declarations = [
            {"description": tool.description, "name": tool.name, "parameters_json_schema": tool.schema}
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
    body["generationConfig"] = {"maxOutputTokens": request.max_tokens}
    # Like the SDK: spaces after separators, non-ASCII escaped, and two casings in one body.
    return json.dumps(body).encode()


def _write_part(part: Part) -> Json:
    match part:
        case Text():
            return {"text": part.text}
        case Image():
            return {
                "inlineData": {
                    "data": to_base64(part.data, url_safe=part.url_safe),
                    "mime_type": part.media_type,
                }
            }
        case ToolCall():
            return {"functionCall": {"id": part.id, "args": part.arguments, "name": part.name}}
        case ToolResult():
            return {
                "functionResponse": {
                    "id": part.call_id,
                    "name": part.name,
                    "response": {"output": part.output},
                }
            }


def read_reply(body: bytes) -> Reply:
    return _read_chunks([msgspec.json.decode(body)])


def read_stream(body: bytes) -> Reply:
    return _read_chunks([msgspec.json.decode(payload) for payload in sse_payloads(body)])


def _read_chunks(chunks: list[Json]) -> Reply:
    # Every chunk must have a candidate: the SDK forgets a turn in which one has none.
    candidates = [chunk["candidates"][0] for chunk in chunks]
    text = "".join(part["text"] for candidate in candidates for part in candidate["content"]["parts"])
    output_tokens = chunks[-1].get("usageMetadata", {}).get("candidatesTokenCount")
    return Reply(text, candidates[-1].get("finishReason") == "STOP", output_tokens)


def read_request(path: str, body: bytes, model: str) -> Request:
    request = msgspec.json.decode(body)
    messages = []
    if system := _field(request, "systemInstruction"):
        messages.append(Message("system", [_read_part(part) for part in system["parts"]]))
    for content in request["contents"]:
        for part in map(_read_part, content["parts"]):
            role = _ROLES[content["role"]]
            messages.append(
                Message("tool" if role == "user" and isinstance(part, ToolResult) else role, [part])
            )
    tools = [
        Tool(declared["name"], declared["description"], _field(declared, "parametersJsonSchema"))
        for tool in request.get("tools", [])
        for declared in _field(tool, "functionDeclarations")
    ]
    max_tokens = _field(_field(request, "generationConfig"), "maxOutputTokens")
    return Request(messages, tools, max_tokens, stream=path.endswith(_STREAM_METHOD))


def _read_part(part: Json) -> Part:
    if blob := _field(part, "inlineData"):
        # Google takes either alphabet.
        data = base64.b64decode(blob["data"].replace("-", "+").replace("_", "/"), validate=True)
        return Image(_field(blob, "mimeType"), data)
    if call := _field(part, "functionCall"):
        return ToolCall(call["name"], call["args"])
    if result := _field(part, "functionResponse"):
        return ToolResult(result["name"], tool_output(result["response"]))
    return Text(part["text"])


def _field(fields: Json, name: str) -> Any:
    """Google takes every field in camelCase or snake_case."""
    return fields.get(name, fields.get(re.sub("([A-Z])", r"_\1", name).lower()))


def write_reply(answer: Answer, model: str) -> bytes:
    reply = _chunk(answer, model, "".join(answer.pieces), len(answer.pieces))
    return json.dumps(reply, indent=2, ensure_ascii=False).encode()


def write_stream(answer: Answer, model: str) -> list[bytes]:
    chunks = (_chunk(answer, model, piece, count) for count, piece in enumerate(answer.pieces, 1))
    return [
        f"data: {json.dumps(chunk, separators=(',', ': '), ensure_ascii=False)}\r\n\r\n".encode()
        for chunk in chunks
    ]


def _chunk(answer: Answer, model: str, text: str, tokens_so_far: int) -> Json:
    finish = {"finishReason": "STOP"} if tokens_so_far == len(answer.pieces) else {}
    return {
        "candidates": [{"content": {"parts": [{"text": text}], "role": "model"}, **finish, "index": 0}],
        "usageMetadata": {
            "promptTokenCount": answer.input_tokens,
            "candidatesTokenCount": tokens_so_far,
            "totalTokenCount": answer.input_tokens + tokens_so_far,
            "promptTokensDetails": [{"modality": "TEXT", "tokenCount": answer.input_tokens}],
            "serviceTier": "standard",
        },
        "modelVersion": model,
        "responseId": "kT4faPq1Lc2Wz7IPx9mUsAw",
    }

"""OpenAI Chat Completions, as a client and as a provider."""

import base64
import json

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
from benchmarks.dialects.wire import sse_payloads, to_base64, tool_output
from benchmarks.errors import WrongMessage

BASE_PATH = "/v1"
STREAMS_SNAPSHOTS = False


def path(model: str, stream: bool) -> str:
    return "/v1/chat/completions"


def headers(key: str) -> dict[str, str]:
    return {
        "authorization": f"Bearer {key}",
        "accept": "application/json",
        "content-type": "application/json",
        "user-agent": "OpenAI/Python 3.77.0",
        "x-stainless-lang": "python",
        "x-stainless-package-version": "3.77.0",
        "x-stainless-os": "Linux",
        "x-stainless-arch": "x64",
        "x-stainless-runtime": "CPython",
        "x-stainless-runtime-version": "3.11.7",
        "x-stainless-async": "false",
        "x-stainless-retry-count": "0",
        "x-stainless-read-timeout": "600",
    }


def write_request(request: Request, model: str) -> bytes:
    body: Json = {"model": model, "max_completion_tokens": request.max_tokens}
    if request.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if request.tools:
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in request.tools
        ]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    body["messages"] = [_write_message(message) for message in request.messages]
    return msgspec.json.encode(body)


def _write_message(message: Message) -> Json:
    blocks: list[Json] = []
    calls: list[Json] = []
    for part in message.parts:
        match part:
            case Text():
                blocks.append({"type": "text", "text": part.text})
            case Image():
                url = f"data:{part.media_type};base64,{to_base64(part.data)}"
                blocks.append({"type": "image_url", "image_url": {"url": url}})
            case ToolCall():
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                calls.append({"id": part.id, "type": "function", "function": function})
            case ToolResult():
                return {"role": "tool", "tool_call_id": part.call_id, "content": part.output}
    only_text = [block["type"] for block in blocks] == ["text"]
    written: Json = {"role": message.role, "content": blocks[0]["text"] if only_text else blocks or None}
    return written | {"tool_calls": calls} if calls else written


def read_reply(body: bytes) -> Reply:
    reply = msgspec.json.decode(body)
    (choice,) = reply["choices"]
    return Reply(
        choice["message"]["content"], choice["finish_reason"] == "stop", reply["usage"]["completion_tokens"]
    )


def read_stream(body: bytes) -> Reply:
    *payloads, last = sse_payloads(body)
    pieces, finish_reason, output_tokens = [], None, None
    for payload in payloads:
        chunk = msgspec.json.decode(payload)
        for choice in chunk["choices"]:
            pieces.append(choice["delta"].get("content") or "")
            finish_reason = choice.get("finish_reason") or finish_reason
        if usage := chunk.get("usage"):
            output_tokens = usage["completion_tokens"]
    return Reply("".join(pieces), finish_reason == "stop" and last == b"[DONE]", output_tokens)


def read_request(path: str, body: bytes, model: str) -> Request:
    request = msgspec.json.decode(body)
    if request["model"] != model:
        raise WrongMessage(f"the upstream model is {request['model']!r}")
    stream = bool(request.get("stream"))
    if stream and not request.get("stream_options", {}).get("include_usage"):
        raise WrongMessage("the upstream request does not ask for usage, so OpenAI would send none")
    called: dict[str, str] = {}
    functions = [tool["function"] for tool in request.get("tools") or []]
    return Request(
        [_read_message(message, called) for message in request["messages"]],
        [Tool(function["name"], function["description"], function["parameters"]) for function in functions],
        request.get("max_completion_tokens") or request["max_tokens"],
        stream,
    )


def _read_message(message: Json, called: dict[str, str]) -> Message:
    """`called` gathers tool names by call id, which shows that each result still finds its call."""
    content = message.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if message["role"] == "tool":
        output = tool_output("".join(block["text"] for block in blocks))
        return Message("tool", [ToolResult(called[message["tool_call_id"]], output)])
    parts = [_read_block(block) for block in blocks]
    for call in message.get("tool_calls") or []:
        name = called[call["id"]] = call["function"]["name"]
        parts.append(ToolCall(name, json.loads(call["function"]["arguments"])))
    return Message("system" if message["role"] == "developer" else message["role"], parts)


def _read_block(block: Json) -> Part:
    if block["type"] == "text":
        return Text(block["text"])
    media_type, data = block["image_url"]["url"].removeprefix("data:").split(";base64,")
    # Strict, because a data URL takes only the standard alphabet.
    return Image(media_type, base64.b64decode(data, validate=True))


def write_reply(answer: Answer, model: str) -> bytes:
    message: Json = {
        "role": "assistant",
        "content": "".join(answer.pieces),
        "refusal": None,
        "annotations": [],
    }
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    reply = _envelope("chat.completion", model) | {"choices": [choice], "usage": _usage(answer)}
    return json.dumps(reply, indent=2, ensure_ascii=False).encode()


def write_stream(answer: Answer, model: str) -> list[bytes]:
    def event(choices: list[Json], usage: Json | None = None, padding: int = 0) -> bytes:
        fields = {"choices": choices, "usage": usage, "obfuscation": "KhEoTT6u7JgGis2W"[:padding]}
        return b"data: %b\n\n" % msgspec.json.encode(_envelope("chat.completion.chunk", model) | fields)

    def delta(fields: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": fields, "logprobs": None, "finish_reason": finish_reason}
        # OpenAI pads each event to hide the length of its token.
        return event([choice], padding=-len(fields.get("content", "")) % 16)

    return [
        delta({"role": "assistant", "content": "", "refusal": None}),
        *(delta({"content": piece}) for piece in answer.pieces),
        delta({}, "stop"),
        event([], _usage(answer)),
        b"data: [DONE]\n\n",
    ]


def _envelope(kind: str, model: str) -> Json:
    return {
        "id": "chatcmpl-B7q2LmX0cRt5NvYe8KdUw3HsJa9Zf",
        "object": kind,
        "created": 1_750_000_000,
        "model": model,
        "service_tier": "default",
        "system_fingerprint": "fp_0a1b2c3d4e",
    }


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": len(answer.pieces),
        "total_tokens": answer.input_tokens + len(answer.pieces),
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {
            "reasoning_tokens": 0,
            "audio_tokens": 0,
            "accepted_prediction_tokens": 0,
            "rejected_prediction_tokens": 0,
        },
    }

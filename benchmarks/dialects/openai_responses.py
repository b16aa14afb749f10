"""OpenAI Responses, as a client and as a provider."""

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
from benchmarks.dialects import openai_chat
from benchmarks.dialects.wire import sse_payloads, to_base64, tool_output
from benchmarks.errors import WrongMessage

BASE_PATH = "/v1"
STREAMS_SNAPSHOTS = False
_ITEM_ID = "msg_0418c6cff27857d1006a6bb17a983881938d5c7e21f04b6a39"

headers = openai_chat.headers


def path(model: str, stream: bool) -> str:
    return "/v1/responses"


def write_request(request: Request, model: str) -> bytes:
    body: Json = {"model": model, "max_output_tokens": request.max_tokens, "stream": request.stream}
    body["store"] = False  # As agents that send their whole history do. The peers store nothing either.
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
    body["input"] = [item for message in request.messages for item in _write_items(message)]
    return msgspec.json.encode(body)


def _write_items(message: Message) -> list[Json]:
    blocks: list[Json] = []
    items: list[Json] = []
    for part in message.parts:
        match part:
            case Text():
                blocks.append({"type": "input_text", "text": part.text})
            case Image():
                url = f"data:{part.media_type};base64,{to_base64(part.data)}"
                blocks.append({"type": "input_image", "image_url": url, "detail": "auto"})
            case ToolCall():
                arguments = json.dumps(part.arguments)
                items.append(
                    {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments}
                )
            case ToolResult():
                items.append({"type": "function_call_output", "call_id": part.call_id, "output": part.output})
    content = blocks[0]["text"] if [block["type"] for block in blocks] == ["input_text"] else blocks
    return [{"role": message.role, "content": content}, *items] if blocks else items


def read_reply(body: bytes) -> Reply:
    return _read_response(msgspec.json.decode(body))


def _read_response(response: Json) -> Reply:
    text = "".join(block["text"] for item in response["output"] for block in item["content"])
    return Reply(text, response["status"] == "completed", response["usage"]["output_tokens"])


def read_stream(body: bytes) -> Reply:
    events = [msgspec.json.decode(payload) for payload in sse_payloads(body)]
    reply = _read_response(events[-1]["response"])
    if reply.text != "".join(
        event["delta"] for event in events if event["type"] == "response.output_text.delta"
    ):
        raise WrongMessage("the deltas do not add up to the response")
    return reply


def read_request(path: str, body: bytes, model: str) -> Request:
    request = msgspec.json.decode(body)
    if request["model"] != model or request.get("store") is not False:
        raise WrongMessage(f"the upstream model is {request['model']!r}, or OpenAI would store the request")
    messages: list[Message] = []
    called: dict[str, str] = {}
    for item in request["input"]:
        if item.get("type") == "function_call_output":
            messages.append(
                Message("tool", [ToolResult(called[item["call_id"]], tool_output(item["output"]))])
            )
        elif item.get("type") == "function_call":
            called[item["call_id"]] = item["name"]
            if messages[-1].role != "assistant":
                messages.append(Message("assistant", []))
            messages[-1].parts.append(ToolCall(item["name"], json.loads(item["arguments"])))
        else:
            content = item["content"]
            parts = [Text(content)] if isinstance(content, str) else list(map(_read_block, content))
            messages.append(Message(item["role"], list(parts)))
    tools = [Tool(tool["name"], tool["description"], tool["parameters"]) for tool in request.get("tools", [])]
    return Request(messages, tools, request["max_output_tokens"], bool(request.get("stream")))


def _read_block(block: Json) -> Part:
    if block["type"] == "input_text":
        return Text(block["text"])
    media_type, data = block["image_url"].removeprefix("data:").split(";base64,")
    return Image(media_type, base64.b64decode(data, validate=True))


def write_reply(answer: Answer, model: str) -> bytes:
    return json.dumps(_response(model, answer), indent=2, ensure_ascii=False).encode()


def write_stream(answer: Answer, model: str) -> list[bytes]:
    response = _response(model, answer)
    (item,) = response["output"]
    (block,) = item["content"]
    place = {"content_index": 0, "item_id": _ITEM_ID, "output_index": 0}
    events: list[tuple[str, Json]] = [
        ("created", {"response": _response(model)}),
        ("in_progress", {"response": _response(model)}),
        ("output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}),
        ("content_part.added", place | {"part": block | {"text": ""}}),
        *(
            # OpenAI pads each event to hide the length of its token.
            (
                "output_text.delta",
                place | {"delta": piece, "logprobs": [], "obfuscation": "x" * (-len(piece) % 16)},
            )
            for piece in answer.pieces
        ),
        ("output_text.done", place | {"text": block["text"], "logprobs": []}),
        ("content_part.done", place | {"part": block}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": response}),
    ]
    return [
        b"event: response.%b\ndata: %b\n\n"
        % (
            kind.encode(),
            msgspec.json.encode({"type": f"response.{kind}", **fields, "sequence_number": number}),
        )
        for number, (kind, fields) in enumerate(events)
    ]


def _response(model: str, answer: Answer | None = None) -> Json:
    response: Json = {
        "id": "resp_0418c6cff27857d1006a6bb17a0c5081938f2d7a9b1e64c3d0",
        "object": "response",
        "created_at": 1_750_000_000,
        "status": "in_progress",
        "model": model,
        "output": [],
        "reasoning": {"effort": None, "summary": None},
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "parallel_tool_calls": True,
        "store": False,
        "background": False,
        "temperature": 1.0,
        "top_p": 1.0,
        "tool_choice": "auto",
        "tools": [],
        "truncation": "disabled",
        "service_tier": "default",
        "metadata": {},
        **dict.fromkeys(
            ("error", "incomplete_details", "instructions", "previous_response_id", "usage", "user")
        ),
    }
    if answer is None:
        return response
    block = {"type": "output_text", "annotations": [], "logprobs": [], "text": "".join(answer.pieces)}
    item = {"id": _ITEM_ID, "type": "message", "status": "completed", "content": [block], "role": "assistant"}
    usage = {
        "input_tokens": answer.input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": len(answer.pieces),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": answer.input_tokens + len(answer.pieces),
    }
    return response | {"status": "completed", "output": [item], "usage": usage}

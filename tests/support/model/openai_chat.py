"""Chat Completions: DeepSeek's thinking, whose text is its state, and OpenRouter's citations and images."""

import json

from tests.support.model.script import SOURCE, Call, Draw, Item, Prompt, Say, Think, fresh, pieces
from tests.support.provider import stream, whole
from tests.support.samples import b64

PREFIX, HISTORY = ("tools",), "messages"
INVALID_STATE = "The `reasoning_content` in the thinking mode must be passed back to the API."
USAGE = {"prompt_tokens": 10, "completion_tokens": 8, "total_tokens": 18}
_MARK = "deepthought-"


def refusal(message):
    return whole({"error": {"message": message, "type": "invalid_request_error", "param": None}}, 400)


def read(body):
    functions = [tool["function"] for tool in body.get("tools", ()) if tool["type"] == "function"]
    prompt = Prompt(None, {each["name"]: each.get("parameters", {}) for each in functions})
    for message in body["messages"]:
        prompt.add("assistant" if message["role"] == "assistant" else "user", _items(message))
    return prompt


def _items(message):
    content = message.get("content") or []
    blocks = [{"text": content}] if isinstance(content, str) else content
    if message["role"] == "tool":
        yield Item("result", "".join(block["text"] for block in blocks))
        return
    if thought := message.get("reasoning_content"):
        # Another model's thoughts are only text to it.
        yield Item("thinking", thought, thought if _MARK in thought and message.get("tool_calls") else None)
    for block in [*blocks, *message.get("images", ())]:
        if "image_url" in block:
            yield Item("image", block["image_url"]["url"].partition(",")[2])
        else:
            yield Item("text", block["text"])
    for call in message.get("tool_calls", ()):
        yield Item("call", (call["function"]["name"], json.loads(call["function"]["arguments"])))


def answer(steps, seen):
    message = {"role": "assistant", "content": ""}
    for step in steps:
        match step:
            case Think(text, False) if "deepseek" in seen.body["model"]:
                message["reasoning_content"] = f"{text} {fresh(_MARK)}"
            case Say(text, cited):
                message["content"] += text
                if cited:
                    start = message["content"].index(cited)
                    span = {**SOURCE, "start_index": start, "end_index": start + len(cited)}
                    message["annotations"] = [{"type": "url_citation", "url_citation": span}]
            case Call(name, arguments):
                function = {"name": name, "arguments": json.dumps(arguments)}
                call = {"id": fresh("call_00_"), "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
            case Draw(png):
                url = f"data:image/png;base64,{b64(png)}"
                message["images"] = [{"type": "image_url", "image_url": {"url": url}}]
    finish = "tool_calls" if "tool_calls" in message else "stop"
    identity = {"id": fresh(), "created": 1, "model": "scripted"}
    if not seen.body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        reply = whole({**identity, "object": "chat.completion", "choices": [choice], "usage": USAGE})
        return list(_items(message)), reply

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**identity, "object": "chat.completion.chunk", "choices": [choice]}

    last = chunk({"content": ""}, finish) | {"usage": USAGE}
    return list(_items(message)), stream(*map(chunk, _deltas(message)), last, "data: [DONE]\n\n")


def _deltas(message):
    yield {"role": "assistant", "content": None}
    for field in ("reasoning_content", "content"):
        yield from ({field: each} for each in pieces(message.get(field, "")))
    yield from ({field: message[field]} for field in ("annotations", "images") if field in message)
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for each in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": each}}]}

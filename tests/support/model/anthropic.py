"""Claude: signed and redacted thinking, and server tools whose results are encrypted."""

import json

from tests.support.model.script import (
    SOURCE,
    Call,
    Fetch,
    Item,
    Prompt,
    Run,
    Say,
    Search,
    Think,
    fresh,
    pieces,
    signature,
)
from tests.support.provider import named_events, whole

PREFIX, HISTORY = ("system", "tools"), "messages"
INVALID_STATE = "messages.1.content.0: Invalid `signature` in `thinking` block"


def refusal(message):
    return whole({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)


def read(body):
    tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ()) if "input_schema" in tool}
    prompt = Prompt(body.get("system"), tools)
    for message in body["messages"]:
        prompt.add("assistant" if message["role"] == "assistant" else "user", _items(message["content"]))
    return prompt


def _items(content):
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        match block["type"]:
            case "text":
                yield Item("text", block["text"])
                for each in block.get("citations") or ():
                    yield Item("citation", each["url"], each.get("encrypted_index") or "missing")
            case "thinking":
                yield Item("thinking", block["thinking"], block.get("signature") or "unsigned")
            case "redacted_thinking":
                yield Item("thinking", None, block["data"])
            case "tool_use":
                yield Item("call", (block["name"], block["input"]))
            case "tool_result":
                yield Item("result", "".join(str(each.value) for each in _items(block.get("content", ""))))
            case "image":
                yield Item("image", block["source"]["data"])
            case "web_search_tool_result":
                yield Item("hosted", block["type"], block["content"][0]["encrypted_content"] or "missing")
            case _:
                yield Item("hosted", block.get("input") or block.get("content"))


def answer(steps, seen):
    thinking = seen.body.get("thinking", {"type": "disabled"})
    content = [block for step in steps for block in _blocks(step, thinking)]
    usage = {"input_tokens": 10, "output_tokens": 8}
    if searches := sum(isinstance(step, Search) for step in steps):
        usage["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    called = any(isinstance(step, Call) for step in steps)
    ending = {"stop_reason": "tool_use" if called else "end_turn", "stop_sequence": None}
    message = {
        "id": fresh("msg_"),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "usage": usage,
    }
    if not seen.body.get("stream"):
        return list(_items(content)), whole({**message, "content": content, **ending})
    events = [{"type": "message_start", "message": {**message, "content": [], **dict.fromkeys(ending)}}]
    for index, block in enumerate(content):
        blank, deltas = _in_pieces(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    return list(_items(content)), named_events(events)


def _blocks(step, thinking):
    match step:
        case Think() if thinking["type"] == "disabled":
            return []
        case Think(_, True):
            return [{"type": "redacted_thinking", "data": signature()}]
        case Think(text):
            shown = "" if thinking.get("display") == "omitted" else text
            return [{"type": "thinking", "thinking": shown, "signature": signature()}]
        case Say(text, ""):
            return [{"type": "text", "text": text}]
        case Say(text, cited):
            place = {
                "type": "web_search_result_location",
                "cited_text": "Snø",
                "encrypted_index": signature(),
            }
            blocks = [{"type": "text", "text": each} for each in text.partition(cited)]
            blocks[1]["citations"] = [place | SOURCE]
            return blocks
        case Call(name, arguments):
            return [{"type": "tool_use", "id": fresh("toolu_"), "name": name, "input": arguments}]
        case Search(query):
            found = {
                "type": "web_search_result",
                "encrypted_content": signature(),
                "page_age": None,
                **SOURCE,
            }
            return _server_tool("web_search", {"query": query}, [found])
        case Fetch(url):
            page = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Snø"}}
            return _server_tool(
                "web_fetch", {"url": url}, {"type": "web_fetch_result", "url": url, "content": page}
            )
        case Run(code, output):
            ran = {
                "type": "code_execution_result",
                "stdout": output,
                "stderr": "",
                "return_code": 0,
                "content": [],
            }
            return _server_tool("code_execution", {"code": code}, ran)


def _server_tool(name, given, content):
    use = {"type": "server_tool_use", "id": fresh("srvtoolu_"), "name": name, "input": given}
    return [use, {"type": f"{name}_tool_result", "tool_use_id": use["id"], "content": content}]


def _in_pieces(block):
    """What a block starts without, and the deltas that fill it."""
    if block["type"] == "text":
        cited = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        deltas = [{"type": "text_delta", "text": each} for each in pieces(block["text"])]
        return {"text": "", **({"citations": []} if cited else {})}, cited + deltas
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": each} for each in pieces(block["thinking"])]
        signed = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signed]
    if "input" in block:
        fragments = ["", *pieces(json.dumps(block["input"]))]
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": each} for each in fragments]
    return {}, []

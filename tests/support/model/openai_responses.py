"""OpenAI Responses without storage: a reasoning item's id and encrypted content belong together."""

import json

from tests.support.model.script import (
    SOURCE,
    Call,
    Draw,
    Fetch,
    Item,
    Prompt,
    Run,
    Say,
    Search,
    Think,
    fresh,
    pieces,
)
from tests.support.provider import named_events, whole
from tests.support.samples import b64

PREFIX, HISTORY = ("instructions", "tools"), "input"
INVALID_STATE = "The encrypted content for item rs_1 could not be verified."
USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 8,
    "output_tokens_details": {"reasoning_tokens": 3},
    "total_tokens": 18,
}


def refusal(message):
    code = "invalid_encrypted_content" if message == INVALID_STATE else None
    return whole({"error": {"message": message, "type": "invalid_request_error", "code": code}}, 400)


def _history(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def _tools(body):
    """Each tool that the client runs, with its namespace."""
    added = [
        tool for item in _history(body) if item.get("type") == "additional_tools" for tool in item["tools"]
    ]
    for tool in [*body.get("tools", ()), *added]:
        if tool["type"] == "namespace":
            yield from ((each, {"namespace": tool["name"]}) for each in tool["tools"])
        elif tool["type"] in ("function", "custom"):
            yield tool, {}


def read(body):
    prompt = Prompt(
        body.get("instructions"), {tool["name"]: tool.get("parameters") for tool, _ in _tools(body)}
    )
    for item in _history(body):
        kind = item.get("type", "message")
        own = item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        prompt.add("assistant" if own else "user", _items(item))
    return prompt


def _content(content):
    for block in [{"text": content}] if isinstance(content, str) else content:
        if "image_url" in block:
            yield Item("image", block["image_url"].partition(",")[2])
        else:
            yield Item("text", block["text"])


def _items(item):
    match item.get("type", "message"):
        case "message":
            yield from _content(item["content"])
        case "reasoning":
            yield Item("thinking", item.get("id"), item.get("encrypted_content") or "not stored")
        case "function_call":
            yield Item("call", (item["name"], json.loads(item["arguments"])))
        case "custom_tool_call":
            yield Item("call", (item["name"], {"input": item["input"]}))
        case "function_call_output" | "custom_tool_call_output":
            yield Item("result", "".join(each.value for each in _content(item["output"])))
        case "image_generation_call":
            yield Item("image", item.get("result"))
        case "web_search_call" | "code_interpreter_call":
            yield Item("hosted", item.get("action") or (item["code"], item.get("outputs")), item["id"])


def answer(steps, seen):
    output = [_item(step, seen.body) for step in steps]
    response = {"id": fresh("resp_"), "object": "response", "created_at": 1, "model": "scripted", "tools": []}
    response |= {
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "error": None,
        "incomplete_details": None,
    }
    done = {**response, "status": "completed", "output": output, "usage": USAGE}
    items = [each for item in output for each in _items(item)]
    if not seen.body.get("stream"):
        return items, whole(done)
    begun = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    events = [("created", begun), ("in_progress", begun)]
    for index, item in enumerate(output):
        blank, inner = _in_pieces(item)
        events.append(("output_item.added", {"output_index": index, "item": item | blank}))
        events += [(kind, {"output_index": index, "item_id": item["id"], **each}) for kind, each in inner]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": done}))
    numbered = [
        {"type": f"response.{kind}", "sequence_number": at, **each} for at, (kind, each) in enumerate(events)
    ]
    return items, named_events(numbered)


def _item(step, body):
    def finished(kind, prefix, **fields):
        return {"id": fresh(prefix), "type": kind, "status": "completed", **fields}

    match step:
        case Think(text, redacted):
            shown = (body.get("reasoning") or {}).get("summary") and not redacted
            summary = [{"type": "summary_text", "text": text}] if shown else []
            asked = "reasoning.encrypted_content" in body.get("include", ())
            state = {"encrypted_content": fresh("gAAAAA")} if asked else {}
            return {"id": fresh("rs_"), "type": "reasoning", "summary": summary, **state}
        case Say(text, cited):
            span = {"start_index": text.index(cited), "end_index": text.index(cited) + len(cited)}
            notes = [{"type": "url_citation", **SOURCE, **span}] if cited else []
            block = {"type": "output_text", "text": text, "annotations": notes, "logprobs": []}
            return finished("message", "msg_", role="assistant", content=[block])
        case Call(name, arguments):
            tool, place = next(each for each in _tools(body) if each[0]["name"] == name)
            call = {"call_id": fresh("call_"), "name": name, **place}
            if tool["type"] == "custom":
                return finished("custom_tool_call", "ctc_", **call, **arguments)
            return finished("function_call", "fc_", **call, arguments=json.dumps(arguments))
        case Search(query):
            return finished(
                "web_search_call", "ws_", action={"type": "search", "query": query, "queries": [query]}
            )
        case Fetch(url):
            return finished("web_search_call", "ws_", action={"type": "open_page", "url": url})
        case Run(code, output):
            logs = [{"type": "logs", "logs": output}]
            return finished(
                "code_interpreter_call", "ci_", code=code, container_id=fresh("cntr_"), outputs=logs
            )
        case Draw(png):
            return finished("image_generation_call", "ig_", output_format="png", result=b64(png))


def _in_pieces(item):
    """What an item starts without, and the events that fill it."""

    def written(kind, field, text, **place):
        deltas = [(f"{kind}.delta", {**place, "delta": each}) for each in pieces(text)]
        return [*deltas, (f"{kind}.done", {**place, field: text})]

    begun = {"status": "in_progress"}
    match item:
        case {"type": "reasoning", "summary": summary}:
            # The item's first form has a value too, but only its last one is good.
            blank, events, place = (
                {"summary": [], "encrypted_content": fresh("gAAAAA")},
                [],
                {"summary_index": 0},
            )
            for part in summary:
                events.append(("reasoning_summary_part.added", {**place, "part": part | {"text": ""}}))
                events += written("reasoning_summary_text", "text", part["text"], **place)
                events.append(("reasoning_summary_part.done", {**place, "part": part}))
            return blank, events
        case {"type": "message", "content": [part]}:
            place = {"content_index": 0}
            *deltas, done = written("output_text", "text", part["text"], **place, logprobs=[])
            notes = [
                ("output_text.annotation.added", {**place, "annotation_index": at, "annotation": each})
                for at, each in enumerate(part["annotations"])
            ]
            opening = ("content_part.added", {**place, "part": part | {"text": "", "annotations": []}})
            closing = ("content_part.done", {**place, "part": part})
            return {**begun, "content": []}, [opening, *deltas, *notes, done, closing]
        case {"type": "function_call", "arguments": text}:
            return {**begun, "arguments": ""}, written("function_call_arguments", "arguments", text)
        case {"type": "custom_tool_call", "input": text}:
            return {**begun, "input": ""}, written("custom_tool_call_input", "input", text)
    blank = {key: None for key in ("action", "outputs", "result") if key in item}
    return begun | blank, [(f"{item['type']}.{stage}", {}) for stage in ("in_progress", "completed")]

"""OpenAI's Responses: making replies, and checking the ones that the gateway makes."""

import json
import re

from openai import omit
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.outcomes import frames
from tests.support.provider import named, stream, whole
from tests.support.specs import validate

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
_EVENT = TypeAdapter(ResponseStreamEvent)
_OPEN_TYPES = ("message", "function_call", "reasoning")


def response(*items, status="completed", usage=USAGE, **fields):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    return head | {"status": status, "output": list(items), "usage": usage, **fields}


def message(text, **fields):
    block = {"type": "output_text", "text": text, "annotations": [], **fields}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [block]}


def call(call_id="c1", name="weather", arguments='{"city":"Oslo"}'):
    return {
        "type": "function_call",
        "id": f"fc_{call_id}",
        "call_id": call_id,
        "name": name,
        "arguments": arguments,
    }


def reasoning(*summaries):
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "gAAAA-secret"}


def text_chunk(text, index=0):
    return named("response.output_text.delta", output_index=index, content_index=0, delta=text)


def opening():
    item = message("") | {"content": []}
    return (
        named("response.created", response=response(status="in_progress", usage=None)),
        named("response.output_item.added", output_index=0, item=item),
    )


def says(pieces, streamed):
    """Numbers among the pieces are pauses."""
    reply = response(message("".join(piece for piece in pieces if isinstance(piece, str))))
    if streamed:
        chunks = [text_chunk(piece) if isinstance(piece, str) else piece for piece in pieces]
        return stream(*opening(), *chunks, *events(reply)[-2:])
    answer = whole(reply)
    answer.chunks[:0] = [piece for piece in pieces if not isinstance(piece, str)]
    return answer


def events(reply):
    """A whole reply as the events of a stream."""
    found = [opening()[0]]
    for index, item in enumerate(reply["output"]):
        empty, deltas = item, []
        if item["type"] == "message":
            empty = item | {"content": []}
            deltas = [text_chunk(letter, index) for block in item["content"] for letter in block["text"]]
        elif item["type"] == "function_call":
            empty, kind = item | {"arguments": ""}, "response.function_call_arguments.delta"
            deltas = [named(kind, output_index=index, delta=letter) for letter in item["arguments"]]
        elif item["type"] == "reasoning":
            empty, kind = {"type": "reasoning", "id": item["id"]}, "response.reasoning_summary_text.delta"
            parts = enumerate(item["summary"])
            deltas = [
                named(kind, output_index=index, summary_index=at, delta=part["text"]) for at, part in parts
            ]
        found += [named("response.output_item.added", output_index=index, item=empty), *deltas]
        found.append(named("response.output_item.done", output_index=index, item=item))
    return [*found, named(f"response.{reply['status']}", response=reply)]


def replies(*items, **fields):
    reply = response(*items, **fields)
    return lambda seen: stream(*events(reply)) if seen.body.get("stream") else whole(reply)


def final(text):
    """The response that a whole reply is, or that a stream ends with."""
    last = frames(text)[-1]
    return last.get("response", last)


def check_order(text):
    """Each item is opened, filled and closed under one id, and its deltas add up to it."""
    sent = frames(text)
    assert re.findall(r"(?m)^event: (.*)$", text) == [event["type"] for event in sent], "names"
    assert [event["sequence_number"] for event in sent] == list(range(len(sent))), "numbers"
    assert [event["type"] for event in sent[:2]] == ["response.created", "response.in_progress"], "opening"
    done, current, deltas = [], None, ""
    for event in sent[2:-1]:
        if event["type"] == "error":
            assert sent[-1]["type"] == "response.failed"
            return
        assert event["output_index"] == len(done), "index"
        if event["type"] == "response.output_item.added":
            assert current is None, "two open items"
            current, deltas = event["item"]["id"], ""
        elif event["type"] == "response.output_item.done":
            item = event["item"]
            blocks = item.get("content") or item.get("summary") or []
            said = [
                item.get(name) for name in ("arguments", "input", "code") if isinstance(item.get(name), str)
            ]
            assert item["id"] == current and deltas == "".join(said or [each["text"] for each in blocks]), (
                "deltas"
            )
            done.append(current)
            current = None
        else:
            assert event["item_id"] == current, "an item that is not open"
            deltas += event.get("delta", "")
    assert current is None and done == [item["id"] for item in sent[-1]["response"]["output"]], "ending"


def check_with_sdk(text):
    if text.startswith("{"):
        Response.model_validate_json(text)
        return
    check_order(text)
    state = ResponseStreamState(input_tools=omit, text_format=omit)
    for event in frames(text):
        state.handle_event(_EVENT.validate_python(event))


def check_with_specs(text):
    if text.startswith("{"):
        validate("openai", "Response", _counted(json.loads(text)))
        validate("open-responses", "ResponseResource", _open_items_only(json.loads(text)))
        return
    foreign = set()  # Open Responses leaves hosted and custom tools to each provider.
    for event in frames(text):
        if "item" in event and event["item"]["type"] not in _OPEN_TYPES:
            foreign.add(event["output_index"])
        ending = "response" in event
        validate(
            "openai", event["type"], event | {"response": _counted(event["response"])} if ending else event
        )
        if event.get("output_index") not in foreign:
            shown = event | {"response": _open_items_only(event["response"])} if ending else event
            validate("open-responses", event["type"], shown)


def _counted(reply):
    """OpenAI sends `usage: null` until it has counts, which only Open Responses describes."""
    return {name: value for name, value in reply.items() if (name, value) != ("usage", None)}


def _open_items_only(reply):
    return reply | {"output": [item for item in reply["output"] if item["type"] in _OPEN_TYPES]}

"""Stored responses: a turn holds the client's request, and the response as the client saw it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct

from dragoman.core.errors import invalid
from dragoman.core.turns import Turn
from dragoman.dialects.common.paging import page_size
from dragoman.dialects.common.sides import Document
from dragoman.dialects.common.stored import Kept, input_of, output_of, response_id
from dragoman.dialects.common.wire import decode, decode_any, decode_members, encode, present, to_json
from dragoman.dialects.openai_responses import wire
from dragoman.dialects.openai_responses.output import item_id

DAYS = 30

_INPUT: Any = str | list[wire.Item] | None
_OUTPUT: Any = list[wire.Item] | None
_REPLAYED: Any = list[wire.DecodedItem] | None
_TURN_IN_ID = re.compile(r"_(dg[0-9a-f]{30})")
_NUMBER = re.compile(rb'"sequence_number":(\d+)')
_INTERRUPTED = {"code": "server_error", "message": "The gateway stopped before this response was finished"}


class _Named(Struct, gc=False):
    id: Any = None


_named = msgspec.json.Decoder(list[_Named] | None).decode


def as_ours(response: bytes | Raw, kept: Kept) -> Document:
    """A provider's response, which knows nothing of where the gateway keeps it."""
    members: Document = decode_members(response)
    members["previous_response_id"], members["store"] = kept.previous, kept.turn is not None
    if kept.turn:
        members["id"] = response_id(kept.turn)
    return members


def event_as_ours(payload: bytes, kept: Kept) -> tuple[bytes, Document | None]:
    """The event, and the response in it if it has one."""
    event: Document = decode_members(payload)
    if bytes(memoryview(event.get("response", b""))[:1]) != b"{":
        return payload, None
    response = event["response"] = as_ours(event["response"], kept)
    return encode(event), response


def finished_item(payload: bytes) -> Raw | None:
    return decode_members(payload).get("item")


def providers_ids(output: Raw | list[Document] | None) -> tuple[str, ...]:
    """Ours name their turn, so only these need an index."""
    if not output:
        return ()
    ids = (
        [each.id for each in _named(output) or ()] if type(output) is Raw else [each["id"] for each in output]
    )
    return tuple([id for id in ids if type(id) is str and wire.OUR_MARK not in id and id.isprintable()])


def turn_of_item(id: str) -> str | None:
    return found[1] if (found := _TURN_IN_ID.search(id)) else None


def as_items(input: str | list[wire.Item] | None) -> list[wire.Item]:
    if isinstance(input, str):
        return [wire.Item(role="user", content=Raw(encode(input)))]
    return input or []


def _input(turn: Turn) -> list[wire.Item]:
    return as_items(decode(input_of(turn.input), _INPUT))


def _output(turn: Turn) -> list[wire.Item]:
    return decode(output_of(turn), _OUTPUT) or []


def to_replay(item: wire.Item) -> wire.Item:
    """The provider stored nothing, so a bare id of its reasoning would point at nothing."""
    if item.type == "reasoning" and not (item.encrypted_content or present(item.content)):
        item.id = None
    return item


def parse(turn: Turn) -> list[wire.Item]:
    """The reply's blocks are decoded now, or each later turn would decode them again."""
    return _input(turn) + list(map(to_replay, decode(output_of(turn), _REPLAYED) or ()))


def items_by_id(turn: Turn) -> dict[str, wire.Item]:
    inputs = {_input_id(turn, at, item): item for at, item in enumerate(_input(turn))}
    return inputs | {item.id: item for item in _output(turn) if item.id}


def _input_id(turn: Turn, at: int, item: wire.Item) -> str:
    return item_id(item.type or "message", f"{turn.id}i", at)


def show(turn: Turn) -> bytes:
    if turn.status in ("completed", "failed"):
        return turn.reply
    changes: dict[str, Document] = {
        "running": {"status": "in_progress"},
        "cancelled": {"status": "cancelled"},
        "interrupted": {"status": "failed", "error": _INTERRUPTED},
    }
    return encode(decode_members(turn.reply) | changes[turn.status])


def events_after(number: int, events: bytes) -> bytes:
    """An event's own number is the first in it."""
    return b"".join(
        event + b"\n\n"
        for event in events.split(b"\n\n")
        if (found := _NUMBER.search(event)) and int(found[1]) > number
    )


def write_input_items(chain: list[Turn], query: Mapping[str, str]) -> Document:
    """All that the model was given: the earlier turns too."""
    order, size = query.get("order", "desc"), page_size(query.get("limit"), "limit", 20, 100)
    if order not in ("asc", "desc"):
        raise invalid("order", "expected asc or desc")
    items: dict[str, wire.Item] = {}
    for turn in chain:
        for at, item in enumerate(_input(turn) + ([] if turn is chain[-1] else _output(turn))):
            items[item.id if item.id and item.id not in items else _input_id(turn, at, item)] = item
    ids = list(items if order == "asc" else reversed(items))
    for name in ("after", "before"):
        if (edge := query.get(name)) and edge not in ids:
            raise invalid(name, "no item of this list has that id")
        if edge:
            ids = ids[ids.index(edge) + 1 :] if name == "after" else ids[: ids.index(edge)]
    data = [_listed(id, items[id]) for id in ids[:size]]
    edges = {"first_id": data[0]["id"] if data else None, "last_id": data[-1]["id"] if data else None}
    return {"object": "list", "data": data, **edges, "has_more": len(ids) > size}


def _listed(id: str, item: wire.Item) -> Document:
    shown: Document = {"type": "message", **decode_any(encode(to_json(item))), "id": id}
    if shown["type"] != "reasoning":
        shown.setdefault("status", "completed")
    if shown["type"] == "message":
        content = shown.get("content") or []
        if isinstance(content, str):
            content = [{"type": "output_text" if item.role == "assistant" else "input_text", "text": content}]
        shown["content"] = list(_with_defaults(content))
    return shown


def _with_defaults(blocks: list[Document]) -> Iterable[Document]:
    defaults: dict[str, Document] = {
        "output_text": {"annotations": [], "logprobs": []},
        "input_image": {"detail": "auto"},
    }
    return (defaults.get(block["type"], {}) | block for block in blocks)

"""Stored conversations in the Responses, Interactions and Merge APIs."""

from collections.abc import Iterator
from functools import partial

import msgspec

from benchmarks.conversation import Answer
from benchmarks.dialects import Pair, openai_chat
from benchmarks.features import calls
from benchmarks.features.rig import Case, Operation, Rig, expect, nonce, random, text
from benchmarks.scripts import MODEL, json_response

_PROVIDER = "openai-chat"
# An API's client dialect, its path, and the field that names the turn before.
_APIS = {
    "responses": ("openai-responses", "/v1/responses", "previous_response_id"),
    "interactions": ("gemini", "/v1beta/interactions", "previous_interaction_id"),
    "merge": ("merge", "/merge/v1/responses", "previous_response_id"),
}


async def _turn(rig: Rig, api: str, earlier: list[tuple[str, str]], length: int = 200) -> tuple[str, str]:
    """A turn is its id and its reply's text."""
    client, path, previous = _APIS[api]
    question, reply = text(length), nonce() * 12

    def respond(path: str, body: bytes) -> bytes:
        *history, last = msgspec.json.decode(body)["messages"]
        whole = [message["content"] for message in history[1::2]] == [said for _, said in earlier]
        expect(whole and last["content"] == question, "the history is wrong")
        return json_response("200 OK", openai_chat.write_reply(Answer([reply], 60), MODEL))

    rig.provider.respond = respond
    body: dict[str, object] = {"model": rig.gateway.models[_PROVIDER], "input": question}
    if api == "merge":  # The others store by default.
        body |= {"store": True, "input": [{"type": "message", "role": "user", "content": question}]}
    received = await rig.send(client, path, body | ({previous: earlier[-1][0]} if earlier else {}))
    expect(reply.encode() in received, "the reply's text is missing")
    return msgspec.json.decode(received)["id"], reply


async def _chain(rig: Rig, api: str) -> list[tuple[str, str]]:
    turns: list[tuple[str, str]] = []
    for _ in range(rig.size):
        turns.append(await _turn(rig, api, turns))
    return turns


async def _first(api: str, rig: Rig) -> Operation:
    return lambda: _turn(rig, api, [], rig.size * 2**10)


async def _next(api: str, rig: Rig) -> Operation:
    turns = await _chain(rig, api)

    async def go_on() -> None:
        turns.append(await _turn(rig, api, turns))

    return go_on


async def _from_disk(api: str, rig: Rig) -> Operation:
    turns = (await _chain(rig, api))[:-1]

    async def go_back() -> None:
        turns.pop()  # Going backwards, no turn finds its history in memory.
        await _turn(rig, api, turns)

    return go_back


async def _get(api: str, rig: Rig) -> Operation:
    turns = [await _turn(rig, api, [], rig.size * 2**10) for _ in range(20)]
    client, path, _ = _APIS[api]

    async def get() -> None:
        id, reply = random.choice(turns)
        expect(reply.encode() in await rig.send(client, f"{path}/{id}"), "another turn came back")

    return get


async def _default_store(make: calls.Make, rig: Rig) -> Operation:
    pair = Pair("openai-responses", _PROVIDER)

    async def call() -> None:
        request, answer = make(rig)
        body = calls.document(rig, pair, request)
        del body["store"]
        stored = msgspec.json.decode(await calls.call(rig, pair, request, answer, body))["store"]
        expect(stored, "the response was not stored")

    return call


def cases() -> Iterator[Case]:
    for api in _APIS:
        yield Case("stored first turn", api, 1, "KB", partial(_first, api))
        yield Case("stored turn get", api, 1, "KB", partial(_get, api))
        yield Case("stored next turn", api, 40, "turns", partial(_next, api), most=2)
        yield Case("stored history from disk", api, 40, "turns", partial(_from_disk, api), most=2)
    yield Case("stored agent call", "responses", 100, "messages", partial(_default_store, calls.agent))
    yield Case("stored image", "responses", 4, "MB", partial(_default_store, calls.image))

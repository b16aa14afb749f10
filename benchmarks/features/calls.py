"""Model calls at large sizes, and token counts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import msgspec

from benchmarks import content, workloads
from benchmarks.checks import check_reply, check_upstream_request
from benchmarks.conversation import Answer, Json, Message, Part, Request, Text, ToolResult
from benchmarks.dialects import CLIENTS, PROVIDERS, Pair
from benchmarks.features.rig import Case, Operation, Rig, expect, nonce, random, text
from benchmarks.scripts import MODEL, json_response, reply_writes

OPENAI = Pair("openai-chat", "openai-chat")
# Every client and every provider, and the pair that the peers are timed on.
_PAIRS = [
    OPENAI,
    Pair("openai-responses", "gemini"),
    Pair("gemini", "anthropic"),
    Pair("anthropic", "openai-responses"),
    Pair("merge", "bedrock"),
]
# A client's path, the fields that it sends, and where it finds the count.
_COUNTING = {
    "gemini": ("/v1beta/models/{}:countTokens", ("contents", "systemInstruction", "tools"), "totalTokens"),
    "anthropic": ("/v1/messages/count_tokens", ("model", "messages", "system", "tools"), "input_tokens"),
    "openai-responses": ("/v1/responses/input_tokens", ("model", "input", "tools"), "input_tokens"),
}
_COUNT_FIELDS = {"gemini": "totalTokens", "anthropic": "input_tokens", "openai-responses": "input_tokens"}

Make = Callable[[Rig], tuple[Request, Answer]]


def said(*parts: Part) -> Request:
    return Request([Message("user", list(parts))])


def answer(pieces: int = 50) -> Answer:
    return Answer([nonce(), *(f" {word}" for word in content.words(random, pieces - 1))], 220)


def document(rig: Rig, pair: Pair, request: Request) -> Json:
    """A request's body, to be changed before it is sent."""
    written: Json = msgspec.json.decode(
        CLIENTS[pair.client].write_request(request, rig.gateway.models[pair.provider])
    )
    return written


def expect_call(rig: Rig, provider: str, request: Request, reply: Answer) -> None:
    def respond(path: str, body: bytes) -> bytes:
        check_upstream_request(PROVIDERS[provider].read_request(path, body, MODEL), request)
        return b"".join(reply_writes(PROVIDERS[provider], reply, request.stream))

    rig.provider.respond = respond


async def call(rig: Rig, pair: Pair, request: Request, reply: Answer, body: Json | None = None) -> bytes:
    """The provider must receive `request`. `body` is what the client sends, if that differs."""
    client, model = CLIENTS[pair.client], rig.gateway.models[pair.provider]
    expect_call(rig, pair.provider, request, reply)
    path = client.path(model, request.stream)
    received = await rig.send(pair.client, path, body or client.write_request(request, model))
    check_reply((client.read_stream if request.stream else client.read_reply)(received), reply)
    return received


def agent(rig: Rig) -> tuple[Request, Answer]:
    def renewed(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, output=f"# {nonce()}\n{part.output}")
        return Text(text(len(part.text))) if isinstance(part, Text) else part

    shape = _agent_shape(rig.scale)
    messages = [Message(message.role, list(map(renewed, message.parts))) for message in shape.messages]
    tools = [replace(tool, description=text(len(tool.description))) for tool in shape.tools]
    return Request(messages, tools), answer()


@cache
def _agent_shape(scale: int) -> Request:
    return workloads.agent_request(random, scale)


def _burst(rig: Rig) -> tuple[Request, Answer]:
    return replace(said(Text(text(850))), stream=True, max_tokens=4096), answer(rig.size)


def image(rig: Rig) -> tuple[Request, Answer]:
    return said(Text(text(60)), workloads.random_image(random, workloads.IMAGE_BYTES * rig.scale)), answer()


async def _generate(make: Make, pair: Pair, rig: Rig) -> Operation:
    return lambda: call(rig, pair, *make(rig))


async def _count(pair: Pair, rig: Rig) -> Operation:
    path, fields, result = _COUNTING[pair.client]

    async def count() -> None:
        request, exact = agent(rig)[0], random.randrange(10**6)
        last = request.messages[-1].parts[0]
        assert isinstance(last, ToolResult)

        def respond(path: str, body: bytes) -> bytes:
            expect(last.output[:18].encode() in body, "the end of the prompt is missing")
            return json_response("200 OK", msgspec.json.encode({_COUNT_FIELDS[pair.provider]: exact}))

        rig.provider.respond = respond
        body = {name: value for name, value in document(rig, pair, request).items() if name in fields}
        tokens = (await rig.json(pair.client, path.format(rig.gateway.models[pair.provider]), body))[result]
        estimated = pair.provider not in _COUNT_FIELDS and 2 < rig.moved[-1].sent / tokens < 8
        expect(tokens == exact or estimated, f"the count is {tokens}")

    return count


def cases() -> Iterator[Case]:
    for name, make, size, unit in (
        ("agent call", agent, 100, "messages"),
        ("burst stream", _burst, 200, "events"),
        ("inline image", image, 4, "MB"),
    ):
        peer = ("smg", partial(_generate, make, OPENAI))
        for pair in _PAIRS:
            yield Case(name, str(pair), size, unit, partial(_generate, make, pair), peer)
    for client, provider in zip(_COUNTING, ("anthropic", "openai-responses", "gemini"), strict=True):
        for name, counter in (("token count", provider), ("token estimate", "openai-chat")):
            pair = Pair(client, counter)
            yield Case(name, str(pair), 100, "messages", partial(_count, pair))

"""Embeddings, from each client to each provider. A vector begins with its text's number, to show order."""

import base64
from array import array
from collections.abc import Iterator
from functools import partial

import msgspec

from benchmarks.dialects import Pair
from benchmarks.features.rig import Case, Operation, Rig, expect, random, text
from benchmarks.gateways import dragoman
from benchmarks.scripts import json_response

# Cohere's is the one body at Bedrock that takes many texts.
MODELS = {
    **{dialect: f"mock-{dialect}/bench-embed" for dialect in ("openai-chat", "openai-responses", "gemini")},
    "bedrock": "mock-bedrock/cohere.embed-english-v3",
}
_DIMENSIONS = 768
_WRITTEN = [f"{random.gauss(0, 0.04):.9f}" for _ in range(_DIMENSIONS - 1)]
_TAIL_JSON = ",".join(_WRITTEN).encode()
_TAIL = array("f", map(float, _WRITTEN)).tobytes()


def _first(text: str) -> float:
    return int(text[:5], 16) / 2**20  # Exact in 32 bits.


def _packed(text: str) -> bytes:
    return array("f", [_first(text)]).tobytes() + _TAIL


def _floats(text: str) -> msgspec.Raw:
    return msgspec.Raw(b"[%a,%b]" % (_first(text), _TAIL_JSON))


def _respond(path: str, body: bytes) -> bytes:
    asked = msgspec.json.decode(body)
    reply: object
    if "requests" in asked:
        texts = [each["content"]["parts"][0]["text"] for each in asked["requests"]]
        reply = {"embeddings": [{"values": _floats(each)} for each in texts]}
    elif "texts" in asked:
        reply = {"embeddings": list(map(_floats, asked["texts"]))}
    else:
        write = _packed if asked.get("encoding_format") == "base64" else _floats
        data = [
            {"object": "embedding", "index": at, "embedding": write(each)}
            for at, each in enumerate(asked["input"])
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), 50 * len(data))
        reply = {"object": "list", "data": data, "model": asked["model"], "usage": usage}
    return json_response("200 OK", msgspec.json.encode(reply))


async def _embed(pair: Pair, encoding: str, rig: Rig) -> Operation:
    ours = rig.gateway.name == dragoman.NAME
    model = (MODELS if ours else rig.gateway.models)[pair.provider]

    async def embed() -> None:
        texts, rig.provider.respond = [text(200) for _ in range(rig.size)], _respond
        if pair.client == "gemini":
            requests = [{"model": f"models/{model}", "content": {"parts": [{"text": it}]}} for it in texts]
            path = f"/v1beta/models/{model}:batchEmbedContents"
            reply = await rig.json("gemini", path, {"requests": requests})
            vectors = [each["values"] for each in reply["embeddings"]]
        else:
            path = "/merge/v1/embeddings" if pair.client == "merge" else "/v1/embeddings"
            body = {"model": model, "input": texts, "encoding_format": encoding}
            vectors = [each["embedding"] for each in (await rig.json(pair.client, path, body))["data"]]
        found = [base64.b64decode(it) if encoding == "base64" else array("f", it).tobytes() for it in vectors]
        expect(found == list(map(_packed, texts)), "the vectors differ from the provider's")

    return embed


def cases() -> Iterator[Case]:
    for size, name, unit in ((1, "embed one", "text"), (200, "embed many", "texts")):
        for encoding, clients in (
            ("float", ("openai-chat", "gemini", "merge")),
            ("base64", ("openai-chat", "merge")),
        ):
            peer = ("litellm", partial(_embed, Pair("openai-chat", "openai-chat"), encoding))
            for pair in (Pair(client, provider) for client in clients for provider in MODELS):
                yield Case(
                    f"{name}, {encoding}", str(pair), size, unit, partial(_embed, pair, encoding), peer
                )

"""A batch in each format, from its upload to its results. The provider repeats each prompt."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import msgspec

from benchmarks.conversation import Answer, Json, Text
from benchmarks.dialects import CLIENTS, Pair, openai_chat
from benchmarks.features.calls import document, said
from benchmarks.features.files import download, upload
from benchmarks.features.rig import Case, Operation, Rig, expect, text
from benchmarks.scripts import MODEL, json_response

_PROVIDER = "openai-chat"
_POLL_SECONDS = 0.1

Run = Callable[[Rig, dict[str, Json]], Awaitable[dict[str, Json]]]  # From requests to replies, by key.


def _echo(path: str, body: bytes) -> bytes:
    prompt = msgspec.json.decode(body)["messages"][0]["content"]
    return json_response("200 OK", openai_chat.write_reply(Answer([prompt], 60), MODEL))


async def _ended(rig: Rig, client: str, path: str, field: str) -> Json:
    async with asyncio.timeout(120):
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            batch: Json = await rig.json(client, path)
            if batch.get(field):
                return batch


_write_lines = msgspec.json.Encoder().encode_lines
_read_lines = msgspec.json.Decoder().decode_lines


async def _gemini(rig: Rig, requests: dict[str, Json]) -> dict[str, Json]:
    lines = _write_lines([{"key": key, "request": body} for key, body in requests.items()])
    wanted = {"batch": {"inputConfig": {"fileName": await upload(rig, "gemini", lines, "jsonl")}}}
    path = f"/v1beta/models/{rig.gateway.models[_PROVIDER]}:batchGenerateContent"
    batch = await _ended(rig, "gemini", f"/v1beta/{(await rig.json('gemini', path, wanted))['name']}", "done")
    results = _read_lines(await download(rig, "gemini", batch["response"]["responsesFile"]))
    return {line["key"]: line["response"] for line in results}


async def _openai(rig: Rig, requests: dict[str, Json]) -> dict[str, Json]:
    client, url = "openai-chat", "/v1/chat/completions"
    lines = [{"custom_id": key, "method": "POST", "url": url, "body": body} for key, body in requests.items()]
    file = await upload(rig, client, _write_lines(lines), "application/jsonl", "batch")
    wanted = {"input_file_id": file, "endpoint": url, "completion_window": "24h"}
    made = await rig.json(client, "/v1/batches", wanted)
    batch = await _ended(rig, client, f"/v1/batches/{made['id']}", "output_file_id")
    results = _read_lines(await download(rig, client, batch["output_file_id"]))
    return {line["custom_id"]: line["response"]["body"] for line in results}


async def _anthropic(rig: Rig, requests: dict[str, Json]) -> dict[str, Json]:
    wanted = {"requests": [{"custom_id": key, "params": body} for key, body in requests.items()]}
    path = f"/v1/messages/batches/{(await rig.json('anthropic', '/v1/messages/batches', wanted))['id']}"
    await _ended(rig, "anthropic", path, "ended_at")
    results = _read_lines(await rig.send("anthropic", f"{path}/results"))
    return {line["custom_id"]: line["result"]["message"] for line in results}


async def _batch(client: str, run: Run, rig: Rig) -> Operation:
    async def batch() -> None:
        prompts, rig.provider.respond = {f"item-{at}": text(250) for at in range(rig.size)}, _echo
        pair, read = Pair(client, _PROVIDER), CLIENTS[client].read_reply
        replies = await run(rig, {key: document(rig, pair, said(Text(it))) for key, it in prompts.items()})
        texts = {key: read(msgspec.json.encode(reply)).text for key, reply in replies.items()}
        expect(texts == prompts, "the results differ from the provider's replies")

    return batch


def cases() -> Iterator[Case]:
    for client, run in (("gemini", _gemini), ("openai-chat", _openai), ("anthropic", _anthropic)):
        yield Case("batch", client, 100, "items", partial(_batch, client, run))
